"""The reference of the checker's rules."""

import re

from mrclab.check import Rule
from mrclab.docstrings import field_docs
from scripts.reference.markdown import document, table


def page() -> str:
    docs, rows = field_docs(Rule), []
    for rule in Rule:
        breach, sections, place = re.split(r"\. (?:Sections|Shows): ", docs[rule.name].removesuffix("."))
        rows.append((f"`{rule}`", sections, breach, place))
    parts = [
        "[`mrclab check`](../check.md) applies these. Sections are those of MRC 1.0. The last column says "
        "where a capture must be taken for the rule to apply.",
        table(("Rule", "Sections", "A breach is", "Shows"), rows),
    ]
    return document("The checker's rules", "`testbench/mrclab/check/rules.py`", parts)
