"""Each rule fires on a capture that is made to break it, and only where the capture proves that."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from mrclab.check import LAB_DSCP, Rule
from mrclab.check.rules import Gap
from mrclab.packets import EndpointRequest, EndpointResponse, NackReason, Opcode, Stamp, build
from tests.testbench.check.talk import (
    ADDRESS,
    CONTROL,
    DATA,
    MTU,
    REQUESTER,
    RESENT,
    RESPONDER,
    SRH,
    TRIMMED,
    Talk,
    edited,
    good_talk,
    tunnel,
)

VIEWS = (None, REQUESTER, RESPONDER)
ENDS = (REQUESTER, RESPONDER)


def then(*results):
    """Steps of a case. The one that is in breach is wrapped in a list."""
    (number,) = next(each for each in results if isinstance(each, list))
    return number


def endpoint(talk, opcode, header, **changes):
    if opcode is Opcode.ENDPOINT_RESPONSE:
        return talk.answer(opcode, 5, header, **{"qp": 2} | changes)
    return talk.add(edited(talk.request(opcode, 5, header), **{"qp": 2, "dscp": CONTROL} | changes))


def ask(talk, **changes):
    return endpoint(talk, Opcode.ENDPOINT_REQUEST, EndpointRequest(0), **changes)


def respond(talk, **changes):
    return endpoint(talk, Opcode.ENDPOINT_RESPONSE, EndpointResponse(0), **changes)


def flipped(talk, at):
    frame = bytearray(build(talk.packets[2]))
    frame[at] ^= 1
    return talk.add(bytes(frame))


# Each case follows packets 0 and 1 and their SACK, in a message of 8 packets and then one of 2.
# (rule, section, the views that prove it, the case)
CASES = {
    "payload bit": ("icrc", "6.2.2.1", VIEWS, lambda t: flipped(t, -9)),
    "send": ("opcode", "6.2.2", VIEWS, lambda t: t.send(2, opcode=0xC4)),
    "UDP length": ("length", "7.5.5.2", VIEWS, lambda t: t.send(2, udp_length=400)),
    "cut without a trim's DSCP": ("length", "7.5.5.2", VIEWS, lambda t: t.trim(2, dscp=DATA)),
    "IP length": ("length", "7.5.5", VIEWS, lambda t: t.add(build(t.packets[2])[:-4])),
    "no RETH": ("length", "6.2.2", VIEWS, lambda t: t.send(2, header=None, payload=b"")),
    "long SACK": ("length", "6.2.2", VIEWS, lambda t: t.sack(1, payload=bytes(4))),
    "checksum": ("checksum", "7.5.5.2", VIEWS, lambda t: t.send(2, udp_checksum=1)),
    "version": ("field", "6.2.2.1", VIEWS, lambda t: t.send(2, odd_bits=0x010000)),
    "se": ("field", "7.5.5.3", VIEWS, lambda t: t.sack(1, odd_bits=0x400000)),
    "tsh": ("field", "7.5.5.3", VIEWS, lambda t: t.ack(odd_bits=0x10)),
    "SACK's PSN": ("field", "7.5.5.3", VIEWS, lambda t: t.sack(1, psn=0)),
    "m": ("field", "7.5.5.5", VIEWS, lambda t: t.sack(1, m=3)),
    "cc_type": ("field", "7.5.5.4", VIEWS, lambda t: t.sack(1, cc_type=1)),
    "spdcid": ("field", "7.5.5.5", VIEWS, lambda t: t.sack(1, spdcid=0)),
    "probe's dpdcid": ("field", "7.5.5.7", VIEWS, lambda t: t.probe(1, dpdcid=0)),
    "credit": ("field", "6.4", VIEWS, lambda t: t.ack(syndrome=0x05)),
    "RNR": ("field", "6.2.4", VIEWS, lambda t: t.ack(syndrome=0x21)),
    "reason": ("field", "7.5.5.6", VIEWS, lambda t: t.nack(1, reason=3)),
    "NACK's PSN": ("field", "7.5.5", VIEWS, lambda t: then(t.trim(2), [t.nack(2, psn=1)])),
    "NACK's cc_type": ("field", "7.5.5.6", VIEWS, lambda t: then(t.trim(2), [t.nack(2, cc_type=0)])),
    "endpoint QP": ("field", "7.3", VIEWS, lambda t: ask(t, qp=3)),
    "operation": ("field", "7.5.6", VIEWS, lambda t: ask(t, operation=2)),
    "two SRHs": ("srh", "9.2", VIEWS, lambda t: t.send(2, tunnel=tunnel(SRH, SRH))),
    "routing type": ("srh", "9.3.5", VIEWS, lambda t: t.send(2, tunnel=tunnel(SRH.replace(b"\4", b"\3")))),
    "SACK as data": ("dscp", "7.5.5.1", VIEWS, lambda t: t.sack(1, dscp=DATA)),
    "data as a resend": ("dscp", "7.5.5.1", VIEWS, lambda t: t.send(2, dscp=RESENT)),
    "data as a trim": ("dscp", "7.5.5.1", [REQUESTER], lambda t: t.send(2, dscp=TRIMMED)),
    "port status as data": ("dscp", "7.4.8", VIEWS, lambda t: ask(t, dscp=DATA)),
    "short middle": ("payload", "6.3.5", VIEWS, lambda t: t.send(2, payload=bytes(MTU - 4))),
    "short last": ("payload", "6.3.5", VIEWS, lambda t: t.send(7, payload=bytes(5))),
    "only": ("payload", "6.3.5", VIEWS, lambda t: t.send(8, opcode=Opcode.WRITE_ONLY)),
    "address": ("message", "6.2.2.2", VIEWS, lambda t: t.send(5, address=ADDRESS)),
    "rkey": ("message", "6.2.2.2", VIEWS, lambda t: t.send(5, rkey=10)),
    "dmalen": ("message", "6.2.2.2", VIEWS, lambda t: t.send(5, length=9 * MTU)),
    "early last": ("message", "6.2.2.2", VIEWS, lambda t: t.send(5, opcode=Opcode.WRITE_LAST)),
    "PSN skipped": ("message", "6.2.2.2", VIEWS, lambda t: t.send(8, psn=t.psn(9))),
    "no rtx": ("resend", "7.4.4", VIEWS, lambda t: then(t.send(2), [t.resend(2, rtx=False, dscp=DATA)])),
    "no rtx, same path": ("resend", "7.4.4", [REQUESTER], lambda t: t.send(2, 2)),
    "other contents": ("resend", "7.4.4", VIEWS, lambda t: then(t.send(8), [t.resend(8, msn=9)])),
    "no AR": (
        "ack-request",
        "7.5.2",
        [REQUESTER],
        lambda t: then([t.send(*range(2, 10), ack_request=False)], t.sack(9), t.ack(), t.wait()),
    ),
    "no hole": (
        "sack-state",
        "7.5",
        VIEWS,
        lambda t: then(t.send(2), t.arrived.pop(2), [t.sack(1, bitmap=3)]),
    ),
    "ooo_count too low": (
        "sack-state",
        "7.5.2.2",
        VIEWS,
        lambda t: then(t.send(3), [t.sack(3, ooo_count=0)]),
    ),
    "rcvd_bytes falls": ("sack-state", "8.4", VIEWS, lambda t: then(t.send(2), [t.sack(2, rcvd_bytes=1)])),
    "rcvd_bytes too low": (
        "sack-state",
        "8.3.1",
        VIEWS,
        lambda t: then(t.send(2, 3, 4, 5, 6), [t.sack(6, rcvd_bytes=7)]),
    ),
    "rcvd_bytes too high": (
        "sack-state",
        "8.3.1",
        [RESPONDER],
        lambda t: then(t.send(2), [t.sack(2, rcvd_bytes=9)]),
    ),
    "bit taken back": (
        "sack-state",
        "7.5.5.5",
        VIEWS,
        lambda t: then(t.send(3), t.sack(3), t.send(4), [t.sack(4, bitmap=9)]),
    ),
    "mpr": ("sack-state", "7.5.4", VIEWS, lambda t: t.sack(1, mpr=8)),
    "cack_psn": ("claim", "7.5", ENDS, lambda t: then(t.send(2, 4), t.unseen(3), [t.sack(4)])),
    "bitmap": ("claim", "7.5", ENDS, lambda t: then(t.send(2), t.unseen(6), [t.sack(2)])),
    "trim taken": (
        "claim",
        "7.5",
        [RESPONDER],
        lambda t: then(t.send(2), t.trim(3), t.unseen(3), [t.sack(2)]),
    ),
    "ooo_count": (
        "claim",
        "7.5.2.2",
        ENDS,
        lambda t: then(t.send(2, 4), [t.sack(4, ooo_count=2)]),
    ),
    "ACK": ("claim", "7.5", ENDS, lambda t: then(t.send(2), t.unseen(3), [t.ack()])),
    "far ACK": ("claim", "7.5", ENDS, lambda t: then(t.send(2), [t.ack(psn=1 << 20)])),
    "entropy": ("echo", "7.5.2.1", VIEWS, lambda t: then(t.send(2), [t.sack(2, entropy=5)])),
    "resend's entropy": (
        "echo",
        "7.5.2.1",
        ENDS,
        lambda t: then(t.send(2), t.resend(3), [t.sack(3, entropy=5)]),
    ),
    "stamp": (
        "echo",
        "7.5.2.3",
        VIEWS,
        lambda t: then(t.send(2, stamp=Stamp(900)), [t.sack(2, timestamp=0)]),
    ),
    "private stamp": (
        "echo",
        "7.5.2.3",
        VIEWS,
        lambda t: then(t.send(2, stamp=Stamp(9, True)), [t.sack(2, timestamp=10)]),
    ),
    "rtx": ("echo", "7.5.2.3", ENDS, lambda t: then(t.send(2, 3), [t.sack(3, rtx=True)])),
    "mark": ("echo", "7.5.2.3", ENDS, lambda t: then(t.send(2, ecn=3), [t.sack(2, m=0)])),
    "NACK's length": ("echo", "7.5.5.6", VIEWS, lambda t: then(t.trim(2), [t.nack(2, udp_length=None)])),
    "another NACK's length": (
        "echo",
        "7.5.5.6",
        VIEWS,
        lambda t: then(t.send(2), [t.nack(2, reason=NackReason.NO_BITMAP, udp_length=48)]),
    ),
    "NACK's stamp": (
        "echo",
        "7.5.5.6",
        VIEWS,
        lambda t: then(t.send(2, stamp=Stamp(900)), [t.nack(2, reason=NackReason.NO_BITMAP, timestamp=0)]),
    ),
    "NACK's rtx": (
        "echo",
        "7.5.3",
        ENDS,
        lambda t: then(t.wait(), t.send(2), t.trim(3), [t.nack(3, rtx=True)]),
    ),
    "no trim": ("echo", "7.5.3", [RESPONDER], lambda t: then(t.send(2), [t.nack(2)])),
    "not the last hop": (
        "echo",
        "7.5.3",
        [RESPONDER],
        lambda t: then(t.trim(2), [t.nack(2, reason=NackReason.TRIMMED_LAST_HOP)]),
    ),
    "probe_id": (
        "echo",
        "7.4.6",
        ENDS,
        lambda t: then(t.wait(), t.probe(3), [t.sack("probe", ack_psn_offset=4)]),
    ),
    "endpoint id": ("echo", "7.3", ENDS, lambda t: then(ask(t), t.wait(), [respond(t, psn=6)])),
    "endpoint operation": (
        "echo",
        "7.5.6.2",
        ENDS,
        lambda t: then(ask(t), t.wait(), [respond(t, operation=1)]),
    ),
    "holes filled": (
        "missing-sack",
        "7.5.2",
        [RESPONDER],
        lambda t: then([t.send(7)], t.sack(7), t.send(2, 3, 4, 5, 6), t.ack(), t.wait()),
    ),
    "probe": (
        "missing-sack",
        "7.4.6",
        [RESPONDER],
        lambda t: then([t.probe(3)], t.send(2), t.sack(2), t.wait()),
    ),
    "trim": (
        "missing-nack",
        "7.5.3",
        [RESPONDER],
        lambda t: then([t.trim(2)], t.trim(3), t.nack(3), t.wait()),
    ),
}


def started():
    talk = Talk(8 * MTU, MTU + 1)
    talk.send(0, 1), talk.sack(1)
    return talk


@pytest.mark.parametrize("name", CASES)
def test_a_breach_is_found_where_it_shows_and_nowhere_else(name):
    rule, section, views, case = CASES[name]
    talk = started()
    number = case(talk)
    for view in VIEWS:
        assert talk.check(view) == ([(number, rule)] if view in views else []), view
        assert [each.section for each in talk.findings] == [section] * (view in views)
    assert talk.check(views[-1], ignore=[rule]) == []


def test_every_rule_has_a_case_and_a_row_in_the_manual():
    assert {case[0] for case in CASES.values()} | {"window"} == set(Rule)
    manual = (Path(__file__).parents[3] / "docs/reference/rules.md").read_text()
    assert set(re.findall(r"^\| `([a-z][a-z-]+)` \| [0-9]", manual, re.MULTILINE)) == set(Rule)


def test_a_good_talk_has_no_finding_from_any_packet_on_or_without_any_one():
    whole = good_talk()
    assert whole.check(RESPONDER, from_start=True, mpr=1) == []
    assert not whole.report.gaps
    for cut in range(len(whole.frames)):
        talk = good_talk()
        talk.frames = whole.frames[cut:]
        assert [talk.check(view) for view in VIEWS] == [[], [], []], cut
        talk.frames = whole.frames[:cut] + whole.frames[cut + 1 :]
        assert talk.check() == talk.check(dscp={}) == [], cut


def test_a_partial_view_tells_what_a_whole_one_would_prove():
    talk = started()
    number = CASES["cack_psn"][3](talk)
    assert talk.check() == []
    assert talk.report.first_suspicions == {Rule.CLAIM: number}


def test_the_first_sack_is_judged_once_it_is_known_that_nothing_came_before():
    talk = Talk()
    talk.send(0), talk.unseen(1)
    number = talk.sack(0)
    assert talk.check(REQUESTER) == []
    assert talk.report.gaps[Gap.EARLIER] == 1
    assert talk.check(REQUESTER, from_start=True) == [(number, "claim")]
    talk.send(1)
    assert talk.check(REQUESTER) == [(number, "claim")]


def test_a_damaged_packet_must_not_be_acknowledged():
    talk = started()
    damaged = flipped(talk, -9)
    talk.unseen(2)
    number = talk.ack()
    assert talk.check(RESPONDER) == [(damaged, "icrc"), (number, "claim")]
    assert [each.local for each in talk.findings] == [False, True]
    assert talk.check(REQUESTER) == [(damaged, "icrc")]


def test_the_window_ends_at_the_mpr():
    talk = Talk(300 * MTU)
    talk.send(0, 1), talk.sack(1), talk.send(2, 129)
    assert talk.check(REQUESTER, mpr=1) == []
    number = talk.send(130)
    assert [talk.check(view, mpr=1) for view in VIEWS] == [[], [(number, "window")], [(number, "window")]]
    assert talk.check(REQUESTER) == []
    assert talk.report.gaps[Gap.NO_MPR] == 1


def test_a_responder_must_not_take_what_is_beyond_the_window():
    talk = Talk(300 * MTU)
    talk.send(0, 128), talk.sack(128, sack_offset=65, bitmap=1 << 63)
    assert talk.check(mpr=1) == []
    talk.send(129)
    number = talk.sack(129, sack_offset=66, bitmap=3 << 62)
    assert (talk.check(mpr=1), talk.findings[0].section) == ([(number, "window")], "6.3.1")
    assert talk.check(mpr=2) == []


@pytest.mark.parametrize("dscp", [{}, LAB_DSCP])
def test_a_nic_that_sends_half_a_packet_has_not_been_trimmed(dscp):
    talk = started()
    number = talk.add(edited(talk.packets[2], dscp=TRIMMED), trim_to=28)
    assert talk.check(REQUESTER, dscp=dscp) == [(number, "length")]
    assert talk.check(RESPONDER, dscp=dscp) == []


def test_a_trim_that_has_left_its_tunnel_or_a_mirror_that_truncates_is_no_finding():
    talk = started()
    talk.add(build(edited(talk.packets[2], dscp=TRIMMED))[:90])
    assert talk.check(RESPONDER) == talk.check(RESPONDER, dscp={}) == []
    talk.add(build(talk.packets[3])[:128]), talk.unseen(3), talk.sack(3)
    assert talk.check(RESPONDER, dscp={}) == []
    assert talk.report.gaps[Gap.CUT] == 2


@pytest.mark.parametrize("outer", [None, tunnel(), tunnel(SRH)])
def test_a_trim_at_a_fixed_size_with_its_old_lengths_is_a_trim_and_no_arrival(outer):
    for dscp, findings in [(TRIMMED, []), (DATA, ["length"])]:
        talk = started()
        packet = edited(
            talk.packets[2], tunnel=outer and replace(outer, dscp=dscp), dscp=DATA if outer else dscp
        )
        talk.add(build(packet)[:256])
        if not findings:
            talk.sent[2] = talk.packets[2]
            talk.nack(2), talk.send(3), talk.sack(3)
            assert talk.check(RESPONDER, dscp={}) == []
        assert [rule for _, rule in talk.check(RESPONDER)] == findings


def test_a_trim_may_have_lost_its_timestamp():
    talk = started()
    talk.send(2, stamp=Stamp(900)), talk.nack(2, timestamp=0)
    assert talk.check() == talk.check(REQUESTER) == []


def test_a_dynamic_window_shrinks_when_the_requester_has_had_time_to_see_that():
    talk = Talk(300 * MTU)
    talk.send(0), talk.sack(0, mpr=2), talk.wait(), talk.send(1, 2), talk.sack(2, mpr=1), talk.send(200)
    talk.wait(), talk.sack(200, mpr=1)
    number = talk.send(201)
    assert talk.check(REQUESTER) == [(number, "window")]
    assert talk.check(RESPONDER) == []


def test_the_rqmsn_is_one_for_each_message_with_an_immediate():
    talk = Talk(2 * MTU, 1, 1, immediates=True)
    talk.send(0, 1, 2, 3)
    assert talk.check() == []
    talk.frames = []
    talk.send(0, rqmsn=0), talk.send(1, 2), talk.send(3, rqmsn=2)
    assert talk.check() == [(2, "message"), (4, "message")]
    assert {each.section for each in talk.findings} == {"6.2.2.4"}


def test_an_mtu_of_8192_must_be_asked_for():
    talk = Talk()
    talk.send(0, payload=bytes(8192), length=10_000)
    assert (talk.check(), talk.check(mtus=[8192])) == ([(1, "payload")], [])
    talk.send(0, 1, qp=9)
    assert talk.check(mtus=[MTU, 8192]) == []
    assert talk.check(mtus=[8192]) == [(2, "payload"), (3, "payload")]


ALLOWED = {
    "QPs the other way round": lambda t: t.sack(1, spdcid=7, dpdcid=5),
    "entropy the other way round": lambda t: t.sack(1, entropy=0x0101C001),
    "the outer label": lambda t: (t.send(2, tunnel=tunnel()), t.sack(2, entropy=0xC0020000)),
    "service time": lambda t: (t.send(2, stamp=Stamp(0xFFFF)), t.wait(5), t.sack(2, timestamp=40)),
    "a bitmap from below cack_psn": lambda t: (t.send(3), t.sack(3, sack_offset=-1, bitmap=0b1011)),
    "a SACK for a trim": lambda t: (t.send(2), t.trim(3), t.sack(3), t.send(4), t.sack(4), t.wait()),
    "SACKs out of order": lambda t: (
        t.send(3),
        t.sack(3),
        t.send(2),
        t.sack(2),
        t.frames.append(t.frames[4]),
    ),
    "a probe to a QP that is gone": lambda t: (t.probe(1), t.wait()),
    "silence after a NAK": lambda t: (t.probe(1), t.send(2), t.sack(2), t.ack(syndrome=0x62), t.wait()),
    "a SACK held for a later hole": lambda t: (t.send(9, *range(2, 8)), t.ack(), t.wait()),
    "a probe before the QP is ready": lambda t: (
        t.frames.clear(),
        t.begin(),
        t.probe(1),
        t.send(0),
        t.sack(0),
        t.wait(),
    ),
    "a NACK for a trim from before the capture": lambda t: (t.trim(5), t.frames.pop(), t.send(2), t.nack(5)),
    "no NACK for the trim of a duplicate": lambda t: (
        t.trim(1, rtx=True),
        t.trim(2),
        t.nack(2),
        t.wait(),
    ),
    "a slow SACK": lambda t: (t.send(*range(2, 8)), t.ack(), t.wait(90), t.sack(7), t.wait()),
}


@pytest.mark.parametrize("name", ALLOWED)
def test_what_the_specification_leaves_open_is_no_finding(name):
    talk = started()
    ALLOWED[name](talk)
    assert [talk.check(view) for view in VIEWS] == [[], [], []]


def test_a_duplicate_from_before_the_first_psn_makes_no_claim_of_the_psns_between():
    talk = Talk()
    talk.send(0, psn=talk.psn(-500)), talk.arrived.clear(), talk.sack(0, ack_psn_offset=-499)
    assert talk.check(RESPONDER, from_start=True) == []


def test_a_straggler_from_a_slow_port_does_not_show_that_the_rest_is_new():
    talk = Talk()
    talk.send(0), talk.sack(0)
    talk.unseen(1, 2, 4, 5)
    talk.send(3), talk.sack(3)
    assert talk.check(REQUESTER) == []


@pytest.mark.parametrize("shift", [0, -3, 20, 1 << 20])
def test_a_qp_may_be_used_again(shift):
    talk = good_talk()
    talk.begin(3 * MTU, first_psn=talk.first_psn + shift)
    talk.send(1, 0), talk.sack(0), talk.send(2), talk.sack(2), talk.ack(), talk.wait()
    assert [talk.check(view, from_start=True, mpr=1) for view in VIEWS] == [[], [], []]
    assert talk.report.gaps[Gap.REUSED] == 1


def test_qps_that_feedback_cannot_tell_apart_are_left_alone():
    talk = started()
    talk.send(2, qp=0x30007, address=5), talk.sack(2, qp=0x40005)
    assert talk.check(RESPONDER) == []
    assert talk.report.gaps[Gap.UNPAIRED] == 2
