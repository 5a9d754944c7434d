// One direction of a cable, with its faults. Only the node that sends into it changes it.
#pragma once
#include <vector>

#include "node.h"

namespace mrclab {

struct Selection;

struct Fault {
    enum Kind : int64_t { DOWN, LOSS, CORRUPT, DUPLICATE, SLOW, DELAY, TRIM, MARK };

    struct Trim {
        int64_t keep_bytes, dscp, last_hop_dscp;
    };

    Kind kind;
    Time start, end;
    Time every;  // [start, end) comes again at this interval, unless it is 0
    double probability;
    int64_t rate_bps;  // SLOW
    Time delay;        // DELAY
    Trim trim;
    const Selection* selection;  // a fault that has one is the director's; TRIM and MARK always do

    // The start of the first period that has not ended by `time`, or NEVER.
    Time period_at(Time time) const {
        if (time < end) return start;
        return every ? start + ((time - end) / every + 1) * every : NEVER;
    }

    bool overlaps(Time first, Time last) const { return period_at(first) <= last; }

    Time next_change(Time time) const {
        const Time period = period_at(time);
        return period > time ? period : period - start + end;
    }
};

inline void corrupt(Packet& packet, Random& random, Time time, uint32_t fault, Outbox& out) {
    const uint64_t bit = random.next() % (8 * packet.length);
    packet.data[bit / 8] ^= 1 << bit % 8;
    if (!packet.corrupted) out.note(Note::CORRUPTED, packet, time, fault);
    packet.corrupted = true;
}

class Link {
public:
    // FCS (4), preamble (8) and the gap between frames (12).
    static constexpr int64_t OVERHEAD_BYTES = 24;

    struct End {
        uint32_t node, port;
    };

    Link(uint32_t id, End from, End to, int64_t rate_bps, Time delay, uint64_t seed)
        : from(from), to(to), id_(id), rate_bps_(rate_bps), delay_(delay), random_(seed, id) {}

    const End from, to;

    uint32_t id() const { return id_; }

    void add_fault(uint32_t id, const Fault& fault) { faults_.push_back({fault, id}); }

    bool up(Time time) const {
        return std::none_of(faults_.begin(), faults_.end(), [&](const Fault& fault) {
            return fault.kind == Fault::DOWN && fault.overlaps(time, time);
        });
    }

    // The first moment after `time` at which `up` may change.
    Time next_change(Time time) const {
        Time next = NEVER;
        for (const Fault& fault : faults_)
            if (fault.kind == Fault::DOWN) next = std::min(next, fault.next_change(time));
        return next;
    }

    int64_t rate_bps(Time time) const {
        int64_t rate = rate_bps_;
        for (const Fault& fault : faults_)
            if (fault.kind == Fault::SLOW && fault.overlaps(time, time))
                rate = std::min(rate, fault.rate_bps);
        return rate;
    }

    Time wire_time(uint32_t length, Time time) const {
        const int64_t rate = rate_bps(time);
        return ((length + OVERHEAD_BYTES) * 8 * SECOND + rate - 1) / rate;
    }

    // Starts a frame at `time` and returns when the wire is free again. A lost frame takes its time too.
    Time send(PacketPtr packet, Time time, Outbox& out) {
        packet->link = id_;
        const Time free = time + wire_time(packet->length, time);
        Time arrival = free + delay_;
        if (cuts(*packet, time, arrival, time, out)) return free;

        int copies = 0;
        bool lost = false;
        for (const Numbered& fault : faults_) {
            if (!fault.overlaps(time, time)) continue;
            if (lost || fault.kind == Fault::SLOW || !random_.chance(fault.probability)) continue;
            switch (fault.kind) {
                case Fault::LOSS: lost = true, out.note(Note::LOST, *packet, time, fault.id); break;
                case Fault::CORRUPT: corrupt(*packet, random_, time, fault.id, out); break;
                case Fault::DUPLICATE: ++copies; break;
                case Fault::DELAY: arrival += fault.delay; break;
                default: break;
            }
        }
        if (lost) return free;
        for (; copies; --copies)
            out.arrivals.push_back({arrival, id_, sequence_++, time, this, packet->clone()});
        out.arrivals.push_back({arrival, id_, sequence_++, time, this, std::move(packet)});
        return free;
    }

    // For the receiving node: the frame may have been delayed into a cut, or the cut added after it left.
    bool delivers(const Arrival& arrival, Outbox& out) const {
        return !cuts(*arrival.packet, arrival.sent, arrival.time, arrival.time, out);
    }

private:
    struct Numbered : Fault {
        uint32_t id;
    };

    // Of several cuts, the one added first is charged, so that the faults' losses add up to the total.
    bool cuts(const Packet& packet, Time sent, Time arrival, Time now, Outbox& out) const {
        bool lost = false;
        for (const Numbered& fault : faults_) {
            if (fault.kind != Fault::DOWN || !fault.overlaps(sent, arrival)) continue;
            out.note(lost ? Note::ENTERED : Note::LOST, packet, now, fault.id, fault.period_at(sent));
            lost = true;
        }
        return lost;
    }

    const uint32_t id_;
    const int64_t rate_bps_;
    const Time delay_;
    Random random_;
    uint64_t sequence_ = 0;
    std::vector<Numbered> faults_;
};

}  // namespace mrclab
