"""The NIC as SystemVerilog."""

import hashlib
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

TOP = "mrc_nic"
_AROUND_THE_CORE = {"boards", "plugins", "shell", "writer"}


class Source(NamedTuple):
    """One module."""

    path: str
    """Of its block, such as requester.sender. The top's is empty."""
    name: str
    text: str


def flat_ports(design: Any) -> list[tuple[str, Any, None]]:
    """As Amaranth's back ends take them."""
    return [
        ("_".join(map(str, path)), value, None)
        for path, _, value in design.signature.flatten(design)
        if path != ("busy",)
    ]


def modules(design: Any, name: str, taken: Iterable[str] = ()) -> list[Source]:
    """Any component, with its ports flattened and without a block's `busy`. The top comes first.

    Its RAMs get no contents: the NIC relies on none, as it could not in an ASIC or after a reset. `taken` are
    the names of other modules that will be read with these.
    """
    from .writer import write  # a cached build needs none of it

    return write(design, name, taken)


def convert(design: Any, name: str) -> str:
    """All its `modules` as one file."""
    return "\n".join(module.text for module in modules(design, name))


@cache
def source_digest(*packages: str) -> str:
    """Changes whenever the logic of some configuration might: of the core, or with those `packages` that are
    built around it. With "writer" it covers the text of `modules` too. Like the code, it is read just once.
    """
    root = Path(__file__).parents[1]
    digest = hashlib.sha256(metadata.version("amaranth").encode())
    for path in sorted(root.rglob("*.py")):
        name = path.relative_to(root)
        if _AROUND_THE_CORE.intersection(name.parts) <= set(packages):
            digest.update(name.as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()
