// The AXI4 slave in front of host memory: fixed latency, fully pipelined, a beat per cycle each way,
// unless it stalls.
#pragma once
#include <array>
#include <deque>

#include "memory.h"
#include "nic_abi.h"
#include "stalls.h"

namespace mrclab {

class MemoryBus {
public:
    MemoryBus(Memory& memory, uint32_t beat_bytes, Time latency, const StallConfig& stalls)
        : memory_(memory), beat_bytes_(beat_bytes), latency_(latency), stalls_(stalls) {}

    const Stalls& stalls() const { return stalls_; }

    // When a response is next on offer.
    Time next() const {
        return std::min(reads_.empty() ? NEVER : reads_.front().due,
                        responses_.empty() ? NEVER : responses_.front().due);
    }

    void drive(NicInputs& in, Time now) {
        auto& bus = in.memory;
        if (stalls_.enabled()) [[unlikely]] {
            stalls_.advance(now);
            bus.arstall = stalls_[Stalls::AR];
            bus.awstall = stalls_[Stalls::AW];
            bus.wstall = stalls_[Stalls::W];
        }
        // A beat is read once, however long the NIC lets it wait: AXI forbids it to change.
        if (!bus.rvalid && !reads_.empty() && reads_.front().due <= now && !stalls_.holds(Stalls::R)) {
            bus.rvalid = true;
            bus.rlast = reads_.front().beats == 1;
            bus.rerror = !memory_.bus_read(reads_.front().address, rdata_, beat_bytes_);
            bus.rdata = rdata_;
        }
        if (!responses_.empty() && responses_.front().due <= now && !bus.bvalid &&
            !stalls_.holds(Stalls::B)) {
            bus.bvalid = true;
            bus.berror = responses_.front().error;
        }
    }

    void sample(NicInputs& in, const NicOutputs& out, Time now) {
        const auto& bus = out.memory;
        if (in.memory.rvalid && bus.rready) {
            in.memory.rvalid = false;
            reads_.front().address += beat_bytes_;
            if (!--reads_.front().beats) reads_.pop_front();
        }
        if (in.memory.bvalid && bus.bready) {
            in.memory.bvalid = false;
            responses_.pop_front();
        }
        if (bus.arvalid && !stalls_.holds(Stalls::AR)) reads_.push_back(burst(bus.araddr, bus.arlen, now));
        if (bus.awvalid && !stalls_.holds(Stalls::AW)) {
            writes_.push_back(burst(bus.awaddr, bus.awlen, now));
            for (; !early_.empty() && !writes_.empty(); early_.pop_front())
                write(early_.front().data.data(), early_.front().strobes, early_.front().last, now);
        }
        if (!bus.wvalid || stalls_.holds(Stalls::W)) return;
        if (!writes_.empty()) {
            write(bus.wdata, bus.wstrb, bus.wlast, now);
        } else {
            early_.push_back({{}, bus.wstrb, bus.wlast});
            std::memcpy(early_.back().data.data(), bus.wdata, beat_bytes_);
        }
    }

private:
    struct Burst {
        Time due;
        uint64_t address;
        uint32_t beats;
        bool error;
    };

    // Write data that came before its address.
    struct EarlyBeat {
        std::array<uint8_t, NIC_MAX_BEAT_BYTES> data;
        NicByteMask strobes;
        bool last;
    };

    Burst burst(uint64_t address, uint32_t len, Time now) const {
        const uint32_t beats = len + 1;
        if (address % beat_bytes_ || address % PAGE + beats * beat_bytes_ > PAGE)
            throw std::runtime_error("the NIC's burst of " + std::to_string(beats) + " beats at " +
                                     hex(address) + " is not aligned to a beat, or crosses 4 KiB");
        return {now + latency_, address, beats, false};
    }

    void write(const uint8_t* data, const NicByteMask& strobes, bool last, Time now) {
        Burst& burst = writes_.front();
        require(last == (burst.beats == 1), "the NIC's wlast disagrees with its awlen");
        for (uint32_t base = 0; base < beat_bytes_; base += 64) {
            for (uint64_t bits = strobes.words[base / 64]; bits;) {
                const uint64_t carried =
                    bits + (bits & -bits);  // the lowest run of ones becomes the bit above it
                const uint32_t begin = base + __builtin_ctzll(bits);
                const uint32_t end = base + (carried ? __builtin_ctzll(carried) : 64);
                burst.error |= !memory_.bus_write(burst.address + begin, data + begin, end - begin, now);
                bits &= carried;
            }
        }
        burst.address += beat_bytes_;
        if (--burst.beats) return;
        burst.due = now + latency_;
        responses_.push_back(burst);
        writes_.pop_front();
    }

    Memory& memory_;
    const uint32_t beat_bytes_;
    const Time latency_;
    Stalls stalls_;
    std::deque<Burst> reads_, writes_, responses_;
    std::deque<EarlyBeat> early_;
    alignas(64) uint8_t rdata_[NIC_MAX_BEAT_BYTES];
};

}  // namespace mrclab
