"""Verilator, with the C++ compiler and make that go with it."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from mrclab.build.cache import OnBuild
from mrclab.build.conda import installed_verilator
from mrclab.errors import LabError, MissingToolError, ResourceError, shortage

OLDEST_VERILATOR = (5, 36)
"""What cocotb 2.1 needs."""

_COMPILE_FLAGS = ("-std=c++20", "-O2", "-fPIC", "-pthread", "-DVL_TIME_CONTEXT")
# The Python process may already hold an older C++ runtime (grpc's), or a second Verilator runtime
# (cocotb's). So a library carries its own of each, and its version script hides them.
_LINK_FLAGS = ("-shared", "-static-libstdc++", "-static-libgcc")
_TAIL_LINES = 40

Argument = str | os.PathLike[str]


@dataclass(frozen=True)
class Toolchain:
    verilator: Path
    verilator_root: Path
    """Holds `include/verilated.h` and the sources of Verilator's runtime."""
    cxx: Path
    make: Path
    env: Mapping[str, str] = field(repr=False)
    """The whole environment in which Verilator, its makefiles and cocotb's runner work."""
    versions: dict[str, str]

    @property
    def identity(self) -> str:
        """For cache keys. It names the CPU, as `-march=native` code may meet another in a shared home."""
        return repr((self.versions, str(self.verilator_root), _COMPILE_FLAGS, _LINK_FLAGS, _cpu()))

    def run(self, args: Sequence[Argument], cwd: Path | None = None) -> str:
        """Run a tool to its end and return what it printed."""
        return _run(args, self.env, cwd)

    def compile_library(
        self,
        sources: Iterable[Path],
        output: Path,
        *,
        include_dirs: Iterable[Path] = (),
        flags: Iterable[str] = (),
        exports: Iterable[str] = ("*",),
        complete: bool = True,
    ) -> None:
        """Build a self-contained shared library for ctypes, which exports only the patterns in `exports`.

        `sources` may include `.o` and `.a` files, compiled with `-fPIC`. `flags` follow the defaults
        (C++20, `-O2`), in compiling and in linking. Unless it is to be `complete`, it may use symbols of
        the program that loads it.
        """
        options = [*_COMPILE_FLAGS, *(f"-I{directory}" for directory in include_dirs), *flags]
        with tempfile.TemporaryDirectory(dir=output.parent) as scratch:

            def object_of(index: int, source: Path) -> Path:
                if source.suffix in (".o", ".a"):
                    return source
                made = Path(scratch, f"{index}-{source.stem}.o")
                self.run([self.cxx, *options, "-c", source, "-o", made])
                return made

            paths = [Path(source) for source in sources]
            with ThreadPoolExecutor(usable_cores()) as pool:
                objects = list(pool.map(object_of, range(len(paths)), paths))
            script = Path(scratch, "exports.map")
            script.write_text(f"{{ global: {'; '.join(exports)}; local: *; }};\n")
            inputs: list[Argument] = ["-Wl,--start-group", *objects, "-Wl,--end-group"]
            link = [*_LINK_FLAGS, *["-Wl,-z,defs"] * complete, f"-Wl,--version-script={script}"]
            self.run([self.cxx, *inputs, *options, *link, "-ldl", "-o", output])


_found: Toolchain | None = None


def toolchain(on_build: OnBuild | None = None) -> Toolchain:
    """The Verilator on PATH if it is recent and complete, or else conda-forge's, installed on first use."""
    global _found
    if _found is None:
        _found = _from_path() or _from_conda(on_build)
    return _found


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def _from_path() -> Toolchain | None:
    try:
        return _probe(dict(os.environ))
    except ResourceError:
        raise
    except LabError:
        return None


def _from_conda(on_build: OnBuild | None) -> Toolchain:
    prefix = installed_verilator(on_build)
    # Settings that were meant for the machine's own Verilator and compiler would mislead these.
    foreign = re.compile(r"VERILATOR_.*|PERL5?LIB|C(XX|PP)?FLAGS|C(PLUS_INCLUDE_|)PATH|LIBRARY_PATH")
    env = {name: value for name, value in os.environ.items() if not foreign.fullmatch(name)}
    env["PATH"] = f"{prefix / 'bin'}{os.pathsep}{env.get('PATH', os.defpath)}"
    env["CPPFLAGS"] = f"-isystem {prefix / 'include'}"
    env["LDFLAGS"] = f"-L{prefix / 'lib'} -Wl,-rpath,{prefix / 'lib'}"
    try:
        return _probe(env)
    except ResourceError:
        raise
    except LabError as error:
        raise MissingToolError(
            f"The Verilator in {prefix} does not work: {error}\nDelete that directory to install it afresh."
        ) from error


def _probe(env: dict[str, str]) -> Toolchain:
    def find(name: str) -> Path:
        path = shutil.which(name, path=env.get("PATH"))
        if path is None:
            raise MissingToolError(f"{name} is not on PATH")
        return Path(path).absolute()

    verilator = find("verilator")
    banner = _run([verilator, "-V"], env)
    version = re.search(r"Verilator (\d+)\.(\d+)", banner)
    # The compiled-in root is printed first, and the environment's, which overrides it, after it.
    roots = re.findall(r"^ *VERILATOR_ROOT *= (\S.*)$", banner, re.MULTILINE)
    if not version or not roots or (int(version[1]), int(version[2])) < OLDEST_VERILATOR:
        raise MissingToolError(f"{verilator} is too old")
    root = Path(roots[-1])

    # Objects from Verilator's makefiles are linked with ours, so both come from the compiler it names.
    makefile = root / "include/verilated.mk"
    compiler = re.search(r"^CXX *\??= *(\S+)", makefile.read_text(), re.M) if makefile.is_file() else None
    if not compiler:
        raise MissingToolError(f"{makefile} is missing or names no compiler")
    cxx, make = find(compiler[1]), find("make")
    if not Path(_run([cxx, "-print-file-name=libstdc++.a"], env).strip()).is_absolute():
        raise MissingToolError(f"{cxx} has no static libstdc++")

    # The makefiles call a Python by a name that need not exist here. Any will do, if make can spell it.
    python = Path(sys.executable).resolve()
    env["MAKEFLAGS"] = "" if " " in str(python) else f"PYTHON3={python}"
    versions = {
        "verilator": f"{version[1]}.{version[2]}",
        "cxx": _run([cxx, "--version"], env).splitlines()[0],
    }
    return Toolchain(verilator, root, cxx, make, env, versions)


def _run(args: Sequence[Argument], env: Mapping[str, str], cwd: Path | None = None) -> str:
    command = [os.fspath(argument) for argument in args]
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env={**env, "LC_ALL": "C"},  # `shortage` reads English
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise shortage(error) or LabError(f"Cannot run {command[0]}: {error}") from error
    if done.returncode:
        if named := shortage(done.stdout):
            raise named
        tail = "\n".join(done.stdout.splitlines()[-_TAIL_LINES:])
        raise LabError(f"This command failed with status {done.returncode}:\n{shlex.join(command)}\n{tail}")
    return done.stdout


def _cpu() -> list[str]:
    first_core = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    wanted = ("model name", "flags", "Features", "CPU part")
    return [platform.machine(), *(line for line in first_core if line.startswith(wanted))]
