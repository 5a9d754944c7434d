// The queues of a switch, around a P4 pipeline that makes every decision.
#pragma once
#include <queue>

#include "port_queues.h"
#include "switch_abi.h"

namespace mrclab {

// The ledger learns what a program did from the frame alone, so it works with any program.
inline void observe_switching(Packet& packet, uint32_t arrived_length, bool arrived_marked, Time now,
                              Outbox& out) {
    if (!packet.sent_as) return;
    if (!packet.marked && !arrived_marked && wire::congestion_experienced(packet.data, packet.length)) {
        packet.marked = true;
        out.note(Note::MARKED, packet, now);
    }
    if (!packet.trimmed && packet.length < arrived_length) {
        // Decapsulation shortens a frame too, but leaves the datagram whole.
        const auto header = wire::parse_data(packet.data, packet.length);
        packet.trimmed = (header ? header->udp_bytes : packet.length) < packet.sent_as->udp_length;
        if (packet.trimmed) out.note(Note::TRIMMED, packet, now);
    }
}

class SwitchNode final : public Node {
public:
    SwitchNode(const SwitchOps& ops, void* program, Time latency)
        : ops_(ops), program_(program), latency_(latency) {}

    bool can_attach(uint32_t port) const override {
        return port < MAX_PORTS && (port >= ports_.size() || !ports_[port].link);
    }

    void attach(uint32_t port, Link& link) override {
        if (port >= ports_.size()) ports_.resize(port + 1);
        ports_[port].link = &link;
        ports_[port].nominal_bps = link.rate_bps(0);
    }

    // The lowest `priorities` get equal shares of each link.
    void share(uint32_t priorities) { sharing_ = priorities; }

    void enable_pfc(uint32_t number, const pfc::Config& config) {
        require(number < ports_.size() && ports_[number].link, "that port has no link");
        require(!ports_[number].account, "that port has PFC already");
        ports_[number].account.emplace(config);
    }

    pfc::Counters pauses(uint32_t number, Time now) const {
        if (number >= ports_.size()) return {};
        const Port& port = ports_[number];
        return {port.pauses_sent, port.pauses_received, port.queues.paused(now)};
    }

    // Since the last call. A row for each port that has had a frame, or a pause: see `Kernel.queues`.
    void list_queues(int64_t node, Time now, std::vector<int64_t>& rows) {
        for (uint32_t number = 0; number < ports_.size(); ++number) {
            Port& port = ports_[number];
            const Time paused = port.pauses_received ? port.queues.paused(now) : 0;
            if (!std::exchange(port.used, false) && !port.queued && paused == port.paused_told) continue;
            rows.insert(rows.end(), {node, number, port.queued, std::max(port.peak, port.queued),
                                     paused - std::exchange(port.paused_told, paused)});
            port.peak = port.queued;
        }
    }

    void accept(Arrival arrival) override { inbox_.push(std::move(arrival)); }

    Time next() const override { return std::min({next_turn(), next_enqueue(), inbox_.next()}); }

    void run(Time end, Outbox& out) override {
        inbox_.prefetch_headers();
        for (Time now; (now = next()) < end;) {
            if (now == next_turn()) {
                const uint32_t number = turns_.top().second;
                turns_.pop();
                if (ports_[number].turn == now) transmit(number, now, out);
            } else if (now == next_enqueue()) {
                enqueue(now, out);
            } else {
                receive(inbox_.pop(), out);
            }
        }
    }

private:
    static constexpr uint32_t MAX_PORTS = 65536;

    struct alignas(16) StateWord {
        uint8_t bytes[16];
    };

    // A packet between ingress and egress.
    struct Transit {
        PacketPtr packet;
        std::unique_ptr<StateWord[]> state;
        SwitchPacket view;
        SwitchVerdict verdict;
        Time due;
        uint32_t arrived_by, arrived_length, enq_depth;
        bool arrived_marked, accounted;
    };

    using Queue = PortQueues<Transit>::Queue;

    struct Port {
        Link* link = nullptr;
        Time free = 0;
        int64_t nominal_bps = 0;  // both ends count quanta at this rate, whatever a fault does to the link
        Time turn = NEVER;        // its entry in `turns_`; any other has been overtaken
        Time announce = NEVER;    // when the neighbour must next hear of `account`
        PortQueues<Transit> queues;
        std::optional<pfc::Account> account;
        int64_t pauses_sent = 0, pauses_received = 0;
        int64_t queued = 0, peak = 0;  // bytes that wait; the most that a new frame has found
        Time paused_told = 0;
        bool used = false;
    };

    Time next_turn() const { return turns_.empty() ? NEVER : turns_.top().first; }
    Time next_enqueue() const { return pipeline_.empty() ? NEVER : pipeline_.front().due; }

    // After any change to what a port has to send, or may send.
    void schedule(uint32_t number, Time now) {
        Port& port = ports_[number];
        const Time turn = std::max({now, port.free, std::min(port.announce, port.queues.ready())});
        if (std::exchange(port.turn, turn) != turn && turn != NEVER) turns_.emplace(turn, number);
    }

