"""The generated reference."""

import json
import re

import pytest
from typer.testing import CliRunner

from mrclab.cli import app
from mrclab.scenario.json_schema import schema_text
from scripts.mkdocs_hooks import on_page_markdown
from scripts.reference import DOCS, PAGES, keys


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_no_page_is_stale(path):
    current = path.read_text() == PAGES[path]()
    assert current, "run `scripts/with-env python -m scripts.reference`"


def test_every_key_that_users_write_has_a_section_and_a_meaning():
    schema = json.loads(schema_text())
    assert set(schema["$defs"]) - set(keys.SECTIONS) == {"Outline", "ProcessGroup"}
    for section in schema, *(schema["$defs"][name] for name in keys.SECTIONS):
        for key, value in section["properties"].items():
            assert not value["description"].startswith(("From 0", "From 1", "Default")), key


def test_a_constant_default_comes_from_the_model_and_a_derived_one_from_the_docstring():
    fabric = json.loads(schema_text())["$defs"]["Fabric"]["properties"]
    assert fabric["link_delay"]["description"].endswith("From 1ns to 1s. Default: `1us`.")
    assert fabric["spine_rate"]["description"].endswith("Default: `link_rate`.")


def test_the_index_leads_to_every_page():
    pages = {path.relative_to(DOCS).as_posix() for path in DOCS.rglob("*.md")} - {"README.md"}
    assert pages == set(re.findall(r"\]\(([\w/-]+\.md)", (DOCS / "README.md").read_text()))


@pytest.mark.parametrize("page", ["architecture.md", "reference/diagrams.md"])
def test_the_site_has_a_row_for_every_arrow_of_a_diagram(page):
    text = (DOCS / page).read_text()
    rows = set(on_page_markdown(text).splitlines()) - set(text.splitlines())
    built = [line for line in on_page_markdown(text).splitlines() if line in rows and line.startswith("| `")]
    assert len(built) == len(re.findall(r"^    .* -->", text, re.MULTILINE)) > 0


def test_help_shows_a_docstrings_paragraph_on_one_line_of_a_wide_terminal():
    printed = CliRunner().invoke(app, ["export", "--help"], env={"COLUMNS": "400"}).stdout
    assert re.search(r"summary: each setting.*lacks the figure\.", printed)
