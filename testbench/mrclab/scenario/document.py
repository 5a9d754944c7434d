"""Reads YAML or JSON as plain data, and remembers the line of every key."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from mrclab.errors import InputError
from mrclab.scenario.invalid import Invalid, KeyPath, described, quoted
from mrclab.scenario.keys import MAX_DEPTH, folded, folded_key
from mrclab.scenario.text import read_text

MAX_FILE_BYTES = 128 << 20
MAX_YAML_CHARACTERS = 2 << 20
"""The YAML parser is slow. JSON has a fast one, and is what programs write."""
MAX_VALUES = 500_000
"""After aliases have been expanded."""
MAX_JSON_VALUES = 20_000_000

_TAB_WIDTHS = (2, 4, 8)
_COMMENT = re.compile(r"(?m)^[ \t]*//.*")


class Document:
    """YAML's scalars stay strings, or None: the schema knows better than YAML what `007` or `no` means."""

    def __init__(self, content: str | dict[str, Any], name: str, *, numbered: bool = True) -> None:
        """`content` is text, or data that no file holds."""
        self._text, self.name, self._numbered = "", name, numbered
        self._lines: dict[KeyPath, int] = {}
        self._values = 0
        self.data: Any = self._parse(content) if isinstance(content, str) else content

    def _parse(self, text: str) -> Any:
        # Blanked here and not by a parser of JSON5, because the YAML reader finds the lines in this text.
        self._text = text = _COMMENT.sub("", text) if text.lstrip().startswith(("{", "//")) else text
        # Counted first, since a few characters of JSON make an object of many times their size.
        if sum(map(text.count, ",[{")) > MAX_JSON_VALUES:
            raise InputError(f"{self.name}: more than {MAX_JSON_VALUES:,} values")
        try:
            return json.loads(text, object_pairs_hook=_unique)
        except (ValueError, RecursionError):
            return self._read_yaml()

    @classmethod
    def read(cls, path: Path) -> "Document":
        return cls(read_text(path, "scenario", MAX_FILE_BYTES), str(path))

    def scenario(self) -> tuple[KeyPath, dict[str, Any]]:
        """Where the scenario stands in the file, which may be a results.json, and a copy of it."""
        root: KeyPath = ()
        data = self.data
        if isinstance(data, dict) and {"scenario", "flows"} <= data.keys():
            data, root = data["scenario"], ("scenario",)
        if not isinstance(data, dict):
            found = "nothing" if data is None else quoted(data)
            raise InputError(
                f"{self.name}: a scenario is a mapping with 'fabric' and 'traffic', but this holds {found}"
            )
        try:
            return root, folded(data)
        except Invalid as error:
            raise InputError(f"{self.where((*root, *error.path))}: {described(error)}") from None

    def where(self, path: KeyPath) -> str:
        """The file, and the line of `path` or of the nearest key above it."""
        if not self._lines:
            with suppress(InputError):  # JSON is also YAML, and is read as such only to find a line
                self._read_yaml()
        while path and path not in self._lines:
            path = path[:-1]
        return self._at(self._lines.get(path))

    def _at(self, line: int | None) -> str:
        return f"{self.name}:{line + 1}" if self._numbered and line is not None else self.name

    def _read_yaml(self) -> Any:
        if len(self._text) > MAX_YAML_CHARACTERS:
            raise InputError(
                f"{self.name}: not valid JSON, and YAML can be at most {MAX_YAML_CHARACTERS >> 20} MiB"
            )
        if "\t" not in self._text:
            return self._compose(self._text)
        # YAML forbids tabs, but editors insert them. They are open only if their width changes the meaning.
        readings, errors = [], []
        for width in _TAB_WIDTHS:
            try:
                readings.append(self._compose(self._text.expandtabs(width)))
            except InputError as error:
                errors.append(error)
        if not readings:
            raise errors[0]
        if any(reading != readings[0] for reading in readings):
            line = self._text.count("\n", 0, self._text.index("\t"))
            raise InputError(f"{self._at(line)}: the width of a tab changes the meaning: use spaces")
        return readings[0]

    def _compose(self, text: str) -> Any:
        self._values = 0
        try:
            root = YAML(typ="safe", pure=True).compose(text)
        except MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except ReaderError as error:
            line = text.count("\n", 0, error.position)
            raise InputError(f"{self._at(line)}: a control character; is this a text file?") from None
        except RecursionError:
            raise InputError(f"{self.name}: nested more than {MAX_DEPTH} levels deep") from None
        if root is None:
            return None
        self._lines[()] = root.start_mark.line
        return self._plain(root, ())

    def _syntax_error(self, error: MarkedYAMLError) -> InputError:
        line = error.problem_mark.line
        message = " ".join(str(error.problem).split())
        if error.context:
            since = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
            message = f"{error.context}{since if self._numbered else ''}: {message}"
        text = "".join(self._text.split("\n")[line : line + 1]).strip()
        return InputError(f"{self._at(line)}: {message}" + (f", in {quoted(text)}" if text else ""))

    def _plain(self, node: Node, path: KeyPath) -> Any:
        self._count(node, len(path))
        if isinstance(node, ScalarNode):
            return None if str(node.tag).endswith(":null") else node.value
        if isinstance(node, MappingNode):
            items = {key.value: (key, value) for key, value in self._pairs(node, len(path))}
            paths = {name: (*path, folded_key(name, path[-1] if path else "")) for name in items}
            self._lines |= {paths[name]: key.start_mark.line for name, (key, _) in items.items()}
            return {name: self._plain(value, paths[name]) for name, (_, value) in items.items()}
        self._lines |= {(*path, index): item.start_mark.line for index, item in enumerate(node.value)}
        return [self._plain(item, (*path, index)) for index, item in enumerate(node.value)]

    def _pairs(self, node: Node, depth: int) -> Iterator[tuple[Node, Node]]:
        """Keys and values, those merged in with `<<` first, so that later ones win."""
        if not isinstance(node, MappingNode):
            raise InputError(f"{self._at(node.start_mark.line)}: '<<' can merge only mappings")
        own: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            self._count(key, depth)
            if not isinstance(key, ScalarNode):
                raise InputError(f"{self._at(key.start_mark.line)}: a key must be a plain word")
            if key.value in own:
                first = own[key.value][0].start_mark.line + 1
                raise InputError(
                    f"{self._at(key.start_mark.line)}: the key {quoted(key.value)} is already on line {first}"
                )
            own[key.value] = key, value
        if "<<" in own:
            _, merged = own.pop("<<")
            for source in reversed(merged.value) if isinstance(merged, SequenceNode) else [merged]:
                yield from self._pairs(source, depth + 1)
        yield from own.values()

    def _count(self, node: Node, depth: int) -> None:
        self._values += 1
        if depth > MAX_DEPTH:
            problem = f"nested more than {MAX_DEPTH} levels deep, or an alias holds itself"
        elif self._values > MAX_VALUES:
            problem = f"more than {MAX_VALUES:,} keys and values once aliases are expanded"
        else:
            return
        raise InputError(f"{self._at(node.start_mark.line)}: {problem}")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("duplicate key")  # the YAML reader then finds its line
    return mapping
