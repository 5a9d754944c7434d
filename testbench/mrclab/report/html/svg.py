"""Elements of inline SVG, and the report's colours. All text goes through `tag`, which escapes it."""

from collections.abc import Iterable
from typing import Any

from markupsafe import Markup, escape

# Okabe and Ito's palette, whose colours stay apart for the colour-blind. Vermilion always means trouble.
BLUE, SKY, GREEN, ORANGE, PURPLE, VERMILION = "#0072b2", "#56b4e9", "#009e73", "#e69f00", "#cc79a7", "#d55e00"
INK, GREY, EMPTY = "#1d2733", "#7b8794", "#eef1f4"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, INK)
RAMP = ("#d7e6f4", "#b5d2ea", "#8dbbde", "#639fcd", "#3f84bb", "#2368a3", "#124e85", "#083462")


def tag(name: str, *content: Any, tip: str | None = None, **attributes: Any) -> Markup:
    """`tip` is shown on hovering. An attribute's `_` stands for `-`, and None leaves it out."""
    written = "".join(_attribute(key, value) for key, value in attributes.items() if value is not None)
    inner = (f"<title>{escape(tip)}</title>" if tip else "") + "".join(map(escape, content))
    return Markup(f"<{name}{written}>{inner}</{name}>" if inner else f"<{name}{written}/>")


def _attribute(key: str, value: Any) -> str:
    written = short(value) if isinstance(value, float | int) else escape(value)
    return f' {key.rstrip("_").replace("_", "-")}="{written}"'


def short(coordinate: float) -> str:
    return f"{coordinate:.1f}".removesuffix(".0")


def text(x: float, y: float, words: str, anchor: str | None = None, **attributes: Any) -> Markup:
    return tag("text", words, x=x, y=y, text_anchor=anchor, **attributes)


def picture(width: float, height: float, label: str, parts: Iterable[Markup]) -> Markup:
    box = f"0 0 {short(width)} {short(height)}"
    return tag("svg", *parts, viewBox=box, width=width, role="img", aria_label=label)


def shade(share: float) -> str:
    """Of a value between nothing and the most."""
    return RAMP[min(int(share * len(RAMP)), len(RAMP) - 1)] if share > 0 else EMPTY
