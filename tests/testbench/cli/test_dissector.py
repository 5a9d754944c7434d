"""The Wireshark dissector, under tshark."""

import shutil
import struct
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import UDP
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapWriter

from tests.p4.frames import FRAMINGS, framed, switch_for
from tests.testbench.experiment.runs import deliver, describe

pytestmark = pytest.mark.skipif(not shutil.which("tshark"), reason="needs Wireshark: tshark is not on PATH")

DISSECTOR = Path(__file__).parents[3] / "scripts" / "mrc.lua"
COMPLAINTS = ["mrc.malformed", "mrc.icrc.bad", "_ws.lua.error"]


def fields_of(capture, names, *options):
    """For each frame, the text of those of the fields that it has."""
    command = ["tshark", "-n", "-X", f"lua_script:{DISSECTOR}", "-o", "mrc.check_icrc:TRUE", *options]
    command += ["-r", capture, "-T", "fields", *(f"-e{name}" for name in names)]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    assert "Lua" not in done.stderr
    rows = (zip(names, line.split("\t"), strict=True) for line in done.stdout.splitlines())
    return [{name: text for name, text in row if text} for row in rows]


@pytest.fixture
def dissect(tmp_path):
    def dissect(frames, names, *options, snap=None):
        with RawPcapWriter(str(tmp_path / "frames.pcap"), linktype=1) as writer:
            writer.write_header(None)
            for data in frames:
                writer.write_packet(data[:snap], sec=0, usec=0, wirelen=len(data))
        return fields_of(tmp_path / "frames.pcap", names, *options)

    return dissect


def packet(opcode, rest, *, flags=0, pad=0, framing="srv6", port=4791):
    """`rest` is what follows the BTH, in hex. The iCRC is Scapy's, which knows no tunnels."""
    bth = BTH(struct.pack(">BBHII4x", opcode, pad << 4, 0xFFFF, 0x0708, flags << 24 | 0x0A0B0C))
    bth.icrc, body = None, bytes.fromhex(rest)
    plain = Ether(framed("ipv4" if framing == "ipv4" else "ipv6", size=0))
    for layer, name in (plain[1], "len" if framing == "ipv4" else "plen"), (plain[UDP], "len"):
        delattr(layer, name)
    if framing == "ipv4":
        del plain[1].chksum
    plain[UDP].dport = port
    inner = bytes(plain / bth / body)[14:]
    return framed(framing, size=len(framed(framing, size=0)) + 16 + len(body))[: -len(inner)] + inner


RETH = "1112131415161718 21222324 00010002"
RETH_FIELDS = {"reth.address": 0x1112131415161718, "reth.rkey": 0x21222324, "reth.message_length": 0x10002}
WRITE = packet(0xC6, f"0001 0002 {RETH} 61626364")
SACK = "0040 fffe c0010002 0102 0304 00 fffffe 12 20 0001 8000000000000005 0506 0709 c1 0a0b0c"
# The bytes follow the specification's drawings, and not the dissector's tables.
HEADERS = [
    (
        packet(0xCB, f"0102 0304 0506 8001 {RETH} 31323334 61620000", flags=0xB0, pad=2),
        {"bth.opcode": 0xCB, "bth.pad": 2, "bth.partition": 0xFFFF, "bth.destination_qp": 0x0708}
        | {"bth.ack_request": 1, "bth.rtx": 1, "bth.timestamped": 1, "bth.psn": 0x0A0B0C}
        | {"meth.rqmsn": 0x0102, "meth.msn": 0x0304, "immdt.immediate": 0x31323334, "payload_length": 2}
        | {"tseth.timestamp": 0x0506, "tseth.private_unit": 1, "tseth.ftype": 1, "ev": 0xC0002345}
        | RETH_FIELDS,
    ),
    (packet(0xC9, f"0001 0002 {RETH} 31323334"), {"immdt.immediate": 0x31323334, "payload_length": 0}),
    *(
        (
            packet(opcode, f"0001 0002 {RETH} 61626364", flags=0x20),
            {"bth.rtx": 1, "payload_length": 4} | RETH_FIELDS,
        )
        for opcode in (0xC6, 0xC7, 0xC8, 0xCA)
    ),
    (packet(0xD1, "62 010203"), {"aeth.syndrome": 0x62, "aeth.msn": 0x010203}),
    (
        packet(0xD8, "0001 00 07 01020304 00000000 0506 0001"),
        {"erth.operation": 1, "erth.vendor": 7, "erth.port_status": 0x01020304, "tseth.timestamp": 0x0506},
    ),
    (packet(0xD9, f"0004 {'00' * 26} 0506 {'00' * 6}"), {"eeth.operation": 1, "eeth.timestamp": 0x0506}),
    (
        packet(0xDC, SACK),
        {"seth.m": 2, "seth.probe_reply": 0, "seth.ack_psn_offset": -2, "seth.entropy": 0xC0010002}
        | {"seth.requester_qp": 0x0102, "seth.responder_qp": 0x0304, "seth.cack_psn": 0xFFFFFE}
        | {"seth.cc_type": 1, "seth.cc_flags": 2, "seth.mpr": 32, "seth.sack_offset": 1}
        | {"seth.bitmap": 1 << 63 | 5, "seth.ack_psn": 0xFFFFFC, "cc.timestamp": 0x0506}
        | {"cc.ooo_count": 0x0709, "cc.restore_cwnd": 1, "cc.cwnd_penalty": 0x41, "cc.rcvd_bytes": 0x0A0B0C},
    ),
    (packet(0xDC, f"0002{SACK[4:]}"), {"seth.m": 0, "seth.probe_reply": 1, "seth.probe_id": 0xFFFE}),
    (
        packet(0xDD, "0000 02 07 c0010002 0102 0304 00 0d0e0f 21 00 0506"),
        {"neth.reason": 2, "neth.vendor": 7, "neth.entropy": 0xC0010002, "neth.requester_qp": 0x0102}
        | {"neth.responder_qp": 0x0304, "neth.psn": 0x0D0E0F, "neth.cc_type": 2, "neth.cc_flags": 1}
        | {"neth.timestamp": 0x0506},
    ),
    (
        packet(0xDE, "000000 07 0809 0000 0102 0304 0506 0001"),
        {"peth.vendor": 7, "peth.probe_id": 0x0809, "peth.requester_qp": 0x0102, "peth.responder_qp": 0x0304}
        | {"tseth.timestamp": 0x0506, "tseth.private_unit": 0},
    ),
]


