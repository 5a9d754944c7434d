"""The verbs, on two real NICs joined by a cable."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from mrc_host.errors import ResourceError, StateError
from mrc_host.fabric import LeafSpine, Plan
from mrc_host.verbs import Context, QpAttributes, Status, WriteRequest
from mrc_host.verbs.handles import Handles
from mrc_rtl.config import PROFILES
from mrclab.kernel import Kernel, NicModel

PROFILE = PROFILES["fpga"]
PLAN = Plan(LeafSpine(1, 1, 0, 2))


class Pair:
    """`a` writes from `source` to `b`'s `target`."""

    def __init__(self, kernel):
        self.kernel = kernel
        model = NicModel.build(PROFILE.config)
        hosts = [kernel.add_host(model, clock_hz=PROFILE.clock_hz) for _ in range(2)]
        kernel.add_link(hosts[0], 0, hosts[1], 0, rate_bps=10**9, delay_ps=10**6)
        self.a, self.b = (self._open(host, number) for number, host in enumerate(hosts))
        self.source = self.a.pd.reg_mr(self.a.host.allocate(65536))
        self.target = self.b.pd.reg_mr(self.b.host.allocate(65536), remote_write=True)
        self.data = bytes(index * 7 % 251 for index in range(65536))
        self.a.host.write_memory(self.source.address, self.data)

    def _open(self, host, number):
        side = SimpleNamespace(host=host, number=number)
        endpoint = replace(PLAN.endpoint(number), gateway_mac=PLAN.endpoint(1 - number).mac)
        side.context = self.do(side, Context.open(host.device, endpoint))
        side.pd, side.cq = side.context.alloc_pd(), side.context.create_cq(8)
        return side

    def do(self, side, coroutine):
        return self.kernel.run({side.host: coroutine}, stop_ps=self.kernel.now_ps + 10**12).results[side.host]

    def attributes(self, side, peer, **changes):
        evs = PLAN.ev_set(side.number, 1 - side.number, 16)
        return QpAttributes(
            **{"dest_qp_num": peer.qp_num, "evs": evs, "sq_psn": 5, "rq_psn": 5, "path_mtu": 1024} | changes
        )

    def connect(self, max_send_wr=8):
        sender, receiver = (
            self.a.pd.create_qp(self.a.cq, max_send_wr=max_send_wr),
            self.b.pd.create_qp(self.b.cq),
        )
        sender.connect(self.attributes(self.a, receiver))
        receiver.connect(self.attributes(self.b, sender))
        self.do(self.b, self.b.context.flush())
        return sender, receiver

    def write(self, wr_id, offset=0, length=100, **changes):
        fields = {"address": self.source.address + offset, "remote_address": self.target.address + offset}
        keys = {"lkey": self.source.key, "rkey": self.target.key}
        return WriteRequest(wr_id=wr_id, length=length, **fields | keys | changes)

    def completions(self, count):
        async def gather():
            found = await self.a.cq.poll()
            while len(found) < count:
                await self.a.context.get_cq_event()
                found += await self.a.cq.poll()
            return [(each.wr_id, each.status) for each in found]

        return self.do(self.a, gather())

    def placed(self, length):
        return self.b.host.read_memory(self.target.address, length)


@pytest.fixture
def pair():
    with Kernel() as kernel:
        yield Pair(kernel)


def test_the_device_reports_its_build_and_its_links(pair):
    nic, config = pair.a.context.attributes, PROFILE.config
    assert vars(nic) == {name: getattr(config, name) for name in vars(nic)}
    assert pair.do(pair.a, pair.a.context.query_ports()) == [True, False]


def test_both_rings_wrap_and_unsignaled_requests_are_silent(pair):
    qp, _ = pair.connect(max_send_wr=4)
    for round_ in range(20):
        first = 3 * round_
        qp.post_send(
            *(pair.write(n, 1000 * n, 1000, signaled=n == first + 2) for n in range(first, first + 3))
        )
        assert pair.completions(1) == [(first + 2, Status.SUCCESS)]
    assert pair.placed(60_000) == pair.data[:60_000]


