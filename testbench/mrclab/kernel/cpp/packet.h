// A frame in flight, and what the ledger has noticed about it. What it notices never affects a fate.
#pragma once
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "basics.h"

namespace mrclab {

// The receiving end of a connection.
struct Responder {
    std::array<uint8_t, 16> address;  // one of IPv4 is followed by zeros
    uint32_t qp;

    bool operator<(const Responder& other) const {
        return std::tie(qp, address) < std::tie(other.qp, other.address);
    }
};

struct Header {
    Responder responder;  // of a data packet; for any other, just where it is going
    uint32_t psn;
    uint8_t opcode;
    bool resend;
    uint32_t udp_length;  // as the header says: trimming leaves it alone
    uint32_t udp_bytes;   // as far as the frame goes
};

namespace wire {

constexpr uint32_t ETHERNET = 14, VLAN = 4, IPV4 = 20, IPV6 = 40, UDP = 8, BTH = 12;
constexpr uint8_t NEXT_IPV4 = 4, NEXT_IPV6 = 41, NEXT_ROUTING = 43, NEXT_UDP = 17, NEXT_NONE = 59;
// An opcode is a transport and an operation. MRC has the writes of RC, in the same places.
constexpr uint8_t TRANSPORT_MASK = 0xE0, RC = 0x00, MRC = 0xC0, FIRST_WRITE = 0x06, LAST_WRITE = 0x0B;
constexpr uint8_t ECN_CE = 3, BTH_RTX = 0x20;

inline uint32_t big16(const uint8_t* p) { return p[0] << 8 | p[1]; }
inline uint32_t big24(const uint8_t* p) { return p[0] << 16 | big16(p + 1); }

// Where the outermost IP header starts. The frame must hold an Ethernet header.
inline uint32_t ip_at(const uint8_t* frame) { return ETHERNET + (big16(frame + 12) == 0x8100 ? VLAN : 0); }
inline uint32_t ether_type(const uint8_t* frame) { return big16(frame + ip_at(frame) - 2); }

// What follows the Ethernet header and its tag, as an IP header would name it.
inline uint8_t first_header(const uint8_t* frame, uint32_t length) {
    if (length < ETHERNET + IPV4) return NEXT_NONE;
    if (length >= ip_at(frame) + IPV6 && ether_type(frame) == 0x86DD) return NEXT_IPV6;
    if (length >= ip_at(frame) + IPV4 && ether_type(frame) == 0x0800) return NEXT_IPV4;
    return NEXT_NONE;
}

inline void put16(uint8_t* p, uint32_t value) { p[0] = value >> 8 & 0xFF, p[1] = value & 0xFF; }

// Of the outermost header, which must be one of IP.
inline bool is_ipv6(const uint8_t* frame) { return ether_type(frame) == 0x86DD; }
inline uint8_t traffic_class(const uint8_t* frame) {
    return big16(frame + ip_at(frame)) >> (is_ipv6(frame) ? 4 : 0) & 0xFF;
}
inline uint8_t dscp(const uint8_t* frame) { return traffic_class(frame) >> 2; }

// 0, as for a packet that is not ECN-capable, if the frame is not IP.
inline uint8_t ecn(const uint8_t* frame, uint32_t length) {
    return first_header(frame, length) == NEXT_NONE ? 0 : traffic_class(frame) & 3;
}

inline bool congestion_experienced(const uint8_t* frame, uint32_t length) {
    return ecn(frame, length) == ECN_CE;
}

// Sets the outermost header's traffic class and, if `resize`, makes its length that of the frame.
inline void rewrite(uint8_t* frame, uint32_t length, uint8_t dscp, uint8_t ecn, bool resize) {
    uint8_t* ip = frame + ip_at(frame);
    if (is_ipv6(frame)) {
        put16(ip, (big16(ip) & 0xF00F) | dscp << 6 | ecn << 4);
        if (resize) put16(ip + 4, length - ip_at(frame) - IPV6);
        return;
    }
    ip[1] = dscp << 2 | ecn;
    if (resize) put16(ip + 2, length - ip_at(frame));
    put16(ip + 10, 0);
    uint32_t sum = 0;
    for (uint32_t at = 0; at < IPV4; at += 2) sum += big16(ip + at);
    sum = (sum & 0xFFFF) + (sum >> 16);
    put16(ip + 10, ~(sum + (sum >> 16)));
}

// Finds the BTH over IPv4 or IPv6, with or without an outer header and SRH (MRC 1.0, 9.3.5.1). The UDP port
// is the operator's choice, so it is not looked at, and nor is anything after the BTH.
inline std::optional<Header> parse(const uint8_t* frame, uint32_t length) {
    std::array<uint8_t, 16> destination{};
    uint8_t next = first_header(frame, length);
    if (next == NEXT_NONE) return {};
    uint32_t at = ip_at(frame);
    while (next != NEXT_UDP) {
        if (next == NEXT_IPV6 && at + IPV6 <= length) {
            std::memcpy(destination.data(), frame + at + 24, 16);
            next = frame[at + 6];
            at += IPV6;
        } else if (next == NEXT_IPV4 && at == ip_at(frame) && frame[at] == 0x45) {
            std::memcpy(destination.data(), frame + at + 16, 4);
            next = frame[at + 9];
            at += IPV4;
        } else if (next == NEXT_ROUTING && at + 8 <= length) {
            next = frame[at];
            at += 8 + 8 * frame[at + 1];
        } else {
            return {};
        }
    }
    if (at + UDP + BTH > length) return {};
    const uint8_t* bth = frame + at + UDP;
    return Header{{destination, big24(bth + 5)}, big24(bth + 9),        bth[0],
                  (bth[8] & BTH_RTX) != 0,       big16(frame + at + 4), length - at};
}

inline std::optional<Header> parse_data(const uint8_t* frame, uint32_t length) {
    const auto header = parse(frame, length);
    if (!header) return {};
    const uint8_t transport = header->opcode & TRANSPORT_MASK, operation = header->opcode & ~TRANSPORT_MASK;
    if ((transport != MRC && transport != RC) || operation < FIRST_WRITE || operation > LAST_WRITE) return {};
    return header;
}

}  // namespace wire

class Packet {
public:
    static constexpr uint32_t HEADROOM = 128;     // for headers that a switch adds
    static constexpr uint32_t MAX_BYTES = 65535;  // anything longer is a stream that lost its `tlast`

