#ifndef MRC_REWRITE_P4
#define MRC_REWRITE_P4

#include "types.p4"

// Puts what the stages decided into the outermost IP header.
control Rewrite(inout headers_t hdr, in ip_t ip) {
    apply {
        if (hdr.ipv6.isValid()) {
            hdr.ipv6.dscp = ip.dscp;
            hdr.ipv6.ecn = ip.ecn;
            hdr.ipv6.hop_limit = ip.hop_limit;
            hdr.ipv6.payload_length = (bit<16>) (ip.packet_bytes - IPV6_BYTES);
        } else {
            hdr.ipv4.dscp = ip.dscp;
            hdr.ipv4.ecn = ip.ecn;
            hdr.ipv4.hop_limit = ip.hop_limit;
            hdr.ipv4.total_length = (bit<16>) ip.packet_bytes;
        }
    }
}

#endif
