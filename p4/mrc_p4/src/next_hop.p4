#ifndef MRC_NEXT_HOP_P4
#define MRC_NEXT_HOP_P4

#include "types.p4"

// Addresses the frame to the other end of its link. Links are point to point, so the port says who that is.
control NextHop(inout ethernet_t ethernet, inout metadata_t meta, in standard_metadata_t std) {
    action set_macs(mac_t source, mac_t destination) {
        ethernet.source = source;
        ethernet.destination = destination;
    }

    action no_neighbour() {
        meta.drop = DropReason.NO_NEIGHBOUR;
    }

    table neighbours {
        key = { std.egress_spec : exact @name("port"); }
        actions = { set_macs; @defaultonly no_neighbour; }
        const default_action = no_neighbour();
        size = PORTS;
    }

    apply {
        neighbours.apply();
    }
}

#endif
