#ifndef MRC_ADAPTIVE_P4
#define MRC_ADAPTIVE_P4

#include "queue_depth.p4"
#include "types.p4"

// The bytes of data that wait at a port. Control and trimmed packets are too short to count.
control PortLoad(in port_t port, out bytes_t load) {
    QueueDepth() queue;

    apply {
        bytes_t data;
        bytes_t lossless;
        bytes_t urgent;
        queue.apply(port, PRIORITY_DATA, data);
        queue.apply(port, PRIORITY_LOSSLESS, lossless);
        queue.apply(port, PRIORITY_URGENT, urgent);
        load = data + lossless + urgent;
    }
}

// The switch's agent keeps a group's live ports at its front: it shortens the group by as many ports as are
// down, and lets each live port that this cuts off stand in for a dead one that it leaves.
control LivePort(inout port_t port) {
    action replace(port_t live) {
        port = live;
    }

    table stand_ins {
        key = { port : exact @name("port"); }
        actions = { replace; @defaultonly NoAction; }
        const default_action = NoAction();
        size = PORTS;
    }

    apply {
        stand_ins.apply();
    }
}

// Chooses a port for each packet by load. A pipeline cannot search a group, so it compares two candidates:
// the port whose turn it is, and one drawn by a hash. The first wins a tie, so an idle group is served in
// laps, which builds no queue. Each lap starts at a random port: in a fixed rotation, a retry that comes
// every so many packets would take the same path each time, dead or not.
control Adaptive(
    in group_t group, in bit<32> seed, in port_t offset, inout standard_metadata_t std, out bool chosen
) {
    // For each priority apart, or small packets would take turns from large ones.
    register<bit<32>>(GROUPS * 8) turns;
    PortLoad() gauge;
    LivePort() in_turn;
    LivePort() by_hash;
    port_t first_port = 0;
    port_t port_step = 0;
    bit<32> port_count = 0;

    action among(port_t first, bit<10> count, port_t stride) {
        first_port = first + offset;
        port_count = (bit<32>) count;
        port_step = stride;
    }

    table groups {
        key = { group : exact @name("group"); }
        actions = { among; @defaultonly NoAction; }
        const default_action = NoAction();
        size = GROUPS;
    }

    action shorten(bit<10> count) {
        port_count = (bit<32>) count;
    }

    table shortened {
        key = { first_port : exact @name("first"); }
        actions = { shorten; @defaultonly NoAction; }
        const default_action = NoAction();
        size = PORTS;
    }

    apply {
        chosen = groups.apply().hit;
        if (chosen) {
            shortened.apply();
            bit<32> turn;
            turns.read(turn, (bit<32>) (group ++ std.priority));
            turns.write((bit<32>) (group ++ std.priority), turn + 1);

            bit<32> place;
            bit<32> lap_start;
            port_t next;
            port_t drawn;
            hash(place, HashAlgorithm.identity, 32w0, {turn}, port_count);
            // Two rounds, or a lap's start would go with the draws within it.
            bit<32> lap = ((turn - place) ^ seed) * GOLDEN_RATIO;
            lap = (lap ^ lap >> 16) * GOLDEN_RATIO;
            hash(lap_start, HashAlgorithm.crc32, 32w0, {lap}, port_count);
            place = place + lap_start;
            hash(next, HashAlgorithm.identity, 9w0, {place}, port_count);
            bit<32> draw = (turn ^ seed) * GOLDEN_RATIO;
            hash(drawn, HashAlgorithm.crc32, 9w0, {draw}, port_count);
            next = first_port + next * port_step;
            drawn = first_port + drawn * port_step;
            in_turn.apply(next);
            by_hash.apply(drawn);

            bytes_t next_load;
            bytes_t drawn_load;
            gauge.apply(next, next_load);
            gauge.apply(drawn, drawn_load);
            std.egress_spec = drawn_load < next_load ? drawn : next;
        }
    }
}

#endif
