// What hosts and switches have in common. Within a window a node touches only itself and an outbox.
#pragma once
#include <algorithm>
#include <vector>

#include "ledger.h"

namespace mrclab {

class Link;

// The last bit of a frame reaches the far end of a link.
struct Arrival {
    Time time;
    uint32_t source;    // the link direction
    uint64_t sequence;  // counted by that link, so it does not depend on the order in which nodes ran
    Time sent;
    const Link* link;
    PacketPtr packet;
};

// What one thread's nodes have for others. Aligned so that two threads never share a cache line.
struct alignas(128) Outbox {
    std::vector<Arrival> arrivals;
    std::vector<Note> notes;

    void note(Note::Kind kind, const Packet& packet, Time time, uint32_t fault = 0, Time period = 0) {
        if (const auto& sent = packet.sent_as)
            notes.push_back({time, kind, fault, sent->responder, sent->psn, packet.link, period});
    }
};

class Inbox {
public:
    Time next() const { return heap_.empty() ? NEVER : heap_.front().time; }

    void push(Arrival arrival) {
        heap_.push_back(std::move(arrival));
        std::push_heap(heap_.begin(), heap_.end(), later);
    }

    // Other nodes have run since those frames were last touched. Cache misses that come together overlap.
    void prefetch_headers() const {
        const size_t count = std::min(heap_.size(), PREFETCHED);
        for (size_t i = 0; i < count; ++i) prefetch(heap_[i].packet.get(), sizeof(Packet));
        for (size_t i = 0; i < count; ++i) prefetch(heap_[i].packet->data, HEADER_BYTES);
    }

    Arrival pop() {
        std::pop_heap(heap_.begin(), heap_.end(), later);
        Arrival first = std::move(heap_.back());
        heap_.pop_back();
        return first;
    }

private:
    static constexpr size_t PREFETCHED = 128, HEADER_BYTES = 160;

    static bool later(const Arrival& a, const Arrival& b) {
        return std::tie(a.time, a.source, a.sequence) > std::tie(b.time, b.source, b.sequence);
    }

    std::vector<Arrival> heap_;
};

class Node {
public:
    virtual ~Node() = default;

    // Plugs in the direction of a cable that leaves through `port`.
    virtual void attach(uint32_t port, Link& link) = 0;
    virtual bool can_attach(uint32_t port) const = 0;
    virtual void accept(Arrival arrival) = 0;
    // One of the node's outgoing links has a new fault, which starts no earlier than `now`.
    virtual void faults_changed(Time /*now*/) {}

    // When something next happens here if nothing more arrives.
    virtual Time next() const = 0;
    // Does everything that happens before `end`. How time is cut into calls never changes the outcome.
    virtual void run(Time end, Outbox& out) = 0;
};

}  // namespace mrclab
