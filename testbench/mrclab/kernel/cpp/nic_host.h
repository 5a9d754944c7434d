// A host with a Verilated NIC: its clock, its two streams, and the rule for stopping that clock.
#pragma once
#include "host.h"
#include "memory_bus.h"
#include "program.h"
#include "register_bus.h"

namespace mrclab {

struct NicTiming {
    Time period, memory_latency, reaction;
    uint64_t now_offset_ns;
    StallConfig stalls;
};

class NicHost final : public Host {
public:
    NicHost(const HostConfig& config, const NicOps& ops, NicTiming timing, bool skip_idle)
        : Host(config),
          program(timing.reaction),
          registers(memory),
          ops_(ops),
          model_(nullptr, ops.destroy),
          timing_(timing),
          skip_idle_(skip_idle),
          bus_(memory, ops.beat_bytes, timing.memory_latency, timing.stalls) {}

    Program program;
    RegisterBus registers;

    // The host has given `registers` something to do.
    void wake(Time now) {
        if (registers.busy() || registers.sampler.busy()) due_ = std::min(due_, edge_from(now));
    }

    void load(uint64_t address, uint8_t* to, size_t size) const override {
        Host::load(address, to, size);
        registers.overlay_stores(address, to, size);
    }

    void store(uint64_t address, const uint8_t* from, size_t size) override {
        registers.store(address, from, size);
    }

    int64_t cycles() const override { return cycles_; }
    Stalls::Counts stalled() const override { return bus_.stalls().held(); }

    // Takes no simulated time: the NIC has cleared its tables when time starts.
    void reset() {
        model_.reset(ops_.create());  // here, so that the threads share the first touch of its megabyte
        if (!model_) throw std::bad_alloc();
        in_.now = timing_.now_offset_ns & NOW_MASK;
        in_.port_up = ports.up();
        in_.port_room = ports.room();
        in_.rst = true;
        for (int i = 0; i < RESET_CYCLES; ++i) evaluate();
        in_.rst = false;
        for (int i = 0; evaluate(), !out_.idle; ++i)
            require(i < MAX_CLEARING_CYCLES, "the NIC did not become idle after reset");
        due_ = 0;
    }

    Time next() const override { return std::min(due_, ports.next()); }

    bool behind(Time end) const { return std::min(next_cycle(), ports.next()) < end; }

    void run(Time end, Outbox& out) override {
        end = std::min(end, program.resume_at());  // software must find memory as it is at its own time
        for (Time now; (now = next_cycle()) < end;) {
            if (ports.next() <= now) ports.advance(now, out);
            cycle(now, out);
        }
        // The MACs do not wait for a clock edge.
        if (ports.next() < end) {
            due_ = std::min(due_, edge_from(ports.next()));
            ports.advance(end - 1, out);
        }
    }

private:
    static constexpr uint64_t NOW_MASK = (uint64_t{1} << 40) - 1;
    static constexpr int RESET_CYCLES = 4, MAX_CLEARING_CYCLES = 1 << 22;

    Time edge_from(Time time) const {
        return time == NEVER ? NEVER : (time + timing_.period - 1) / timing_.period * timing_.period;
    }

    Time next_cycle() const {
        return due_ == following_ || !skip_idle_ ? following_ : std::min(due_, edge_from(ports.next()));
    }

    void evaluate() {
        if (const char* fatal = ops_.cycle(model_.get(), &in_, &out_)) throw std::runtime_error(fatal);
    }

    void cycle(Time now, Outbox& out) {
        const bool ports_changed = in_.port_up != ports.up() || in_.port_room != ports.room();
        const bool commanded = registers.busy(), registers_busy = commanded || registers.sampler.busy();
        in_.now = (now / NANOSECOND + timing_.now_offset_ns) & NOW_MASK;
        in_.port_up = ports.up();
        in_.port_room = ports.room();
        if (registers_busy) registers.drive(in_);
        bus_.drive(in_, now);
        offer_received();
        const bool driven =
            ports_changed || registers_busy || in_.memory.rvalid || in_.memory.bvalid || in_.rx.tvalid;

        evaluate();
        ++cycles_;

        if (registers_busy)
            if (auto value = registers.sample(in_, out_)) program.register_answered(*value, now);
        bus_.sample(in_, out_, now);
        if (in_.rx.tvalid && out_.rx_tready) consume_received();
        if (out_.tx.tvalid) collect_transmitted(now, out);
        if (commanded || in_.rx.tvalid || out_.tx.tvalid) registers.sampler.stir();
        if (out_.irq) program.interrupt(now);
        if (memory.take_stirred()) program.notice(now);

        // `idle` cannot yet show what this cycle's inputs will do, so it counts only in a cycle without any.
        following_ = now + timing_.period;
        due_ = !out_.idle || driven || driving() ? following_
                                                 : std::max(following_, edge_from(sleep_until(now)));
    }

    bool driving() const {
        return out_.tx.tvalid || out_.memory.arvalid || out_.memory.awvalid || out_.memory.wvalid || out_.irq;
    }

    Time sleep_until(Time now) const {
        if (!out_.alarm_set) return bus_.next();
        const uint64_t ahead = (out_.alarm - in_.now) & NOW_MASK;
        const bool overdue = ahead > NOW_MASK / 2;
        return overdue ? now
                       : std::min(bus_.next(), (now / NANOSECOND + static_cast<Time>(ahead)) * NANOSECOND);
    }

    void offer_received() {
        const Ports::Received* frame = ports.received();
        in_.rx.tvalid = frame != nullptr;
        if (!frame) return;
        const uint32_t left = frame->packet->length - received_bytes_;
        in_.rx.tlast = left <= ops_.beat_bytes;
        in_.rx.tid = frame->port;
        in_.rx.bytes = std::min(left, ops_.beat_bytes);
        in_.rx.tdata = frame->packet->data + received_bytes_;
        prefetch(in_.rx.tdata + 2 * ops_.beat_bytes, ops_.beat_bytes);
    }

    void consume_received() {
        received_bytes_ = in_.rx.tlast ? 0 : received_bytes_ + in_.rx.bytes;
        if (in_.rx.tlast) ports.release();
    }

    void collect_transmitted(Time now, Outbox& out) {
        uint32_t bytes = 0;
        for (uint64_t word : out_.tx.tkeep.words) bytes += __builtin_popcountll(word);
        require(out_.tx.tlast || bytes == ops_.beat_bytes, "the NIC sent a partial beat inside a frame");
        frame_.insert(frame_.end(), out_.tx.tdata, out_.tx.tdata + bytes);
        require(!frame_.empty() && frame_.size() <= Packet::MAX_BYTES,
                "the NIC sent an empty or endless frame");
        if (!out_.tx.tlast) return;
        ports.transmit(std::make_unique<Packet>(frame_.data(), frame_.size()), out_.tx.tdest, out_.tx.tuser,
                       now, out);
        frame_.clear();
    }

    const NicOps ops_;
    std::unique_ptr<void, void (*)(void*)> model_;
    const NicTiming timing_;
    const bool skip_idle_;
    NicInputs in_{};
    NicOutputs out_{};
    MemoryBus bus_;
    Time following_ = 0;  // the edge after the last one evaluated
    Time due_ = 0;        // the next edge that cannot be skipped
    int64_t cycles_ = 0;
    uint32_t received_bytes_ = 0;
    std::vector<uint8_t> frame_;
};

}  // namespace mrclab