    void receive(Arrival arrival, Outbox& out) {
        if (!arrival.link->delivers(arrival, out)) return;
        ports_[arrival.link->to.port].used = true;
        // Flow control ends in the MAC: the pipeline never sees it.
        if (pfc::is_frame(*arrival.packet)) return obey(*arrival.packet, arrival.link->to.port, arrival.time);
        ingress(std::move(arrival), out);
    }

    void obey(const Packet& frame, uint32_t number, Time now) {
        Port& port = ports_[number];
        bool pauses = false;
        for (uint32_t priority = 0; priority < pfc::PRIORITIES; ++priority) {
            if (const auto quanta = pfc::quanta(frame, priority)) {
                port.queues.pause(priority, now, pfc::duration(*quanta, port.nominal_bps));
                pauses |= *quanta != 0;
            }
        }
        port.pauses_received += pauses;
        schedule(number, now);
    }

    void ingress(Arrival arrival, Outbox& out) {
        Packet& packet = *arrival.packet;
        packet.restore_headroom();
        Transit transit{};
        transit.packet = std::move(arrival.packet);
        transit.state.reset(new StateWord[ops_.state_bytes / sizeof(StateWord) + 1]());
        transit.view = {packet.data, packet.length, packet.headroom(), transit.state.get()};
        transit.due = arrival.time + latency_;
        transit.arrived_by = arrival.link->to.port;
        transit.arrived_length = packet.length;
        transit.arrived_marked = wire::congestion_experienced(packet.data, packet.length);
        transit.verdict =
            ops_.ingress(program_, &transit.view, transit.arrived_by, arrival.time / NANOSECOND);
        if (transit.verdict.port < 0) return out.note(Note::DROPPED, packet, arrival.time);
        require(transit.verdict.priority < pfc::PRIORITIES, "a switch program chose a priority above 7");
        const auto& account = ports_[transit.arrived_by].account;
        transit.accounted = account && account->config.priority == transit.verdict.priority;
        book(transit, +1, arrival.time);
        pipeline_.push_back(std::move(transit));
    }

    void book(const Transit& transit, int64_t sign, Time now) {
        if (!transit.accounted) return;
        Port& port = ports_[transit.arrived_by];
        if (port.account->add(sign * transit.arrived_length)) {
            port.announce = now;
            schedule(transit.arrived_by, now);
        }
    }

    void enqueue(Time now, Outbox& out) {
        Transit& transit = pipeline_.front();
        const uint32_t number = transit.verdict.port;
        if (number >= ports_.size() || !ports_[number].link) {
            // Egress runs even without a cable, or a program that counts bytes in and out would lose step.
            if (egress(transit, 0, now, out)) out.note(Note::DROPPED, *transit.packet, now);
            book(transit, -1, now);
            return pipeline_.pop_front();
        }
        Port& port = ports_[number];
        port.peak = std::max(port.peak, port.queued);
        port.queued += transit.verdict.length;
        transit.enq_depth = port.queues.push(transit.verdict.priority, pipeline_);
        if (!transit.enq_depth) schedule(number, now);
    }

    void transmit(uint32_t number, Time now, Outbox& out) {
        Port& port = ports_[number];
        port.announce <= now ? announce(port, now, out) : dequeue(port, now, out);
        port.turn = NEVER;
        schedule(number, now);
    }

    // A pause is as long as a frame can say, and is renewed at half time until a frame ends it.
    void announce(Port& port, Time now, Outbox& out) {
        const pfc::Config& config = port.account->config;
        const bool pause = port.account->pausing();
        const uint32_t quanta = pause ? pfc::LONGEST_PAUSE : 0;
        port.free = port.link->send(pfc::frame(config.mac, config.priority, quanta), now, out);
        port.announce = pause ? now + pfc::duration(quanta / 2, port.nominal_bps) : NEVER;
        port.pauses_sent += pause;
    }

    void dequeue(Port& port, Time now, Outbox& out) {
        const uint32_t priority = port.queues.choose(now, sharing_);
        Transit& transit = port.queues.front(priority);
        port.queued -= transit.verdict.length;
        port.used = true;
        transit.packet->link = port.link->id();
        if (egress(transit, port.queues.size(priority) - 1, now, out)) {
            if (priority < sharing_) port.queues.charge(priority, transit.view.length + Link::OVERHEAD_BYTES);
            port.free = port.link->send(std::move(transit.packet), now, out);
        }
        book(transit, -1, now);
        port.queues.pop(priority);
    }

    bool egress(Transit& transit, uint32_t deq_depth, Time now, Outbox& out) {
        Packet& packet = *transit.packet;
        if (!ops_.egress(program_, &transit.view, transit.enq_depth, deq_depth, now / NANOSECOND) ||
            !transit.view.length) {
            out.note(Note::DROPPED, packet, now);
            return false;
        }
        packet.data = transit.view.data;
        packet.length = transit.view.length;
        observe_switching(packet, transit.arrived_length, transit.arrived_marked, now, out);
        return true;
    }

    using PortTime = std::pair<Time, uint32_t>;

    const SwitchOps ops_;
    void* const program_;
    const Time latency_;
    uint32_t sharing_ = 0;
    Inbox inbox_;
    Queue pipeline_;
    std::vector<Port> ports_;
    std::priority_queue<PortTime, std::vector<PortTime>, std::greater<>> turns_;
};

}  // namespace mrclab
