"""The session of docs/mininet.md, typed into a stock p4runtime-shell during a run."""

import os
import re
import subprocess
import sys
from pathlib import Path

from mrc_host.fabric import read_counters
from mrc_host.fabric.p4runtime import Client
from tests.testbench.backends.mininet.live import PATIENCE_S, launched, wait_until
from tests.testbench.backends.mininet.needs import on_both_switches

PAGE = Path(__file__).parents[4] / "docs" / "mininet.md"
TO_SPINE0, TO_SPINE1 = 1, 2


@on_both_switches
def test_the_shell_lists_entries_reads_counters_and_changes_a_route(kind, tmp_path):
    session = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    with launched(tmp_path, kind, leaves=2, spines=2, hosts_per_leaf=1) as run:
        address = re.search(r"unix:\S+", run.wait_for("P4Runtime is at"))[0]
        shell = subprocess.run(
            [sys.executable, "-m", "p4runtime_sh", "--grpc-addr", address],
            input=session,
            env=os.environ | {"IPYTHONDIR": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
        assert shell.returncode == 0 and "Error" not in shell.stdout, shell.stdout + shell.stderr
        assert shell.stdout.count('("ingress.routing.forward")') >= 3
        assert re.search(r"packet_count: [1-9]", shell.stdout), shell.stdout

        with Client(address, election_id=2) as client:

            def counters():
                return read_counters(client.read_counter, 3)

            wait_until(lambda: counters().drops["no_route"] > 0)
            before = counters().ports
            wait_until(lambda: counters().ports[TO_SPINE0].tx_packets > before[TO_SPINE0].tx_packets + 50)
            assert counters().ports[TO_SPINE1].tx_packets <= before[TO_SPINE1].tx_packets + 5
