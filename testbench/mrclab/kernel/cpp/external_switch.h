// A switch that runs elsewhere, with its own queues. Its owner takes what arrives and hands in what leaves.
#pragma once
#include <deque>
#include <map>

#include "switch_node.h"

namespace mrclab {

class ExternalSwitch final : public Node {
public:
    struct Frame {
        Time time;
        uint32_t port;
        PacketPtr packet;
    };

    explicit ExternalSwitch(Time latency) : latency_(latency) {}

    bool can_attach(uint32_t port) const override { return !ports_.contains(port); }
    void attach(uint32_t port, Link& link) override { ports_[port].link = &link; }
    void accept(Arrival arrival) override { inbox_.push(std::move(arrival)); }

    Time next() const override {
        return std::min(inbox_.next(), leaving_.empty() ? NEVER : leaving_.begin()->first);
    }

    void run(Time end, Outbox& out) override {
        while (inbox_.next() < end) {
            Arrival arrival = inbox_.pop();
            if (!arrival.link->delivers(arrival, out)) continue;
            arrived_.push_back({arrival.time + latency_, arrival.link->to.port, std::move(arrival.packet)});
        }
        for (; !leaving_.empty() && leaving_.begin()->first < end; leaving_.erase(leaving_.begin())) {
            auto& [time, frame] = *leaving_.begin();
            observe_switching(*frame.packet, frame.arrived_length, frame.arrived_marked, time, out);
            frame.link->send(std::move(frame.packet), time, out);
        }
    }

    // The oldest frame that is due at `now`, until `release`.
    const Frame* received(Time now) const {
        return arrived_.empty() || arrived_.front().time > now ? nullptr : &arrived_.front();
    }

    void release() {
        PacketPtr packet = std::move(arrived_.front().packet);
        arrived_.pop_front();
        if (const auto name = name_of(packet->data, packet->length))
            inside_.emplace(*name, std::move(packet));
    }

    void inject(const uint8_t* frame, uint32_t length, uint32_t port, Time now) {
        require(ports_.contains(port), "that port of the switch has no link");
        PacketPtr packet = recognise(frame, length);
        const uint32_t arrived_length = packet->length;
        const bool arrived_marked = wire::congestion_experienced(packet->data, packet->length);
        packet->data += ptrdiff_t{arrived_length} - length;
        std::memcpy(packet->data, frame, packet->length = length);

        // The switch paces its own ports, but frames that its owner collects late come in a burst, which
        // would overrun the next node. They are spread out, a little faster than the wire: at just its rate,
        // a queue that the program cannot see would stand here for as long as the port is busy.
        auto& [link, free] = ports_[port];
        const Time start = std::max(now, free);
        free = start + link->wire_time(length, start) * 7 / 8;
        leaving_.emplace(start, Leaving{link, std::move(packet), arrived_length, arrived_marked});
    }

    int64_t rate_bps(uint32_t port, Time now) const { return ports_.at(port).link->rate_bps(now); }

    // Data packets that went in and have not come out: once the switch is empty, those that it dropped.
    int64_t missing() const { return inside_.size(); }

private:
    using Name = std::pair<Responder, uint32_t>;

    struct Port {
        Link* link;
        Time free = 0;
    };

    struct Leaving {
        Link* link;
        PacketPtr packet;
        uint32_t arrived_length;
        bool arrived_marked;
    };

    static std::optional<Name> name_of(const uint8_t* frame, uint32_t length) {
        const auto header = wire::parse_data(frame, length);
        return header ? std::optional(Name{header->responder, header->psn}) : std::nullopt;
    }

    // The packet that this frame was when it went in, with what the ledger knows of it, or else a new one.
    PacketPtr recognise(const uint8_t* frame, uint32_t length) {
        if (const auto name = name_of(frame, length); name && inside_.contains(*name)) {
            // The latest of that name, because an earlier one has probably been dropped.
            PacketPtr packet = std::move(inside_.extract(std::prev(inside_.upper_bound(*name))).mapped());
            if (length <= packet->headroom() + packet->length) return packet;
        }
        return std::make_unique<Packet>(frame, length);
    }

    const Time latency_;
    std::map<uint32_t, Port> ports_;
    Inbox inbox_;
    std::deque<Frame> arrived_;
    std::multimap<Name, PacketPtr> inside_;
    std::multimap<Time, Leaving> leaving_;
};

}  // namespace mrclab
