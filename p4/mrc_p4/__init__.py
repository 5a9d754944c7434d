"""The switch: a P4_16 program for v1model, and what p4c made of it."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

_PACKAGE = Path(__file__).parent

SOURCE = _PACKAGE / "src" / "switch.p4"
COMPILED = _PACKAGE / "compiled"
"""Any directory that `mrc_p4.compile.build` writes has files of the same names as this one."""
BMV2_JSON = COMPILED / "switch.json"
P4INFO = COMPILED / "switch.p4info.json"
"""P4Info in protobuf's JSON form, which needs no protobuf to read."""
SOURCE_DIGEST = COMPILED / "source.sha256"
"""`source_digest()` as it was when the two were compiled."""


class CompiledProgram(NamedTuple):
    bmv2_json: dict[str, Any]
    p4info: dict[str, Any]


def load(directory: Path = COMPILED) -> CompiledProgram:
    """The program that was built into a directory. Raises ValueError if it holds none."""
    return CompiledProgram(
        _read(directory / BMV2_JSON.name, "pipelines", "BMv2's JSON"),
        _read(directory / P4INFO.name, "pkgInfo", "P4Info in JSON form"),
    )


def source_digest(source: Path = SOURCE) -> str:
    """A hash of a program and of the P4 files beside it."""
    digest = hashlib.sha256()
    for path in sorted({source, *source.parent.glob("*.p4")}):
        text = path.read_text(encoding="utf-8", errors="replace")
        digest.update(f"{path.name}\0{text}\0".encode())
    return digest.hexdigest()


def _read(path: Path, key: str, what: str) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise ValueError(f"{path.parent} holds no compiled program: {path.name}: {error.strerror}") from None
    except ValueError as error:
        raise ValueError(f"{path} is not {what}: {error}") from None
    if not isinstance(document, dict) or key not in document:
        raise ValueError(f"{path} is not {what}: it has no {key!r}")
    return document
