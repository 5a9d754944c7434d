"""A run's checks, against hosts on which something has been made to go wrong."""

from dataclasses import replace

import pytest

from mrc_host.driver import Driver
from mrc_host.verbs import QueuePair
from mrc_rtl.layouts.codec import Codec
from mrc_rtl.layouts.queues import CQE, CQE_BYTES
from mrclab.experiment import flows
from mrclab.kernel import Host, SimDevice
from tests.testbench.experiment.runs import deliver, describe, flow, run

CODEC = Codec(CQE)


def three(size=3000, **keys):
    return describe("fpga", traffic=[flow(size, id="a", count=3, regions="shared", **keys)])


def findings(data):
    results = run(data)
    assert not results.ok
    return [*results.problems, *(f"{each.id}: {each.message}" for each in results.flows if not each.ok)]


@pytest.fixture
def requests(monkeypatch):
    """Changes the work request of one flow."""

    def install(wr_id, change):
        def request(*arguments, make=flows._request):
            made = make(*arguments)
            return replace(made, **change(made)) if made.wr_id == wr_id else made

        monkeypatch.setattr(flows, "_request", request)

    return install


@pytest.fixture
def entries(monkeypatch):
    """Changes entries of the completion queue as the driver reads them, by their index."""

    def install(changes, *, receive=False):
        async def read_memory(self, address, size, read=SimDevice.read_memory):
            cqe = CODEC.unpack(int.from_bytes(await read(self, address, size), "little"))
            if cqe["phase"] and cqe["receive"] == receive:
                cqe |= changes.get(cqe["index"], {})
            return CODEC.pack(**cqe).to_bytes(CQE_BYTES, "little")

        monkeypatch.setattr(SimDevice, "read_memory", read_memory)

    return install


def test_without_a_change_they_pass(entries):
    entries({})
    assert len(deliver(three(immediates="100%")).flows) == 3


def test_a_wrong_byte(requests):
    requests(1, lambda made: {"address": made.address - 2 * 4096})  # the byte of the flow before
    assert findings(three(1)) == ["a.1: 1 bytes are wrong, the first at offset 0"]


@pytest.mark.parametrize("shift", [-1, 1])
def test_a_guard_byte(requests, shift):
    requests(1, lambda made: {"remote_address": made.remote_address + shift})
    assert findings(three(1))[0].startswith("the NIC of h2 wrote outside its buffers 1 times")


def test_a_missing_completion(requests):
    requests(1, lambda _: {"signaled": False})
    assert findings(three()) == ["a.1: it had no completion before that of a.2"]


def test_a_missing_last_completion(requests):
    requests(2, lambda _: {"signaled": False})
    (finding,) = findings(three())
    assert finding.startswith("a.2: nothing moved for")


def test_a_doubled_completion(entries):
    entries({1: {"index": 0}})
    assert findings(three())[0] == "at h0, the NIC completed request 0, which is not outstanding"


def test_a_completion_that_comes_again_after_the_traffic(monkeypatch):
    async def counters(self, read=Driver.counters):
        """The queue is the first buffer of its host."""
        first = await self.device.read_memory(4096, CQE_BYTES)
        if any(first):
            self.device.write_memory(4096 + 3 * CQE_BYTES, first)
        return await read(self)

    monkeypatch.setattr(Driver, "counters", counters)
    assert findings(three()) == ["at h0, the NIC completed request 0, which is not outstanding"]


@pytest.mark.parametrize(
    ("receive", "finding"),
    [
        (False, "it had no completion before that of a.1"),
        (True, "a later receive completed, and its own had not"),
    ],
)
def test_completions_out_of_order(entries, receive, finding):
    entries({0: {"index": 1}, 1: {"index": 0}}, receive=receive)
    assert f"a.0: {finding}" in findings(three(immediates="100%"))


@pytest.mark.parametrize(("receive", "field"), [(False, "length"), (True, "length"), (True, "immediate")])
def test_a_completion_that_tells_of_another_write(entries, receive, field):
    entries({1: {field: 7}}, receive=receive)
    (finding,) = findings(three(immediates="100%"))
    assert finding.startswith("a.1: its ") and "told of" in finding


def test_a_missing_receive(requests):
    requests(2, lambda _: {"immediate": None})
    assert findings(three(immediates="100%")) == ["a.2: it completed, but its receiver had no completion"]


def test_a_receive_before_its_bytes(monkeypatch):
    def sink_report(self, sink, report=Host.sink_report):
        made = report(self, sink)
        return replace(made, last_placed_ps=made.last_placed_ps + 5 * 10**6)

    monkeypatch.setattr(Host, "sink_report", sink_report)
    assert "a.0: its receive completed before all of a.0 was placed" in findings(three(immediates="100%"))


def test_a_hang(monkeypatch):
    monkeypatch.setattr(Driver, "ring", lambda *_: None)
    assert all("nothing moved for" in each for each in findings(three()))


def test_a_request_that_a_teardown_forgets(entries):
    entries({2: {"phase": 0}})
    found = findings(three(20_000, reconnect_at="10us") | {"stop": "2ms"})
    assert "the reconnection of a at h0: a request never completed" in found


def test_an_old_packet_that_is_taken_for_a_new_one(monkeypatch):
    """The QP keeps its number, and is given its old PSNs again, which the verbs warn against."""

    def connect(self, attributes, connect=QueuePair.connect):
        connect(self, replace(attributes, sq_psn=0, rq_psn=0))

    data = three(reconnect_at="20us", reconnect_by="reset")
    data["faults"] = [{"kind": "delay", "delay": "100us", "until": "20us", "opcode": "data"}]
    data["faults"] += [{"kind": "drop", "at": "25us", "until": "200us"}]
    deliver(data)
    monkeypatch.setattr(QueuePair, "connect", connect)
    assert "a.0: bytes of its first post were placed after the receiver had closed that QP" in findings(data)
