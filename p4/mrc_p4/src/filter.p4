#ifndef MRC_FILTER_P4
#define MRC_FILTER_P4

#include "types.p4"

// Counts what arrives, and lets in only whole IPv6 packets that were sent to this router.
control Filter(in headers_t hdr, inout metadata_t meta, in standard_metadata_t std) {
    counter(PORTS, CounterType.packets_and_bytes) received;

    table router_macs {
        key = { hdr.ethernet.destination : exact @name("mac"); }
        actions = { NoAction; }
        const default_action = NoAction();
        size = 16;
    }

    apply {
        received.count((bit<32>) std.ingress_port);
        meta.frame_bytes = std.packet_length;

        if (std.parser_error != error.NoError) {
            meta.drop = DropReason.MALFORMED;
        } else if (!hdr.ipv6.isValid()) {
            meta.drop = DropReason.NOT_IPV6;
        } else if (hdr.ipv6.version != 6
                || ETHERNET_AND_IPV6_BYTES + (bytes_t) hdr.ipv6.payload_length > std.packet_length) {
            // A longer frame is not malformed: Ethernet pads short ones.
            meta.drop = DropReason.MALFORMED;
        } else if (router_macs.apply().miss) {
            meta.drop = DropReason.WRONG_MAC;
        }
    }
}

#endif
