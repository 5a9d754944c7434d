"""Refuses a run that this machine's memory cannot hold, before minutes of set-up end in its being killed."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mrc_host.collectives import Collective
from mrclab.errors import ResourceError
from mrclab.scenario import Job, Scenario

# A little below what the `100g` NIC on one plane takes, so that no run that would fit is refused.
_PROCESS_BYTES = 48 << 20
_HOST_BYTES = 96 << 10
_FLOW_BYTES = 3 << 10
_RANK_BYTES = 200 << 20

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller: cgroup v2 names none."""


def check_memory(scenario: Scenario) -> int:
    """Returns the least that the run needs."""
    hosts, flows = scenario.topology.hosts, len(scenario.flows())
    needs = {
        "mrclab itself": _PROCESS_BYTES,
        f"{hosts:,} hosts": hosts * _HOST_BYTES,
        f"{flows:,} flows": flows * _FLOW_BYTES,
        "PyTorch's ranks": _RANK_BYTES * sum(bool(each.torch) for each in scenario.programs()),
        "the arrays of collectives": max(map(_job_bytes, scenario.jobs()), default=0),
    }
    if (total := sum(needs.values())) > (limit := machine_bytes()):
        raise ResourceError(
            f"this run needs at least {total / 2**30:,.1f} GiB of memory, mostly for "
            f"{max(needs, key=needs.__getitem__)}, but may have only {limit / 2**30:,.1f} GiB here"
        )
    return total


def machine_bytes() -> int:
    """What one process may have."""
    own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([shared_bytes(), *(each for each in own if each != resource.RLIM_INFINITY)])


def shared_bytes() -> int:
    """What this process and its children may have together."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _limit_files():
        with suppress(OSError, ValueError):  # it is absent, or says "max"
            limits.append(int(file.read_text()))
    return min(limits)


def oom_kills() -> int:
    """Of the whole machine. If it has risen, that explains a child's SIGKILL."""
    with suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0


def _limit_files() -> Iterator[Path]:
    """Slurm and systemd set the limit on this process's group or on one above it; a container on the root."""
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if file := _LIMIT_FILES.get(controller):
                group = Path(name.lstrip("/"))
                yield from (_GROUPS / controller / each / file for each in (group, *group.parents))


def _job_bytes(job: Job) -> int:
    """Each rank's float32 array, with a second to receive into, and the reference's 16-bit inputs."""
    if not job.has_arrays:
        return 0
    listed = job.work.listed[0]
    arrays = 2 if listed.collective in (Collective.ALL_TO_ALL, Collective.SEND_RECEIVE) else 1
    inputs = 1 if listed.collective is Collective.ALL_GATHER else listed.ranks
    return listed.size_bytes * listed.ranks * arrays + listed.size_bytes * inputs // 2
