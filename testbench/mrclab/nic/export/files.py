"""Writes what `mrclab rtl` exports, and over nothing but its own untouched files."""

import hashlib
from pathlib import Path

from mrc_rtl.export import TOP
from mrclab.build.design import NicDesign
from mrclab.errors import InputError
from mrclab.nic.export.header import header
from mrclab.nic.export.page import page
from mrclab.nic.export.project import constraints, file_list, fusesoc_core
from mrclab.nic.export.register_map import register_map
from mrclab.nic.export.verilog import banner, module_files, whole_core
from mrclab.results.output import write_whole

MODULES = "modules"

_LIST = f"{TOP}.f"
_COMMENTS = {
    **dict.fromkeys((".sv", ".f"), "// {}\n"),
    **dict.fromkeys((".core", ".sdc", ".xdc"), "# {}\n"),
    ".h": "/* {} */\n",
    ".md": "<!-- {} -->\n",
}


def write(design: NicDesign, clock_hz: int, out: Path) -> list[Path]:
    """Each file's last line has the digest of the rest, which tells whether someone has changed it."""
    modules = {f"{MODULES}/{name}.sv": text for name, text in module_files(design).items()}
    described = register_map()
    texts = modules | {
        f"{TOP}.sv": whole_core(design),
        _LIST: file_list(list(modules)),
        f"{TOP}.core": fusesoc_core(list(modules)),
        f"{TOP}.sdc": constraints(clock_hz),
        f"{TOP}.xdc": constraints(clock_hz),
        f"{TOP}.h": header(described, banner()),
        "registers.md": page(described, banner()),
    }
    paths = [out / name for name in texts]
    try:
        for path in paths:
            if path.is_symlink() or (path.exists() and not _is_untouched(path)):
                raise InputError(
                    f"{path} is in the way: mrclab did not write it, or it has been changed since. "
                    "Move it, or choose another --out."
                )
        (out / MODULES).mkdir(parents=True, exist_ok=True)
        # The last export may have had blocks that this one lacks.
        listed = (out / _LIST).read_text().splitlines() if (out / _LIST).exists() else []
        for path in (out / MODULES).glob("*.sv"):
            name = f"{MODULES}/{path.name}"
            if name in listed and name not in modules and _is_untouched(path):
                path.unlink()
        for path, text in zip(paths, texts.values(), strict=True):
            write_whole(path, _sealed(text.encode() + b"\n", path))
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from None
    return paths


def _sealed(content: bytes, path: Path) -> bytes:
    seal = f"SHA-256 of the above: {hashlib.sha256(content).hexdigest()}"
    return content + _COMMENTS[path.suffix].format(seal).encode()


def _is_untouched(path: Path) -> bool:
    content = path.read_bytes()
    return content == _sealed(content[: content.rfind(b"\n", 0, -1) + 1], path)
