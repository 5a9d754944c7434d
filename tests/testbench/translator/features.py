"""features.p4 as p4c compiled it, and its frames. Run this module to compile it again."""

import hashlib
import json
from pathlib import Path

from mrc_p4.compile import compile_program

SOURCE = Path(__file__).with_suffix(".p4")
COMPILED = Path(__file__).with_suffix(".json")


def source_digest():
    return hashlib.sha256(SOURCE.read_text().encode()).hexdigest()


def compiled():
    """Its BMv2 JSON and P4Info, fresh for each caller."""
    stored = json.loads(COMPILED.read_text())
    assert stored["source"] == source_digest(), f"{SOURCE.name} has changed: run `python -m {__name__}`"
    return stored["bmv2"], stored["p4info"]


def frame(op, *, small=0, odd=0, a=0, b=0, rest=b"payload"):
    return bytes([op]) + (small << 69 | odd).to_bytes(9) + a.to_bytes(16) + b.to_bytes(16) + rest


if __name__ == "__main__":
    bmv2, p4info = compile_program(SOURCE)
    document = {"source": source_digest(), "bmv2": bmv2, "p4info": p4info}
    COMPILED.write_text(json.dumps(document, separators=(",", ":")) + "\n")
