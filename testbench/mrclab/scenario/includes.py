"""The keys that name other files: those whose contents take their place, and those that stay paths."""

import os
import re
from itertools import product
from pathlib import Path
from typing import Any, Protocol

from mrclab.errors import InputError
from mrclab.scenario.document import Document
from mrclab.scenario.fields import Given, validated
from mrclab.scenario.importers import htsim, ns3
from mrclab.scenario.importers.clos import Clos
from mrclab.scenario.importers.distribution import read_distribution
from mrclab.scenario.importers.flow_list import has_headings, read_flow_list
from mrclab.scenario.importers.lines import MAX_FILE_BYTES, Imported, Note
from mrclab.scenario.importers.matrix import Matrix, read_matrix
from mrclab.scenario.importers.topology import fat_tree, read_topology
from mrclab.scenario.invalid import Invalid, KeyPath, quoted, within
from mrclab.scenario.schema.distributions import STANDARD, standard_sizes
from mrclab.scenario.schema.fabric import Fabric
from mrclab.scenario.stored import given_in
from mrclab.scenario.text import read_text
from mrclab.scenario.wiring import wiring_of

_PATHS = (("fabric", "program"), ("nic", "selector"), ("nic", "congestion"))
_FLOW_LISTS = (".csv", ".tsv")
_SCENARIOS = (".yaml", ".yml", ".json")
_MATRICES = (".cm", ".tm")
_HEAD_CHARACTERS = 100_000
"""Enough to tell one format from another."""


class _Origin(Protocol):
    data: Any

    def where(self, keys: KeyPath, /) -> str: ...


def key_for(path: Path, text: str) -> str | None:
    """The key that another tool's file stands for. None is a scenario of our own."""
    suffix = path.suffix.lower()
    if suffix in (*_MATRICES, *_FLOW_LISTS):
        return "traffic"
    if suffix == ".topo":
        return "fabric"
    if suffix in _SCENARIOS:
        return None
    # htsim and ns-3 take any name, and a spreadsheet saves tabs as .txt.
    head = text[:_HEAD_CHARACTERS]
    if re.search(r"(?im)^[ \t]{0,80}nodes[ \t]+\d", head):
        return "traffic" if "->" in text else "fabric"
    if ns3.is_topology(head):
        return "fabric"
    is_ours = re.search(r"""(?im)^[ \t{"']{0,80}(fabric|traffic)["' ]*:""", head)
    return "traffic" if ns3.is_flow_file(head) or (not is_ours and has_headings(head)) else None


def anchor_paths(data: dict[str, Any], home: Path) -> None:
    """They become absolute, so a second call changes only those that are new."""
    hosts = data["hosts"].values() if isinstance(data.get("hosts"), dict) else ()
    for part, (name, key) in product((data, *(each for each in hosts if isinstance(each, dict))), _PATHS):
        if isinstance(section := part.get(name), dict) and isinstance(section.get(key), str):
            section[key] = section[key] and str(home.absolute() / section[key])
    for entry in data["traffic"] if isinstance(data.get("traffic"), list) else ():
        runs = isinstance(entry, dict) and (entry.get("programs") or entry.get("torch"))
        if runs and isinstance(directory := entry.get("directory") or "", str):
            entry["directory"] = str(home.absolute() / directory)
        if isinstance(entry, dict) and isinstance(trace := entry.get("trace"), str) and trace.strip():
            entry["trace"] = str(home.absolute() / trace.strip())


