#ifndef MRC_QUEUE_DEPTH_P4
#define MRC_QUEUE_DEPTH_P4

#include "types.p4"

// v1model shows ingress no queue, and counts depth in packets. So the program keeps two wrapping totals
// for each queue, whose difference is its depth in bytes. Each has one writer, because BMv2 runs ingress
// and egress on separate threads: Admission adds to the first, and Departure to the second.
//
// The totals agree only while every admitted packet reaches egress. The target's own queues must
// therefore be too deep to overflow, and must drain even when their link is down.
register<bytes_t>(QUEUES) enqueued_bytes;
register<bytes_t>(QUEUES) dequeued_bytes;

bit<32> queue_index(in port_t port, in priority_t priority) {
    return (bit<32>) (port ++ priority);
}

control QueueDepth(in port_t port, in priority_t priority, out bytes_t depth) {
    apply {
        bytes_t dequeued;
        bytes_t enqueued;
        // In this order, the other thread can make the result stale but never negative.
        dequeued_bytes.read(dequeued, queue_index(port, priority));
        enqueued_bytes.read(enqueued, queue_index(port, priority));
        depth = enqueued - dequeued;
    }
}

#endif
