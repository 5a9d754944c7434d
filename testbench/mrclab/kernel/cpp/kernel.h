// The main loop: conservative windows on a fixed grid.
//
// A window is no longer than the shortest link delay or the hosts' reaction time, so nothing that happens in
// it can reach another node, or any host program, before it ends. A window has three steps:
//   1. every node with work runs to the end, or to the moment at which its host program is due;
//   2. those programs are resumed in (time, host) order, each by a return to Python;
//   3. their nodes run to the end, and the frames that were sent are handed to their receivers.
#pragma once
#include <chrono>
#include <deque>

#include "agenda.h"
#include "director.h"
#include "external_switch.h"
#include "nic_host.h"
#include "switch_node.h"
#include "workers.h"

namespace mrclab {

struct KernelConfig {
    uint64_t seed;
    int64_t threads;
    Time reaction;  // that of the quickest host
    int64_t skip_idle;
};

// Why `Kernel::run` returned.
struct Pause {
    enum Reason : int64_t { RESUME, SLICE, LIMIT, QUIET, DONE } reason;
    Time time;
    int64_t host, value;  // RESUME: whose program, and the result of what it awaited
};

class Kernel {
public:
    explicit Kernel(const KernelConfig& config)
        : config_(config), window_(config.reaction), outboxes_(config.threads), workers_(config.threads) {}

    uint32_t add_nic_host(const HostConfig& config, const NicOps& ops, NicTiming timing) {
        require(timing.reaction >= config_.reaction, "a host cannot react within a window");
        auto host = std::make_unique<NicHost>(config, ops, timing, config_.skip_idle);
        NicHost* nic = host.get();
        const uint32_t id = add(std::move(host));
        nodes_[id].nic = nic;
        work_.push_back(id);
        return id;
    }

    uint32_t add(std::unique_ptr<Node> node) {
        require(!started_, "nodes cannot be added once the kernel has run");
        if (auto* host = dynamic_cast<Host*>(node.get())) hosts_.push_back(host);
        nodes_.push_back({std::move(node)});
        return static_cast<uint32_t>(nodes_.size() - 1);
    }

    // Returns the number of the direction from `a` to `b`. The next number is the way back.
    uint32_t add_link(Link::End a, Link::End b, int64_t rate_bps, Time delay) {
        require(!started_, "links cannot be added once the kernel has run");
        require(a.node != b.node || a.port != b.port, "a link needs two ports");
        for (Link::End end : {a, b})
            if (!node<Node>(end.node).can_attach(end.port))
                throw std::runtime_error("port " + std::to_string(end.port) + " of node " +
                                         std::to_string(end.node) + " does not exist or has a link already");
        const auto id = static_cast<uint32_t>(links_.size());
        node<Node>(a.node).attach(a.port, links_.emplace_back(id, a, b, rate_bps, delay, config_.seed));
        node<Node>(b.node).attach(b.port, links_.emplace_back(id + 1, b, a, rate_bps, delay, config_.seed));
        window_ = std::min(window_, delay);
        return id;
    }

    uint32_t add_fault(const Fault& fault, const uint32_t* links, size_t count) {
        require(!resumed_, "a host program cannot add a fault");
        require(fault.start >= caller_time(), "a fault cannot start in the past");
        require(std::all_of(links, links + count, [&](uint32_t id) { return id < links_.size(); }),
                "no such link");
        ledger_.add_fault(fault.kind == Fault::DOWN);
        if (fault.selection) director_.add(faults_, fault);
        for (size_t i = 0; i < count; ++i) {
            Link& link = links_[links[i]];
            if (fault.selection) {
                director_.watch(links[i], dynamic_cast<Host*>(nodes_[link.to.node].node.get()));
                continue;
            }
            link.add_fault(faults_, fault);
            node<Node>(link.from.node).faults_changed(now_);
            reschedule(link.from.node);
        }
        return faults_++;
    }

    template <class Kind>
    Kind& node(uint32_t id) {
        Kind* found = id < nodes_.size() ? dynamic_cast<Kind*>(nodes_[id].node.get()) : nullptr;
        require(found, "no such node, or not one of that kind");
        return *found;
    }

    // Lets the caller change a node: a host program at its own time, anyone else between windows.
    template <class Kind, class Change>
    void change(uint32_t id, Change change) {
        require(!resumed_ || resumed_->host == id, "a host program may use only its own device");
        change(node<Kind>(id), caller_time());
        reschedule(id);
    }

