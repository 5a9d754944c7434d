"""Recompile the switch with the p4c on PATH: `python -m mrc_p4.compile`."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import mrc_p4

COMPILER = "p4c-bm2-ss"


def compile_program(source: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A v1model program's BMv2 JSON and P4Info, which name source files without their directories.

    p4c's own messages go to standard error. Raises CalledProcessError if it fails.
    """
    with tempfile.TemporaryDirectory() as scratch:
        program, p4info = Path(scratch, "program.json"), Path(scratch, "p4info.json")
        command = [COMPILER, "--std", "p4-16", "-o", str(program), "--p4runtime-files", str(p4info)]
        subprocess.run([*command, source.name], cwd=source.parent, check=True)
        return (
            json.loads(program.read_text(), object_hook=_without_directories),
            json.loads(p4info.read_text(), object_hook=_without_directories),
        )


def _without_directories(node: dict[str, Any]) -> dict[str, Any]:
    for key in ("program", "filename", "file"):
        if isinstance(node.get(key), str):
            node[key] = Path(node[key]).name
    return node


def main() -> int:
    if shutil.which(COMPILER) is None:
        print(f"{COMPILER} is not on PATH. It is part of p4c: see docs/switch.md.", file=sys.stderr)
        return 3
    digest = mrc_p4.source_digest()
    try:
        program, p4info = compile_program(mrc_p4.SOURCE)
    except subprocess.CalledProcessError:
        print(f"{COMPILER} failed, so the compiled files are unchanged.", file=sys.stderr)
        return 2
    mrc_p4.BMV2_JSON.write_text(json.dumps(program, indent=1) + "\n")
    mrc_p4.P4INFO.write_text(json.dumps(p4info, indent=1) + "\n")
    mrc_p4.SOURCE_DIGEST.write_text(digest + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
