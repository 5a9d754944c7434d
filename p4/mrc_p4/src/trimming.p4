#ifndef MRC_TRIMMING_P4
#define MRC_TRIMMING_P4

#include "queue_depth.p4"
#include "types.p4"

// Cuts a packet that its queue has no room for down to its headers, and sends those ahead in another
// queue, so that the receiver can ask for it again at once (MRC 1.0, 7.5.3).
control Trimming(inout ipv6_t ipv6, inout metadata_t meta, inout standard_metadata_t std) {
    QueueDepth() queue;
    bytes_t limit = 0;
    bytes_t keep = 0;
    dscp_t trimmed_dscp = 0;
    priority_t trimmed_priority = 0;

    // A port that leads to a NIC gets the last-hop DSCP: it tells the sender that no other path would help.
    action trim_above(bytes_t limit_bytes, bit<16> keep_bytes, dscp_t dscp, priority_t priority) {
        limit = limit_bytes;
        keep = (bytes_t) keep_bytes;
        trimmed_dscp = dscp;
        trimmed_priority = priority;
    }

    table limits {
        key = {
            std.egress_spec : range @name("port");
            std.priority : exact @name("priority");
        }
        actions = { trim_above; @defaultonly NoAction; }
        const default_action = NoAction();
        size = QUEUES;
    }

    // The UDP length stays, as the record of how long the packet was. So do the ECN bits.
    action trim() {
        truncate(keep);
        meta.frame_bytes = keep;
        meta.trimmed = true;
        ipv6.payload_length = (bit<16>) (keep - ETHERNET_AND_IPV6_BYTES);
        ipv6.dscp = trimmed_dscp;
        std.priority = trimmed_priority;
    }

    apply {
        if (meta.trimmable) {
            if (limits.apply().hit) {
                bytes_t depth;
                queue.apply(std.egress_spec, std.priority, depth);
                // A packet with nothing to cut is left to Admission.
                if (depth + meta.frame_bytes > limit
                        && ETHERNET_AND_IPV6_BYTES + (bytes_t) ipv6.payload_length > keep) {
                    trim();
                }
            }
        }
    }
}

#endif
