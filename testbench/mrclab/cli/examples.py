"""The examples that come with mrclab: what there is, and copies of them."""

import re
from itertools import takewhile
from pathlib import Path, PurePosixPath

from mrclab.errors import InputError

_PACKAGE = Path(__file__).parents[1]
_IN_CHECKOUT = _PACKAGE.parent.parent / "examples"
_IN_WHEEL = _PACKAGE / "bundled_examples"
ROOT = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CHECKOUT


def listing() -> dict[str, str]:
    """Each file, with the first sentence of the comment that opens it."""
    files = (file.relative_to(ROOT) for file in ROOT.rglob("[!.]*") if file.is_file())
    names = sorted((len(file.parts), file.as_posix()) for file in files if "__pycache__" not in file.parts)
    return {name: _summary(ROOT / name) for _, name in names}


def copy(name: str, directory: Path) -> list[Path]:
    """Copy a file or a folder, and return the copies. A file brings its folder, where it may need others.

    Nothing is written if anything else is in the way. A copy that is there already stays.
    """
    files = {directory / each: (ROOT / each).read_bytes() for each in _files_of(name)}
    try:
        for target, content in files.items():
            if (target.exists() or target.is_symlink()) and not _holds(target, content):
                raise InputError(f"{target} is in the way. Move it, or name another directory.")
        for target, content in files.items():
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("xb") as file:
                    file.write(content)
    except OSError as error:
        raise InputError(f"Cannot write to {error.filename or directory}: {error.strerror}") from None
    return list(files)


def _files_of(name: str) -> list[str]:
    files = [PurePosixPath(each) for each in listing()]
    tops = {
        str(known): file.parts[0] for file in files for known in (file, file.with_suffix(""), file.parts[0])
    }
    if (top := tops.get(name.lower().removeprefix("examples/").rstrip("/"))) is None:
        from mrclab.scenario.invalid import nearest, quoted

        hint = nearest(name, tops, always=True)
        raise InputError(f"there is no example {quoted(name)}; {hint} 'mrclab example' lists them")
    return [str(file) for file in files if file.parts[0] == top]


def _holds(file: Path, content: bytes) -> bool:
    return file.is_file() and file.stat().st_size == len(content) and file.read_bytes() == content


def _summary(file: Path) -> str:
    lines = file.read_text(encoding="utf-8").splitlines()
    comment = takewhile(lambda line: line.startswith(("#", "//", '"""')), lines)
    text = " ".join(line.strip('#/" ') for line in comment)
    return re.split(r"(?<=[.?]) ", text)[0]
