"""Which NIC to build: ours, or ours with someone's plug-ins."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from mrc_rtl import export
from mrc_rtl.config import NicConfig
from mrclab.build import lazy
from mrclab.build.cache import cached


class Part(Protocol):
    """A plug-in, as far as a build needs it."""

    source_hash: str
    digest: str
    """Changes whenever its Verilog might."""

    def adapter(self, *tables: Any) -> Any:
        """A factory for `Algorithms`."""

    def verilog(self) -> str:
        """The modules that its adapter refers to."""


@dataclass(frozen=True)
class NicDesign:
    config: NicConfig
    plugins: Mapping[str, Part] = field(default_factory=dict)
    """By the field of `Algorithms` that each is for."""

    @classmethod
    def of(cls, design: "NicConfig | NicDesign") -> "NicDesign":
        return design if isinstance(design, NicDesign) else cls(design)

    @property
    def digest(self) -> str:
        """With `config`, it names the logic."""
        if not self.plugins:
            return export.source_digest()
        return repr(
            (export.source_digest("plugins"), {key: each.digest for key, each in self.plugins.items()})
        )

    @property
    def hashes(self) -> dict[str, str]:
        return {key: each.source_hash for key, each in self.plugins.items()}

    def modules(self) -> list[export.Source]:
        """The core's own. Cached, since cocotb, synthesis and the lint need the same."""

        def build(directory: Path) -> None:
            taken = re.findall(r"\bmodule\s+(\w+)", self.plugin_verilog())
            (directory / "modules.json").write_text(
                json.dumps(export.modules(self._nic(), export.TOP, taken))
            )

        built = cached("Verilog", [self.digest, export.source_digest("writer"), repr(self.config)], build)
        return [export.Source(*each) for each in json.loads((built / "modules.json").read_text())]

    def verilog(self) -> str:
        return "\n".join(module.text for module in self.modules()) + self.plugin_verilog()

    def lazy_verilog(self) -> str:
        """The same logic, in the form that Verilator runs fastest."""
        return lazy.convert(self._nic, export.TOP) + self.plugin_verilog()

    def write_cpp(self, directory: Path, parts: int) -> list[Path]:
        """The same again, as `lazy.compile_to_cpp` gives it."""
        return lazy.compile_to_cpp(self._nic, directory, parts)

    def plugin_verilog(self) -> str:
        # One file may hold both plug-ins, and none may change how the next is read.
        texts = dict.fromkeys(each.verilog() for each in self.plugins.values())
        return "".join(f"\n{text}\n`resetall\n" for text in texts)

    def _nic(self) -> Any:
        from mrc_rtl.algorithms import Algorithms  # only a build pays for importing the NIC
        from mrc_rtl.nic import Nic

        return Nic(self.config, Algorithms(**{key: each.adapter for key, each in self.plugins.items()}))
