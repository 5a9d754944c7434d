"""The same JSON and the same entries on BMv2 and on the embedded switch."""

import json
import random
from dataclasses import replace
from ipaddress import IPv6Address

import mrc_p4
from mrc_host.fabric import switch_entries
from tests.p4.bmv2 import needs_bmv2, simple_switch
from tests.p4.frames import (
    CE,
    DSCP,
    LEAF,
    NOT_ECT,
    PLAN,
    ROOMY,
    TO_H1,
    TO_H3_BY_SPINE0,
    counters,
    drops,
    frame,
    make_switch,
    outer,
)

pytestmark = needs_bmv2

PROGRAM = json.loads(mrc_p4.BMV2_JSON.read_text())
USIDS = [0, 0x1200, 0x1201, 0x1400, 0x1401, 0x0200, 0x0C00, 0x0C03, 0x0C04, 0x0E00, 0x0E01, 0x0E02]


def generated_frames(count):
    rng = random.Random(1)
    templates = [frame(TO_H1, size=size) for size in (102, 122, 154, 1000, 4234)]
    for _ in range(count):
        data = bytearray(rng.choice(templates))
        data[14:18] = (6 << 28 | rng.getrandbits(28)).to_bytes(4)
        data[21] = rng.choice([0, 1, 2, 64, 64, 64, 64, 255])
        if rng.random() < 0.8:
            usids = [0x1200] * rng.randrange(2) + rng.choices(USIDS, k=rng.randrange(6))
            data[42:54] = b"".join(usid.to_bytes(2) for usid in usids).ljust(12, b"\0")
        else:
            data[38:54] = IPv6Address(
                f"fd00:0:{rng.randrange(2)}:{rng.randrange(3)}::{rng.randrange(4)}"
            ).packed
        match rng.randrange(10):
            case 0:
                del data[rng.randrange(1, 102) :]
            case 1:
                data[rng.randrange(54)] ^= 1 << rng.randrange(8)
            case 2:
                data += bytes(rng.randrange(9))
        yield rng.randrange(4), bytes(data)


def test_forwarding_and_counters_agree(tmp_path):
    arrivals = [*generated_frames(10_000), (0, frame(TO_H1))]
    embedded = make_switch()
    sent = [result for port, data in arrivals if (result := embedded.forward(data, port))]
    assert set(drops(embedded)) == {
        "malformed",
        "not_ipv6",
        "wrong_mac",
        "last_usid",
        "no_route",
        "hop_limit",
    }
    assert all(port.tx_packets > 300 for port in counters(embedded).ports)

    with simple_switch(tmp_path, PROGRAM, 4, arrivals) as bmv2:
        bmv2.install(switch_entries(PLAN, LEAF, ROOMY))
        for port, frames in enumerate(bmv2.outputs(len(sent))):
            # Sorted, because BMv2's timing decides how the priorities interleave.
            assert sorted(frames) == sorted(data for out, data in sent if out == port)
        assert counters(bmv2) == counters(embedded)


def test_trimming_marking_and_tail_drop_agree_when_queues_fill(tmp_path):
    policy = {"queue_bytes": 5400, "ecn_min_bytes": 2000, "ecn_max_bytes": 2000}
    classes = [DSCP.trimmable] * 5 + [DSCP.retransmit, DSCP.no_trim, DSCP.control]
    arrivals = []
    for destination in TO_H1, TO_H3_BY_SPINE0:
        # BMv2 may send a queue's first frame at once, so that one is too small to change any decision.
        arrivals.append((0, frame(destination, size=122, ecn=NOT_ECT)))
        arrivals += [(0, frame(destination, size=1200, dscp=dscp, fl=n)) for n, dscp in enumerate(classes)]

    embedded = make_switch(**policy)
    queued = [item for port, data in arrivals if (item := embedded.ingress(data, port))]
    sent = [(item.port, embedded.egress(item)) for item in sorted(queued, key=lambda item: -item.priority)]

    with simple_switch(tmp_path, PROGRAM, 4, arrivals) as bmv2:
        bmv2.install(switch_entries(PLAN, LEAF, replace(ROOMY, **policy)))
        bmv2.cli("set_queue_rate 1 1 0", "set_queue_rate 1 2 0")  # one data frame a second on ports 1 and 2
        outputs = bmv2.outputs(len(sent))
        assert counters(bmv2) == counters(embedded)

    for port, trimmed_dscp in (1, DSCP.trimmed_last_hop), (2, DSCP.trimmed):
        expected = [data for out, data in sent if out == port]
        assert sorted(outputs[port]) == sorted(expected)
        assert outputs[port][-4:] == expected[-4:]  # trimmed and control frames overtook the data
        assert [outer(data).tc & 3 == CE for data in outputs[port][-4:]] == [True, True, False, False]
        assert [len(data) for data in outputs[port] if outer(data).tc >> 2 == trimmed_dscp] == [122, 122]
    assert drops(embedded) == {"data_queue_full": 2}
