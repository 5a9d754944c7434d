#ifndef MRC_TYPES_P4
#define MRC_TYPES_P4

#include <core.p4>
#include <v1model.p4>

#include "headers.p4"

typedef bit<9> port_t;
typedef bit<3> priority_t;  // a port's queue
typedef bit<32> bytes_t;
typedef bit<10> group_t;    // of ports

const bit<32> PORTS = 512;
const bit<32> QUEUES = PORTS * 8;
const bit<32> GROUPS = 1024;
const bit<32> GOLDEN_RATIO = 0x9e3779b1;  // multiplying by it mixes what a CRC cannot

// The queues in which the fabric manager puts data.
const priority_t PRIORITY_DATA = 0;
const priority_t PRIORITY_LOSSLESS = 3;
const priority_t PRIORITY_URGENT = 4;
// And what a switch has trimmed.
const priority_t PRIORITY_TRIMMED = 5;

// The index of a drop's counter.
enum bit<4> DropReason {
    NONE = 0,
    NOT_IP = 1,
    MALFORMED = 2,
    WRONG_MAC = 3,
    LAST_USID = 4,
    NO_ROUTE = 5,
    HOP_LIMIT = 6,
    NO_NEIGHBOUR = 7,
    DATA_QUEUE_FULL = 8,
    TRIMMED_QUEUE_FULL = 9,
    CONTROL_QUEUE_FULL = 10,
    BAD_CHECKSUM = 11,
    IPV4_OPTIONS = 12,
    BAD_TUNNEL = 13,
    LOSSLESS_QUEUE_FULL = 14,
    URGENT_QUEUE_FULL = 15
}
const bit<32> DROP_REASONS = 16;

// What lies between Ethernet and UDP (MRC 1.0, 7.4.3 and 9.3.5.1).
enum bit<3> Framing {
    OTHER = 0,    // not MRC: it is routed, but neither trimmed nor decapsulated
    IPV4 = 1,
    IPV6 = 2,
    SRV6 = 3,     // IPv6 in IPv6
    SRH = 4,      // and between the two, an SRH with one segment
    LONG_SRH = 5  // with two
}
const bit<32> FRAMINGS = 8;
const bit<3> TAGGED = 7;  // a spare place among those of the framings

// The outermost IP header, of either version. The parser fills it in, the stages work on it, and Rewrite
// puts it back.
struct ip_t {
    dscp_t dscp;
    bit<2> ecn;
    bit<8> hop_limit;
    bytes_t packet_bytes;  // with that header
    bytes_t header_bytes;  // with the SRH and the inner header too
}

// Zero where the packet has no such field.
struct entropy_t {
    bit<16> source_port;
    bit<16> destination_port;
    bit<20> flow_label;
}

// v1model starts every field at 0.
struct metadata_t {
    ip_t ip;
    entropy_t entropy;
    Framing framing;
    Framing decapsulated;  // what it arrived as, if this switch removed its tunnel
    DropReason drop;
    bit<3> transport;      // the top of the BTH's opcode, or 0
    bool port_chosen;      // by a uSID, so no route is needed
    bool tunnel_ends;
    bool trimmable;
    bool buffered;         // its bytes count against the shared buffer
    bool over_share;       // and its queue may take no more of that
    bool trimmed;          // by this switch
    bytes_t link_bytes;    // of the Ethernet header, with any VLAN tag
    bytes_t frame_bytes;   // as it will leave; v1model's packet_length does not follow a truncation
}

#endif
