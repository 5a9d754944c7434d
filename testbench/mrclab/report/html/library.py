"""The library that draws the charts, plotly.js, and data in the form that a page's scripts read."""

import base64
import gzip
import html
import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_OWN = Path(__file__).with_name("scripts")


def scripts() -> list[bytes]:
    """Only the bundle of plotly's package is used, so that is found and not imported."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    bundle = Path(spec.origin).with_name("package_data") / "plotly.min.js"
    return [each.read_bytes() for each in (bundle, _OWN / "charts.js", _OWN / "follow.js")]


def packed(data: Any) -> str:
    """For an attribute. In base64 nothing that a user wrote can end the element."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False, default=lambda array: array.tolist())
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=4, mtime=0)).decode()


def literal(text: str) -> str:
    """plotly.js reads tags and entities in every name, label and hover box."""
    return html.escape(text, quote=False).replace("\n", "<br>")


def measured(values: ArrayLike) -> list[float | None]:
    """With the digits that a chart can use. NaN becomes a gap."""
    return [float(f"{each:.5g}") if each == each else None for each in np.asarray(values, float).tolist()]