    Packet(const uint8_t* frame, uint32_t size) : length(size), sent_as(wire::parse_data(frame, size)) {
        store(frame);
    }

    std::unique_ptr<Packet> clone() const {
        auto copy = std::make_unique<Packet>(data, length);
        copy->sent_as = sent_as;
        copy->corrupted = corrupted;
        copy->trimmed = trimmed;
        copy->marked = marked;
        copy->link = link;
        copy->counted_by = counted_by;
        return copy;
    }

    uint32_t headroom() const { return static_cast<uint32_t>(data - storage_.get()); }
    void restore_headroom() {
        if (headroom() < HEADROOM) store(data);
    }

    uint8_t* data = nullptr;  // without FCS
    uint32_t length;

    // Taken as the frame leaves its NIC, so that later damage cannot change whose packet it was.
    std::optional<Header> sent_as;
    bool corrupted = false, trimmed = false, marked = false;
    uint32_t link = 0;                 // the direction that it is in, has come by, or is about to enter
    std::vector<uint32_t> counted_by;  // directed faults

private:
    void store(const uint8_t* frame) {
        std::unique_ptr<uint8_t[]> fresh(new uint8_t[HEADROOM + length]);
        std::memset(fresh.get(), 0, HEADROOM);
        data = static_cast<uint8_t*>(std::memcpy(fresh.get() + HEADROOM, frame, length));
        storage_ = std::move(fresh);
    }

    std::unique_ptr<uint8_t[]> storage_;
};

using PacketPtr = std::unique_ptr<Packet>;

}  // namespace mrclab
