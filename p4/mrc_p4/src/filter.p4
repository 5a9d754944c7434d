#ifndef MRC_FILTER_P4
#define MRC_FILTER_P4

#include "types.p4"

// Counts what arrives, and lets in only whole or trimmed IP packets that were sent to this router.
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

        // Some switches trim without touching the IP length or IPv4's checksum. Both leave here mended.
        bool was_trimmed = std.priority == PRIORITY_TRIMMED;
        if (was_trimmed && meta.link_bytes + meta.ip.packet_bytes > std.packet_length) {
            meta.ip.packet_bytes = std.packet_length - meta.link_bytes;
        }

        if (std.parser_error != error.NoError) {
            meta.drop = DropReason.MALFORMED;
        } else if (!hdr.ipv6.isValid() && !hdr.ipv4.isValid()) {
            meta.drop = DropReason.NOT_IP;
        } else if ((hdr.ipv6.isValid() && hdr.ipv6.version != 6)
                || (hdr.ipv4.isValid() && (hdr.ipv4.version != 4 || hdr.ipv4.header_words < 5))) {
            meta.drop = DropReason.MALFORMED;
        } else if (hdr.ipv4.isValid() && hdr.ipv4.header_words > 5) {
            meta.drop = DropReason.IPV4_OPTIONS;
        } else if (std.checksum_error == 1 && !was_trimmed) {
            meta.drop = DropReason.BAD_CHECKSUM;
        } else if (meta.ip.packet_bytes < meta.ip.header_bytes
                || meta.link_bytes + meta.ip.packet_bytes > std.packet_length) {
            // A longer frame is not malformed: Ethernet pads short ones.
            meta.drop = DropReason.MALFORMED;
        } else if (router_macs.apply().miss) {
            meta.drop = DropReason.WRONG_MAC;
        }
    }
}

#endif
