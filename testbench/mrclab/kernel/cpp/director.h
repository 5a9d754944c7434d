// Directed faults: those that pick packets by their headers, and count them ("the third SACK").
//
// A connection is sprayed over many links, so one count must span links that different threads run. The
// director therefore works between windows, on the frames that have been sent and not yet handed over, in the
// order in which they were sent. None of them arrives before the window has ended, so it is never too late.
#pragma once
#include <unordered_map>
#include <utility>

#include "link.h"

namespace mrclab {

struct Range {
    int64_t first, last;
};

// Where a packet is going. An address of all zeros is any.
struct Destination {
    std::array<uint8_t, 16> address;
    int64_t qp;
};

// An array of the caller's, which lasts only for the call.
template <class Item>
struct Borrowed {
    const Item* items;
    int64_t count;

    std::vector<Item> copy() const { return {items, items + count}; }
};

// An empty list allows everything.
struct Selection {
    Borrowed<Range> opcodes, psns, nths;
    Borrowed<Destination> destinations;
    int64_t resend;  // what `rtx` must be, or -1
};

struct Hits {
    int64_t matched, hit;
};

class Director {
public:
    explicit Director(uint64_t seed) : seed_(seed) {}

    void add(uint32_t id, const Fault& fault) {
        const Selection& s = *fault.selection;
        // The streams below 2^32 are the links'.
        faults_.push_back({fault, id, s.opcodes.copy(), s.psns.copy(), s.nths.copy(), s.destinations.copy(),
                           s.resend, Random(seed_, uint64_t{1} << 32 | id)});
        faults_.back().selection = nullptr;
    }

    // Applies the fault that was added last to one more link direction.
    void watch(uint32_t link, bool to_host) {
        watched_[link].to_host = to_host;
        watched_[link].faults.push_back(faults_.size() - 1);
    }

    // Both are -1 for a fault that is not directed.
    Hits hits(uint32_t id) const {
        for (const Directed& fault : faults_)
            if (fault.id == id) return fault.hits;
        return {-1, -1};
    }

    void direct(std::vector<Outbox>& outboxes) {
        if (watched_.empty()) return;
        std::vector<Arrival> sent;
        for (Outbox& outbox : outboxes) {
            for (Arrival& arrival : outbox.arrivals)
                if (watched_.contains(arrival.source)) sent.push_back(std::move(arrival));
            std::erase_if(outbox.arrivals, [](const Arrival& arrival) { return !arrival.packet; });
        }
        std::sort(sent.begin(), sent.end(), [](const Arrival& a, const Arrival& b) {
            return std::tie(a.sent, a.source, a.sequence) < std::tie(b.sent, b.source, b.sequence);
        });
        for (Arrival& arrival : sent) direct(std::move(arrival), outboxes.front());
    }

private:
    struct Directed : Fault {
        uint32_t id;
        std::vector<Range> opcodes, psns, nths;
        std::vector<Destination> destinations;
        int64_t resend;
        Random random;
        Hits hits{};
        Time period = 0;
        int64_t nth = 0;  // each period counts anew

        bool matches(const Packet& packet) const {
            const auto header = wire::parse(packet.data, packet.length);
            if (!header || !allows(opcodes, header->opcode) || !allows(psns, header->psn)) return false;
            if (resend >= 0 && resend != header->resend) return false;
            if (kind == TRIM && header->udp_bytes <= trim.keep_bytes) return false;
            if (kind == MARK && !wire::ecn(packet.data, packet.length)) return false;  // RFC 3168, 5
            const auto named = [&](const Destination& to) {
                const bool anywhere = to.address == decltype(to.address){};
                return to.qp == header->responder.qp && (anywhere || to.address == header->responder.address);
            };
            return destinations.empty() || std::any_of(destinations.begin(), destinations.end(), named);
        }

        // A packet gets one turn, however many of the fault's links it crosses.
        bool picks(Packet& packet, Time sent) {
            auto& met = packet.counted_by;
            if (!overlaps(sent, sent) || std::count(met.begin(), met.end(), id) || !matches(packet))
                return false;
            met.push_back(id);
            ++hits.matched;
            if (std::exchange(period, period_at(sent)) != period_at(sent)) nth = 0;
            const bool picked = allows(nths, ++nth) && random.chance(probability);
            hits.hit += picked;
            return picked;
        }
    };

    struct Watched {
        bool to_host;
        std::vector<size_t> faults;
    };

    static bool allows(const std::vector<Range>& ranges, int64_t value) {
        const auto holds = [&](Range range) { return range.first <= value && value <= range.last; };
        return ranges.empty() || std::any_of(ranges.begin(), ranges.end(), holds);
    }

    void direct(Arrival arrival, Outbox& out) {
        const Watched& link = watched_.at(arrival.source);
        Packet& packet = *arrival.packet;
        // All choose before any acts, so that "the second" and "the third" are what they would be alone.
        std::vector<Directed*> chosen;
        for (size_t index : link.faults)
            if (faults_[index].picks(packet, arrival.sent)) chosen.push_back(&faults_[index]);

        int copies = 0;
        for (Directed* fault : chosen) {
            switch (fault->kind) {
                case Fault::LOSS: return out.note(Note::LOST, packet, arrival.sent, fault->id);
                case Fault::CORRUPT: corrupt(packet, fault->random, arrival.sent, fault->id, out); break;
                case Fault::DUPLICATE: ++copies; break;
                case Fault::DELAY: arrival.time += fault->delay; break;
                case Fault::TRIM: trim(packet, fault->trim, link.to_host, arrival.sent, out); break;
                case Fault::MARK: mark(packet, arrival.sent, out); break;
                default: break;
            }
        }
        // Copies may share a sequence number: they are alike, so their order is nothing.
        for (; copies; --copies)
            out.arrivals.push_back(
                {arrival.time, arrival.source, arrival.sequence, arrival.sent, arrival.link, packet.clone()});
        out.arrivals.push_back(std::move(arrival));
    }

    // As a switch does it (MRC 1.0, 7.5.3): only the outermost header changes, and the UDP length stays.
    static void trim(Packet& packet, const Fault::Trim& how, bool last_hop, Time now, Outbox& out) {
        const auto header = wire::parse(packet.data, packet.length);
        if (!header || header->udp_bytes <= how.keep_bytes) return;  // another fault was first
        packet.length -= header->udp_bytes - how.keep_bytes;
        const auto dscp = static_cast<uint8_t>(last_hop ? how.last_hop_dscp : how.dscp);
        wire::rewrite(packet.data, packet.length, dscp, wire::ecn(packet.data, packet.length), true);
        if (!std::exchange(packet.trimmed, true)) out.note(Note::TRIMMED, packet, now);
    }

    static void mark(Packet& packet, Time now, Outbox& out) {
        if (!wire::ecn(packet.data, packet.length)) return;  // another fault has damaged it
        wire::rewrite(packet.data, packet.length, wire::dscp(packet.data), wire::ECN_CE, false);
        if (!std::exchange(packet.marked, true)) out.note(Note::MARKED, packet, now);
    }

    const uint64_t seed_;
    std::vector<Directed> faults_;
    std::unordered_map<uint32_t, Watched> watched_;  // by link direction
};

}  // namespace mrclab
