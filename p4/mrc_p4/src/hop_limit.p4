#ifndef MRC_HOP_LIMIT_P4
#define MRC_HOP_LIMIT_P4

#include "types.p4"

// One hop for each switch, however many uSIDs it consumed. No ICMPv6 error is sent.
control HopLimit(inout ipv6_t ipv6, inout metadata_t meta) {
    apply {
        if (ipv6.hop_limit <= 1) {
            meta.drop = DropReason.HOP_LIMIT;
        } else {
            ipv6.hop_limit = ipv6.hop_limit - 1;
        }
    }
}

#endif
