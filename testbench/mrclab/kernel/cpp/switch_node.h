// The queues of a switch, around a P4 pipeline that makes every decision.
#pragma once
#include <array>
#include <list>
#include <queue>

#include "link.h"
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
    }

    void accept(Arrival arrival) override { inbox_.push(std::move(arrival)); }

    Time next() const override { return std::min({next_dequeue(), next_enqueue(), inbox_.next()}); }

    void run(Time end, Outbox& out) override {
        for (Time now; (now = next()) < end;) {
            if (now == next_dequeue()) {
                const uint32_t port = backlogged_.top().second;
                backlogged_.pop();
                dequeue(port, now, out);
            } else if (now == next_enqueue()) {
                enqueue(now, out);
            } else {
                ingress(inbox_.pop(), out);
            }
        }
    }

private:
    static constexpr uint32_t PRIORITIES = 8, MAX_PORTS = 65536;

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
        uint32_t arrived_length, enq_depth;
        bool arrived_marked;
    };

    // Lists, because an empty one costs nothing and a large fabric has a million queues.
    using Queue = std::list<Transit>;

    struct Port {
        Link* link = nullptr;
        Time free = 0;
        size_t waiting = 0;
        std::array<Queue, PRIORITIES> queues;

        Port() = default;
        Port(Port&&) = default;
    };

    Time next_dequeue() const { return backlogged_.empty() ? NEVER : backlogged_.top().first; }
    Time next_enqueue() const { return pipeline_.empty() ? NEVER : pipeline_.front().due; }

    void ingress(Arrival arrival, Outbox& out) {
        if (!arrival.link->delivers(arrival, out)) return;
        Packet& packet = *arrival.packet;
        packet.restore_headroom();
        Transit transit{};
        transit.packet = std::move(arrival.packet);
        transit.state.reset(new StateWord[ops_.state_bytes / sizeof(StateWord) + 1]());
        transit.view = {packet.data, packet.length, packet.headroom(), transit.state.get()};
        transit.due = arrival.time + latency_;
        transit.arrived_length = packet.length;
        transit.arrived_marked = wire::congestion_experienced(packet.data, packet.length);
        transit.verdict =
            ops_.ingress(program_, &transit.view, arrival.link->to.port, arrival.time / NANOSECOND);
        if (transit.verdict.port < 0) return out.note(Note::DROPPED, packet, arrival.time);
        require(transit.verdict.priority < PRIORITIES, "a switch program chose a priority above 7");
        pipeline_.push_back(std::move(transit));
    }

    void enqueue(Time now, Outbox& out) {
        Transit& transit = pipeline_.front();
        const uint32_t number = transit.verdict.port;
        if (number >= ports_.size() || !ports_[number].link) {
            // Egress runs even without a cable, or a program that counts bytes in and out would lose step.
            if (egress(transit, 0, now, out)) out.note(Note::DROPPED, *transit.packet, now);
            return pipeline_.pop_front();
        }
        Port& port = ports_[number];
        Queue& queue = port.queues[transit.verdict.priority];
        transit.enq_depth = static_cast<uint32_t>(queue.size());
        queue.splice(queue.end(), pipeline_, pipeline_.begin());
        if (port.waiting++ == 0) backlogged_.emplace(std::max(port.free, now), number);
    }

    void dequeue(uint32_t number, Time now, Outbox& out) {
        Port& port = ports_[number];
        Queue& queue =
            *std::find_if(port.queues.rbegin(), port.queues.rend(), [](auto& q) { return !q.empty(); });
        Transit& transit = queue.front();
        const bool forward = egress(transit, static_cast<uint32_t>(queue.size() - 1), now, out);
        port.free = forward ? port.link->send(std::move(transit.packet), now, out) : now;
        queue.pop_front();
        if (--port.waiting) backlogged_.emplace(port.free, number);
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
    Inbox inbox_;
    Queue pipeline_;
    std::vector<Port> ports_;
    std::priority_queue<PortTime, std::vector<PortTime>, std::greater<>> backlogged_;
};

}  // namespace mrclab
