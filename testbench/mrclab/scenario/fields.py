"""What the schema is made of: a base for its sections, and validators for its kinds of value."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cache
from typing import Any, Never, Self, TypeAlias, cast

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, ValidationError, model_validator
from pydantic_core import core_schema
from typing_extensions import TypeVar

from mrclab.scenario import forms, units
from mrclab.scenario.forms import Form
from mrclab.scenario.invalid import Invalid, nearest, quoted

Given: TypeAlias = None
Open = TypeVar("Open", bound=Given, default=Never, covariant=True)
"""What a key whose default follows from other keys may hold besides a value.

In `Fabric[Given]`, the section as the file has it, `queue_bytes` is `int | None`. In a plain `Fabric`, which
only `Fabric.completed` makes, it is `int`. A function that takes the former also takes the latter.
"""

_LONGEST_NAME = 64
_Amount = TypeVar("_Amount", int, float)
_Model = TypeVar("_Model", bound=BaseModel)


def _slip(key: str, value: object, keys: list[str]) -> str:
    """What was probably meant by an unknown key. Within braces, YAML makes one of any stray text."""
    if value is None and ":" in key:
        return "put a space after the colon"
    if value is None and key[:1].isdigit():
        return "a comma ends a value, so write a number as 1500 or 0.5"
    if (parts := key.partition("."))[1] and parts[0] in keys:
        return f"a key with a dot works only in --set and in variants; put the rest below '{parts[0]}:'"
    return nearest(key, keys)


class Section(BaseModel):
    """A mapping in the file. A field's alias is its key; its name adds the unit."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def __class_getitem__(cls, _open: object) -> type[Self]:
        """`Open` is for the type checker alone. Pydantic would build a second model for it."""
        return cls

    @classmethod
    def completed(cls, given: "Section", values: Mapping[str, object]) -> Self:
        """`given` with these fields replaced, which must leave no key open."""
        section = given.model_copy(update=values)
        for name in _derived_fields(cls):
            assert getattr(section, name) is not None, f"nothing works out {cls.__name__}.{name}"
        return cast(Self, section)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: object) -> dict[str, object]:
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        if not isinstance(data, dict):
            raise Invalid(f"expected a mapping with keys such as {', '.join(keys[:4])}, not {quoted(data)}")
        for key in data:
            if key not in keys:
                raise Invalid(f"unknown key; {_slip(str(key), data[key], keys)}", str(key))
        # An empty value asks for the default, so that `--set key=null` can undo a line of the file.
        return {key: value for key, value in data.items() if value is not None}

    def given(self) -> dict[str, Any]:
        """The fields that the file set, by name."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def given_keys(self) -> list[str]:
        fields = type(self).model_fields
        return [field.alias or name for name, field in fields.items() if name in self.model_fields_set]


def derived(key: str | None = None) -> Any:
    """The default of an `Open` field. `key` is its name in the file, if that differs."""
    return Field(default_factory=_left_open, alias=key)


def _left_open() -> None:
    return None


@cache
def _derived_fields(section: type[Section]) -> list[str]:
    return [name for name, field in section.model_fields.items() if field.default_factory is _left_open]


def validated(model: type[_Model], data: object) -> _Model:
    try:
        return model.model_validate(data)
    except ValidationError as errors:
        first = errors.errors()[0]
        cause, path = first.get("ctx", {}).get("error"), first["loc"]
        if isinstance(cause, Invalid):
            raise Invalid(str(cause), *path, *cause.path) from None
        if first["type"] == "missing":
            raise Invalid(f"the key '{path[-1]}' is required", *path[:-1]) from None
        if first["type"] == "tuple_type":
            raise Invalid("expected a list: start each entry with '- '", *path) from None
        raise Invalid(first["msg"], *path) from None


def read_by(
    parse: Callable[[Any], Any], show: Callable[[Any], Any] = lambda same: same, form: Form | None = None
) -> GetPydanticSchema:
    """An annotation: `parse` takes the value from its form in the file, and `show` gives that form back.

    Without a `form`, the JSON Schema allows anything.
    """
    serializer = core_schema.plain_serializer_function_ser_schema(show, when_used="unless-none")
    schema = core_schema.no_info_plain_validator_function(parse, serialization=serializer)
    return GetPydanticSchema(lambda _type, _handler: schema, lambda _schema, _handler: deepcopy(form or {}))


def time(low: int = 0, high: int = 3600 * units.S) -> GetPydanticSchema:
    return _bounded(units.parse_time, units.format_time, low, high, forms.TIME)


def size(low: int, high: int) -> GetPydanticSchema:
    return _bounded(units.parse_size, units.format_size, low, high, forms.within(forms.SIZE, low, high))


def rate(low: int = 10**6, high: int = 10**13) -> GetPydanticSchema:
    return _bounded(units.parse_rate, units.format_rate, low, high, forms.RATE)


def integer(low: int, high: int) -> GetPydanticSchema:
    return _bounded(units.parse_integer, int, low, high, forms.within(forms.INTEGER, low, high))


def number(low: float, high: float) -> GetPydanticSchema:
    return _bounded(units.parse_number, float, low, high, forms.within(forms.NUMBER, low, high))


def choice(choices: Iterable[str], later: Sequence[str] = ()) -> GetPydanticSchema:
    """One of `choices`. Those in `later` belong to the format, but not yet to the product."""
    names = {str(name): name for name in choices}

    def parse(value: object) -> str:
        name = str(value).strip().lower().replace("-", "_")
        if name in later:
            raise Invalid(f"{quoted(value)} is not supported by this version, which has {', '.join(names)}")
        if name not in names:
            raise Invalid(f"{quoted(value)} is not known; {nearest(value, names)}")
        return names[name]

    return read_by(parse, str, forms.one_of(names))


def parse_flag(value: object) -> bool:
    words = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
    if (word := str(value).strip().lower()) not in words:
        raise Invalid(f"expected true or false, not {quoted(value)}")
    return words[word]


def parse_name(value: object) -> str:
    name = str(value).strip()
    if type(value) not in (str, int) or not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise Invalid(f"expected a name of 1 to {_LONGEST_NAME} printable characters, not {quoted(value)}")
    return name


def parse_names(value: object) -> tuple[str, ...]:
    """One name, or a list of them."""
    if not isinstance(value, list | tuple):
        return (parse_name(value),)
    if not value:
        raise Invalid("the list is empty")
    return tuple(map(parse_name, value))


def _bounded(
    parse: Callable[[object], _Amount],
    show: Callable[[_Amount], object],
    low: _Amount,
    high: _Amount,
    form: Form,
) -> GetPydanticSchema:
    def parse_within(value: object) -> _Amount:
        amount = parse(value)
        if not low <= amount <= high:
            raise Invalid(f"must be from {show(low)} to {show(high)}, not {quoted(value)}")
        return amount

    return read_by(parse_within, show, form | {"description": f"From {show(low)} to {show(high)}."})
