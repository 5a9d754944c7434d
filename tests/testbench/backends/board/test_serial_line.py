"""The host's software and the whole board design in one process, with a line that can be damaged."""

from random import Random

import pytest

from mrc_host.board import BitstreamError, Board, BoardDevice, BoardError, CableError, GarbledError
from mrc_host.board.selftest import selftest
from mrc_host.errors import ResourceError
from mrc_rtl.layouts import registers
from mrc_rtl.shell.host import protocol
from mrc_rtl.shell.host.protocol import END, ESCAPE, ShellRegister, Space
from mrclab.backends.board.simulation.model import Bench, BenchLine


class FaultyLine(BenchLine):
    outward = inward = staticmethod(bytes)

    def send(self, data):
        super().send(self.outward(data))

    def receive(self, timeout_s):
        return self.inward(super().receive(timeout_s))


def replacing(position, replace):
    """Damage one byte of those that pass from now on."""
    passed = 0

    def damage(data):
        nonlocal passed
        passed += len(data)
        return bytes(
            replace(byte) if at == position else byte for at, byte in enumerate(data, passed - len(data))
        )

    return damage


@pytest.fixture
def bench():
    bench = Bench()
    bench.cable((0, 0), (0, 1))
    return bench


@pytest.fixture
def line(bench):
    line = FaultyLine(bench)
    Board(line).await_links([0, 1], timeout_s=60)  # so that no notice comes in between later
    return line


def test_memory_keeps_any_bytes_at_any_address(line):
    device = BoardDevice(Board(line))
    content = bytes([END, ESCAPE, END, END]) + Random(1).randbytes(2500)
    device.write_memory(device.board.memory_bytes - len(content), content)
    device.write_memory(3, content[:100])
    assert device.run(device.read_memory(device.board.memory_bytes - len(content), len(content))) == content
    assert device.run(device.read_memory(0, 110)) == bytes(3) + content[:100] + bytes(7)
    assert device.run(device.read_memory(device.allocate(110).address, 110)) == bytes(110)
    with pytest.raises(ResourceError, match="61,440 of its 65,536 bytes"):
        device.allocate(61_441)


@pytest.mark.parametrize("replace", [lambda byte: byte ^ 0x10, lambda _: END, lambda _: ESCAPE])
def test_a_garbled_request_and_all_after_it_have_no_effect(line, replace):
    for position in (0, 2, 4, 7, 8, 11):
        board = Board(line)
        line.outward = replacing(position, replace)
        board.write(Space.MEMORY, 0, b"gone")
        board.write(Space.MEMORY, 4, b"also")
        with pytest.raises(GarbledError, match="A request was garbled"):
            board.session.flush()
        assert Board(line).read(Space.MEMORY, 0, 8) == bytes(8)


def test_a_garbled_answer_is_never_taken_for_data(line):
    board = Board(line)
    line.inward = replacing(1, lambda byte: byte ^ 1)
    for _ in range(2):
        with pytest.raises(GarbledError, match="An answer from the board was garbled"):
            board.read(Space.MEMORY, 0, 4)


def test_silence_ends_even_a_wait_for_an_interrupt(line):
    device = BoardDevice(Board(line, silence_s=1))
    line.outward = lambda data: b""
    with pytest.raises(CableError, match="has not answered"):
        device.run(device.wait())
    with pytest.raises(CableError, match="No board answers"):
        Board(line, silence_s=0.1)


@pytest.mark.parametrize(
    ("module", "name", "part"), [(protocol, "VERSION", "shell"), (registers, "IDENTITY", "core")]
)
def test_a_bitstream_of_another_version_is_refused(line, monkeypatch, module, name, part):
    built = getattr(module, name)
    monkeypatch.setattr(module, name, built + 1)
    with pytest.raises(BitstreamError, match=f"version {built & 0xFF} of the {part}.*mrclab synth"):
        Board(line)


@pytest.mark.parametrize(
    ("space", "address"), [(Space.MEMORY, 1 << 16), (Space.CORE, 1 << 12), (Space.SHELL, 256)]
)
def test_nothing_wraps_around(line, space, address):
    board = Board(line)
    board.write_word(space, address, 0xFFFF_FFFF)
    with pytest.raises(BoardError, match="BUS_ERROR"):
        board.session.flush()
    assert Board(line).read(Space.MEMORY, 0, 4) == bytes(4)


@pytest.mark.parametrize("speed", [1, 0.01])
def test_time_can_be_slowed(bench, line, speed):
    board = Board(line)
    board.set_speed(speed)

    def gained_in(cycles):
        before = board.read_word(Space.SHELL, ShellRegister.NOW)
        bench.run(cycles)
        return board.read_word(Space.SHELL, ShellRegister.NOW) - before

    assert gained_in(41_000) - gained_in(1000) == pytest.approx(40_000 * 25 * speed, rel=0.02)


def test_a_port_without_a_cable_is_named():
    bench = Bench()
    bench.plug((0, 0), True)
    board = Board(BenchLine(bench))
    board.await_links([0], timeout_s=60)
    with pytest.raises(CableError, match="Port 1 of the board has no link"):
        board.await_links([0, 1], timeout_s=0)


def test_the_selftest_finds_a_wrong_byte(line, monkeypatch):
    read = BoardDevice.read_memory

    async def one_bit_wrong(device, address, size):
        content = await read(device, address, size)
        return content if size < 1000 else bytes([content[0] ^ 1]) + content[1:]

    monkeypatch.setattr(BoardDevice, "read_memory", one_bit_wrong)
    [problem] = selftest(Board(line), 1, round_bytes=1000).problems
    assert problem.startswith("1 bytes are wrong")