class Includes:
    """Reads into one scenario's data the files that it names, and knows afterwards what came from where."""

    def __init__(self, data: dict[str, Any], start_unit: str | None, note: Note) -> None:
        self._data, self._start_unit, self._note = data, start_unit, note
        self._origins: dict[KeyPath, _Origin] = {}
        self._matrix: Matrix | None = None
        self._failure_lines: dict[KeyPath, str] = {}

    def read(self, home: Path) -> None:
        """Call it after every change, so that the next one can reach into what a file has brought."""
        data = self._data
        if isinstance(name := data.get("fabric"), str):
            self.read_fabric(_file(home, name, "a mapping or the name of a .topo file", "fabric"))
        if isinstance(name := data.get("traffic"), str):
            self.read_traffic(_file(home, name, "a list or the name of a .cm or .csv file", "traffic"))
        for index, entry in enumerate(data["traffic"] if isinstance(data.get("traffic"), list) else ()):
            if isinstance(entry, dict) and isinstance(name := entry.get("sizes"), str):
                entry["sizes"] = self._sizes(home, name, ("traffic", index, "sizes"))
            if isinstance(entry, dict) and isinstance(name := entry.get("groups"), str):
                keys = ("traffic", index, "groups")
                self._origins[keys] = Document.read(_file(home, name, "a mapping or a JSON file", *keys))
                entry["groups"] = self._origins[keys].data
            if isinstance(entry, dict):
                entry.pop("outline", None)  # a run reads the trace itself

    def _sizes(self, home: Path, name: str, keys: KeyPath) -> Any:
        """A file comes before a standard name, so that a new name changes no scenario."""
        if standard := standard_sizes(name):
            if not (home / name).is_file():
                return standard
            self._note(
                f"sizes: {name} is the file {home / name}, and not the standard distribution of that name. "
                f"Write ./{name} if you mean the file, or else rename it"
            )
        path = _file(home, name, f"{', '.join(STANDARD)}, a list of [size, share] or a file", *keys)
        self._origins[keys] = read_distribution(path, self._note)
        return self._origins[keys].data

    def read_fabric(self, path: Path) -> None:
        """From a topology, or from another scenario."""
        origin: _Origin
        if path.suffix.lower() in _SCENARIOS:
            origin = _FabricOf(Document.read(path), path)
            if isinstance(origin.data, str):
                origin = self._topology(path.parent / origin.data)
        else:
            origin = self._topology(path)
        self._origins["fabric",], self._data["fabric"] = origin, origin.data
        self._place_flows()

    def _topology(self, path: Path) -> Imported:
        reader = ns3.read_topology if ns3.is_topology(_head(path, "topology")) else read_topology
        return reader(path, self._note)

    def read_traffic(self, path: Path) -> None:
        traffic: Imported
        suffix, head = path.suffix.lower(), _head(path, "list of flows")
        if ns3.is_flow_file(head) and not has_headings(head):
            self._matrix, traffic = None, ns3.read_flows(path, self._start_unit, self._note)
        elif suffix in _FLOW_LISTS or (suffix not in _MATRICES and has_headings(head)):
            self._matrix, traffic = None, read_flow_list(path, self._start_unit, self._note)
        else:
            self._matrix = read_matrix(path)
            traffic = htsim.traffic_of(self._matrix, self._start_unit, self._note)
        self._origins["traffic",], self._data["traffic"] = traffic, traffic.data
        self._place_flows()

    def _place_flows(self) -> None:
        """With both of ns-3's files, a flow's nodes are those of the topology."""
        clos, flows = self._origins.get(("fabric",)), self._origins.get(("traffic",))
        if isinstance(clos, Clos) and isinstance(flows, ns3.Flows) and self.brought(("fabric",)):
            flows.place(clos.hosts)

    def finish(self) -> None:
        """Add what the files say of other keys than their own, now that nothing will change those."""
        data, matrix = self._data, self._matrix
        if isinstance(clos := self._origins.get(("fabric",)), Clos) and self.brought(("fabric",)):
            self._add_faults(clos.path, clos.faults)
        if not self.brought(("traffic",)):
            if self._start_unit:
                self._note("--start-unit is ignored: it is for traffic from a .cm or .csv file")
            return
        fabric = data.get("fabric") or {}
        if isinstance(fabric, dict) and not fabric.keys() & {"leaves", "hosts_per_leaf"}:
            data["fabric"] = self._default_shape() | fabric
        if matrix is None:
            return
        with within("fabric"):
            topology = wiring_of(validated(Fabric[Given], data["fabric"]))
        counts = f"{matrix.path} is for {matrix.nodes:,} nodes, but the fabric has {topology.hosts:,} hosts"
        if matrix.nodes > topology.hosts:
            raise InputError(counts)
        if matrix.nodes < topology.hosts:
            self._note(counts)
        if matrix.failures:
            lines, faults = (
                [each.line for each in matrix.failures],
                htsim.faults_of(matrix, topology, self._note),
            )
            self._add_faults(matrix.path, dict(zip(lines, faults, strict=True)))

    def _add_faults(self, path: Path, by_line: dict[int, dict[str, Any]]) -> None:
        if by_line and isinstance(faults := self._data.get("faults") or [], list):
            self._data["faults"] = [*faults, *by_line.values()]
            for index, line in enumerate(by_line, start=len(faults)):
                self._failure_lines["faults", index] = f"{path}:{line}"

    def where(self, path: KeyPath) -> str | None:
        """The file and line of a key, if another file has brought it."""
        for keys in (path[:3], path[:1]):
            if self.brought(keys):
                return self._origins[keys].where(path[len(keys) :])
        return self._failure_lines.get(path[:2])

    def brought(self, keys: KeyPath) -> bool:
        """A file was read there, and nothing has replaced it since."""
        value: Any = self._data
        try:
            for key in keys:
                value = value[key]
            return value is self._origins[keys].data
        except (LookupError, TypeError):
            return False

    def _default_shape(self) -> dict[str, int]:
        name = self._origins["traffic",].where(())
        if not (self._matrix and (shape := fat_tree(self._matrix.nodes))):
            raise InputError(
                f"{name} has only traffic. Give the fabric with --topo FILE, from a .topo or a scenario, or "
                "with --set fabric.leaves=N --set fabric.hosts_per_leaf=N"
            )
        tiers = "three" if "pods" in shape else "two"
        self._note(f"{name}: without --topo, the fabric is htsim's fat tree of {tiers} tiers")
        return shape


class _FabricOf:
    def __init__(self, document: Document, path: Path) -> None:
        self._document = document
        self._root, data = document.scenario()[0], given_in(document)
        anchor_paths(data, path.parent)
        self.data = data.get("fabric")
        if not self.data or (isinstance(self.data, str) and not self.data.isprintable()):
            raise InputError(f"{path}: this scenario has no 'fabric'")

    def where(self, keys: KeyPath) -> str:
        return self._document.where((*self._root, "fabric", *keys))


def _head(path: Path, what: str) -> str:
    """Nothing of a pipe, which can be read only once."""
    return read_text(path, what, MAX_FILE_BYTES)[:_HEAD_CHARACTERS] if os.path.isfile(path) else ""  # noqa: PTH113


def _file(home: Path, name: str, expected: str, *keys: str | int) -> Path:
    if not (name and name.isprintable() and os.path.isfile(home / name)):  # noqa: PTH113 (it never raises)
        raise Invalid(f"expected {expected}, and there is no file {quoted(name)} in '{home}'", *keys)
    return home / name
