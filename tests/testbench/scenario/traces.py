"""Writes small traces."""

import gzip
import struct

METADATA, COMPUTE, SEND, RECEIVE, COLLECTIVE = 1, 4, 5, 6, 7
KINDS = [
    "all_reduce",
    "reduce",
    "all_gather",
    "gather",
    "scatter",
    "broadcast",
    "all_to_all",
    "reduce_scatter",
]
KINDS += ["reduce_scatter_block", "barrier"]


def _varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value % (1 << 64))
    if isinstance(value, float):
        return _varint(number << 3 | 1) + struct.pack("<d", value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def node(number, kind, after=(), us=0, control=(), inputs="", **attributes):
    """As protobuf writes it: without the fields that are 0."""
    types = {bool: 27, int: 9, str: 29, float: 3}
    fields = {1: number, 2: f"n{number}", 3: kind, 7: us, 8: inputs and field(1, inputs)}
    fields |= {4: b"".join(map(_varint, control)), 5: b"".join(map(_varint, after))}
    listed = (field(1, name) + field(types[type(value)], value) for name, value in attributes.items())
    return b"".join(
        [*(field(*each) for each in fields.items() if each[1]), *(field(10, each) for each in listed)]
    )


def collective(number, kind="all_reduce", size=4000, after=(), **attributes):
    return node(number, COLLECTIVE, after, comm_type=KINDS.index(kind), comm_size=size, **attributes)


def framed(nodes):
    return b"".join(_varint(len(each)) + each for each in (field(1, "0.0.4"), *nodes))


def chakra(folder, *ranks, zipped=False):
    for rank, nodes in enumerate(ranks):
        data = gzip.compress(framed(nodes)) if zipped else framed(nodes)
        (folder / f"model.{rank}.et{'.gz' * zipped}").write_bytes(data)
    return str(folder / "model")


def goal(folder, *ranks):
    """A rank's lines are parted by semicolons."""
    blocks = (f"rank {rank} {{\n" + lines.replace("; ", "\n") + "\n}\n" for rank, lines in enumerate(ranks))
    (path := folder / "job.goal").write_text(f"num_ranks {len(ranks)}\n" + "".join(blocks))
    return str(path)
