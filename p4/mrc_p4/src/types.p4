#ifndef MRC_TYPES_P4
#define MRC_TYPES_P4

#include <core.p4>
#include <v1model.p4>

typedef bit<9> port_t;
typedef bit<3> priority_t;  // the highest is served first
typedef bit<6> dscp_t;
typedef bit<48> mac_t;
typedef bit<32> bytes_t;

const bit<32> PORTS = 512;
const bit<32> QUEUES = PORTS * 8;

const bit<16> ETHER_TYPE_IPV6 = 0x86dd;
const bytes_t ETHERNET_AND_IPV6_BYTES = 14 + 40;

const bit<2> ECN_NOT_ECT = 0;
const bit<2> ECN_CE = 3;

// The index of a drop's counter.
enum bit<4> DropReason {
    NONE = 0,
    NOT_IPV6 = 1,
    MALFORMED = 2,
    WRONG_MAC = 3,
    LAST_USID = 4,
    NO_ROUTE = 5,
    HOP_LIMIT = 6,
    NO_NEIGHBOUR = 7,
    DATA_QUEUE_FULL = 8,
    TRIMMED_QUEUE_FULL = 9,
    CONTROL_QUEUE_FULL = 10
}
const bit<32> DROP_REASONS = 16;

header ethernet_t {
    mac_t destination;
    mac_t source;
    bit<16> ether_type;
}

header ipv6_t {
    bit<4> version;
    dscp_t dscp;
    bit<2> ecn;
    bit<20> flow_label;
    bit<16> payload_length;
    bit<8> next_header;
    bit<8> hop_limit;
    bit<128> source;
    bit<128> destination;
}

struct headers_t {
    ethernet_t ethernet;
    ipv6_t ipv6;
}

// v1model starts every field at 0.
struct metadata_t {
    DropReason drop;
    bool port_chosen;     // by a uA, so no route is needed
    bool trimmable;
    bool trimmed;         // by this switch
    bytes_t frame_bytes;  // as it will leave; v1model's packet_length does not follow a truncation
}

#endif
