#ifndef MRC_HOP_LIMIT_P4
#define MRC_HOP_LIMIT_P4

#include "types.p4"

// One hop for each switch, however many uSIDs it consumed. No ICMP error is sent.
control HopLimit(inout metadata_t meta) {
    apply {
        if (meta.ip.hop_limit <= 1) {
            meta.drop = DropReason.HOP_LIMIT;
        } else {
            meta.ip.hop_limit = meta.ip.hop_limit - 1;
        }
    }
}

#endif
