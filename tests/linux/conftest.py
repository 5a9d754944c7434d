from contextlib import closing

import pytest

from tests.linux.guest import Guest
from tests.linux.image import build_initramfs, find_kernel


@pytest.fixture(scope="session")
def guest(tmp_path_factory):
    """A boot costs more than any test, so they share one."""
    kernel, directory = find_kernel(), tmp_path_factory.mktemp("guest")
    with closing(Guest(kernel, build_initramfs(kernel, directory), directory / "console.log")) as booted:
        booted.answer()
        yield booted
