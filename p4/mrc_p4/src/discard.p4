#ifndef MRC_DISCARD_P4
#define MRC_DISCARD_P4

#include "types.p4"

// The only place where a packet is dropped, so that none is without a counted reason.
control Discard(in metadata_t meta, inout standard_metadata_t std) {
    counter(DROP_REASONS, CounterType.packets) dropped;

    apply {
        if (meta.drop != DropReason.NONE) {
            dropped.count((bit<32>) (bit<4>) meta.drop);
            mark_to_drop(std);
        }
    }
}

#endif
