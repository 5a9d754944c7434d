"""Installs conda-forge's tools into the user's cache, without conda and without root."""

import platform
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from mrclab.build.cache import OnBuild, cached, location
from mrclab.errors import MissingToolError

# Verilator's package brings a C++ compiler, binutils, make and perl. FST waveforms need the other two.
PACKAGES = ("verilator 5.052.*", "lz4-c", "zlib")


def installed_verilator(on_build: OnBuild | None = None) -> Path:
    """The prefix that holds `bin/verilator` and all that it needs."""
    otherwise = (
        "put Verilator 5.036 or newer on PATH, with make and a C++ compiler: "
        "https://verilator.org/guide/latest/install.html"
    )
    return installed("Verilator", PACKAGES, otherwise, on_build)


def installed(name: str, packages: Sequence[str], otherwise: str, on_build: OnBuild | None = None) -> Path:
    """A prefix with those packages. `otherwise` tells the user how to do without them."""
    key = (*packages, platform.machine(), *platform.libc_ver())

    def build(directory: Path) -> None:
        try:
            _install(packages, directory, final=location(name, key))
        except Exception as error:  # rattler's errors have no common base
            raise MissingToolError(
                f"Could not install {name} from conda-forge: {error}\n"
                f"Check the network and the free space in the cache, and try again. Or {otherwise}"
            ) from error

    return cached(name, key, build, on_build)


def _install(packages: Sequence[str], directory: Path, final: Path) -> None:
    # Imported here because only the first run needs them.
    import asyncio

    import rattler

    async def install(downloads: Path) -> None:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        # Conda packages have their prefix written into them, and it must be the one after the rename.
        await rattler.install(
            records,
            target_prefix=directory,
            alternative_target_prefix=final,
            cache_dir=downloads / "packages",
            execute_link_scripts=False,
            show_progress=False,
        )

    # The prefix's files are hard links to the downloads, so downloads that were kept would share its damage.
    with TemporaryDirectory(prefix=f"{directory.name}-", dir=directory.parent) as downloads:
        asyncio.run(install(Path(downloads)))
