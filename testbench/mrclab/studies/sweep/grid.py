"""From `--vary` and `--seeds` to the points of a sweep, each of them checked."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from mrclab.errors import InputError
from mrclab.scenario import Scenario
from mrclab.scenario.keys import folded_key
from mrclab.studies.sweep.parcel import Packer, Parcel

MAX_POINTS = 100_000
VARIANT = "variant"
"""It is varied like a key, and names the scenario's variants."""

_FORM = "write key.path=a,b,c, such as transport.mtu=1024,4096"

Reader = Callable[[Sequence[str], int | None, str | None], Scenario]
"""From overrides, a seed and a variant."""


@dataclass(frozen=True)
class Point:
    settings: dict[str, str]
    """The value of each varied key, as it was typed."""
    seed: int
    parcel: Parcel

    def __str__(self) -> str:
        return named(self.settings, self.seed)


@dataclass(frozen=True)
class Grid:
    axes: dict[str, list[str]]
    seeds: Sequence[int | None]
    """None is the scenario's own."""

    @classmethod
    def parse(cls, varied: Sequence[str], seeds: str | None) -> "Grid":
        return cls.of(map(_axis, varied), seeds)

    @classmethod
    def of(cls, varied: Iterable[tuple[str, list[str]]], seeds: str | None) -> "Grid":
        """From each key with its values, as `--set` takes them."""
        axes: dict[str, list[str]] = {}
        for written, values in varied:
            key, option = normal_key(written), f"--vary {written}={','.join(values)}"
            if not key or not values:
                raise InputError(f"{option}: {_FORM}")
            if key == "seed":
                raise InputError(f"{option}: write --seeds {','.join(values)}")
            if key in axes:
                raise InputError(f"{option}: {key} is already varied; list all its values in one place")
            _refuse_repeats(values, option)
            axes[key] = values
        grid = cls(axes, [None] if seeds is None else _seeds(seeds))
        if len(grid) > MAX_POINTS:
            raise InputError(f"this grid has {len(grid):,} points, and a sweep can have {MAX_POINTS:,}")
        return grid

    def __len__(self) -> int:
        return prod(map(len, self.axes.values())) * len(self.seeds)

    def points(self, read: Reader) -> list[Point]:
        packer, points = Packer(), []
        for *values, seed in product(*self.axes.values(), self.seeds):
            settings = dict(zip(self.axes, map(str, values), strict=True))
            overrides = [f"{key}={value}" for key, value in settings.items() if key != VARIANT]
            assert not isinstance(seed, str)
            try:
                scenario = read(overrides, seed, settings.get(VARIANT))
                points.append(Point(settings, scenario.seed, packer.pack(scenario)))
            except InputError as error:
                # The loader takes these for options of `run`.
                message = str(error).replace(f"--seed {seed}:", f"--seeds {seed}:")
                for each in overrides:
                    message = message.replace(f"--set {each}:", f"--vary {each}:")
                where = f"\n  at the point {named(settings, seed)}" if settings else ""
                raise InputError(message + where) from None
        return points


def named(settings: dict[str, str], seed: int | None = None) -> str:
    return ", ".join([*map("=".join, settings.items()), *[f"seed {seed}"] * (seed is not None)])


def normal_key(written: str) -> str:
    return folded_key(re.sub(r"\[([^\]]*)\]", r".\1", written.strip()), "")


def split_values(text: str) -> list[str]:
    """None if it is no list. YAML knows which commas are inside a value, such as a list or a mapping."""
    listed = f"[{text}]"
    try:
        nodes = YAML(typ="safe", pure=True).compose(listed).value
        return [listed[node.start_mark.index : node.end_mark.index] for node in nodes]
    except (YAMLError, RecursionError, AttributeError):
        return []


def _axis(option: str) -> tuple[str, list[str]]:
    key, _, text = option.partition("=")
    if not (values := split_values(text)):
        raise InputError(f"--vary {option}: {_FORM}")
    return key, values


def _seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,20})\s*(?:-\s*([0-9]{1,20})\s*)?", part)
        if not match or (first := int(match[1])) > (last := int(match[2] or match[1])):
            raise InputError(
                f"--seeds {text}: write seeds and rising ranges of them, such as 1-5 or 1,4,10-12"
            )
        if len(seeds) + last - first >= MAX_POINTS:
            raise InputError(f"--seeds {text}: a sweep can have {MAX_POINTS:,} points")
        seeds += range(first, last + 1)
    _refuse_repeats(seeds, f"--seeds {text}")
    return seeds


def _refuse_repeats(values: Sequence[object], option: str) -> None:
    ((value, times),) = Counter(values).most_common(1)
    if times > 1:
        raise InputError(f"{option}: {value} is there more than once")
