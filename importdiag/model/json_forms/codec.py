"""Converts dataclasses to and from JSON values, checking each against its annotation."""

from __future__ import annotations

import dataclasses
import json
import math
import re
import reprlib
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")
Decoder = Callable[[Any], Any]

# Larger numbers are no measurement, and would overflow the arithmetic done on them.
LARGEST_NUMBER = 1e18
WHOLE_NUMBER = re.compile(r"-?[0-9]{1,20}")


class ShapeError(ValueError):
    """A value of the wrong type. `path` leads to it."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path = ""

    def __str__(self) -> str:
        return f"{self.path.lstrip('.') or 'the top level'} {self.problem}"


class Packed(list[Any]):
    """A JSON object at half a dict's size: its values, and last a shared tuple of its keys."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "{...}"


class Packer:
    """An `object_hook` for `json.loads`. It also shares equal strings among the objects."""

    def __init__(self) -> None:
        self._shared: dict[Any, Any] = {}

    def __call__(self, fields: dict[str, Any]) -> Packed:
        share = self._shared.setdefault
        values = [share(each, each) if type(each) is str else each for each in fields.values()]
        keys = tuple(fields)
        values.append(share(keys, keys))
        return Packed(values)


def unpacked(value: Any) -> Any:
    """It can be done only once, so that what has been decoded is freed along the way."""
    if type(value) is not Packed:
        return value
    fields = dict(zip(value.pop(), value, strict=True))
    value.clear()
    return fields


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


_type_hints = cache(get_type_hints)


def fields_of(value: Any) -> dict[str, Any]:
    """The `default` function for `json.dumps`."""
    return {name: getattr(value, name) for name in _field_names(value.__class__)}


def indented_json(value: object) -> str:
    return json.dumps(value, default=fields_of, indent=1, allow_nan=False) + "\n"


def decode(kind: type[T], value: Any) -> T:
    """Ignores unknown keys, so that a release can add fields within one schema."""
    result: T = _PLAIN.decoder(kind)(value)
    return result


class Decoding:
    """Makes a decoder for each annotation. `special` is for types with a form of their own."""

    def __init__(self, special: Mapping[Any, Decoder]) -> None:
        self._decoders: dict[Any, Decoder] = dict(special)

    def decoder(self, kind: Any) -> Decoder:
        if kind not in self._decoders:
            self._decoders[kind] = self.by_structure(kind)
        return self._decoders[kind]

    def by_structure(self, kind: Any) -> Decoder:
        """The decoder that a type would have if it were not special."""
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Union, types.UnionType):
            (present,) = (self.decoder(option) for option in arguments if option is not type(None))
            return lambda value: None if value is None else present(value)
        if origin is Literal:
            return checked(lambda value: value in arguments, f"one of {', '.join(arguments)}")
        if origin is list:
            return list_decoder(self.decoder(arguments[0]))
        if origin is tuple and arguments[-1] is Ellipsis:
            as_list = list_decoder(self.decoder(arguments[0]))
            return lambda value: tuple(as_list(value))
        if origin is tuple:
            return _row_decoder(tuple, list(map(self.decoder, arguments)))
        if origin is dict:
            return _dict_decoder(_key_decoder(arguments[0]), self.decoder(arguments[1]))
        if dataclasses.is_dataclass(kind):
            return _record_decoder(kind, self._field_decoders(kind))
        if issubclass(kind, tuple):
            return _row_decoder(kind._make, list(self._field_decoders(kind).values()))
        return _scalar_decoder(kind)

    def _field_decoders(self, kind: Any) -> dict[str, Decoder]:
        return {name: self.decoder(hint) for name, hint in _type_hints(kind).items()}


_PLAIN = Decoding({})


def _scalar_decoder(kind: type) -> Decoder:
    if kind is float:
        return checked(_is_number, "a number")
    if kind is int:
        return checked(lambda value: type(value) is int and _is_number(value), "a whole number")
    return checked(lambda value: type(value) is kind, {str: "text", bool: "true or false"}[kind])


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < LARGEST_NUMBER and math.isfinite(value)


def checked(accepts: Callable[[Any], object], wanted: str) -> Decoder:
    def check(value: Any) -> Any:
        if accepts(value):
            return value
        raise ShapeError(f"should be {wanted}, not {_start_of(value)}")

    return check


def _start_of(value: Any) -> str:
    """The whole of a value may be as large as the file."""
    text = repr(value[:40]) if type(value) is str else reprlib.repr(value)
    return text.encode("ascii", "backslashreplace").decode()[:40]


def decode_at(step: str | int, decoder: Decoder, value: Any) -> Any:
    try:
        return decoder(unpacked(value) if type(value) is Packed else value)
    except ShapeError as error:
        error.path = (f"[{step}]" if isinstance(step, int) else f".{step}") + error.path
        raise


def list_decoder(item: Decoder) -> Decoder:
    check = checked(lambda value: type(value) is list, "a list")
    return lambda value: [decode_at(index, item, each) for index, each in enumerate(check(value))]


def _row_decoder(make: Callable[[Iterable[Any]], Any], items: Sequence[Decoder]) -> Decoder:
    size = len(items)
    check = checked(lambda value: type(value) is list and len(value) == size, f"a list of {size}")
    return lambda value: make(map(decode_at, range(size), items, check(value)))


def _key_decoder(kind: type) -> Decoder:
    """JSON's keys are always text."""
    check = checked(WHOLE_NUMBER.fullmatch, "named by a whole number")
    return (lambda key: int(check(key))) if kind is int else str


def _dict_decoder(key: Decoder, item: Decoder) -> Decoder:
    check = checked(lambda value: type(value) is dict, "an object")
    return lambda value: {
        decode_at(name, key, name): decode_at(name, item, each)
        for name, each in check(value).items()
    }


def _record_decoder(kind: Any, decoders: Mapping[str, Decoder]) -> Decoder:
    required = {
        field.name
        for field in dataclasses.fields(kind)
        if field.default is field.default_factory is dataclasses.MISSING
    }
    check = checked(lambda value: type(value) is dict, "an object")

    def record(value: Any) -> Any:
        if missing := required - check(value).keys():
            raise ShapeError(f"lacks the field {min(missing)!r}")
        known = value.keys() & decoders.keys()
        return kind(**{name: decode_at(name, decoders[name], value[name]) for name in known})

    return record
