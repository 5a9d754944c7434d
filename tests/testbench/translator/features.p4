// What the translator covers and the MRC switch does not use. `op` chooses what is done to a frame.
// After an edit: python -m tests.testbench.translator.features

#include <core.p4>
#include <v1model.p4>

error { Forbidden }

header sum_t {
    bit<8> op;
    bit<3> small;
    bit<69> odd;
    bit<128> a;
    bit<128> b;
}
header tag_t { bit<32> value; }

struct headers_t { sum_t sum; tag_t tag; tag_t extra; }
struct metadata_t { bit<8> next_op; }

parser FrameParser(packet_in packet, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.sum);
        verify(hdr.sum.op != 0xff, error.Forbidden);
        meta.next_op = hdr.sum.op + 1;
        transition select(hdr.sum.small, hdr.sum.op) {
            (4 &&& 4, 0x10 &&& 0xf0): tag;
            default: accept;
        }
    }
    state tag {
        packet.extract(hdr.tag);
        transition accept;
    }
}

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    register<bit<69>>(4) totals;

    action answer(bit<128> value) { hdr.sum.b = value; }

    action distance() {
        if (hdr.sum.a > hdr.sum.b) { hdr.sum.b = hdr.sum.a - hdr.sum.b; }
        else { hdr.sum.b = hdr.sum.b - hdr.sum.a; }
    }

    table rules {
        key = {
            hdr.sum.a : ternary @name("a");
            hdr.sum.small : range @name("small");
        }
        actions = { answer; }
        default_action = answer(0xdead0000000000000000beef);
    }

    table prefixes {
        key = {
            hdr.sum.small : exact @name("small");
            hdr.sum.a : lpm @name("a");
        }
        actions = { answer; NoAction; }
        default_action = NoAction();
        size = 512;
    }

    apply {
        bit<8> op = hdr.sum.op;
        std.egress_spec = 1;
        if (std.parser_error == error.Forbidden) { std.egress_spec = 2; exit; }
        if (std.parser_error == error.PacketTooShort) { std.egress_spec = 3; exit; }

        if (op == 0) { hdr.sum.b = hdr.sum.a + hdr.sum.b; }
        else if (op == 1) { hdr.sum.b = hdr.sum.a - hdr.sum.b; }
        else if (op == 2) { hdr.sum.b = hdr.sum.a * hdr.sum.b; }
        else if (op == 3) { hdr.sum.b = hdr.sum.a << hdr.sum.b[7:0]; }
        else if (op == 4) { hdr.sum.b = hdr.sum.a >> hdr.sum.b[7:0]; }
        else if (op == 5) { hdr.sum.b = ~hdr.sum.a ^ -hdr.sum.b; }
        else if (op == 6) { hdr.sum.b = hdr.sum.a < hdr.sum.b ? hdr.sum.a : hdr.sum.b; }
        else if (op == 7) { hdr.sum.b = (bit<128>) ((hdr.sum.a[63:0] + hdr.sum.b[63:0]) >> 1); }
        else if (op == 8) { rules.apply(); }
        else if (op == 9) { prefixes.apply(); }
        else if (op == 10) {
            bit<69> total = 0;
            totals.read(total, (bit<32>) hdr.sum.small);
            hdr.sum.odd = hdr.sum.odd + total;
            totals.write((bit<32>) hdr.sum.small, hdr.sum.odd);
        }
        else if (op == 11) { distance(); }
        else if (op == 0x10) { hdr.tag.setInvalid(); }
        else if (op == 0x11) { hdr.extra = hdr.tag; }
        else if (op == 0x12) { hdr.extra.setValid(); }
        hdr.sum.op = meta.next_op;
    }
}

control egress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (hdr.sum.isValid()) {
            if (hdr.sum.op == 0x13 && hdr.extra.isValid()) { hdr.extra.value = std.packet_length; }
            if (hdr.sum.op == 0x21) { truncate(10); }
            if (hdr.sum.op == 0x22) { mark_to_drop(std); }
        }
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }

control FrameDeparser(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(FrameParser(), NoChecksum(), ingress(), egress(), NoChecksum(), FrameDeparser()) main;
