// Stacks, lookahead, hashes, checksums and the rarer kinds of table. `op` chooses what is done to a frame.
// After an edit: python -m tests.testbench.translator.features

#include <core.p4>
#include <v1model.p4>

header base_t {
    bit<8> op;
    bit<4> index;
    bit<4> skip;  // in units of four bits
    bit<72> text;
    bit<64> result;
    bit<16> checksum;
}
header label_t {
    bit<7> value;
    bit<1> bottom;
}

struct headers_t { base_t base; label_t[3] labels; }
struct metadata_t {}

parser FrameParser(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.base);
        packet.advance((bit<32>) hdr.base.skip * 4);
        transition select(packet.lookahead<bit<12>>()) {
            0xa00 &&& 0xf00: label;
            default: accept;
        }
    }
    state label {
        packet.extract(hdr.labels.next);
        hdr.base.result = (bit<64>) (hdr.labels.last.value ++ hdr.labels.lastIndex);
        transition select(hdr.labels.last.bottom) {
            0: label;
            1: accept;
        }
    }
}

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    action answer(bit<64> value) { hdr.base.result = value; }
    action twice(bit<32> value) { hdr.base.result = value ++ value; }

    table listed {
        key = {
            hdr.base.text[7:0] : ternary;
            hdr.base.index : range;
            (bit<1>) hdr.labels[0].isValid() : optional @name("labelled");
        }
        actions = { answer; twice; }
        const entries = {
            (0x01 &&& 0x0f, 2 .. 5, _) : answer(1);
            (_, 0 .. 3, 1) : twice(2);
            (0x39, _, _) : answer(3);
        }
        default_action = answer(4);
    }

    table masked {
        key = { hdr.base.checksum & 0x30f0 : lpm @name("checksum"); }
        actions = { answer; NoAction; }
        const entries = {
            0x3030 : answer(5);
            0x3000 &&& 0xf000 : answer(6);
        }
        default_action = NoAction();
    }

    table selected {
        key = {
            hdr.base.index : range @name("index");
            hdr.base.text : selector;
            hdr.base.skip : selector;
        }
        actions = { answer; twice; NoAction; }
        @name("shares") implementation = action_selector(HashAlgorithm.crc16, 64, 16);
    }

    table profiled {
        key = { hdr.base.index : exact @name("index"); }
        actions = { answer; NoAction; }
        @name("choices") implementation = action_profile(64);
    }

    apply {
        std.egress_spec = 1;
        if (std.parser_error == error.PacketTooShort) { std.egress_spec = 2; exit; }
        if (std.parser_error != error.NoError) { std.egress_spec = 3; exit; }

        bit<8> op = hdr.base.op;
        bit<64> all = 0xffffffffffffffff;
        if (op == 1) { hash(hdr.base.result, HashAlgorithm.crc16, 64w0, {hdr.base.text}, all); }
        else if (op == 2) { hash(hdr.base.result, HashAlgorithm.crc32, 64w0, {hdr.base.text}, all); }
        else if (op == 3) { hash(hdr.base.result, HashAlgorithm.csum16, 64w0, {hdr.base.text}, all); }
        else if (op == 4) { hash(hdr.base.result, HashAlgorithm.xor16, 64w0, {hdr.base.text}, all); }
        else if (op == 5) { hash(hdr.base.result, HashAlgorithm.identity, 64w0, {hdr.base.text}, all); }
        else if (op == 6) {
            hash(hdr.base.result, HashAlgorithm.crc32, 8w100, {3w5, hdr.base.text}, hdr.base.index);
        }
        else if (op == 7) { listed.apply(); }
        else if (op == 8) { masked.apply(); }
        else if (op == 9) { if (selected.apply().miss) { hdr.base.result = 7; } }
        else if (op == 10) { profiled.apply(); }
        else if (op == 11) { hdr.labels.pop_front(2); }
        else if (op == 12) { hdr.labels.push_front(1); hdr.labels[0] = {0x7f, 0}; }
        else if (op == 13 && hdr.base.index < 3) {
            hdr.labels[hdr.base.index].value = hdr.labels[hdr.base.index].value + 1;
        }
        else if (op == 14) { hdr.base.result = (bit<64>) std.checksum_error; }
    }
}

control egress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }

control Verify(inout headers_t hdr, inout metadata_t meta) {
    apply {
        verify_checksum_with_payload(
            hdr.base.op == 14, {hdr.base.text}, hdr.base.checksum, HashAlgorithm.csum16);
    }
}

control Update(inout headers_t hdr, inout metadata_t meta) {
    apply {
        update_checksum_with_payload(
            hdr.base.op == 14, {hdr.base.text}, hdr.base.checksum, HashAlgorithm.csum16);
    }
}

control FrameDeparser(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(FrameParser(), Verify(), ingress(), egress(), Update(), FrameDeparser()) main;
