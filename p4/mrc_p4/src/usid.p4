#ifndef MRC_USID_P4
#define MRC_USID_P4

#include "types.p4"

// SRv6 uSIDs in format F3216 (MRC 1.0, 9.3.5 and 11.4). The destination address is the route:
//
//     | block: 32 | active: 16 | up to five more uSIDs, then zeros: 80 |
//
// A uN names this switch, and a uA one of its ports. Either is consumed by shifting the rest over it.
// One switch may consume a uN and then a uA.
control Usid(inout ipv6_t ipv6, inout metadata_t meta, inout standard_metadata_t std) {
    action consume() {
        ipv6.destination[95:0] = ipv6.destination[79:0] ++ 16w0;
    }

    action un() {
        consume();
    }

    action ua(port_t port) {
        consume();
        std.egress_spec = port;
        meta.port_chosen = true;
    }

    table nodes {
        key = { ipv6.destination : lpm @name("destination"); }
        actions = { un; @defaultonly NoAction; }
        const default_action = NoAction();
        size = 16;
    }

    table adjacencies {
        key = { ipv6.destination : lpm @name("destination"); }
        actions = { ua; @defaultonly NoAction; }
        const default_action = NoAction();
        size = PORTS;
    }

    apply {
        bool consumed = false;
        if (nodes.apply().hit) { consumed = true; }
        if (adjacencies.apply().hit) { consumed = true; }

        // The list ended here. This switch neither decapsulates nor takes further uSIDs from an SRH.
        if (consumed && ipv6.destination[95:0] == 0) {
            meta.drop = DropReason.LAST_USID;
        }
    }
}

#endif
