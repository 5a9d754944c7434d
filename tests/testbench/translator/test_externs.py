import random
import zlib
from collections import Counter

import pytest
from scapy.utils import checksum

from mrc_host.fabric import Entry, Member, Range
from mrclab.translator import SwitchProgram
from tests.p4.bmv2 import needs_bmv2, simple_switch
from tests.testbench.translator.features import compiled

CHECK = b"123456789"
MEMBERS = (Member("ingress.answer", {"value": 1}, 3), Member("ingress.twice", {"value": 2}))
SELECTED = Entry("ingress.selected", {"index": Range(1, 9)}, priority=1, members=MEMBERS)
PROFILED = Entry("ingress.profiled", {"index": 2}, members=(Member("ingress.answer", {"value": 9}),))


def frame(op, *, index=0, skip=0, text=CHECK, result=0, summed=0, rest=b"rest"):
    return bytes([op, index << 4 | skip]) + text + result.to_bytes(8) + summed.to_bytes(2) + rest


@pytest.fixture(scope="module")
def program():
    return SwitchProgram(*compiled("externs"))


@pytest.fixture
def switch(program):
    return program.create(0)


def result(switch, op, **fields):
    return int.from_bytes(switch.forward(frame(op, **fields), 0)[1][11:19])


@pytest.mark.parametrize(
    ("op", "expected"),
    [(1, 0xBB3D), (2, 0xCBF43926), (3, checksum(CHECK)), (4, 0x3908), (5, int.from_bytes(CHECK[:8]))],
    ids=["crc16", "crc32", "csum16", "xor16", "identity"],
)
def test_hashes_have_their_check_values(switch, op, expected):
    assert result(switch, op) == expected


@pytest.mark.parametrize("count", [0, 1, 7, 15])
def test_a_hash_packs_bits_and_keeps_to_its_range(switch, count):
    packed = ((5 << 72 | int.from_bytes(CHECK)) << 5).to_bytes(10)
    assert result(switch, 6, index=count) == 100 + zlib.crc32(packed) % max(count, 1)


@pytest.mark.parametrize(
    ("text", "rest"), [(CHECK, b"rest"), (bytes(9), bytes(2)), (b"\xff" * 9, b"\xff" * 3)]
)
def test_a_checksum_with_payload_is_verified_and_updated(switch, text, rest):
    right = checksum(text + rest)
    for summed, error in (right, 0), (right ^ 1, 1):
        _, sent = switch.forward(frame(14, text=text, summed=summed, rest=rest), 0)
        assert sent == frame(14, text=text, result=error, summed=right, rest=rest)


@pytest.mark.parametrize(
    ("op", "fields", "expected"),
    [
        (7, {"text": b"123456781", "index": 3, "rest": b"\xa1x"}, 1),
        (7, {"index": 3, "rest": b"\xa1x"}, 2 << 32 | 2),
        (7, {"index": 3}, 3),
        (7, {"text": b"123456781", "index": 6}, 4),
        (8, {"summed": 0xF13F}, 5),
        (8, {"summed": 0x7140}, 6),
        (8, {"summed": 0x2030}, 0),
    ],
)
def test_the_first_listed_entry_or_the_longest_masked_prefix_wins(switch, op, fields, expected):
    assert result(switch, op, **fields) == expected


def test_a_selector_follows_its_weights_and_a_profile_has_one_member(switch):
    switch.install([SELECTED, PROFILED])
    results = Counter(result(switch, 9, index=1, text=n.to_bytes(9)) for n in range(1024))
    assert results == {1: 768, 2 << 32 | 2: 256}
    assert [result(switch, 9), result(switch, 10, index=2), result(switch, 10, index=3)] == [7, 9, 0]
    switch.remove([SELECTED, PROFILED])
    assert [result(switch, 9, index=1), result(switch, 10, index=2)] == [7, 0]


@pytest.mark.parametrize(
    ("op", "fields", "port", "rest"),
    [
        pytest.param(0, {"rest": b"\xa0\x03x"}, 1, b"\xa0\x03x", id="two labels"),
        pytest.param(11, {"rest": b"\xa0\x02\x05x"}, 1, b"\x05x", id="pop"),
        pytest.param(12, {"rest": b"\xa1x"}, 1, b"\xfe\xa1x", id="push"),
        pytest.param(12, {"rest": b"\xa0\x02\x05x"}, 1, b"\xfe\xa0\x02x", id="push over the end"),
        pytest.param(13, {"index": 1, "rest": b"\xa0\x03x"}, 1, b"\xa0\x05x", id="index"),
        pytest.param(11, {"rest": b"\xa0\x02\x04\x07"}, 3, b"\xa0\x02\x04\x07", id="overflow"),
        pytest.param(11, {"rest": b"\xa1"}, 2, b"\xa1", id="nothing to look ahead at"),
        pytest.param(0, {"skip": 4}, 1, b"st", id="advance"),
        pytest.param(0, {"skip": 3}, 3, b"rest", id="advance by half a byte"),
        pytest.param(0, {"skip": 10}, 2, b"rest", id="advance too far"),
    ],
)
def test_stacks_lookahead_and_advance(switch, op, fields, port, rest):
    out, sent = switch.forward(frame(op, **fields), 0)
    assert (out, sent[21:]) == (port, rest)


def test_the_parser_knows_the_last_header_of_a_stack(switch):
    assert result(switch, 0, rest=b"\xa0\x07x") == 3 << 32 | 1


@needs_bmv2
def test_bmv2_agrees(switch, tmp_path):
    rng = random.Random(3)
    arrivals = []
    for _ in range(3000):
        text = bytes(rng.choice([0, 0x31, 0x39, 0xFF, rng.randrange(256)]) for _ in range(9))
        rest = rng.choice([b"\xa0", b"\xa1", b"x"]) + rng.randbytes(rng.randrange(6))
        fields = {
            "index": rng.randrange(7),
            "skip": rng.choice([0] * 9 + [1, 2, 14]),
            "text": text,
            "rest": rest,
        }
        arrivals.append(
            (0, frame(rng.randrange(15), summed=rng.choice([0, checksum(text + rest)]), **fields))
        )

    switch.install([SELECTED, PROFILED])
    sent = [switch.forward(data, port) for port, data in arrivals]
    with simple_switch(tmp_path, compiled("externs")[0], 4, arrivals) as bmv2:
        bmv2.install([SELECTED, PROFILED])
        for port, frames in enumerate(bmv2.outputs(len(sent))):
            assert frames == [data for out, data in sent if out == port]
