// The v1model architecture around a generated State and Pipeline, in the order of BMv2's simple_switch,
// and the library's C interface. The queues between ingress and egress belong to the caller.
#pragma once
#include <new>

#include "switch_abi.h"

namespace {

static_assert(alignof(State) <= 16);

constexpr u32 kDepthMask = (1 << 19) - 1;

// v1model's timestamps are 48 bits of microseconds.
u64 timestamp(u64 now_ns) { return now_ns / 1000 & ((u64(1) << 48) - 1); }

u32 wire_length(const State& s) {
    return std::min(s.truncated, Pipeline::header_bytes(s) + s.arrived - s.parsed);
}

// What follows the parsed headers. BMv2 applies a truncation's length to it as if it were the whole frame.
std::span<const u8> payload(const State& s, const SwitchPacket& packet) {
    return {packet.data + s.parsed, std::min(s.truncated, s.arrived - s.parsed)};
}

[[gnu::flatten]] SwitchVerdict run_ingress(void* self, SwitchPacket* packet, u32 port, u64 now_ns) {
    Pipeline& pipeline = *static_cast<Pipeline*>(self);
    State& s = *new (packet->state) State{};
    s.standard.ingress_port = port;
    s.standard.packet_length = s.length = s.arrived = packet->length;
    s.standard.ingress_global_timestamp = timestamp(now_ns);
    s.truncated = UINT32_MAX;

    s.standard.parser_error = pipeline.parse(s, packet->data);
    s.standard.checksum_error = !Pipeline::checksums_hold(s, payload(s, *packet));
    pipeline.ingress(s);
    if (s.standard.egress_spec == kDropPort) return {-1, 0, 0};

    s.standard.instance_type = 0;
    s.standard.enq_timestamp = timestamp(now_ns);
    return {s.standard.egress_spec, s.standard.priority, wire_length(s)};
}

[[gnu::flatten]] bool run_egress(void* self, SwitchPacket* packet, u32 enq_depth, u32 deq_depth, u64 now_ns) {
    Pipeline& pipeline = *static_cast<Pipeline*>(self);
    State& s = *static_cast<State*>(packet->state);
    s.standard.egress_global_timestamp = timestamp(now_ns);
    s.standard.deq_timedelta = timestamp(now_ns) - s.standard.enq_timestamp;
    s.standard.enq_qdepth = enq_depth & kDepthMask;
    s.standard.deq_qdepth = deq_depth & kDepthMask;
    s.standard.egress_port = s.standard.egress_spec;
    s.standard.egress_spec = 0;
    s.standard.packet_length = s.length;
    s.exited = false;

    pipeline.egress(s);
    if (s.standard.egress_spec == kDropPort) return false;
    Pipeline::update_checksums(s, payload(s, *packet));

    // The payload stays where it is, and the headers are written to end where it starts.
    u32 headers = Pipeline::header_bytes(s);
    u32 room = packet->headroom + s.parsed;
    if (headers > room) return false;
    packet->data = packet->data + s.parsed - headers;
    packet->headroom = room - headers;
    packet->length = wire_length(s);
    Pipeline::deparse(s, packet->data);
    return true;
}

constexpr SwitchOps kOps{sizeof(State), run_ingress, run_egress};

}  // namespace

extern "C" {

const SwitchOps* p4_ops() { return &kOps; }

void* p4_create(u64 seed) {
    auto* pipeline = new Pipeline;
    pipeline->random.state = seed;
    return pipeline;
}

void p4_destroy(void* self) { delete static_cast<Pipeline*>(self); }

Inserted p4_insert(void* self, u32 table, const u64* record) {
    return static_cast<Pipeline*>(self)->tables[table]->insert(record);
}

bool p4_remove(void* self, u32 table, const u64* record) {
    return static_cast<Pipeline*>(self)->tables[table]->remove(record);
}

void p4_read_counter(void* self, u32 counter, u32 cells, Count* out) {
    const auto& array = static_cast<Pipeline*>(self)->counters.arrays[counter];
    for (u32 i = 0; i < cells; ++i) out[i] = array.peek(i).total;
}

// At most: a switch that is chosen again has nothing left to give.
u64 p4_count_changes(Pipeline* const* switches, const u64* chosen, u64 count) {
    u64 rows = 0;
    for (u64 number : std::span(chosen, count)) rows += switches[number]->counters.changed.size();
    return rows;
}

// Returns the number of words.
u64 p4_take_changes(Pipeline* const* switches, const u64* chosen, u64 count, u64* rows) {
    u64* end = rows;
    for (u64 number : std::span(chosen, count)) end = switches[number]->counters.take_changes(number, end);
    return end - rows;
}
}
