"""Our RoCE QP against Linux's Soft-RoCE, each as requester and as responder, over both IP versions.

Either end may time out early on a loaded machine, so no test forbids a resend.
"""

import pytest

from mrc_host.verbs import Status
from tests.linux.soft_roce import PSNS, Completion, connected

WRITES = range(0x06, 0x0C)
ACKNOWLEDGE = 0x11
SEQUENCE_ERROR = 0x60
OK = Status.SUCCESS


@pytest.fixture
def mtu():
    return 1024


@pytest.fixture
def timeouts():
    return True


@pytest.fixture(params=[6, 4], ids=["ipv6", "ipv4"])
def link(guest, mtu, timeouts, request):
    with connected(guest, request.param, mtu, timeouts) as connection:
        yield connection


@pytest.fixture(params=["to_linux", "from_linux"])
def ends(link, request):
    """The requester and the responder."""
    return (link.ours, link.linux) if request.param == "to_linux" else (link.linux, link.ours)


def write(requester, responder, wr_id, offset, length, **options):
    requester.post_write(wr_id, offset, length, responder.address + offset, responder.key, **options)


def holds(responder, requester, *spans):
    """Whether its region has the requester's bytes in those spans, and its own everywhere else."""
    expected = bytearray(responder.initial)
    for offset, length in spans:
        expected[offset : offset + length] = requester.initial[offset : offset + length]
    return responder.memory() == expected


def data_with(psn):
    return lambda packet: packet.opcode in WRITES and packet.psn == psn


def copies(requester, psn):
    return sum(map(data_with(psn), requester.sent))


@pytest.mark.parametrize("mtu", [256, 4096])
def test_both_ends_write_at_once_with_every_opcode_and_pad(link, mtu):
    # At the small MTU, the last is more than the 128 packets that Soft-RoCE sends without an ACK.
    lengths = [1, 2, 3, 0, mtu, mtu + 1, 50_002]
    messages = list(enumerate([*((n, None) for n in lengths), *((n, 0xF1E2D300 + n) for n in lengths)]))
    immediates = [(wr_id, length, value) for wr_id, (length, value) in messages if value]
    ends, spans = [(link.ours, link.linux), (link.linux, link.ours)], {}
    for _, responder in ends:
        for wr_id, _, _ in immediates:
            responder.post_receive(100 + wr_id)
    offset = 1
    for requester, responder in ends:
        for wr_id, (length, immediate) in messages:
            write(requester, responder, wr_id, offset, length, immediate=immediate)
            spans.setdefault(requester, []).append((offset, length))
            offset += length + 5

    for end, _ in ends:
        completions = link.completions(end, len(messages) + len(immediates))
        sends = [Completion(wr_id, OK) for wr_id, _ in messages]
        receives = [Completion(100 + wr_id, OK, value, length) for wr_id, length, value in immediates]
        assert sorted(completions, key=lambda each: each.wr_id >= 100) == sends + receives
    for requester, responder in ends:
        assert holds(responder, requester, *spans[requester])
        assert {each.opcode for each in requester.sent} == {*WRITES, ACKNOWLEDGE}
        assert copies(requester, PSNS - 1) and copies(requester, 0)


@pytest.mark.parametrize("timeouts", [False], ids=["no_timeouts"])
@pytest.mark.parametrize("corrupts", [False, True], ids=["dropped", "bad_icrc"])
def test_a_nak_repairs_losses_on_both_sides_of_the_psn_wrap(link, ends, corrupts):
    requester, responder = ends
    requester.corrupts = corrupts
    gaps = [PSNS - 1, 30]
    responder.post_receive(7)
    requester.to_lose.append(data_with(gaps[0]))
    write(requester, responder, 1, 0, 20_000)
    link.completions(requester, 1)
    requester.to_lose.append(data_with(gaps[1]))
    write(requester, responder, 2, 20_000, 45_537, immediate=0x11223344)

    assert link.completions(requester, 2) == [Completion(1, OK), Completion(2, OK)]
    assert link.completions(responder, 1) == [Completion(7, OK, 0x11223344, 45_537)]
    assert holds(responder, requester, (0, 65_537))
    assert [each.psn for each in requester.lost] == gaps
    assert {each.psn for each in responder.sent if each.syndrome == SEQUENCE_ERROR} == set(gaps)
    assert all(copies(requester, psn) > 1 for psn in gaps)


@pytest.mark.parametrize("lost", ["tail", "ack"])
def test_a_timeout_repairs_the_loss_of_the_last_packet_or_of_its_ack(link, ends, mtu, lost):
    requester, responder = ends
    last = requester.psn(9)
    loser = requester if lost == "tail" else responder
    loser.to_lose.append(lambda packet: packet.psn == last)
    responder.post_receive(7)
    responder.post_receive(8)
    write(requester, responder, 1, 0, 10 * mtu, immediate=5)
    link.completions(requester, 1)
    write(requester, responder, 2, 10 * mtu, 1, immediate=6)

    assert link.completions(requester, 2) == [Completion(1, OK), Completion(2, OK)]
    # A duplicate that was taken for a new message would have used the second receive.
    assert link.completions(responder, 2) == [Completion(7, OK, 5, 10 * mtu), Completion(8, OK, 6, 1)]
    assert holds(responder, requester, (0, 10 * mtu + 1))
    assert [each.psn for each in loser.lost] == [last]
    assert copies(requester, last) > 1


def test_an_immediate_is_retried_after_an_rnr_nak(link, ends):
    requester, responder = ends
    write(requester, responder, 1, 0, 9000, immediate=5)
    link.until(lambda: any(each.syndrome >> 5 == 0b001 for each in responder.sent))
    assert requester.completions == responder.completions == []
    responder.post_receive(7)
    assert link.completions(requester, 1) == [Completion(1, OK)]
    assert link.completions(responder, 1) == [Completion(7, OK, 5, 9000)]
    assert holds(responder, requester, (0, 9000))


def test_the_responder_sees_the_solicited_bit(link, ends):
    requester, responder = ends
    responder.post_receive(7)
    responder.post_receive(8)
    write(requester, responder, 1, 0, 3000, immediate=5)
    link.completions(responder, 1)
    assert not responder.was_solicited()
    write(requester, responder, 2, 0, 3000, immediate=6, solicited=True)
    assert link.completions(responder, 2) == [Completion(7, OK, 5, 3000), Completion(8, OK, 6, 3000)]
    link.until(responder.was_solicited)


def test_a_wrong_key_is_a_remote_access_error_and_places_nothing(link, ends):
    requester, responder = ends
    requester.post_write(1, 0, 3000, responder.address, responder.key ^ 0x1000)
    assert link.completions(requester, 1) == [Completion(1, Status.REMOTE_ACCESS_ERROR)]
    assert holds(responder, requester)
