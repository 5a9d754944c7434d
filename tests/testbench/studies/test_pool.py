"""The processes that sweeps and soaks share."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from mrclab.errors import ResourceError
from mrclab.studies.pool import Died, Pool

PARENT = """
import os, sys
from mrclab.studies.pool import Pool
with Pool(1, reuse=True) as pool:
    print(pool.submit(os.getpid).result(), flush=True)
    pool.submit(os.system, f"echo > {sys.argv[1]}; sleep 60").result()
"""


def test_an_error_keeps_the_process_and_a_death_costs_one_call(tmp_path):
    starved = "import os; os.write(2, b'std::bad_alloc'); os._exit(1)"
    with Pool(1, reuse=True, scratch=tmp_path) as pool:
        calls = [(os.getpid,), (int, "x"), (os.getpid,), (os._exit, 7), (exec, starved), (os.getpid,)]
        first, wrong, second, died, short, last = (pool.submit(*call) for call in calls)
        assert first.result() == second.result() != last.result()
    assert isinstance(wrong.exception(), ValueError)
    assert (type(died.exception()), str(died.exception())) == (Died, "its process ended with status 7")
    assert isinstance(short.exception(), ResourceError)
    assert not psutil.pid_exists(last.result())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_parent(tmp_path, number):
    os.mkfifo(begun := tmp_path / "begun")
    command, env = [sys.executable, "-c", PARENT, begun], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        begun.read_text()
        family = [worker, *worker.children(recursive=True)]
        parent.send_signal(number)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)
    assert len(family) > 1
    assert list(tmp_path.iterdir()) == [begun]
