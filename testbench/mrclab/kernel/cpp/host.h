// What every host has, wherever its NIC runs: ports and memory.
#pragma once
#include <map>

#include "memory.h"
#include "ports.h"
#include "stalls.h"

namespace mrclab {

struct HostConfig {
    int64_t ports, address_bits;
    PortLimits limits;
    const char* capture;  // a path, or null
};

class Host : public Node {
public:
    explicit Host(const HostConfig& config)
        : ports(config.ports, config.limits, config.capture), memory(config.address_bits) {}

    bool can_attach(uint32_t port) const final { return ports.can_attach(port); }
    void attach(uint32_t port, Link& link) final { ports.attach(port, link); }
    void accept(Arrival arrival) final { ports.accept(std::move(arrival)); }
    void faults_changed(Time now) final { ports.faults_changed(now); }

    virtual int64_t cycles() const { return 0; }
    virtual Stalls::Counts stalled() const { return {}; }

    // What host software sees of its memory.
    virtual void load(uint64_t address, uint8_t* to, size_t size) const {
        const Region& region = memory.holding(address, size);
        region.read(address - region.address, to, size);
    }

    virtual void store(uint64_t address, const uint8_t* from, size_t size) {
        Region& region = memory.holding(address, size);
        require(region.kind == Region::STORED, "host software cannot write to a patterned buffer");
        region.store(address - region.address, from, size);
    }

    Ports ports;
    Memory memory;
};

// A host whose NIC runs elsewhere. Its owner hands in what that NIC sends and takes what it receives.
class ExternalHost final : public Host {
public:
    using Host::Host;

    void inject(PacketPtr packet, uint32_t port, bool control, Time time) {
        injected_.emplace(time, Frame{std::move(packet), port, control});
    }

    Time next() const override {
        return std::min(ports.next(), injected_.empty() ? NEVER : injected_.begin()->first);
    }

    void run(Time end, Outbox& out) override {
        for (auto it = injected_.begin(); it != injected_.end() && it->first < end;
             it = injected_.erase(it)) {
            auto& [time, frame] = *it;
            ports.advance(time, out);
            ports.transmit(std::move(frame.packet), frame.port, frame.control, time, out);
        }
        ports.advance(end - 1, out);
    }

private:
    struct Frame {
        PacketPtr packet;
        uint32_t port;
        bool control;
    };

    std::multimap<Time, Frame> injected_;  // frames of one time stay in the order given
};

}  // namespace mrclab