    void start_program(uint32_t id) {
        require(!resumed_, "a host program cannot start another");
        change<NicHost>(id, [](NicHost& host, Time now) { host.program.start(now); });
        ++programs_;
    }

    // One host's program may wake another's, though not within the window that is under way.
    void rouse(uint32_t id, Time time) {
        node<NicHost>(id).program.rouse(std::max(time, window_end_));
        reschedule(id);
    }

    void end_program(uint32_t id) {
        node<NicHost>(id).program.stop();
        programs_due_.set(id, NEVER);
        --programs_;
        resumed_.reset();
    }

    // Runs until a program is due, `limit` is reached or the wall-clock slice is over. With `until_done` it
    // also stops when no program is left, or when nothing can ever happen again.
    Pause run(Time limit, bool until_done, std::chrono::nanoseconds slice) {
        require(!broken_, "the kernel cannot go on after an error");
        broken_ = started_ = true;  // an exception leaves a window half done
        resumed_.reset();
        const Pause pause = advance(limit, until_done, Clock::now() + slice);
        if (pause.reason == Pause::RESUME) resumed_ = pause;
        broken_ = false;
        return pause;
    }

    Totals totals() const {
        Totals totals = ledger_.totals();
        for (const Slot& slot : nodes_)
            if (auto* outside = dynamic_cast<ExternalSwitch*>(slot.node.get()))
                totals.dropped += outside->missing();
        return totals;
    }

    // Has each NIC's records read, if it can have any.
    void sample(const SampleConfig& config) {
        const Time now = caller_time();
        for (uint32_t id = 0; id < nodes_.size(); ++id) {
            NicHost* nic = nodes_[id].nic;
            if (nic && nic->registers.sampler.begin(config)) nic->wake(now), reschedule(id);
        }
    }

    bool sampling() const {
        const auto busy = [](const Slot& slot) { return slot.nic && slot.nic->registers.sampler.busy(); };
        return std::any_of(nodes_.begin(), nodes_.end(), busy);
    }

    // Each of these fills `rows`.
    void list_records() {
        for (uint32_t id = 0; id < nodes_.size(); ++id)
            if (nodes_[id].nic) nodes_[id].nic->registers.sampler.take(id, rows);
    }

    void list_queues() {
        for (uint32_t id = 0; id < nodes_.size(); ++id)
            if (auto* node = dynamic_cast<SwitchNode*>(nodes_[id].node.get()))
                node->list_queues(id, now_, rows);
    }

    std::vector<int64_t> rows;

    // Between windows: when something next happens.
    Time next_due() const { return std::min(nodes_due_.next(), programs_due_.next()); }
    Time now() const { return resumed_ ? resumed_->time : now_; }
    const Director& director() const { return director_; }
    const Ledger& ledger() const { return ledger_; }
    const std::vector<Host*>& hosts() const { return hosts_; }

private:
    using Clock = std::chrono::steady_clock;

    // Few enough for a look at the wall clock several times a second, and enough to keep the threads even.
    static constexpr size_t BATCH_PER_THREAD = 64;

    enum class Phase { RESET, BETWEEN, NODES, PROGRAMS, REST };

    struct Slot {
        std::unique_ptr<Node> node;
        NicHost* nic = nullptr;
        bool in_window = false;
    };

    Pause advance(Time limit, bool until_done, Clock::time_point slice_end) {
        for (;;) {
            if (phase_ == Phase::BETWEEN) {
                Time next = next_due();
                if (until_done && !programs_) return {Pause::DONE, now_, 0, 0};
                if (until_done && next == NEVER) return {Pause::QUIET, now_, 0, 0};
                if (!config_.skip_idle) next = now_;
                if (next >= limit) return {Pause::LIMIT, now_ = std::max(now_, limit), 0, 0};
                open_window(next, limit);
            }
            if (phase_ == Phase::PROGRAMS && programs_due_.next() < window_end_) return resume_program();
            step();
            if (Clock::now() >= slice_end) return {Pause::SLICE, now_, 0, 0};
        }
    }

