"""All that a point needs, in a form that can go to a worker with another file system.

A checked scenario already holds its flow lists, topologies and distributions. Only plug-ins and a switch's
program stay paths, so their files go with it.
"""

import hashlib
import json
import zlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import mrc_p4
from mrclab.errors import InputError
from mrclab.nic import plugins
from mrclab.nic.plugins.plugin import Plugin
from mrclab.programs.launch import file_of
from mrclab.results import Results
from mrclab.scenario import Scenario, parse
from mrclab.scenario.schema.nic import Nic
from mrclab.scenario.stored import derived_part
from mrclab.studies.pool import Pool
from mrclab.studies.sweep.data_files import data_below, files_read_from_now_on
from mrclab.studies.sweep.sources import sources_digest


@dataclass(frozen=True)
class Attachment:
    """What one key of the scenario names."""

    section: str
    key: str
    value: str
    """The key's, from the directory that `files` are put in."""
    files: dict[str, bytes]
    digest: str
    hosts: str = ""
    """The entry of `hosts` that has the section, unless the top level has it."""

    def section_in(self, data: dict[str, Any]) -> dict[str, Any]:
        section: dict[str, Any] = (data["hosts"][self.hosts] if self.hosts else data)[self.section]
        return section


@dataclass(frozen=True)
class Parcel:
    key: str
    """Two with the same key give the same results."""
    sources: str
    packed: bytes
    """The scenario and its derived part. A sweep holds one for each point, and flows may be many."""
    attachments: tuple[Attachment, ...]
    notes: tuple[str, ...] = ()

    def data(self) -> dict[str, Any]:
        return dict(json.loads(zlib.decompress(self.packed))["scenario"])

    def as_at_home(self, results: Results) -> Results:
        """With the user's paths, so that it runs again there, and with what only the user's files tell."""
        return replace(results, notes=self.notes, **json.loads(zlib.decompress(self.packed)))

    def unpack(self, directory: Path) -> Scenario:
        data = self.data()
        for place, each in enumerate(self.attachments):
            home = directory / (f"{each.key}{place}" if each.hosts else each.key)
            for name, content in each.files.items():
                (file := home / name).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
            each.section_in(data)[each.key] = str(home / each.value)
        scenario = parse(data)
        # Python can read what was not sent, and make other hardware of it.
        in_python = [each for each in self.attachments if ".py:" in each.value]
        nics = {each.name: each.nic for each in scenario.hardware.kinds}
        loaded = {name: plugins.design_of(nics[name]).plugins for name in {each.hosts for each in in_python}}
        for each in in_python:
            if loaded[each.hosts][each.key].digest != each.digest:
                raise InputError(
                    f"nic.{each.key}: {each.value} makes other hardware on the worker than it did here. It "
                    "may depend only on its parameters, the files beside it, and libraries that both have"
                )
        return scenario


class Packer:
    """Reads each plug-in and program once, so that the points which share one get the same."""

    def __init__(self) -> None:
        self._sources = sources_digest()
        self._plugins, self._program = cache(_plugins), cache(_program)
        self._executable = cache(lambda path: _digest({"": path.read_bytes()}))

    def pack(self, scenario: Scenario) -> Parcel:
        attachments = tuple(
            replace(each, hosts=kind.name)
            for kind in scenario.hardware.kinds
            for each in self._plugins(kind.nic)
        )
        if scenario.fabric.program:
            attachments += (self._program(scenario.fabric.program),)
        data = scenario.to_data()
        derived = derived_part(data, scenario.given_data())
        packed = zlib.compress(json.dumps({"scenario": data, "derived": derived}).encode())
        # What a file holds counts, and not where it lies.
        for each in attachments:
            each.section_in(data)[each.key] = [each.value, each.digest, _digest(each.files)]
        executables = [self._executable(file_of(each)) for each in scenario.programs()]
        key = hashlib.sha256(json.dumps([self._sources, data, executables]).encode()).hexdigest()[:16]
        return Parcel(key, self._sources, packed, attachments, scenario.notes)


def _plugins(nic: Nic) -> tuple[Attachment, ...]:
    if not any(getattr(nic, kind) for kind in plugins.KINDS):
        return ()
    with Pool(1) as pool:
        return pool.submit(_load_plugins, nic).result()


def _load_plugins(nic: Nic) -> tuple[Attachment, ...]:
    read = files_read_from_now_on()
    loaded = plugins.design_of(nic).plugins
    attachments = []
    for kind, plugin in loaded.items():
        assert isinstance(plugin, Plugin)
        file, name = plugin.location
        files = plugin.sources()
        if file.suffix == ".py":
            files |= data_below(file.parent, read)
        attachments.append(Attachment("nic", kind, f"{file.name}:{name}", files, plugin.digest))
    return tuple(attachments)


def _program(directory: Path) -> Attachment:
    try:
        compiled = mrc_p4.load(directory)
    except ValueError as error:
        raise InputError(f"fabric.program: {error}") from None
    parts = {mrc_p4.BMV2_JSON.name: compiled.bmv2_json, mrc_p4.P4INFO.name: compiled.p4info}
    files = {name: json.dumps(part).encode() for name, part in parts.items()}
    return Attachment("fabric", "program", "", files, "")


def _digest(files: dict[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}
