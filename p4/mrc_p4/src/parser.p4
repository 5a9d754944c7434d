#ifndef MRC_PARSER_P4
#define MRC_PARSER_P4

#include "types.p4"

// It reads as far as the UDP header, and looks at the opcode behind it to tell MRC from RoCE.
parser FrameParser(
    packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std
) {
    state start {
        packet.extract(hdr.ethernet);
        meta.link_bytes = ETHERNET_BYTES;
        transition select(hdr.ethernet.ether_type) {
            ETHER_TYPE_IPV6: ipv6;
            ETHER_TYPE_IPV4: ipv4;
            ETHER_TYPE_VLAN: vlan;
            default: accept;
        }
    }

    state vlan {
        packet.extract(hdr.vlan);
        meta.link_bytes = ETHERNET_BYTES + VLAN_BYTES;
        transition select(hdr.vlan.ether_type) {
            ETHER_TYPE_IPV6: ipv6;
            ETHER_TYPE_IPV4: ipv4;
            default: accept;
        }
    }

    state ipv4 {
        packet.extract(hdr.ipv4);
        bytes_t packet_bytes = (bytes_t) hdr.ipv4.total_length;
        meta.ip = {hdr.ipv4.dscp, hdr.ipv4.ecn, hdr.ipv4.hop_limit, packet_bytes, IPV4_BYTES};
        // Only a first fragment has ports, and all must take one path.
        transition select(hdr.ipv4.next_header, hdr.ipv4.fragment) {
            (PROTOCOL_UDP, 0): ipv4_udp;
            default: accept;
        }
    }

    state ipv6 {
        packet.extract(hdr.ipv6);
        bytes_t packet_bytes = IPV6_BYTES + (bytes_t) hdr.ipv6.payload_length;
        meta.ip = {hdr.ipv6.dscp, hdr.ipv6.ecn, hdr.ipv6.hop_limit, packet_bytes, IPV6_BYTES};
        meta.entropy.flow_label = hdr.ipv6.flow_label;
        transition select(hdr.ipv6.next_header) {
            PROTOCOL_IPV6: srv6;
            PROTOCOL_UDP: ipv6_udp;
            PROTOCOL_ROUTING: routing_header;
            default: accept;
        }
    }

    state ipv4_udp { meta.framing = Framing.IPV4; transition udp; }
    state ipv6_udp { meta.framing = Framing.IPV6; transition udp; }

    state udp {
        packet.extract(hdr.udp);
        meta.entropy.source_port = hdr.udp.source_port;
        meta.entropy.destination_port = hdr.udp.destination_port;
        transition select(hdr.udp.length) {
            8: accept;
            default: opcode;
        }
    }

    state opcode {
        meta.transport = packet.lookahead<bit<8>>()[7:5];
        transition accept;
    }

    // Any other routing header is carried as payload.
    state routing_header {
        srh_t ahead = packet.lookahead<srh_t>();
        transition select(ahead.next_header, ahead.routing_type, ahead.length) {
            (PROTOCOL_IPV6, ROUTING_TYPE_SRH, 2): srh;
            (PROTOCOL_IPV6, ROUTING_TYPE_SRH, 4): long_srh;
            default: accept;
        }
    }

    state srv6 { meta.framing = Framing.SRV6; transition inner; }

    state srh {
        packet.extract(hdr.srh);
        packet.extract(hdr.segments.next);
        meta.framing = Framing.SRH;
        meta.ip.header_bytes = meta.ip.header_bytes + SRH_BYTES + SEGMENT_BYTES;
        transition inner;
    }

    state long_srh {
        packet.extract(hdr.srh);
        packet.extract(hdr.segments.next);
        packet.extract(hdr.segments.next);
        meta.framing = Framing.LONG_SRH;
        meta.ip.header_bytes = meta.ip.header_bytes + SRH_BYTES + 2 * SEGMENT_BYTES;
        transition inner;
    }

    state inner {
        packet.extract(hdr.inner);
        meta.ip.header_bytes = meta.ip.header_bytes + IPV6_BYTES;
        transition select(hdr.inner.next_header) {
            PROTOCOL_UDP: udp;
            default: accept;
        }
    }
}

control FrameDeparser(packet_out packet, in headers_t hdr) {
    apply {
        packet.emit(hdr);
    }
}

#endif
