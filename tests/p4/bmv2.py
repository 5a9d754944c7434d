"""Runs BMv2's simple_switch on pcap files, in a network namespace of its own: Thrift binds every address."""

import json
import os
import re
import shutil
import struct
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import cached_property
from itertools import count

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
        self._handles = defaultdict(count)  # BMv2 numbers each profile's members and groups from 0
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
        self.cli(*(command for entry in entries for command in self._commands(entry)))

    def outputs(self, expected):
        """Start the traffic, and return each port's frames when that many are out, or patience ends."""
        self._gate.close()
        self._wait(lambda: sum(map(len, self._captured())) >= expected)
        time.sleep(0.3)  # for frames that should not come
        return self._captured()

    def read_counter(self, name, cells):
        return self._counters[name][:cells]

    @cached_property
    def _counters(self):
        """The start of every array at once, because the CLI is slow to start."""
        arrays = self._json["counter_arrays"]
        cells = [
            (each["name"], index) for each in arrays for index in range(min(each["size"], 8 * self._ports))
        ]
        text = self.cli(*(f"counter_read {name} {index}" for name, index in cells))
        counters = defaultdict(list)
        for (name, _), (size, packets) in zip(
            cells, re.findall(r"(\d+) bytes, (\d+) packets", text), strict=True
        ):
            counters[name].append((int(packets), int(size)))
        return counters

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

    def _commands(self, entry):
        (table,) = (t for p in self._json["pipelines"] for t in p["tables"] if t["name"] == entry.table)
        keys = " ".join(str(_match(key["match_type"], entry.match.get(key["name"]))) for key in table["key"])
        priority = 2**31 - 1 - entry.priority if entry.priority else ""  # in BMv2's own API the lowest wins
        if not entry.members:
            yield f"table_add {entry.table} {entry.action} {keys} => {self._arguments(entry)} {priority}"
            return
        # As BMv2's P4Runtime server does it: a member for each unit of weight.
        profile, members = table["action_profile"], []
        for member in (each for each in entry.members for _ in range(each.weight)):
            yield f"act_prof_create_member {profile} {member.action} {self._arguments(member)}"
            members.append(next(self._handles[profile, "members"]))
        if table["type"] == "indirect":
            yield f"table_indirect_add {entry.table} {keys} => {members[0]} {priority}"
            return
        group = next(self._handles[profile, "groups"])
        yield f"act_prof_create_group {profile}"
        yield from (f"act_prof_add_member_to_group {profile} {member} {group}" for member in members)
        yield f"table_indirect_add_with_group {entry.table} {keys} => {group} {priority}"

    def _arguments(self, call):
        action, *_ = (action for action in self._json["actions"] if action["name"] == call.action)
        return " ".join(str(call.params[parameter["name"]]) for parameter in action["runtime_data"])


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
