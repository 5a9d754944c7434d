"""The records in which a NIC tells what has happened on its QPs' paths (docs/nic-interface.md)."""

from typing import NamedTuple

import numpy as np
from amaranth.lib import data
from numpy.typing import NDArray

from mrc_host.driver import Driver
from mrc_host.errors import UnsupportedError
from mrc_rtl.layouts.codec import Codec
from mrc_rtl.layouts.registers import EV_RECORD, QP_RECORD, TICK_SHIFT, RecordKind, Register, words

RECORD_WORDS = words(EV_RECORD)

Columns = dict[str, NDArray[np.int64]]


class Records(NamedTuple):
    """Two tables, as an array for each column. `qp` is a QP's number modulo the NIC's count of QPs."""

    evs: Columns
    """A row for each EV that has changed: `qp`, `port`, `path`, `state`, `round_trip_ns`, and the packets
    `sent`, `answered`, `marked`, `trimmed` and `lost` since its last row.
    """
    qps: Columns
    """A row for each of their QPs: `qp`, `window`, `active_evs`, `failed`, `retransmits` and `timeouts`."""


async def read_records(driver: Driver) -> Records:
    """One pass over all QPs."""
    if not driver.attributes.telemetry:
        raise UnsupportedError("this NIC was built without telemetry")
    read, rows = driver.device.read, []
    while first := await read(Register.TELEMETRY):
        if first != RecordKind.PENDING:
            rows.append([first, *[await read(Register.TELEMETRY + 4 * n) for n in range(1, RECORD_WORDS)]])
    return decode(np.array(rows, np.int64).reshape(-1, RECORD_WORDS))


def decode(rows: NDArray[np.int64], **labels: NDArray[np.int64]) -> Records:
    """From the words of each record. `labels` are further columns, with a value for each record."""
    kinds = _columns(rows, QP_RECORD)["kind"]

    def table(kind: RecordKind, layout: data.Layout) -> Columns:
        own = kinds == kind
        columns = _columns(rows[own], layout) | {name: values[own] for name, values in labels.items()}
        return {name.removeprefix("counts_"): values for name, values in columns.items() if name != "kind"}

    evs = table(RecordKind.EV, EV_RECORD)
    evs["round_trip_ns"] = evs.pop("round_trip") << TICK_SHIFT
    return Records(evs, table(RecordKind.QP, QP_RECORD))


def _columns(rows: NDArray[np.int64], layout: data.Layout) -> Columns:
    """No field of a record crosses a word."""
    return {
        name: rows[:, offset // 32] >> offset % 32 & (1 << width) - 1
        for name, (offset, width) in Codec(layout).fields.items()
    }
