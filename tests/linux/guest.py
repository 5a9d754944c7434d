"""Linux under QEMU. One socket pair carries the frames of its only interface, and another its shell."""

import select
import socket
import subprocess
from contextlib import contextmanager

from tests.linux.image import QEMU

PATIENCE_S = 300
"""Only a failure waits this long."""


def mac_text(mac):
    return mac.to_bytes(6, "big").hex(":")


class Guest:
    def __init__(self, kernel, initramfs, console):
        self._console = console
        self._wire, far_wire = socket.socketpair(type=socket.SOCK_DGRAM)
        self._shell, far_shell = socket.socketpair()
        self._wire.settimeout(PATIENCE_S)
        self._shell.settimeout(PATIENCE_S)
        self._answers = self._shell.makefile("rb")
        command = [
            *(QEMU, "-nodefaults", "-no-user-config", "-no-reboot", "-accel", "tcg", "-m", "256"),
            *("-display", "none", "-serial", "stdio", "-kernel", kernel, "-initrd", initramfs),
            # On a loaded machine the kernel's check of its timer would fail.
            *("-append", "console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests"),
            *("-netdev", f"socket,id=wire,fd={far_wire.fileno()}"),
            *("-device", "virtio-net-pci,netdev=wire,romfile="),
            *("-chardev", f"socket,id=shell,fd={far_shell.fileno()}"),
            *("-device", "virtio-serial-pci", "-device", "virtserialport,chardev=shell"),
        ]
        with far_wire, far_shell, console.open("wb") as log:
            self._qemu = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=(far_wire.fileno(), far_shell.fileno()),
            )

    def close(self):
        self._qemu.kill()
        self._qemu.wait()
        for each in self._answers, self._shell, self._wire:
            each.close()

    def tell(self, line, data=b""):
        """To the shell, or to the program that it is running."""
        self._shell.sendall(f"{line}\n".encode() + data)

    def read(self, size):
        return self._answers.read(size)

    def answer(self):
        """The lines before the next `status N`, where N must be 0."""
        lines = []
        while not (line := self._answers.readline().decode()).startswith("status "):
            assert line, f"the guest has stopped: {lines}\n{self._console.read_text()}"
            lines.append(line.strip())
        assert line == "status 0\n", lines
        return lines

    def run(self, *commands):
        self.tell(" && ".join(commands) + "; echo status $?")
        return self.answer()

    def ip(self, *commands):
        # With its path, because busybox's shell prefers its own `ip`.
        self.run("printf '%s\\n' " + " ".join(f"'{each}'" for each in commands) + " | /bin/ip -batch -")

    @contextmanager
    def interface(self, mac, neighbours):
        """eth0 is up. `neighbours` has MACs by IP address, because our side answers neither ARP nor ND."""
        self.ip(
            f"link set eth0 address {mac_text(mac)} mtu 9000 addrgenmode none",
            "link set eth0 up",
            *(f"neighbour add {ip} lladdr {mac_text(each)} dev eth0" for ip, each in neighbours.items()),
        )
        try:
            yield
        finally:
            self.ip("link set eth0 down", "address flush dev eth0")
            while self.receive(0):
                pass

    def send(self, frame):
        self._wire.send(frame)

    def receive(self, wait_s):
        """The next unicast frame, or None. The others are Linux's reports of its multicast groups."""
        while select.select([self._wire], [], [], wait_s)[0]:
            frame = self._wire.recv(1 << 16)
            if not frame[0] & 1:
                return frame
        return None
