"""Which files a `trace` names, and their bytes."""

import gzip
import hashlib
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mrclab.errors import InputError
from mrclab.scenario.invalid import Invalid, quoted

MAX_NODES = 16_000_000
MAX_BYTES = 32 << 30
"""Of one file, once it is unpacked."""
MAX_NODE_BYTES = 64 << 30
MAX_NODE_PS = 3600 * 10**12
BLOCK_BYTES = 4 << 20

_OF_A_RANK = re.compile(r"(.*)\.([0-9]{1,9})\.et(?:\.gz)?", re.IGNORECASE)


def is_chakra(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(".et")


def files_of(path: Path) -> dict[int, Path]:
    """By the rank in each one's name. `path` is a file, the start of their names, or their directory."""
    try:
        if path.is_file():
            return {int(named[2]) if (named := _OF_A_RANK.fullmatch(path.name)) else 0: path}
        folder = path if path.is_dir() else path.parent
        listed = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None

    traces: defaultdict[str, list[tuple[int, Path]]] = defaultdict(list)
    for file in listed:
        if (named := _OF_A_RANK.fullmatch(file.name)) and not file.name.startswith("._"):
            traces[named[1]].append((int(named[2]), file))
    prefix = next(iter(traces)) if folder == path and len(traces) == 1 else path.name
    if prefix not in traces:
        others = f"; {folder} has {', '.join(map(quoted, [*traces][:5]))}" if traces else ""
        if folder == path:
            raise Invalid(f"name one trace, as a .goal file or what comes before .0.et{others}")
        raise Invalid(f"there is no file {path}, nor {path.name}.0.et beside it{others}")
    files: dict[int, Path] = {}
    for rank, file in sorted(traces[prefix]):
        if files.setdefault(rank, file) != file:
            raise Invalid(f"rank {rank} has two files, {files[rank].name} and {file.name}")
    if len(files) > 1 and (gaps := [rank for rank in range(len(files)) if rank not in files]):
        raise Invalid(
            f"there is no {folder / prefix}.{gaps[0]}.et, although there is one of rank {max(files)}"
        )
    return files


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedIOBase]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise _too_large(path)
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path}: cannot read the trace: {getattr(error, 'strerror', None) or error}"
        ) from None


def blocks(path: Path) -> Iterator[bytes]:
    with opened(path) as file:
        while block := file.read(BLOCK_BYTES):
            if file.tell() > MAX_BYTES:
                raise _too_large(path)
            yield block


def check_count(path: Path, nodes: int) -> None:
    if nodes > MAX_NODES:
        raise InputError(f"{path}: a trace can have at most {MAX_NODES:,} nodes, at all its ranks together")


def digest_of(files: Mapping[int, Path]) -> str:
    digest = hashlib.sha256()
    for rank, path in files.items():
        with path.open("rb") as file:
            digest.update(b"%d " % rank + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _too_large(path: Path) -> InputError:
    return InputError(f"{path}: a trace's file can have at most {MAX_BYTES >> 30} GiB")