def test_the_16_bit_index_of_a_send_queue_wraps(pair):
    pair.a.cq = pair.a.context.create_cq(4096)
    qp, _ = pair.connect(max_send_wr=4096)
    silent = [pair.write(0, length=0, signaled=False)] * 3999
    for batch in range(17):
        qp.post_send(*silent, pair.write(batch, 100 * batch))
        assert pair.completions(1) == [(batch, Status.SUCCESS)]
    assert pair.placed(1700) == pair.data[:1700]
    assert pair.do(pair.a, qp.query()).completed == 17 * 4000 - 2**16


def test_a_post_that_does_not_fit_posts_nothing(pair):
    (small, _), (large, _) = pair.connect(max_send_wr=2), pair.connect(max_send_wr=16)
    with pytest.raises(ResourceError, match="send queue has room for 2"):
        small.post_send(*map(pair.write, range(3)))
    with pytest.raises(ResourceError, match="completion queue has room for 8"):
        large.post_send(*map(pair.write, range(9)))
    with pytest.raises(ValueError, match="length must be from 0 to 2147483648, not 2147483649"):
        large.post_send(pair.write(0), pair.write(1, length=2**31 + 1))
    large.post_send(*map(pair.write, range(10, 18)))
    assert pair.completions(8) == [(wr_id, Status.SUCCESS) for wr_id in range(10, 18)]


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("path_mtu", 2048),
        ("mpr", 2),
        ("timeout", 25),
        ("sq_psn", 1 << 24),
        ("linear_retries", 8),
        ("window_bytes", 0),
    ],
)
def test_bad_attributes_are_named_and_leave_the_qp_usable(pair, setting, value):
    qp = pair.a.pd.create_qp(pair.a.cq)
    with pytest.raises(ValueError, match=f"{setting} must be .*not {value}"):
        qp.connect(pair.attributes(pair.a, qp, **{setting: value}))
    with pytest.raises(StateError, match="created, not connected"):
        qp.post_send(pair.write(0))
    qp.connect(pair.attributes(pair.a, qp))


def test_the_key_of_a_deregistered_region_opens_nothing_even_when_its_row_is_reused(pair):
    qp, _ = pair.connect()
    pair.do(pair.b, pair.target.dereg())
    buffer = SimpleNamespace(address=pair.target.address, size=65536)
    for _ in range(PROFILE.config.regions):
        pair.b.pd.reg_mr(buffer, remote_write=True)
    with pytest.raises(ResourceError, match="all 16 memory regions"):
        pair.b.pd.reg_mr(buffer)
    pair.do(pair.b, pair.b.context.flush())
    qp.post_send(pair.write(1), pair.write(2))
    assert pair.completions(2) == [(1, Status.REMOTE_ACCESS_ERROR), (2, Status.FLUSHED)]
    assert pair.placed(100) == bytes(100)


def test_qps_are_destroyed_in_mid_transfer_and_their_rows_reused(pair):
    for round_ in range(PROFILE.config.qps + 2):
        sender, receiver = pair.connect()
        sender.post_send(pair.write(1, length=10), pair.write(2, length=65536), pair.write(3, signaled=False))
        assert pair.completions(1) == [(1, Status.SUCCESS)]
        ends = [(pair.a, sender), (pair.b, receiver)]
        for side, qp in ends if round_ % 2 else reversed(ends):
            pair.do(side, qp.destroy())
        assert pair.completions(2) == [(2, Status.FLUSHED), (3, Status.FLUSHED)]
    with pytest.raises(StateError, match="destroyed"):
        pair.do(pair.a, sender.destroy())
    assert pair.a.cq.free_entries == 8


def test_a_completion_queue_outlives_its_qps(pair):
    qp = pair.a.pd.create_qp(pair.a.cq)
    with pytest.raises(StateError, match="still use"):
        pair.a.cq.destroy()
    pair.do(pair.a, qp.destroy())
    pair.a.cq.destroy()
    with pytest.raises(StateError, match="destroyed"):
        pair.a.pd.create_qp(pair.a.cq)


def test_memory_beyond_the_bus_is_refused(pair):
    with pytest.raises(ValueError, match="32-bit bus"):
        pair.a.pd.reg_mr(SimpleNamespace(address=(1 << 32) - 10, size=11))


def test_handles_keep_their_row_and_their_width():
    handles, seen = Handles("things", 2, 9), []
    for _ in range(600):
        seen.append(handles.take())
        handles.give_back(seen[-1])
    assert set(seen) == set(range(256, 512))
    assert [handles.row(each) for each in seen[:4]] == [0, 1, 0, 1]
