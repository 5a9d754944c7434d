import io

import numpy as np
import pytest

from mrclab.results import spool
from mrclab.results.recording import TABLES

ROW_BYTES = TABLES["progress"].itemsize


def spooled():
    rows = spool.Spool("progress")
    for sample in range(5):
        assert rows.add({"sample": sample, "placed_bytes": np.arange(3) + 3 * sample}) == 3
    return rows.read().tolist()


@pytest.mark.parametrize("room", [0, 5, 3 * ROW_BYTES, 4 * ROW_BYTES + 1, 1000])
def test_no_row_is_lost_when_the_disk_fills_up(room, tmp_path, monkeypatch):
    class Small(io.FileIO):
        def write(self, data):
            if self.tell() == room:
                raise OSError("No space left on device")
            return super().write(data[: room - self.tell()])

    monkeypatch.setattr(spool, "TemporaryFile", lambda **_: Small(tmp_path / "spool", "w+"))
    assert spooled() == [(number // 3, number) for number in range(15)]
    assert (tmp_path / "spool").stat().st_size == min(room, 15 * ROW_BYTES)


def test_rows_stay_in_memory_without_a_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    assert spooled() == [(number // 3, number) for number in range(15)]


def test_a_batch_keeps_each_rows_sample(monkeypatch):
    monkeypatch.setattr(spool, "BATCH_ROWS", 3)
    taken = []
    batch = spool.Batch(lambda samples, rows: taken.append((samples.tolist(), rows[:, 0].tolist())))
    for sample, values in enumerate([[10, 11], [], [12, 13], [14]]):
        batch.add(sample, np.array(values, np.int64).reshape(-1, 1))
    assert taken == [([0, 0, 2, 2], [10, 11, 12, 13])]
    batch.flush()
    batch.flush()
    assert taken[1:] == [([3], [14])]
