"""Runs a user's Python file, and leaves no trace of it in this process."""

import hashlib
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from amaranth.hdl import UnusedElaboratable

from mrclab.errors import InputError

_NAME = "_mrclab_plugin"
"""Not the file's own, which may be that of another module."""


class UserCode:
    """A file that may import what lies beside it. Each `running` reads them all anew."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._sources: dict[str, bytes] = {}

    @property
    def source_hash(self) -> str:
        """That of the file alone, if it has imported nothing from beside it."""
        digest = hashlib.sha256(self._sources[self._file.name])
        for name in sorted(self._sources.keys() - {self._file.name}):
            digest.update(b"\0" + name.encode() + b"\0" + self._sources[name])
        return digest.hexdigest()

    @property
    def sources(self) -> dict[str, bytes]:
        """The file and those that it has imported, by their paths from its directory."""
        return dict(self._sources)

    @contextmanager
    def running(self) -> Iterator[ModuleType]:
        """An exception inside is the user's, and becomes an `InputError` with their line."""
        directory, before = self._file.parent, set(sys.modules)
        path, dont_write_bytecode = list(sys.path), sys.dont_write_bytecode
        # Cached bytecode would hide an edit that kept the file's size and was made within a second.
        sys.dont_write_bytecode = True
        sys.path.insert(0, str(directory))
        sys.path_importer_cache.pop(str(directory), None)
        module = sys.modules[_NAME] = ModuleType(_NAME)
        module.__file__ = str(self._file)
        try:
            source = self._sources[self._file.name] = self._file.read_bytes()
            exec(compile(source, self._file, "exec"), vars(module))
            yield module
        except (Exception, SystemExit) as error:
            # What was made before the exception will never be elaborated.
            warnings.filterwarnings("ignore", category=UnusedElaboratable)
            if isinstance(error, InputError):
                raise
            raise InputError(self._described(error)) from None
        finally:
            sys.path[:], sys.dont_write_bytecode = path, dont_write_bytecode
            del sys.modules[_NAME]
            beside = [name for name in sys.modules.keys() - before if self._is_beside(name)]
            for name in beside:
                if file := getattr(sys.modules.pop(name), "__file__", None):
                    self._sources[Path(file).relative_to(directory).as_posix()] = Path(file).read_bytes()

    def _is_beside(self, name: str) -> bool:
        """Not merely somewhere below the directory, as a virtual environment may be."""
        module, top = sys.modules[name], self._file.parent / name.partition(".")[0]
        places = [getattr(module, "__file__", None), *getattr(module, "__dict__", {}).get("__path__", ())]
        return any(Path(each).is_relative_to(top) or each == f"{top}.py" for each in places if each)

    def _described(self, error: BaseException) -> str:
        what = f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and error.filename:
            return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            file = Path(frame.filename)
            if file.is_relative_to(self._file.parent) and not _is_installed(file):
                return f"{file}:{frame.lineno}: {what}\n    {frame.line}"
        return f"{self._file}: {what}"


def _is_installed(file: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(file.parts)) or file.parent == Path(__file__).parent
