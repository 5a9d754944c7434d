"""Runs BMv2's simple_switch on pcap files, in a network namespace of its own: Thrift binds every address."""

import json
import os
import re
import shutil
import struct
import subprocess
import time
from contextlib import contextmanager

import pytest

from mrc_host.fabric import Lpm, Range, Ternary

_TOOLS = ("simple_switch", "simple_switch_CLI", "unshare", "nsenter", "ip")
_PCAP_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
_RECORD = struct.Struct("<IIII")
_GATE_PORT = 510
_PATIENCE_S = 60


def _obstacle():
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        return f"needs BMv2: {missing[0]} is not on PATH"
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        return "needs root, to give BMv2 a network namespace"
    return ""


needs_bmv2 = pytest.mark.skipif(bool(_obstacle()), reason=_obstacle())


@contextmanager
def simple_switch(directory, bmv2_json, ports, arrivals):
    """A running switch that reads `arrivals`, a list of (port, frame), once `outputs` is called."""
    (directory / "program.json").write_text(json.dumps(bmv2_json))
    for port in range(ports):
        records = (
            _RECORD.pack(0, order, len(data), len(data)) + data
            for order, (arrives_on, data) in enumerate(arrivals)
            if arrives_on == port
        )
        (directory / f"{port}_in.pcap").write_bytes(_PCAP_HEADER + b"".join(records))

    # BMv2 merges its inputs by time, so it waits for this pipe to close: time to fill the tables.
    os.mkfifo(directory / f"{_GATE_PORT}_in.pcap")
    command = [
        *("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
        *("simple_switch", "--use-files", "0", "--notifications-addr", "ipc://notifications.ipc"),
        *("--log-console", "--log-level", "info"),
        *(f"-i{port}@{port}" for port in (*range(ports), _GATE_PORT)),
        *("program.json", "--", "--priority-queues", "8"),
    ]
    with (directory / f"{_GATE_PORT}_in.pcap").open("r+b", buffering=0) as gate:
        gate.write(_PCAP_HEADER)
        with (directory / "log").open("w") as log:
            process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)
        try:
            yield _Switch(directory, bmv2_json, ports, process, gate)
        finally:
            process.kill()
            process.wait()


class _Switch:
    def __init__(self, directory, bmv2_json, ports, process, gate):
        self._directory, self._ports, self._process, self._gate = directory, ports, process, gate
        self._json = bmv2_json
        # Only then is the process known to be in its namespace, where the CLI must follow it.
        started = self._wait(lambda: "Thrift server was started" in self._log())
        assert started, self._log()
        self.cli("set_queue_depth 100000")

    def cli(self, *commands):
        command = ["nsenter", f"--net=/proc/{self._process.pid}/ns/net", "simple_switch_CLI"]
        done = subprocess.run(
            [*command, "--thrift-ip", "127.0.0.1"],
            input="\n".join(commands) + "\n",
            capture_output=True,
            text=True,
            timeout=_PATIENCE_S,
        )
        failed = done.returncode or re.search("Error|Invalid|Unknown syntax", done.stdout)
        assert not failed, done.stdout + done.stderr
        return done.stdout

    def install(self, entries):
        self.cli(*map(self._table_add, entries))

    def outputs(self, expected):
        """Start the traffic, and return each port's frames when that many are out, or patience ends."""
        self._gate.close()
        self._wait(lambda: sum(map(len, self._captured())) >= expected)
        time.sleep(0.3)  # for frames that should not come
        return self._captured()

    def read_counter(self, name, cells):
        text = self.cli(*(f"counter_read {name} {index}" for index in range(cells)))
        return [
            (int(packets), int(size)) for size, packets in re.findall(r"(\d+) bytes, (\d+) packets", text)
        ]

    def _log(self):
        return (self._directory / "log").read_text()

    def _wait(self, condition):
        deadline = time.monotonic() + _PATIENCE_S
        while not condition() and time.monotonic() < deadline:
            assert self._process.poll() is None, self._log()
            time.sleep(0.05)
        return condition()

    def _captured(self):
        return [_frames((self._directory / f"{port}_out.pcap").read_bytes()) for port in range(self._ports)]

    def _table_add(self, entry):
        table = next(t for p in self._json["pipelines"] for t in p["tables"] if t["name"] == entry.table)
        action = next(action for action in self._json["actions"] if action["name"] == entry.action)
        keys = [_match(key["match_type"], entry.match.get(key["name"])) for key in table["key"]]
        arguments = [entry.params[parameter["name"]] for parameter in action["runtime_data"]]
        if entry.priority:
            arguments.append(2**31 - 1 - entry.priority)  # in BMv2's own API the lowest wins
        return " ".join(map(str, ["table_add", entry.table, entry.action, *keys, "=>", *arguments]))


def _match(kind, match):
    match match:
        case Lpm(value, length):
            return f"{value}/{length}"
        case Ternary(value, mask):
            return f"{value}&&&{mask}"
        case Range(low, high):
            return f"{low}->{high}"
        case None:
            return {"lpm": "0/0", "ternary": "0&&&0"}[kind]
    return match


def _frames(pcap):
    frames, offset = [], len(_PCAP_HEADER)
    while offset + _RECORD.size <= len(pcap):
        length = _RECORD.unpack_from(pcap, offset)[2]
        offset += _RECORD.size + length
        if offset <= len(pcap):
            frames.append(pcap[offset - length : offset])
    return frames
