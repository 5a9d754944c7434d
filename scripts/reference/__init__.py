"""Writes docs/reference from the code: `scripts/with-env python -m scripts.reference`.

The pages are committed, so that they can be read on a git host. A test fails if one is stale.
"""

from pathlib import Path

from scripts.reference import commands, keys, python, registers, results, rules

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGES = {
    DOCS / "reference/keys.md": keys.page,
    DOCS / "reference/commands.md": commands.page,
    DOCS / "reference/python.md": python.page,
    DOCS / "reference/registers.md": registers.page,
    DOCS / "reference/results.md": results.page,
    DOCS / "reference/rules.md": rules.page,
}
