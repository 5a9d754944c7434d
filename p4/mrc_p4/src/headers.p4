#ifndef MRC_HEADERS_P4
#define MRC_HEADERS_P4

typedef bit<6> dscp_t;
typedef bit<48> mac_t;

const bit<16> ETHER_TYPE_IPV4 = 0x0800;
const bit<16> ETHER_TYPE_VLAN = 0x8100;
const bit<16> ETHER_TYPE_IPV6 = 0x86dd;

const bit<8> PROTOCOL_UDP = 17;
const bit<8> PROTOCOL_IPV6 = 41;
const bit<8> PROTOCOL_ROUTING = 43;
const bit<8> ROUTING_TYPE_SRH = 4;

const bit<3> TRANSPORT_MRC = 6;  // its opcodes are 0xc0 to 0xdf; those of RoCE's RC start at 0

const bit<2> ECN_NOT_ECT = 0;
const bit<2> ECN_CE = 3;

const bit<32> ETHERNET_BYTES = 14;
const bit<32> VLAN_BYTES = 4;
const bit<32> IPV4_BYTES = 20;
const bit<32> IPV6_BYTES = 40;
const bit<32> SRH_BYTES = 8;
const bit<32> SEGMENT_BYTES = 16;

header ethernet_t {
    mac_t destination;
    mac_t source;
    bit<16> ether_type;
}

// IEEE 802.1Q. The switch has no VLANs of its own, so it passes the tag on.
header vlan_t {
    bit<16> control_information;
    bit<16> ether_type;
}

header ipv4_t {
    bit<4> version;
    bit<4> header_words;
    dscp_t dscp;
    bit<2> ecn;
    bit<16> total_length;
    bit<16> identification;
    bit<2> flags;
    bit<14> fragment;  // "more fragments" and the offset
    bit<8> hop_limit;
    bit<8> next_header;
    bit<16> checksum;
    bit<32> source;
    bit<32> destination;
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

// RFC 8754. The segments follow, the last of the path first.
header srh_t {
    bit<8> next_header;
    bit<8> length;  // of the segments, in units of 8 bytes
    bit<8> routing_type;
    bit<8> segments_left;
    bit<8> last_entry;
    bit<8> flags;
    bit<16> tag;
}

header segment_t {
    bit<128> address;
}

header udp_t {
    bit<16> source_port;
    bit<16> destination_port;
    bit<16> length;
    bit<16> checksum;
}

struct headers_t {
    ethernet_t ethernet;
    vlan_t vlan;
    ipv4_t ipv4;
    ipv6_t ipv6;
    srh_t srh;
    segment_t[2] segments;  // an MRC path is at most two containers of uSIDs (MRC 1.0, 9.4.3)
    ipv6_t inner;
    udp_t udp;              // the inner one, in a tunnel
}

#endif