def test_every_header(dissect):
    names = sorted({f"mrc.{name}" for _, expected in HEADERS for name in expected})
    shown = dissect([data for data, _ in HEADERS], names + COMPLAINTS)
    for fields, (_, expected) in zip(shown, HEADERS, strict=True):
        assert {name: int(fields[f"mrc.{name}"], 0) for name in expected} == expected
        assert not fields.keys() & COMPLAINTS


def test_a_sacks_bitmap_is_spelled_out_across_the_wrap(dissect):
    [fields] = dissect([packet(0xDC, SACK)], ["mrc.seth.sacked_psn", "_ws.col.Info"])
    assert list(fields.values()) == ["16777215,1,62", "SACK QP=1800 PSN=658188 [always skip]"]


def test_every_framing_whole_trimmed_and_damaged(dissect):
    frames = []
    for framing in FRAMINGS:
        sent = packet(0xC7, f"0001 0002 0506 0001 {RETH} {'55' * 256}", flags=0x10, framing=framing)
        frames += [switch_for(framing, queue_bytes=size).forward(sent, 0)[1] for size in (1000, 0)]
        frames.append(sent[:-9] + b"?" + sent[-8:])
    shown = dissect(frames, ["mrc.tseth.timestamp", "mrc.reth.rkey", "mrc.trimmed", *COMPLAINTS])
    whole, trimmed = ["mrc.tseth.timestamp", "mrc.reth.rkey"], ["mrc.tseth.timestamp", "mrc.trimmed"]
    assert [list(fields) for fields in shown] == [whole, trimmed, [*whole, "mrc.icrc.bad"]] * len(FRAMINGS)


def test_a_vlan_tag_and_a_trim_that_rewrote_no_length(dissect):
    frames = []
    for framing in FRAMINGS:
        sent = packet(
            0xC7, f"0001 0002 0506 0001 {RETH} {'55' * 512}", flags=0x10, framing=framing, port=4971
        )
        tagged = sent[:12] + bytes.fromhex("8100 6005") + sent[12:]
        frames += [tagged, sent[:256], tagged[:256], sent[: -512 - 4 - 16]]
    shown = dissect(frames, ["mrc.tseth.timestamp", "mrc.payload_length", "mrc.trimmed", *COMPLAINTS])
    whole, trimmed = ["mrc.tseth.timestamp", "mrc.payload_length"], ["mrc.tseth.timestamp", "mrc.trimmed"]
    assert [list(fields) for fields in shown] == [whole, trimmed, trimmed, trimmed] * len(FRAMINGS)


def test_wrong_lengths_and_opcodes_are_malformed(dissect):
    frames = [
        packet(0xDC, SACK[:-6]),
        packet(0xD1, "1f000001 00000000"),
        packet(0xC6, "0001"),
        packet(0xDF, ""),
    ]
    assert [list(fields) for fields in dissect(frames, COMPLAINTS)] == [["mrc.malformed"]] * 4


@pytest.mark.parametrize("snap", [108, 120])
def test_a_short_capture_is_no_fault(dissect, snap):
    [fields] = dissect([WRITE], ["mrc.meth.msn", "mrc.trimmed", *COMPLAINTS], snap=snap)
    assert fields == ({"mrc.meth.msn": "2"} if snap == 120 else {})


def test_roce_keeps_its_port_and_mrc_can_have_another(dissect):
    frames = [
        packet(0x11, "1f000001"),
        WRITE,
        packet(0xD1, "1f000001", port=4971),
        packet(0xD1, "1f000001", port=5000),
    ]
    names = ["infiniband.bth.opcode", "mrc.bth.opcode"]
    assert dissect(frames, names) == [{names[0]: "17"}, {names[1]: "0xc6"}, {names[1]: "0xd1"}, {}]
    moved = dissect(frames, names, "-o", "mrc.udp_port:5000")
    assert [list(fields) for fields in moved] == [names[:1], names[:1], names[1:], names[1:]]


def test_a_capture_of_an_incast_agrees_with_the_results(tmp_path):
    traffic = [{"pattern": "incast", "to": "h0", "size": 50_001}]
    results = deliver(describe("100g", fabric={"queue": "20kB"}, traffic=traffic), captures=tmp_path)
    names = ["mrc.bth.opcode", "mrc.bth.destination_qp", "mrc.bth.psn", "mrc.payload_length", "mrc.trimmed"]
    shown = fields_of(tmp_path / "h0.pcapng", [*names, "mrc.neth.reason", *COMPLAINTS])
    seen = Counter(name for fields in shown for name in fields)
    assert seen["mrc.bth.opcode"] == len(shown)
    assert not seen.keys() & COMPLAINTS
    assert seen["mrc.trimmed"] == seen["mrc.neth.reason"] == results.totals.trimmed > 0
    placed = {(f[names[1]], f[names[2]]): int(f[names[3]]) for f in shown if names[3] in f}
    assert sum(placed.values()) == 3 * 50_001
