"""Naming native functions from a library's own tables."""

import random
import subprocess

import pytest

from importdiag.capture.host.symbols import function_names, readable

SOURCE = """
static int hidden(int n) { return n * 3; }
int shown(int n) { return hidden(n) + 1; }
int __shown_alias(int) __attribute__((alias("shown")));
"""


@pytest.fixture
def library(tmp_path):
    path = tmp_path / "libnames.so"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return path


def offsets_by_nm(library):
    listing = subprocess.check_output(["nm", "--defined-only", library], text=True)
    return {name: int(offset, 16) for offset, _, name in map(str.split, listing.splitlines())}


def test_functions_are_named_as_nm_names_them(library):
    at = offsets_by_nm(library)
    wanted = [at["hidden"], at["shown"] + 1, 1 << 40]
    assert function_names(str(library), wanted) == {wanted[0]: "hidden", wanted[1]: "shown"}
    subprocess.run(["strip", library], check=True)
    assert function_names(str(library), wanted) == {wanted[1]: "shown"}


def test_a_damaged_library_costs_names_and_nothing_else(library):
    whole, shown, chance = library.read_bytes(), offsets_by_nm(library)["shown"], random.Random(0)
    answers = []
    for _ in range(300):
        damaged = bytearray(whole[: chance.choice([len(whole), chance.randrange(len(whole))])])
        # The file's header comes first, and the sections' headers last.
        for place in chance.choices(range(-2000, 64), k=20) if len(damaged) > 2000 else ():
            damaged[place] = chance.randrange(256)
        library.write_bytes(damaged)
        answers.append(function_names(str(library), [shown]))
    assert {} in answers and {shown: "shown"} in answers


@pytest.mark.parametrize(
    ("mangled", "name"),
    [
        ("_ZN3c1010Dispatcher9singletonEv", "c10::Dispatcher::singleton"),
        ("_ZN2at12_GLOBAL__N_14initIiEEvT_", "at::init"),
        ("_ZNKSt6vectorIiSaIiEEixEm", "std::vector::operator[]"),
        ("_ZN1AltERKS_", "A::operator<"),
        ("_ZN1AclEv", "A::operator()"),
        ("_Znwm", "operator new"),
        ("_Znot_mangled", "_Znot_mangled"),
        ("nftw", "nftw"),
    ],
)
def test_cpp_names_are_made_readable(mangled, name):
    assert readable(mangled) == name
