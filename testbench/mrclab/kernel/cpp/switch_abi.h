// What the kernel needs from a translated P4 program. The two are built and cached apart.
#pragma once
#include <cstdint>

// A frame on its way through one switch. The pipeline rewrites it in place.
struct SwitchPacket {
    uint8_t* data;      // first byte of the frame, without FCS; the pipeline may move it
    uint32_t length;
    uint32_t headroom;  // free bytes before `data`, for headers that the program adds
    void* state;        // SwitchOps::state_bytes, 16-byte aligned, kept from ingress to egress
};

// Where ingress sends a packet.
struct SwitchVerdict {
    int32_t port;       // negative: the program dropped it
    uint32_t priority;  // 0 to 7; the highest is served first
    uint32_t length;    // bytes that it will have on the wire, as far as ingress can tell
};

struct SwitchOps {
    uint32_t state_bytes;
    // Parser and ingress, when the frame has arrived whole.
    SwitchVerdict (*ingress)(void* self, SwitchPacket* packet, uint32_t port, uint64_t now_ns);
    // Egress and deparser, at dequeue. The depths are v1model's, in packets. False: dropped.
    bool (*egress)(void* self, SwitchPacket* packet, uint32_t enq_depth, uint32_t deq_depth, uint64_t now_ns);
};
