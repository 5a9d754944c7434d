"""The pieces of a generated page."""

import re
from collections.abc import Iterable, Sequence


def document(title: str, source: str, parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, [f"# {title}", banner(source), *parts])) + "\n"


def banner(source: str) -> str:
    return f"*Generated from {source} by `python -m scripts.reference`. Do not edit this page.*"


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(prose(cell).replace("|", r"\|") for cell in cells) + " |"

    lines = list(map(line, rows))
    return "\n".join([line(titles), "|---" * len(titles) + "|", *lines]) if lines else ""


def prose(text: str | None) -> str:
    """A docstring with a line for each paragraph. Outside backticks, `<name>` must not become a tag."""
    text = "\n\n".join(" ".join(each.split()) for each in (text or "").split("\n\n"))
    return re.sub(r"`[^`]*`|<", lambda found: "&lt;" if found[0] == "<" else found[0], text)
