"""Every piece of text in a report or a result. It goes by columns, as rows can be millions."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

# Their values are our own words, which a user or a host may happen to be called.
VOCABULARY = (
    "status", "side", "cause", "kind", "verdict", "source", "mechanism", "child_kind", "role_kind",
    "fix_in", "basis", "gaps",
)  # fmt: skip
# Its rows are figures and then a name, which the caller treats as any other.
LOG = "importtime_log"


class _Column(NamedTuple):
    rows: list[Any]
    name: str
    # str, list or dict.
    shape: type

    def values(self) -> Iterator[Any]:
        return filter(None, map(attrgetter(self.name), self.rows))

    def texts(self) -> Iterator[Any]:
        """With the numbers of a dictionary among them."""
        if self.shape is dict:
            return chain.from_iterable(chain.from_iterable(map(dict.items, self.values())))
        return chain.from_iterable(self.values()) if self.shape is list else self.values()


class Texts:
    def __init__(self, whole: object, left_out: tuple[str, ...] = (*VOCABULARY, LOG)) -> None:
        """`whole` is a dataclass. The fields to leave out are by default a report's."""
        columns = _columns([whole], type(whole), left_out)
        self._columns = [(column, set(column.texts())) for column in columns]

    def all(self) -> set[str]:
        return {text for _, texts in self._columns for text in texts if type(text) is str}

    def replace(self, by: Mapping[str, str]) -> None:
        """Changes the whole itself."""
        changes: dict[Any, Any] = {old: new for old, new in by.items() if old != new}
        for column, texts in self._columns:
            if texts.isdisjoint(changes):
                continue
            for row in column.rows:
                value = getattr(row, column.name)
                if column.shape is dict:
                    value = {changes.get(k, k): changes.get(v, v) for k, v in value.items()}
                elif column.shape is list:
                    value = [changes.get(text, text) for text in value]
                else:
                    value = changes.get(value, value)
                # Some rows are frozen.
                object.__setattr__(row, column.name, value)


def _columns(rows: list[Any], kind: type, left_out: tuple[str, ...]) -> Iterator[_Column]:
    for name, shape, item in _fields_with_text(kind, left_out) if rows else ():
        column = _Column(rows, name, shape)
        yield from [column] if item is str else _columns(list(column.texts()), item, left_out)


@cache
def _fields_with_text(kind: type, left_out: tuple[str, ...]) -> list[tuple[str, type, type]]:
    """Each field's name and shape, and the type of what it holds."""
    fields = []
    for name, hint in get_type_hints(kind).items():
        if get_origin(hint) in (Union, types.UnionType):
            hint = get_args(hint)[0]
        shape = get_origin(hint) if get_origin(hint) in (list, dict) else str
        item = str if shape is dict else get_args(hint)[0] if shape is list else hint
        has_text = item is str or (
            dataclasses.is_dataclass(item) and _fields_with_text(item, left_out)
        )
        if has_text and name not in left_out:
            fields.append((name, shape, item))
    return fields
