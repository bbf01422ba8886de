"""Converts dataclasses to and from JSON values, checking each against its annotation."""

from __future__ import annotations

import dataclasses
import json
import math
import types
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")
Decoder = Callable[[Any], Any]

# Larger numbers are no measurement, and would overflow the arithmetic done on them.
LARGEST_NUMBER = 1e18


class ShapeError(ValueError):
    """A value of the wrong type. `path` leads to it."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path = ""

    def __str__(self) -> str:
        return f"{self.path.lstrip('.') or 'the top level'} {self.problem}"


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def fields_of(value: Any) -> dict[str, Any]:
    """The `default` function for `json.dumps`."""
    return {name: getattr(value, name) for name in _field_names(value.__class__)}


def indented_json(value: object) -> str:
    return json.dumps(value, default=fields_of, indent=1, allow_nan=False) + "\n"


def decode(kind: type[T], value: Any) -> T:
    """Ignores unknown keys, so that a release can add fields within one schema."""
    result: T = _decoder(kind)(value)  # type: ignore[arg-type]
    return result


@cache
def _decoder(kind: Any) -> Decoder:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        (present,) = (_decoder(option) for option in arguments if option is not type(None))
        return lambda value: None if value is None else present(value)
    if origin is Literal:
        return _checked(lambda value: value in arguments, f"one of {', '.join(arguments)}")
    if origin is list:
        return _list_decoder(_decoder(arguments[0]))
    if origin is dict:
        return _dict_decoder(_decoder(arguments[1]))
    if dataclasses.is_dataclass(kind):
        return _record_decoder(kind)
    if kind is float:
        return _checked(_is_number, "a number")
    if kind is int:
        return _checked(lambda value: type(value) is int and _is_number(value), "a whole number")
    return _checked(lambda value: type(value) is kind, {str: "text", bool: "true or false"}[kind])


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < LARGEST_NUMBER and math.isfinite(value)


def _checked(accepts: Callable[[Any], bool], wanted: str) -> Decoder:
    def check(value: Any) -> Any:
        if accepts(value):
            return value
        raise ShapeError(f"should be {wanted}, not {ascii(value)[:40]}")

    return check


def _at(step: str | int, decoder: Decoder, value: Any) -> Any:
    try:
        return decoder(value)
    except ShapeError as error:
        error.path = (f"[{step}]" if isinstance(step, int) else f".{step}") + error.path
        raise


def _list_decoder(item: Decoder) -> Decoder:
    check = _checked(lambda value: type(value) is list, "a list")
    return lambda value: [_at(index, item, each) for index, each in enumerate(check(value))]


def _dict_decoder(item: Decoder) -> Decoder:
    check = _checked(lambda value: type(value) is dict, "an object")
    return lambda value: {key: _at(key, item, each) for key, each in check(value).items()}


def _record_decoder(kind: Any) -> Decoder:
    decoders = {name: _decoder(hint) for name, hint in get_type_hints(kind).items()}
    required = {
        field.name
        for field in dataclasses.fields(kind)
        if field.default is field.default_factory is dataclasses.MISSING
    }
    check = _checked(lambda value: type(value) is dict, "an object")

    def record(value: Any) -> Any:
        if missing := required - check(value).keys():
            raise ShapeError(f"lacks the field {min(missing)!r}")
        known = value.keys() & decoders.keys()
        return kind(**{name: _at(name, decoders[name], value[name]) for name in known})

    return record
