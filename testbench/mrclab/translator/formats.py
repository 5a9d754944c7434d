"""Which of BMv2's JSON files the translator takes: those that p4c writes today for v1model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from mrclab.errors import InputError

OLDEST_MINOR = 18
"""Of format 2. Later ones only add to it."""

_ADVICE = "Compile a P4_16 program for v1model with 'mrclab p4 build'"
# What cpp/v1model.h reads and writes.
_STANDARD_METADATA = (
    *("ingress_port", "egress_spec", "egress_port", "instance_type", "packet_length", "priority"),
    *("enq_timestamp", "enq_qdepth", "deq_timedelta", "deq_qdepth", "checksum_error", "parser_error"),
    *("ingress_global_timestamp", "egress_global_timestamp"),
)
# These go into the C++ as they are.
_NUMBERS = ("id", "size", "max_size", "bitwidth")


def check_format(document: dict[str, Any]) -> None:
    """Raises InputError. The JSON does not name its architecture, but each has metadata of its own."""
    types = {node["name"]: node for node in document["header_types"]}
    metadata = {
        node["name"]: {field[0] for field in types[node["header_type"]]["fields"]}
        for node in document["headers"]
    }
    for prefix, name in ("psa_", "PSA (psa_switch)"), ("pna_", "PNA (pna_nic)"):
        if "standard_metadata" not in metadata and any(each.startswith(prefix) for each in metadata):
            _refuse(f"is for {name}, not v1model")
    if {"mgid", "learn_id"} <= metadata.get("intrinsic_metadata", set()):
        _refuse("is for l2_switch, not v1model")

    oldest = f"2.{OLDEST_MINOR}"
    if (version := document.get("__meta__", {}).get("version")) is None:
        _refuse(
            "has the JSON format from before 2.0, which p4c-bm wrote of P4_14 for simple_router and "
            f"simple_switch. The oldest that is read is {oldest}"
        )
    major, minor = version
    if major != 2 or minor < OLDEST_MINOR:
        _refuse(f"has JSON format {major}.{minor}, and only {oldest} and the later 2.x are read")

    pipelines = sorted(node["name"] for node in document["pipelines"])
    if "standard_metadata" not in metadata:
        _refuse("is not for v1model: it has no standard_metadata")
    if pipelines != ["egress", "ingress"] or len(document["parsers"]) != 1 or len(document["deparsers"]) != 1:
        _refuse("is not for v1model, which has one parser, an ingress, an egress and one deparser")
    if missing := [name for name in _STANDARD_METADATA if name not in metadata["standard_metadata"]]:
        _refuse("is for simple_router or an older v1model: its standard_metadata lacks " + ", ".join(missing))
    _check_numbers(document)


@contextmanager
def well_formed() -> Iterator[None]:
    """The translator takes the JSON's structure on trust, so this is where a damaged file shows."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, StopIteration, RecursionError) as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else str(error) or "a name is unknown"
        raise InputError(f"the switch's program is not well-formed BMv2 JSON ({detail}). {_ADVICE}") from None


def _refuse(why: str) -> NoReturn:
    raise InputError(f"the switch's program {why}. {_ADVICE}")


def _check_numbers(tree: object) -> None:
    if isinstance(tree, dict):
        for key in _NUMBERS:
            if key in tree and (type(tree[key]) is not int or tree[key] < 0):
                raise ValueError(f"{key!r} is {tree[key]!r:.40}")
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        _check_numbers(branch)
