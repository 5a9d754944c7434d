"""The switch: a P4_16 program for v1model, and what p4c made of it."""

import hashlib
from pathlib import Path

_PACKAGE = Path(__file__).parent

SOURCE = _PACKAGE / "src" / "switch.p4"
BMV2_JSON = _PACKAGE / "compiled" / "switch.json"
P4INFO = _PACKAGE / "compiled" / "switch.p4info.json"
"""P4Info in protobuf's JSON form, which needs no protobuf to read."""
SOURCE_DIGEST = _PACKAGE / "compiled" / "source.sha256"
"""`source_digest()` as it was when the two were compiled."""


def source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(SOURCE.parent.glob("*.p4")):
        digest.update(f"{path.name}\0{path.read_text(encoding='utf-8')}\0".encode())
    return digest.hexdigest()
