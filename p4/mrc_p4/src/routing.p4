#ifndef MRC_ROUTING_P4
#define MRC_ROUTING_P4

#include "types.p4"

// Static routes: to the next uSID once this switch's own is gone, and to plain IPv6 addresses.
control Routing(in ipv6_t ipv6, inout metadata_t meta, inout standard_metadata_t std) {
    action forward(port_t port) {
        std.egress_spec = port;
    }

    action no_route() {
        meta.drop = DropReason.NO_ROUTE;
    }

    table routes {
        key = { ipv6.destination : lpm @name("destination"); }
        actions = { forward; no_route; }
        const default_action = no_route();
        size = 4096;
    }

    apply {
        if (!meta.port_chosen) {
            routes.apply();
        }
    }
}

#endif
