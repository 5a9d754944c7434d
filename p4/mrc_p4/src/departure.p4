#ifndef MRC_DEPARTURE_P4
#define MRC_DEPARTURE_P4

#include "queue_depth.p4"
#include "shared_buffer.p4"
#include "types.p4"

// Takes a packet off its queue's account, and counts what the port sends.
control Departure(in metadata_t meta, in standard_metadata_t std) {
    // A counter adds the bytes that a packet arrived with. So that a reader can work out those that left,
    // whole packets are counted by the tunnel that they lost, and trimmed ones by their framing, and once
    // more if they have a VLAN tag.
    counter(PORTS * FRAMINGS, CounterType.packets_and_bytes) sent_whole;
    counter(PORTS * FRAMINGS, CounterType.packets) sent_trimmed;

    // All of BMv2's egress threads write this total. It runs an action that uses a register under its lock.
    action release() {
        @atomic {
            bytes_t released;
            released_bytes.read(released, 0);
            released_bytes.write(0, released + meta.frame_bytes);
        }
    }

    apply {
        // BMv2 has several egress threads, but each port belongs to one of them.
        bytes_t total;
        dequeued_bytes.read(total, queue_index(std.egress_port, std.priority));
        dequeued_bytes.write(queue_index(std.egress_port, std.priority), total + meta.frame_bytes);
        if (meta.buffered) { release(); }

        if (meta.trimmed) {
            sent_trimmed.count((bit<32>) (std.egress_port ++ (bit<3>) meta.framing));
            if (meta.link_bytes != ETHERNET_BYTES) {
                sent_trimmed.count((bit<32>) (std.egress_port ++ TAGGED));
            }
        } else {
            sent_whole.count((bit<32>) (std.egress_port ++ (bit<3>) meta.decapsulated));
        }
    }
}

#endif
