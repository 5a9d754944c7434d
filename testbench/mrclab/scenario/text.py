"""From a user's file to text, for every format that a scenario can come from."""

import json
from pathlib import Path

from mrclab.errors import InputError


def read_text(path: Path, what: str, most_bytes: int) -> str:
    """Lines end in a line feed. `what` names the kind of file in messages."""
    try:
        with path.open("rb") as file:
            raw = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the {what}: {error.strerror}") from None
    if len(raw) > most_bytes:
        raise InputError(f"{path}: a {what} can be at most {most_bytes >> 20} MiB")
    return _decode(raw, path)


def _decode(raw: bytes, path: Path) -> str:
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    # No-break spaces come with text pasted from a web page, and YAML would take them for letters.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")
