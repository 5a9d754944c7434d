"""Compiles a v1model program with the p4c on PATH. `python -m mrc_p4.compile` recompiles the package's."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import mrc_p4
from mrc_p4 import CompiledProgram

COMPILER = "p4c-bm2-ss"


def build(source: Path, directory: Path) -> None:
    """Compile a program into a directory, from which `mrc_p4.load` reads it.

    It raises as `compile_program` does, and then leaves the directory as it was.
    """
    program = compile_program(source)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / mrc_p4.BMV2_JSON.name).write_text(json.dumps(program.bmv2_json, indent=1) + "\n")
    (directory / mrc_p4.P4INFO.name).write_text(json.dumps(program.p4info, indent=1) + "\n")
    (directory / mrc_p4.SOURCE_DIGEST.name).write_text(mrc_p4.source_digest(source) + "\n")


def compile_program(source: Path) -> CompiledProgram:
    """A v1model program's BMv2 JSON and P4Info, which name source files without their directories.

    An `#include` that is not found beside the source is looked for among the package's own files. p4c's
    messages go to standard error. Raises FileNotFoundError if the source or p4c is missing, and
    CalledProcessError if p4c fails.
    """
    if not source.is_file():
        raise FileNotFoundError(f"there is no P4 source {source}")
    if shutil.which(COMPILER) is None:
        raise FileNotFoundError(f"{COMPILER} is not on PATH. It is part of p4c: see docs/switch.md.")
    command = [COMPILER, "--std", "p4-16", "-I", str(mrc_p4.SOURCE.parent), source.name]
    with tempfile.TemporaryDirectory() as scratch:
        program, p4info = Path(scratch, "program.json"), Path(scratch, "p4info.json")
        outputs = ["-o", str(program), "--p4runtime-files", str(p4info)]
        subprocess.run([*command, *outputs], cwd=source.parent, check=True)
        return CompiledProgram(
            json.loads(program.read_text(), object_hook=_without_directories),
            json.loads(p4info.read_text(), object_hook=_without_directories),
        )


def _without_directories(node: dict[str, Any]) -> dict[str, Any]:
    for key in ("program", "filename", "file"):
        if isinstance(node.get(key), str):
            node[key] = Path(node[key]).name
    return node


def main() -> int:
    try:
        build(mrc_p4.SOURCE, mrc_p4.COMPILED)
    except FileNotFoundError as error:
        print(error, file=sys.stderr)
        return 3
    except subprocess.CalledProcessError:
        print(f"{COMPILER} failed, so the compiled files are unchanged.", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
