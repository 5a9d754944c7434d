"""Finds the FPGA tools: native ones on PATH, or else YoWASP's WebAssembly builds from PyPI."""

import os
import re
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from mrclab.build.cache import cache_root, locked
from mrclab.errors import LabError, MissingToolError

_TAIL_LINES = 20


class ToolError(LabError):
    def __init__(self, tool: str, status: int, log: Path) -> None:
        lines = log.read_text(errors="replace").splitlines()
        self.reason = next((line for line in lines if "ERROR:" in line), None)
        """What the tool said, if it gave up by itself."""
        super().__init__("\n".join([f"{tool} ended with status {status}:", *lines[-_TAIL_LINES:]]))


@dataclass(frozen=True)
class Tool:
    program: Path
    version: str

    def run(self, *arguments: str, log: Path, append: bool = False) -> None:
        """In the log's directory. Its files must be there, since WebAssembly sees a /tmp of its own."""
        with log.open("a" if append else "w") as output:
            done = subprocess.run(
                [self.program, *arguments],
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        if done.returncode:
            raise ToolError(self.program.name, done.returncode, log)


@dataclass(frozen=True)
class Tools:
    yosys: Tool
    nextpnr: Tool
    ecppack: Tool

    @classmethod
    def find(cls) -> "Tools":
        return cls(find_yosys(), _find("nextpnr-ecp5"), _find("ecppack"))

    def versions(self) -> dict[str, str]:
        return {tool.program.name: tool.version for tool in (self.yosys, self.nextpnr, self.ecppack)}


def find_yosys() -> Tool:
    # A distribution's Yosys may be too old for the scripts, and is then passed over.
    return _find("yosys", needs=(("-Q", "-p", "help synth_lattice"), "-cmp2softlogic"))


def _find(name: str, needs: tuple[tuple[str, ...], str] | None = None) -> Tool:
    """`needs` is some arguments, and what the tool must answer to them."""
    with_own = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    passed_over = ""
    for program in filter(None, (shutil.which(name), shutil.which(f"yowasp-{name}", path=with_own))):
        # On first use YoWASP writes the tool's machine code in place, which kills a process that runs it.
        with locked(cache_root() / "tools.lock"):
            version = re.search(r"\d+\.\d+[\w.+-]*", _answer(program, "--version"))
        if version and (needs is None or needs[1] in _answer(program, *needs[0])):
            return Tool(Path(program).absolute(), version[0])
        passed_over += f" {program} is too old, or does not run."
    raise MissingToolError(
        f"{name} is missing.{passed_over} Install mrclab's extra 'fpga', as `scripts/run synth` does: "
        "in mrclab's checkout, pip install '.[fpga]'. Or put recent builds of yosys, nextpnr-ecp5 and "
        "ecppack on PATH."
    )


def _answer(program: str, *arguments: str) -> str:
    try:
        done = subprocess.run([program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except OSError:
        return ""
    return "" if done.returncode else done.stdout + done.stderr
