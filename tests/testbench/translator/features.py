"""The test programs as p4c compiled them, and features.p4's frames. Run this module to compile again."""

import hashlib
import json
from pathlib import Path

from mrc_p4.compile import compile_program

HERE = Path(__file__).parent
SOURCE = HERE / "features.p4"


def source_digest(source):
    return hashlib.sha256(source.read_text().encode()).hexdigest()


def compiled(name="features"):
    """A program's BMv2 JSON and P4Info, fresh for each caller."""
    stored = json.loads((HERE / f"{name}.json").read_text())
    assert stored["source"] == source_digest(HERE / f"{name}.p4"), f"run `python -m {__name__}`"
    return stored["bmv2"], stored["p4info"]


def frame(op, *, small=0, odd=0, a=0, b=0, rest=b"payload"):
    return bytes([op]) + (small << 69 | odd).to_bytes(9) + a.to_bytes(16) + b.to_bytes(16) + rest


if __name__ == "__main__":
    for source in HERE.glob("*.p4"):
        bmv2, p4info = compile_program(source)
        document = {"source": source_digest(source), "bmv2": bmv2, "p4info": p4info}
        source.with_suffix(".json").write_text(json.dumps(document, separators=(",", ":")) + "\n")
