// A switch for MRC fabrics: SRv6, structured EVs, ECMP and adaptive routing. Leaving a dead path is the
// NIC's job, so the tables are static, but for those that tell adaptive routing which ports are down.

#include <core.p4>
#include <v1model.p4>

#include "admission.p4"
#include "checksums.p4"
#include "classifier.p4"
#include "decapsulation.p4"
#include "departure.p4"
#include "discard.p4"
#include "filter.p4"
#include "hop_limit.p4"
#include "marking.p4"
#include "next_hop.p4"
#include "parser.p4"
#include "rewrite.p4"
#include "routing.p4"
#include "shared_buffer.p4"
#include "trimming.p4"
#include "types.p4"
#include "usid.p4"

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    Classifier() classifier;
    Filter() filter;
    Usid() usid;
    Decapsulation() decapsulation;
    Routing() routing;
    HopLimit() hop_limit;
    NextHop() next_hop;
    SharedBuffer() buffer;
    Trimming() trimming;
    Admission() admission;
    Discard() discard;

    // A stage refuses a packet by giving a reason. The first reason stands.
    apply {
        classifier.apply(meta, std);
        filter.apply(hdr, meta, std);
        if (meta.drop == DropReason.NONE && hdr.ipv6.isValid()) { usid.apply(hdr, meta, std); }
        if (meta.drop == DropReason.NONE && meta.tunnel_ends) { decapsulation.apply(hdr, meta); }
        if (meta.drop == DropReason.NONE) { routing.apply(hdr, meta, std); }
        if (meta.drop == DropReason.NONE) { hop_limit.apply(meta); }
        if (meta.drop == DropReason.NONE) { next_hop.apply(hdr.ethernet, meta, std); }
        if (meta.drop == DropReason.NONE) {
            buffer.apply(meta, std);
            trimming.apply(meta, std);
            admission.apply(meta, std);
        }
        discard.apply(meta, std);
    }
}

control egress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    Departure() departure;
    Marking() marking;
    Rewrite() rewrite;

    apply {
        departure.apply(meta, std);
        marking.apply(meta.ip, std);
        rewrite.apply(hdr, meta.ip);
    }
}

V1Switch(FrameParser(), VerifyChecksums(), ingress(), egress(), UpdateChecksums(), FrameDeparser()) main;
