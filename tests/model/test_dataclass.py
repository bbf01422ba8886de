"""Our `dataclass` must make classes that act as the standard one's do."""

import copy
import dataclasses
import inspect
import itertools
import subprocess
import sys

import pytest

from importdiag.model.dataclass import dataclass

OPTIONS = [
    dict(zip(("eq", "frozen", "slots"), values, strict=True))
    for values in itertools.product((True, False), repeat=3)
]


@pytest.fixture(autouse=True)
def as_in_the_command(monkeypatch):
    monkeypatch.setattr("importdiag.model.dataclass._puts_off", True)


def classes(decorator, options):
    @decorator(**options)
    class Base:
        name: str
        size: int = 1
        parts: tuple = dataclasses.field(default_factory=tuple, compare=False, repr=False)

    @decorator(**options)
    class Derived(Base):
        extra: int = 2

        def __post_init__(self):
            if self.extra < 0:
                raise ValueError("negative")

    return Base, Derived


def outcome(action, *arguments):
    try:
        return action(*arguments)
    except (TypeError, ValueError, AttributeError) as error:
        return type(error), str(error)


ACTIONS = {
    "repr": lambda base, derived: (repr(derived("a")), repr(base("a", 3))),
    "equal": lambda base, derived: (base("a") == base("a", parts=(1,)), base("a") == derived("a")),
    "unequal": lambda base, derived: derived("a") != derived("a", extra=3),
    "hash": lambda base, derived: len({base("a"), base("a"), derived("a"), derived("a", extra=3)}),
    "change": lambda base, derived: setattr(derived("a"), "size", 2),
    "missing argument": lambda base, derived: base(),
    "check": lambda base, derived: derived("a", extra=-1),
    "replace": lambda base, derived: dataclasses.asdict(dataclasses.replace(derived("a"), size=5)),
    "copy": lambda base, derived: dataclasses.astuple(copy.deepcopy(derived("a"))),
    "signature": lambda base, derived: (str(inspect.signature(derived)), base.__match_args__),
    "options": lambda base, derived: repr(derived.__dataclass_params__),
}


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_each_method_acts_the_same_at_its_first_use_and_later(options):
    for name, action in ACTIONS.items():
        ours, standard = classes(dataclass, options), classes(dataclasses.dataclass, options)
        for _ in range(2):
            assert outcome(action, *ours) == outcome(action, *standard), name


def test_a_method_that_the_class_defines_is_kept():
    @dataclass
    class Named:
        name: str

        def __repr__(self):
            return self.name

    assert repr(Named("own")) == "own"


def test_a_program_that_uses_the_library_gets_standard_classes():
    code = """
from unittest import mock
from importdiag.model.report import LedgerRow
with mock.patch.object(LedgerRow, "__init__", autospec=True, return_value=None) as made:
    row = LedgerRow("python", "code", 1)
made.assert_called_once_with(row, "python", "code", 1)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
