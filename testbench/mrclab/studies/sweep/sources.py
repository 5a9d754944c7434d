"""Tells whether two installations of mrclab, or one at two times, would give the same results."""

import hashlib
from importlib import metadata
from pathlib import Path

import mrc_host
import mrc_p4
import mrc_rtl
import mrclab

# Not every file, or an editor's backup would count as a change.
_SUFFIXES = {".py", ".p4", ".json", ".cpp", ".h", ".sv", ".v"}


def sources_digest() -> str:
    """Of the RTL, P4, host software and lab as they are on disk now, and of Amaranth's version."""
    digest = hashlib.sha256(metadata.version("amaranth").encode())
    for package in (mrc_p4, mrc_rtl, mrc_host, mrclab):
        root = Path(package.__path__[0])
        for name in sorted(path.relative_to(root) for path in root.rglob("[!.]*")):
            # A wheel has the examples here, and a checkout does not.
            if name.suffix in _SUFFIXES and name.parts[0] != "bundled_examples":
                digest.update(f"{root.name}/{name}\0".encode() + (root / name).read_bytes() + b"\0")
    return digest.hexdigest()[:16]
