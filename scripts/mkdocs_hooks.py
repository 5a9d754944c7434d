"""Lets MkDocs build the pages as they are written for a git host, and without a network."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
_SOURCES = ("*.md", "LICENSE", "docs/**/*", "examples/**/*.*")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """The site has the layout of the repository, since pages link to the README and to examples."""
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path for pattern in _SOURCES for path in sorted(ROOT.glob(pattern)) if path.is_file()]
    names = [path.relative_to(ROOT).as_posix() for path in paths if "__pycache__" not in path.parts]
    return Files(
        [*theme, *(File(name, str(ROOT), config.site_dir, use_directory_urls=False) for name in names)]
    )


def on_page_markdown(markdown: str, **_: object) -> str:
    """Mermaid's renderer would have to be fetched, so a flowchart becomes a table of its arrows."""
    return re.sub(r"^```mermaid\n(.*?)^```$", lambda chart: _arrows(chart[1]), markdown, flags=re.S | re.M)


def _arrows(chart: str) -> str:
    shape = r'\(?\["(.*?)"\]\)?'
    names = dict(re.findall(rf"(\w+){shape}", chart))
    arrows = re.findall(r'(\w+) -->(?:\|"(.*?)"\|)? (\w+)', re.sub(shape, "", chart))
    rows = [f"| `{names[tail]}` | {label} | `{names[head]}` |" for tail, label, head in arrows]
    return "\n".join(["", "| From | Stream | To |", "|---|---|---|", *rows])
