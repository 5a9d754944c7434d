import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

from mrclab.build.cache import cached
from mrclab.errors import InputError


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MRCLAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def make(directory):
    assert not any(directory.iterdir())
    (directory / "made").write_text("whole")


def test_an_entry_is_built_and_announced_once(root):
    announced = []
    first, second = (cached("the NIC", ["a", b"b"], make, announced.append) for _ in range(2))
    assert first == second
    assert first.parent == root
    assert announced == ["the NIC"]


def test_keys_that_differ_only_in_their_split_are_different():
    assert cached("x", ["ab", "c"], make) != cached("x", ["a", "bc"], make)


def test_concurrent_callers_share_one_build():
    announced, start = [], Barrier(8)

    def call(_):
        start.wait()
        return (cached("x", [], make, announced.append) / "made").read_text()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(8))) == ["whole"] * 8
    assert announced == ["x"]


def test_a_failed_build_leaves_no_entry(root):
    with pytest.raises(ZeroDivisionError):
        cached("x", [], lambda directory: (make(directory), 1 / 0))
    assert not [path for path in root.iterdir() if path.is_dir()]


def test_a_killed_build_is_cleared_away_and_done_again(root):
    dies = (
        "import os, mrclab.build.cache as c; c.cached('x', [], lambda d: ((d / 'half').touch(), os._exit(9)))"
    )
    assert subprocess.run([sys.executable, "-c", dies]).returncode == 9
    entry = cached("x", [], make)
    assert [path.name for path in entry.iterdir()] == ["made"]
    assert [path for path in root.iterdir() if path.is_dir()] == [entry]


@pytest.mark.parametrize("name", ["file/cache", "with space"])
def test_an_unusable_cache_names_the_way_out(name, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MRCLAB_CACHE", str(tmp_path / name))
    with pytest.raises(InputError, match="Set MRCLAB_CACHE"):
        cached("x", [], make)


def replace_by_a_file(entry):
    shutil.rmtree(entry)
    entry.touch()


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: (entry / "made").write_text("who"),
        lambda entry: ((entry / "made").write_text("WHOLE"), os.utime(entry / "made", (0, 0))),
        lambda entry: (entry / "made").unlink(),
        lambda entry: (entry / "made").chmod(0o755),
        lambda entry: ((entry / "made").unlink(), entry.with_suffix(".seal").unlink()),
        lambda entry: entry.with_suffix(".seal").write_bytes(b"\xff["),
        replace_by_a_file,
    ],
)
def test_a_damaged_entry_is_built_again(damage):
    entry, announced = cached("x", [], make), []
    time.sleep(0.02)  # a tick of the file system's clock
    damage(entry)
    for _ in range(2):
        assert (cached("x", [], make, announced.append) / "made").read_text() == "whole"
    assert announced == ["x"]


def test_a_copy_of_the_cache_is_not_damaged(root, monkeypatch):
    cached("x", [], make)
    copy, announced = shutil.copytree(root, root.with_name("copy"), copy_function=shutil.copy), []
    monkeypatch.setenv("MRCLAB_CACHE", str(copy))
    assert cached("x", [], make, announced.append).parent == copy
    assert announced == []


def test_a_build_that_finds_no_room_says_so():
    with pytest.raises(InputError, match=r"cannot build the x in .*: no room on the disk"):
        cached("x", [], lambda _: Path("/dev/full").write_text("much"))
