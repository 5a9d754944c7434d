"""A plug-in that is a Verilog module. Verilator reads it, so it may use what Verilator knows."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from mrc_rtl.config import NicConfig
from mrclab.build.cache import OnBuild
from mrclab.build.toolchain import Argument, toolchain
from mrclab.build.verilated import VERILATOR_FLAGS
from mrclab.errors import InputError, LabError
from mrclab.nic.plugins.plugin import SIZES, Plugin
from mrclab.nic.plugins.verilated_block import VerilatedBlock
from mrclab.scenario.schema.plugins import Location, Value

_QUIET = ("-Wno-fatal", "-Wno-lint", "-Wno-style", "-Wno-REDEFMACRO", "--no-timing")
_PORT = re.compile(r"VL_(INOUT|IN|OUT)\w*\(&(\w+),(\d+),(\d+)")
"""In the model's header, whatever its type was in the source."""


class VerilogPlugin(Plugin):
    def __init__(
        self,
        kind: str,
        location: Location,
        parameters: Mapping[str, Value],
        config: NicConfig,
        on_build: OnBuild | None,
    ) -> None:
        super().__init__(kind, location)
        self.module = location.name
        self._tools, self._on_build = toolchain(on_build), on_build
        with TemporaryDirectory() as directory:
            work = Path(directory)
            modules = self._modules(work)
            declared = [each["name"] for each in modules[0]["stmtsp"] if each.get("varType") == "GPARAM"]
            self.module_parameters = self._with_sizes(parameters, config, declared)
            self.ports = self._declared_ports(work)
        self._check_ports()
        self._text = self._preprocessed([each["origName"] for each in modules])
        self.source_hash = hashlib.sha256(self._text.encode()).hexdigest()
        self.digest = repr((self.source_hash, self.module, self.module_parameters))

    def verilog(self) -> str:
        return self._text

    def sources(self) -> dict[str, bytes]:
        return {self.location.file.name: self._text.encode()}

    def simulate(self, m: Module, wires: Mapping[str, Signal]) -> list[Any]:
        return [VerilatedBlock(self._text, self._top_flags(), self.ports, self._on_build).process(wires)]

    def _top_flags(self) -> list[str]:
        settings = (f"-G{name}={value}" for name, value in self.module_parameters.items())
        return [*VERILATOR_FLAGS, "--top-module", self.module, "--prefix", "Vblock", *settings]

    def _modules(self, work: Path) -> list[dict[str, Any]]:
        """Those that it uses, from the top down."""
        tree = work / "tree.json"
        self._verilator(
            "--json-only", "--json-only-output", tree, *_QUIET, "--top-module", self.module, "--Mdir", work
        )
        return json.loads(tree.read_text())["modulesp"]

    def _preprocessed(self, modules: list[str]) -> str:
        """With what it includes, and with the modules that Verilator has found beside it by their names."""
        directory, more = self.location.file.parent, list[Path]()
        text = self._verilator("-E", "-P", *_QUIET)
        for name in modules:
            if not re.search(rf"\b(module|interface|package)\s+{re.escape(name)}\b", text):
                more += [
                    path for path in (directory / f"{name}.v", directory / f"{name}.sv") if path.is_file()
                ][:1]
                text = self._verilator("-E", "-P", *_QUIET, *more)
        return text

    def _with_sizes(
        self, given: Mapping[str, Value], config: NicConfig, declared: list[str]
    ) -> dict[str, int]:
        sizes = {name.upper(): getattr(config, name) for name in SIZES}
        self._check_parameters(given, declared, sizes)
        for name, value in given.items():
            if not isinstance(value, int) or not -(1 << 31) <= value < 1 << 31:
                raise InputError(f"the parameter '{name}' must be a signed integer of 32 bits, not {value!r}")
        return {name: int(value) for name, value in (sizes | dict(given)).items() if name in declared}

    def _declared_ports(self, work: Path) -> dict[str, Any]:
        self._verilator(*self._top_flags(), "--Mdir", work)
        ports = {}
        for direction, name, high, low in _PORT.findall((work / "Vblock.h").read_text()):
            if direction == "INOUT":
                raise InputError(f"the port '{name}' of {self.location} must be an input or an output")
            ports[name] = (In if direction == "IN" else Out)(abs(int(high) - int(low)) + 1)
        return ports

    def _verilator(self, *arguments: Argument) -> str:
        file = self.location.file
        try:
            return self._tools.run(
                [self._tools.verilator, f"-I{file.parent}", file, *arguments], cwd=file.parent
            )
        except LabError as error:
            findings = re.findall(r"^%Error\S* (?!Exiting)(.*)", str(error), re.MULTILINE)
            if not findings:
                raise
            raise InputError("\n  ".join([f"Verilator refuses {self.location}:", *findings[:5]])) from None