    // The grid is fixed so that a run ends at the same time whether or not idle stretches were jumped over.
    void open_window(Time next, Time limit) {
        window_end_ = std::min((next / window_ + 1) * window_, limit);
        while (nodes_due_.next() < window_end_) work_.push_back(include(nodes_due_.pop()));
        if (!config_.skip_idle)
            for (uint32_t id = 0; id < nodes_.size(); ++id)
                if (nodes_[id].nic && !nodes_[id].in_window) work_.push_back(include(id));
        // NICs first: the short jobs of the switches then fill the gaps at the end.
        std::partition(work_.begin(), work_.end(), [&](uint32_t id) { return nodes_[id].nic; });
        phase_ = Phase::NODES;
    }

    uint32_t include(uint32_t id) {
        if (!std::exchange(nodes_[id].in_window, true)) window_nodes_.push_back(id);
        return id;
    }

    Pause resume_program() {
        const Time time = programs_due_.next();
        const uint32_t id = include(programs_due_.pop());
        NicHost& host = *nodes_[id].nic;
        host.run(time, outboxes_[0]);  // it is there already, unless this is its second turn in the window
        return {Pause::RESUME, time, id, host.program.resume()};
    }

    // Runs a batch of nodes, or moves on to the next phase.
    void step() {
        if (work_done_ < work_.size()) {
            const size_t count = std::min(work_.size() - work_done_, BATCH_PER_THREAD * outboxes_.size());
            workers_.run(count, [this](size_t item, size_t thread) {
                const Slot& slot = nodes_[work_[work_done_ + item]];
                phase_ == Phase::RESET ? slot.nic->reset() : slot.node->run(window_end_, outboxes_[thread]);
            });
            if ((work_done_ += count) < work_.size()) return;
        }
        if (phase_ == Phase::RESET)
            for (uint32_t id : work_) reschedule(id);
        work_.clear();
        work_done_ = 0;
        switch (phase_) {
            case Phase::NODES: phase_ = Phase::PROGRAMS; break;
            case Phase::PROGRAMS:
                for (uint32_t id : window_nodes_)
                    if (nodes_[id].nic && nodes_[id].nic->behind(window_end_)) work_.push_back(id);
                phase_ = Phase::REST;
                break;
            case Phase::REST: close_window(); [[fallthrough]];
            default: phase_ = Phase::BETWEEN;
        }
    }

    void close_window() {
        director_.direct(outboxes_);
        for (Outbox& outbox : outboxes_) {
            for (Arrival& arrival : outbox.arrivals)
                nodes_[include(arrival.link->to.node)].node->accept(std::move(arrival));
            notes_.insert(notes_.end(), outbox.notes.begin(), outbox.notes.end());
            outbox.arrivals.clear();
            outbox.notes.clear();
        }
        ledger_.read(notes_);
        for (uint32_t id : window_nodes_) {
            nodes_[id].in_window = false;
            reschedule(id);
        }
        window_nodes_.clear();
        now_ = window_end_;
    }

    void reschedule(uint32_t id) {
        const Slot& slot = nodes_[id];
        if (!slot.in_window) nodes_due_.set(id, slot.node->next());
        if (slot.nic) programs_due_.set(id, slot.nic->program.resume_at());
    }

    // Ctrl-C can leave a window open. Whoever acts next from outside a program finishes it first.
    Time caller_time() {
        if (resumed_) return resumed_->time;
        while (phase_ != Phase::RESET && phase_ != Phase::BETWEEN) {
            require(!broken_, "the kernel cannot go on after an error");
            require(programs_due_.next() >= window_end_, "nothing can be changed in the middle of a window");
            step();
        }
        return now_;
    }

    const KernelConfig config_;
    Time window_, now_ = 0, window_end_ = 0;
    Phase phase_ = Phase::RESET;
    bool started_ = false, broken_ = false;
    std::optional<Pause> resumed_;  // set while Python runs a host program
    size_t programs_ = 0;
    uint32_t faults_ = 0;

    std::deque<Link> links_;
    std::vector<Slot> nodes_;
    std::vector<Host*> hosts_;
    Agenda nodes_due_, programs_due_;
    std::vector<uint32_t> window_nodes_, work_;
    size_t work_done_ = 0;

    std::vector<Outbox> outboxes_;
    std::vector<Note> notes_;
    Director director_{config_.seed};
    Ledger ledger_;
    Workers workers_;
};

}  // namespace mrclab
