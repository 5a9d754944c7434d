"""Compiles a v1model program with the p4c on PATH. `python -m mrc_p4.compile` recompiles the package's."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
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
        compiled = CompiledProgram(
            json.loads(program.read_text(), object_hook=_without_directories),
            json.loads(p4info.read_text(), object_hook=_without_directories),
        )
    _locate_declarations(compiled.bmv2_json, source)
    return compiled


def _locate_declarations(bmv2_json: dict[str, Any], source: Path) -> None:
    """p4c gives headers, unions and parser states no source line, and a refusal should name one."""
    places: dict[tuple[str, str], dict[str, object]] = {}
    for path, text in _with_includes(source, set()):
        for number, line in enumerate(text.splitlines(), 1):
            for keyword, name in re.findall(r"\b(header|header_union|state)\s+(\w+)\s*(?:\{|$)", line):
                place = {"filename": path.name, "line": number, "column": 0, "source_fragment": name}
                places.setdefault((keyword, name), place)
    for keyword, nodes in (
        ("header", bmv2_json["header_types"]),
        ("header_union", bmv2_json["header_union_types"]),
        ("state", [state for parser in bmv2_json["parsers"] for state in parser["parse_states"]]),
    ):
        for node in nodes:
            if (keyword, node["name"]) in places:
                node.setdefault("source_info", places[keyword, node["name"]])


def _with_includes(path: Path, seen: set[Path]) -> Iterator[tuple[Path, str]]:
    """The text of a file and of those that it includes with quotes."""
    seen.add(path.resolve())
    text = path.read_text(encoding="utf-8", errors="replace")
    yield path, text
    for name in re.findall(r'^\s*#\s*include\s*"([^"]+)"', text, re.MULTILINE):
        found = [each for each in (path.parent / name, mrc_p4.SOURCE.parent / name) if each.is_file()]
        if found and found[0].resolve() not in seen:
            yield from _with_includes(found[0], seen)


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
