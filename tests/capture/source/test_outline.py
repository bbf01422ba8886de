"""An outline, once unfolded, is the tree that Python gives."""

import ast
import random
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from importdiag.capture.source.name_uses import Function
from importdiag.capture.source.outline import Outline
from importdiag.capture.source.parsing import parse, read_source


def shape(tree):
    return ast.dump(tree), [getattr(node, "lineno", 0) for node in ast.walk(tree)]


def assert_unfolds_to_the_whole(text):
    outline = Outline(text)
    for line in range(text.count("\n") + 2):
        outline.unfold_at(line)
    assert shape(outline.tree) == shape(parse(text))


LIBRARY = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-c]*.py"))


@pytest.mark.parametrize("path", random.Random(0).sample(LIBRARY, 5), ids=lambda path: path.name)
def test_real_files(path):
    assert_unfolds_to_the_whole(read_source(path))


PIECES = st.sampled_from([
    "import a", "", "# note:", "\f", "def f():\n    return 1", "def f(): pass  # so:",
    "async def f(\n    a,\n) -> int:  # why\n    await a\n\n# aside\n    return 2",
    "def f(a,\n      b):\n    def g():\n        yield\n    return g",
    "class A:\n    def f(self):\n        x()\n    y = 1",
    'def f():\n    """a\nimport b\n"""\n    c()',
    "def f():\n    x = [\n1]\n    y()",
    "def f():\n    x = 1 + \\\n2",
    "def f():\n\tx()",
    "def f():\n    x('\t')\n    def g():\n        y()",
    "def f():\n x()\n\f\n y()",
    'if x:\n    s = """\ndef f():\n    """\n    import b\n    t = """\n"""',
    "s = '\"\"\"'",
    "def f(a=lambda:\n    1):\n    x()",
    "@d\ndef f():\n    ''' \"\"\" '''",
])  # fmt: skip


@given(st.lists(PIECES, max_size=6))
def test_awkward_layouts(pieces):
    assert_unfolds_to_the_whole("\n".join(pieces))


def test_only_the_body_that_is_asked_for_is_parsed():
    outline = Outline("def f():\n    a()\n    b()\nclass A:\n    def g(self):\n        c()\n")
    assert outline.unfold_at(6).name == "g"
    functions = [node for node in ast.walk(outline.tree) if isinstance(node, Function)]
    assert [ast.unparse(function.body) for function in functions] == ["pass", "c()"]


def test_syntax_that_is_too_new_costs_only_its_function():
    outline = Outline("import a\ndef f():\n    a ?? b\na.g()\n")
    assert outline.unfold_at(3).body == []
    assert len(outline.tree.body) == 3
