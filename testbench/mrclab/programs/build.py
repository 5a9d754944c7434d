"""Builds the C side of programs: the launcher, the runtime, and the libraries of verbs."""

import hashlib
import platform
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from mrclab.build.cache import OnBuild, cached
from mrclab.build.conda import installed
from mrclab.build.toolchain import toolchain
from mrclab.errors import InputError, LabError, MissingToolError, ResourceError
from mrclab.programs import system_calls

SOURCES = Path(__file__).parent / "cpp"
MRC_LIBRARY = "lib_mrc.so"
"""As OCP's makefiles name it."""

_SYSTEM_HEADERS = Path("/usr/include")
_RUNTIME_EXPORTS = (
    *(
        "mrclab_*",
        "clock",
        "clock_gettime",
        "gettimeofday",
        "time",
        "timespec_get",
        "sched_yield",
        "sched_getcpu",
    ),
    *("getaddrinfo", "gethostbyname", "gethostname"),
)
_VERBS_EXPORTS = ("ibv_*", "_ibv_*", "rdma_*", "mrclab_*", "dlopen")
_MRC_HEADERS = ("mrc.h", "mrc_api_ver.h", "mrc_ctl.h", "mrc_ctl_api_ver.h")
_MRC_SOURCES = ("runtime.h", "objects.h", "mrc_objects.h", "mrc.cpp", "mrc_ctl.cpp")


class Runtime(NamedTuple):
    launcher: Path
    library: Path


def runtime(on_build: OnBuild | None = None) -> Runtime:
    if platform.machine() != "x86_64":
        raise MissingToolError(f"Programs run only on x86-64, and this machine is {platform.machine()}")
    tools, trapped = toolchain(on_build), system_calls.header()

    def build(directory: Path) -> None:
        (directory / "trapped.h").write_text(trapped)
        source, launcher = SOURCES / "launcher.cpp", directory / "launcher"
        tools.run(
            [
                tools.cxx,
                "-std=c++20",
                "-O2",
                "-static-libstdc++",
                "-static-libgcc",
                f"-I{directory}",
                source,
                "-o",
                launcher,
            ]
        )
        # Other libraries' constructors already make calls that are trapped.
        sources, flags = _sources("clock", "traps", "spin", "names"), ["-Wl,-z,initfirst,-z,now"]
        tools.compile_library(sources, directory / "runtime.so", flags=flags, exports=_RUNTIME_EXPORTS)

    built = cached("program runtime", [tools.identity, trapped, *_contents()], build, on_build)
    return Runtime(built / "launcher", built / "runtime.so")


def verbs_library(on_build: OnBuild | None = None) -> Path:
    tools, headers = toolchain(on_build), _verbs_headers(on_build)

    def build(directory: Path) -> None:
        sources = _sources("device", "queues", "refusals")
        tools.compile_library(sources, directory / "verbs.so", flags=[headers], exports=_VERBS_EXPORTS)

    return cached("libibverbs", [tools.identity, headers, *_contents()], build, on_build) / "verbs.so"


def mrc_library(headers: Path, on_build: OnBuild | None = None) -> Path:
    """`headers` holds the user's copy of OCP's."""
    try:
        theirs = [(headers / name).read_bytes() for name in _MRC_HEADERS]
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}. Name the folder that holds OCP's "
            f"{', '.join(_MRC_HEADERS)}"
        ) from None
    tools, verbs = toolchain(on_build), verbs_library(on_build)
    # It calls libibverbs, which the program brings along, and which the lab replaces.
    flags = [_verbs_headers(on_build), f"-DMRCLAB_DIGEST={mrc_digest()}", f"-Wl,-soname,{MRC_LIBRARY}"]

    def build(directory: Path) -> None:
        try:
            sources, output = _sources("mrc", "mrc_ctl"), directory / MRC_LIBRARY
            tools.compile_library(
                sources, output, include_dirs=[headers], flags=flags, exports=["mrc_*"], complete=False
            )
        except ResourceError:
            raise
        except LabError as error:
            raise InputError(f"The headers in {headers} are not of OCP's API 1.0.1. {error}") from None

    return cached("lib_mrc", [str(verbs), *theirs], build, on_build) / MRC_LIBRARY


def is_our_mrc_library(file: Path) -> bool:
    """A vendor's has the same name."""
    return b"mrclab_call" in file.read_bytes()


def mrc_digest() -> int:
    """A user keeps the library, and it must still speak the lab's language."""
    sources = b"".join((SOURCES / name).read_bytes() for name in _MRC_SOURCES)
    return int.from_bytes(hashlib.sha256(sources).digest()[:7])


def _verbs_headers(on_build: OnBuild | None) -> str:
    """A compiler's flag. They come last, because conda's compiler has a C library of its own."""
    folder = _SYSTEM_HEADERS
    if not (folder / "infiniband/verbs.h").is_file():
        otherwise = "install the headers of libibverbs (on Debian: apt install libibverbs-dev)"
        folder = installed("rdma-core", ["rdma-core"], otherwise, on_build) / "include"
    return f"-idirafter{folder}"


def _sources(*stems: str) -> list[Path]:
    return [SOURCES / f"{stem}.cpp" for stem in stems]


def _contents() -> Iterable[bytes]:
    return (path.read_bytes() for path in sorted(SOURCES.iterdir()))
