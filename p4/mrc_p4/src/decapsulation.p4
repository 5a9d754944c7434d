#ifndef MRC_DECAPSULATION_P4
#define MRC_DECAPSULATION_P4

#include "types.p4"

// End.DX6 (RFC 8986, 4.4): the NIC gets the inner packet alone (MRC 1.0, 9.3.5.1). Switches on the way have
// marked and trimmed the outer header, so the inner one inherits what they did.
control Decapsulation(inout headers_t hdr, inout metadata_t meta) {
    action remove_tunnel() {
        bytes_t tunnel_bytes = meta.ip.header_bytes - IPV6_BYTES;
        meta.frame_bytes = meta.frame_bytes - tunnel_bytes;
        // If the packet was trimmed, the inner header still has the length that it was sent with.
        bytes_t stated_bytes = IPV6_BYTES + (bytes_t) hdr.inner.payload_length;
        bytes_t carried_bytes = meta.ip.packet_bytes - tunnel_bytes;
        meta.ip.packet_bytes = carried_bytes < stated_bytes ? carried_bytes : stated_bytes;
        meta.ip.header_bytes = IPV6_BYTES;
        meta.ip.hop_limit = hdr.inner.hop_limit;
        meta.decapsulated = meta.framing;
        meta.framing = Framing.IPV6;

        hdr.ipv6 = hdr.inner;
        hdr.srh.setInvalid();
        hdr.segments[0].setInvalid();
        hdr.segments[1].setInvalid();
        hdr.inner.setInvalid();
    }

    apply {
        if (!hdr.inner.isValid() || hdr.inner.version != 6
                || (hdr.srh.isValid() && hdr.srh.segments_left != 0)) {
            meta.drop = DropReason.BAD_TUNNEL;
        } else if (hdr.inner.ecn == ECN_NOT_ECT && meta.ip.ecn == ECN_CE) {
            meta.drop = DropReason.BAD_TUNNEL;  // the mark would be lost (RFC 6040, 4.2)
        } else {
            if (meta.ip.ecn != ECN_CE) { meta.ip.ecn = hdr.inner.ecn; }
            remove_tunnel();
        }
    }
}

#endif
