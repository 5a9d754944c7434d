#ifndef MRC_TRIMMING_P4
#define MRC_TRIMMING_P4

#include "queue_depth.p4"
#include "types.p4"

// Cuts a packet that its queue has no room for down to its headers, and sends those ahead in another
// queue, so that the receiver can ask for it again at once (MRC 1.0, 7.5.3).
control Trimming(inout metadata_t meta, inout standard_metadata_t std) {
    QueueDepth() queue;
    bytes_t limit = 0;
    bytes_t keep = 0;
    dscp_t trimmed_dscp = 0;
    priority_t trimmed_priority = 0;

    // A port that leads to a NIC gets the last-hop DSCP: it tells the sender that no other path would help.
    // `keep_bytes` counts from the UDP header on, so that it serves every framing.
    action trim_above(bytes_t limit_bytes, bit<16> keep_bytes, dscp_t dscp, priority_t priority) {
        limit = limit_bytes;
        keep = meta.ip.header_bytes + (bytes_t) keep_bytes;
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
        meta.frame_bytes = meta.link_bytes + keep;
        truncate(meta.frame_bytes);
        meta.trimmed = true;
        meta.buffered = false;
        meta.over_share = false;
        meta.ip.packet_bytes = keep;
        meta.ip.dscp = trimmed_dscp;
        std.priority = trimmed_priority;
    }

    apply {
        if (meta.trimmable && meta.framing != Framing.OTHER) {
            if (limits.apply().hit) {
                bytes_t depth;
                queue.apply(std.egress_spec, std.priority, depth);
                // A packet with nothing to cut is left to Admission.
                if ((depth + meta.frame_bytes > limit || meta.over_share) && meta.ip.packet_bytes > keep) {
                    trim();
                }
            }
        }
    }
}

#endif
