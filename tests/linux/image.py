"""What the guest boots: Debian's kernel, and an initramfs of programs that this machine has installed."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

QEMU = "qemu-system-x86_64"
ROOT_VARIABLE = "MRCLAB_GUEST_ROOT"

# Each follows those that it needs. Other kernels divide the same code into other modules.
_MODULES = (
    *("virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci"),
    *("virtio_console", "failover", "net_failover", "virtio_net"),
    *("crc32_generic", "udp_tunnel", "ip6_udp_tunnel", "ib_core", "ib_uverbs", "rdma_rxe"),
)
_PACKAGES = {
    QEMU: "qemu-system-x86",
    "busybox": "busybox-static",
    "ip": "iproute2",
    "rdma": "iproute2",
    "cc": "gcc",
}
_PROVIDERS = Path("/usr/lib/x86_64-linux-gnu/libibverbs")
_HERE = Path(__file__).parent


def find_kernel():
    """Skips the test unless this machine has all that a guest needs."""
    if platform.machine() != "x86_64":
        pytest.skip("needs an x86-64 machine, whose programs the guest borrows")
    for program, package in _PACKAGES.items():
        if not _which(program):
            pytest.skip(f"needs {program} (package {package})")
    if not (Path("/usr/include/infiniband/verbs.h").exists() and _rxe_provider()):
        pytest.skip("needs libibverbs and its rxe provider (packages libibverbs-dev and ibverbs-providers)")
    boot = Path(os.environ.get(ROOT_VARIABLE, "/")).absolute() / "boot"
    for kernel in sorted(boot.glob("vmlinuz-6.1.*-amd64")):
        if _modules_of(kernel).keys() >= set(_MODULES):
            return kernel
    pytest.skip(f"needs Debian 12's kernel in {boot}, or unpacked in ${ROOT_VARIABLE} (docs/testing.md)")


def build_initramfs(kernel, directory):
    root = directory / "root"
    for name in "bin", "dev", "proc", "sys", "modules", "etc/libibverbs.d":
        (root / name).mkdir(parents=True)
    shutil.copyfile(_HERE / "init.sh", root / "init")
    (root / "init").chmod(0o755)
    (root / "etc/libibverbs.d/rxe.driver").write_text("driver rxe\n")
    modules = _modules_of(kernel)
    for position, name in enumerate(_MODULES):
        shutil.copy(modules[name], root / f"modules/{position:02}-{name}.ko")

    compiler = [_which("cc"), "-O2", "-Wall", "-Wextra"]
    subprocess.run([*compiler, "-o", root / "bin/verbs", _HERE / "verbs.c", "-libverbs"], check=True)
    for name in "busybox", "ip", "rdma":
        shutil.copy(_which(name), root / "bin" / name)
    # ldd fails on a static busybox, and still lists the libraries of the others.
    linked = subprocess.run(["ldd", *root.glob("bin/*"), _rxe_provider()], capture_output=True, text=True)
    for library in {_rxe_provider(), *map(Path, re.findall(r"(/\S+) \(0x", linked.stdout))}:
        copy = root / library.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)

    names = "".join(f"{each.relative_to(root)}\n" for each in sorted(root.rglob("*")))
    initramfs = directory / "initramfs.cpio"
    with initramfs.open("wb") as archive:
        cpio = [_which("busybox"), "cpio", "-o", "-H", "newc"]
        subprocess.run(cpio, input=names.encode(), stdout=archive, cwd=root, check=True)
    shutil.rmtree(root)
    return initramfs


def _which(program):
    return shutil.which(program) or shutil.which(program, path="/usr/sbin")


def _rxe_provider():
    return next(_PROVIDERS.glob("librxe-rdmav*.so"), None)


def _modules_of(kernel):
    directory = kernel.parent.parent / "lib/modules" / kernel.name.removeprefix("vmlinuz-")
    return {each.stem: each for each in directory.rglob("*.ko")}
