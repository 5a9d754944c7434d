"""What the NIC's ports must obey in every cycle of every case (docs/nic-interface.md)."""

from typing import Any

_OUTPUTS = {
    "m_axi_aw": ("id", "addr", "len", "size", "burst"),
    "m_axi_w": ("data", "strb", "last"),
    "m_axi_ar": ("id", "addr", "len", "size", "burst"),
    "m_axis_t": ("data", "keep", "last", "dest", "user"),
    "s_axil_b": ("resp",),
    "s_axil_r": ("data", "resp"),
}
_INPUTS = ("s_axil_aw", "s_axil_w", "s_axil_ar", "s_axis_t", "m_axi_r", "m_axi_b")
_TIMES = 1 << 40


class _Channel:
    def __init__(self, dut: Any, prefix: str) -> None:
        self._name = prefix
        self._valid, self._ready = getattr(dut, f"{prefix}valid"), getattr(dut, f"{prefix}ready")
        self._payload = [getattr(dut, prefix + name) for name in _OUTPUTS[prefix]]
        self._stalled: list[str] | None = None

    def check(self) -> bool:
        """Returns whether it is valid."""
        if not self._valid.value:
            assert self._stalled is None, f"{self._name}valid fell before {self._name}ready"
            return False
        stalls = not self._ready.value
        if stalls or self._stalled:
            payload = [str(signal.value) for signal in self._payload]
            assert self._stalled in (None, payload), f"{self._name} changed while it was stalled"
            self._stalled = payload if stalls else None
        return True


class Monitor:
    def __init__(self, dut: Any) -> None:
        self._dut = dut
        self._channels = [_Channel(dut, prefix) for prefix in _OUTPUTS]
        self._inputs = [getattr(dut, f"{prefix}valid") for prefix in _INPUTS]
        self._asleep = False
        self._alarm: int | None = None

    def link_changed(self) -> None:
        """That wakes the NIC too. It may be over again by the next `check`, so the monitor must be told."""
        self._asleep = False

    def check(self) -> None:
        """Call between rising edges."""
        dut = self._dut
        active = sum(channel.check() for channel in self._channels)
        idle = bool(dut.idle.value)
        alarm = int(dut.alarm.value) if idle and dut.alarm_set.value else None
        if idle:
            assert not active, "an output is valid while idle is high"
            assert not dut.irq.value, "irq is high while idle is"
        if self._asleep and not self._is_due(self._alarm):
            assert (idle, alarm) == (True, self._alarm), "the NIC woke without an input or its alarm"
        self._asleep = idle and not any(valid.value for valid in self._inputs)
        self._alarm = alarm

    def _is_due(self, alarm: int | None) -> bool:
        return alarm is not None and (int(self._dut.now.value) - alarm) % _TIMES < _TIMES // 2
