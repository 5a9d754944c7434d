// The host's way to its NIC: an AXI4-Lite master, and the order between register and memory writes.
#pragma once
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "memory.h"
#include "nic_abi.h"
#include "sampler.h"

namespace mrclab {

class RegisterBus {
public:
    explicit RegisterBus(Memory& memory) : memory_(memory) {}

    // It has the read channel whenever the program has no use for it, and never holds up the program.
    Sampler sampler;

    void write(uint32_t address, uint32_t value) { queue_.push_back({Access::WRITE, address, value, {}}); }
    void read(uint32_t address) { queue_.push_back({Access::READ, address, 0, {}}), ++reads_unanswered_; }

    // A store must not overtake the register writes before it, so it waits its turn among them.
    void store(uint64_t address, const uint8_t* from, size_t size) {
        Region& region = memory_.holding(address, size);
        require(region.kind == Region::STORED, "host software cannot write to a patterned buffer");
        if (!busy()) return region.store(address - region.address, from, size);
        queue_.push_back({Access::STORE, address, 0, {from, from + size}});
        ++stores_waiting_;
    }

    // Like a processor, the host sees its own stores at once.
    void overlay_stores(uint64_t address, uint8_t* to, size_t size) const {
        if (!stores_waiting_) return;
        for (const Access& access : queue_) {
            const uint64_t begin = std::max(address, access.address);
            const uint64_t end = std::min(address + size, access.address + access.bytes.size());
            if (begin < end)
                std::memcpy(to + (begin - address), &access.bytes[begin - access.address], end - begin);
        }
    }

    // With the program's accesses.
    bool busy() const { return !queue_.empty() || !unanswered_.empty() || offering_; }

    void drive(NicInputs& in) {
        drive_program(in);
        const bool read_is_next = !queue_.empty() && queue_.front().kind == Access::READ;
        if (sampler.busy() && !sampling_ && !reading_ && !read_is_next) {
            sampling_ = in.registers.arvalid = true;
            in.registers.araddr = sampler.address();
        }
    }

    // Returns the answer to the latest read when it comes. Earlier ones belong to programs that were ended.
    std::optional<uint32_t> sample(NicInputs& in, const NicOutputs& out) {
        const auto& bus = out.registers;
        in.registers.awvalid &= !bus.awready;
        in.registers.wvalid &= !bus.wready;
        in.registers.arvalid &= !bus.arready;
        offering_ = in.registers.awvalid || in.registers.wvalid || (in.registers.arvalid && reading_);
        const bool sampled = bus.rvalid && std::exchange(sampling_, false), read = bus.rvalid && !sampled;
        if (sampled) sampler.answered(bus.rdata);
        if (!bus.bvalid && !read) return {};
        require(!unanswered_.empty(), "the NIC answered a register access that was never made");
        if (bus.error)
            throw std::runtime_error("the NIC refused an access to register " + hex(unanswered_.front()));
        unanswered_.pop_front();
        reading_ = false;
        if (read && !--reads_unanswered_) return bus.rdata;
        return {};
    }

private:
    struct Access {
        enum Kind { WRITE, READ, STORE } kind;
        uint64_t address;
        uint32_t value;
        std::vector<uint8_t> bytes;
    };

    // Longer than one of the sampler's reads takes. A program's read waits this long whether or not one is
    // under way, so sampling cannot change when it is made.
    static constexpr int TURNAROUND_CYCLES = 4;

    void drive_program(NicInputs& in) {
        for (; !offering_ && !queue_.empty(); queue_.pop_front()) {
            const Access& access = queue_.front();
            // Writes follow each other closely. Anything else waits for all earlier answers.
            const bool posted = access.kind == Access::WRITE && !reading_;
            if (!posted && !unanswered_.empty()) return;
            if (access.kind == Access::READ && waited_++ < TURNAROUND_CYCLES) return;
            if (access.kind == Access::STORE) {
                Region& region = memory_.holding(access.address, access.bytes.size());
                region.store(access.address - region.address, access.bytes.data(), access.bytes.size());
                --stores_waiting_;
                continue;
            }
            auto& bus = in.registers;
            const auto address = static_cast<uint32_t>(access.address);
            if (access.kind == Access::READ) {
                require(!sampling_, "the NIC has kept a read of its telemetry waiting");
                waited_ = 0;
                reading_ = bus.arvalid = true;
                bus.araddr = address;
            } else {
                bus.awvalid = bus.wvalid = true;
                bus.awaddr = address;
                bus.wdata = access.value;
            }
            offering_ = true;
            unanswered_.push_back(address);
        }
    }

    Memory& memory_;
    std::deque<Access> queue_;
    std::deque<uint32_t> unanswered_;
    bool offering_ = false, reading_ = false, sampling_ = false;
    int waited_ = 0;
    size_t reads_unanswered_ = 0, stores_waiting_ = 0;
};

}  // namespace mrclab
