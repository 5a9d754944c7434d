import random

import pytest

from mrclab.errors import InputError, LabError
from mrclab.kernel import SinkReport


@pytest.fixture
def host(kernel):
    return kernel.add_external_host(ports=1)


def test_stored_memory_is_zeroed_aligned_and_bounded(host):
    buffer = host.allocate(1 << 31)
    host.write_memory(buffer.address + buffer.size - 2, b"ab")
    assert buffer.address % 4096 == 0
    assert host.read_memory(buffer.address + buffer.size - 4, 4) == b"\0\0ab"
    with pytest.raises(LabError, match="not in one buffer"):
        host.write_memory(buffer.address + buffer.size - 1, b"ab")


def test_a_pattern_depends_on_key_and_offset_but_not_on_alignment(host):
    a, b, c = (host.allocate_source(9000, key, offset=offset) for key, offset in [(1, 0), (1, 4093), (2, 0)])
    data = host.read_memory(a.address, 9000)
    assert host.read_memory(b.address, 9000) == data != host.read_memory(c.address, 9000)
    assert host.bus_read(b.address + 13, 50) == data[13:63]
    assert len({data[n : n + 8] for n in range(8992)}) == 8992


def test_a_sink_agrees_with_a_set_of_bytes(kernel, host):
    rng, size = random.Random(1), 3000
    data = host.read_memory(host.allocate_source(size, 5).address, size)
    sink = host.allocate_sink(size, 5, offset=77)
    placed, total, end = set(), 0, 0
    for time in range(200):
        begin = end if end < size and rng.random() < 0.6 else rng.randrange(size)
        end = min(size, begin + rng.choice([1, 8, 64]))
        assert host.bus_write(time, sink.address + begin, data[begin:end])
        placed.update(range(begin, end))
        total += end - begin
        holes = [n for n in range(size) if n not in placed and (n == 0 or n - 1 in placed)]
        expected = SinkReport(len(placed), total - len(placed), 0, None, len(holes), holes[0], time)
        assert host.sink_report(sink) == expected
    assert kernel.bytes_placed == len(placed)


def test_a_sink_finds_wrong_bytes_at_the_end_of_2_gib(host):
    size = 1 << 31
    source, sink = host.allocate_source(size, 5), host.allocate_sink(size, 5, offset=1)
    data = bytearray(host.bus_read(source.address + size - 64, 64))
    data[10] ^= 1
    data[63] ^= 0x80
    host.bus_write(0, sink.address + size - 64, data)
    report = host.sink_report(sink)
    assert (report.wrong, report.first_wrong, report.verified) == (2, size - 54, False)


def test_an_empty_sink_is_verified_and_takes_no_byte(host):
    sink = host.allocate_sink(0, 1)
    assert not host.bus_write(0, sink.address, b"x")
    assert host.sink_report(sink).verified


def test_reads_may_overhang_a_buffer_and_writes_may_not(host):
    buffer, source = host.allocate(4, offset=2), host.allocate_source(8, 1)
    page = buffer.address - 2
    assert not host.bus_write(0, buffer.address, b"abcde")
    assert not host.bus_write(0, source.address, b"a")
    assert host.bus_read(page, 8) == b"\0\0abcd\0\0"
    assert host.bus_read(page + 4096, 8) is None
    report = host.report()
    assert (report.stray_writes, report.first_stray_write) == (2, buffer.address + 4)
    assert (report.stray_reads, report.first_stray_read) == (1, page + 4096)


def test_a_narrow_bus_fills_up(kernel):
    host = kernel.add_external_host(ports=1, address_bits=32)
    assert host.allocate_source(1 << 31, 1).address < 1 << 31
    with pytest.raises(InputError, match="32-bit address space"):
        host.allocate_sink(1 << 31, 1)
    assert host.allocate(4096).address < 1 << 32


@pytest.mark.parametrize(("size", "offset"), [(2, 4095), (4097, 0), (8192, 0), (8193, 0), (1 << 31, 5)])
def test_a_pattern_of_several_pages_lies_across_a_multiple_of_4_gib(kernel, size, offset):
    host = kernel.add_external_host(ports=1, address_bits=64)
    for allocate in (host.allocate_source, host.allocate_sink):
        address = allocate(size, 1, offset=offset).address
        assert address % 4096 == offset
        assert (address + size - 1) >> 32 == (address >> 32) + 1
