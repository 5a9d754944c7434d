// An SRv6 switch for MRC fabrics. It forwards by static tables alone and never reacts to a failure:
// choosing paths is the NIC's job.

#include <core.p4>
#include <v1model.p4>

#include "admission.p4"
#include "classifier.p4"
#include "departure.p4"
#include "discard.p4"
#include "filter.p4"
#include "hop_limit.p4"
#include "marking.p4"
#include "next_hop.p4"
#include "parser.p4"
#include "routing.p4"
#include "trimming.p4"
#include "types.p4"
#include "usid.p4"

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    Filter() filter;
    Usid() usid;
    Routing() routing;
    HopLimit() hop_limit;
    NextHop() next_hop;
    Classifier() classifier;
    Trimming() trimming;
    Admission() admission;
    Discard() discard;

    // A stage refuses a packet by giving a reason. The first reason stands.
    apply {
        filter.apply(hdr, meta, std);
        if (meta.drop == DropReason.NONE) { usid.apply(hdr.ipv6, meta, std); }
        if (meta.drop == DropReason.NONE) { routing.apply(hdr.ipv6, meta, std); }
        if (meta.drop == DropReason.NONE) { hop_limit.apply(hdr.ipv6, meta); }
        if (meta.drop == DropReason.NONE) { next_hop.apply(hdr.ethernet, meta, std); }
        if (meta.drop == DropReason.NONE) {
            classifier.apply(hdr.ipv6, meta, std);
            trimming.apply(hdr.ipv6, meta, std);
            admission.apply(meta, std);
        }
        discard.apply(meta, std);
    }
}

control egress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    Departure() departure;
    Marking() marking;

    apply {
        departure.apply(meta, std);
        marking.apply(hdr.ipv6, std);
    }
}

// IPv6 has no header checksum, and MRC's iCRC covers nothing that a switch changes.
control NoChecksum(inout headers_t hdr, inout metadata_t meta) {
    apply {}
}

V1Switch(FrameParser(), NoChecksum(), ingress(), egress(), NoChecksum(), FrameDeparser()) main;
