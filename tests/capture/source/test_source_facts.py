"""What is read from source files."""

import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_runs import MadeUpRun

from importdiag.capture.host.distributions import release_of
from importdiag.capture.source.answers import SourceReader
from importdiag.model.target import Target


def reader_of(code=None):
    recording = MadeUpRun().recording()
    recording.launched, recording.target = time.perf_counter_ns(), Target(code=code)
    return SourceReader(recording)


def facts_of(code, line):
    return reader_of(code).line("<string>", line)


def calls_in(path, line, reader=None):
    facts = (reader or reader_of()).line(str(path), line)
    return facts and facts.calls


@pytest.mark.parametrize(
    ("code", "calls", "is_in_loop"),
    [
        ("import numpy as np\nnp.load('secret')", ("numpy.load",), False),
        ("from lark import Lark\nx = [Lark(g) for g in y]", ("lark.Lark",), True),
        ("import a\nx = [g for g in a.all()]", ("a.all",), False),
        ("for x in y:\n    f(g(x))", ("f", "g"), True),
        ("import a\nfor x in a.all():\n    pass", ("a.all",), False),
        ("import a\n@a.jit('i8')\ndef f(): pass", ("a.jit",), False),
        ("from m import Model\nclass A(Model): pass", ("m.Model",), False),
        ("import a\n'secret'.join(x)", (".join",), False),
        ("import a\nx = 1 + 2", (), False),
    ],
)
def test_a_line_gives_the_names_that_it_calls_and_no_other_text(code, calls, is_in_loop):
    facts = facts_of(code, 2)
    assert (facts.calls, facts.is_in_loop) == (calls, is_in_loop)


def test_a_name_that_another_function_imports_as_a_global_is_known():
    code = "def load():\n    global np\n    import numpy as np\ndef run():\n    np.load('a')\n"
    assert facts_of(code, 5).calls == ("numpy.load",)


@pytest.mark.parametrize(
    ("rest", "kind", "line"),
    [
        ("x = np.pi\nclass A(np.ndarray): pass", "base-class", 3),
        ("class A:\n    @np.vectorize\n    def f(): pass", "decorator", 3),
        ("x = np.zeros(3)", "statement", 2),
        ("def f(x=np.pi): pass", "statement", 2),
        ("try:\n    x: int = np.pi\nfinally:\n    pass", "statement", 3),
        ("if np.ok:\n    pass", "statement", 2),
        ("if x:\n    np.run()", "later", 1),
        ("try:\n    pass\nexcept OSError:\n    np.run()", "later", 1),
        ("x = y or np.pi, lambda: np.e", "later", 1),
        ("def f():\n    return np.pi", "later", 1),
        ("def f(x: np.ndarray): pass", "annotation", 1),
    ],
)
def test_an_import_is_needed_at_once_only_if_the_body_is_sure_to_use_it(rest, kind, line):
    use = facts_of(f"import os, numpy as np\n{rest}", 1).use_of("numpy")
    assert (use.kind, use.line) == (kind, line)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf# \xc3\xa9\r\nimport a\r\na.f()\r\n",
        b"# coding: latin-1\nimport a  # \xe9\na.f()",
        b"#\rimport a\ra.f()\r",
        b"\x0c\nlazy import a\na.f()\n",
    ],
)
def test_a_file_is_read_as_python_reads_it(tmp_path, content):
    (tmp_path / "m.py").write_bytes(content)
    assert calls_in(tmp_path / "m.py", 3) == ("a.f",)


@pytest.mark.parametrize(
    "content",
    [b"f(", b"f()\0", b"f('\xff')", b"f()" + b"+f()" * 5000, b"f()\n#" + b" " * 2**20],
    ids=["syntax", "nul", "encoding", "nested", "huge"],
)
def test_a_file_that_cannot_be_parsed_gives_nothing(tmp_path, content):
    (tmp_path / "m.py").write_bytes(content)
    assert calls_in(tmp_path / "m.py", 1) is None


def test_a_missing_file_a_pipe_and_a_changed_file_give_nothing(tmp_path):
    reader, path = reader_of(), tmp_path / "m.py"
    os.mkfifo(tmp_path / "pipe.py")
    path.write_text("f()")
    os.utime(path, ns=(0, time.time_ns()))
    for name in ("missing.py", "pipe.py", "m.py"):
        assert calls_in(tmp_path / name, 1, reader) is None
    os.utime(path, (0, time.time() + 3600))
    assert calls_in(path, 1) == ("f",)


PIECES = st.sampled_from([
    "import a", "from . import b as c", "x = a.f('s')", "(c[1].g)(f'{a.h()}')", "@a.d(1)", "",
    "def f(q=a.k()): return [z() for z in q]", "class A(c.B, k=1): pass", "f()", "(lambda: 1)()",
])  # fmt: skip


@given(st.lists(PIECES, max_size=8), st.integers(0, 9))
def test_nothing_but_dotted_names_comes_out(pieces, line):
    facts = facts_of("\n".join(pieces), line)
    for name in facts.calls if facts else ():
        assert all(part.isidentifier() for part in name.removeprefix(".").split("."))


def test_a_file_of_a_namespace_belongs_to_the_distribution_that_lists_it(tmp_path):
    site = tmp_path / "site-packages"
    for name, listed in (("google-3.0", "google/search.py"), ("protobuf-5.1", "google/pb/a.py")):
        (site / f"{name}.dist-info").mkdir(parents=True)
        (site / f"{name}.dist-info/RECORD").write_text(f"{listed},,\n")
    assert release_of(f"{site}/google/pb/a.py") == ("protobuf", "5.1")
    assert release_of(f"{site}/stray.py") is None


@pytest.mark.parametrize(
    ("header", "body", "is_checking"),
    [
        ("for _ in range(10)", "pass", False),
        ("while True", "pass", False),
        ("while tries < 10", "tries += 1", False),
        ("while time.monotonic() < end", "pass", False),
        ("while not ready", "pass", True),
        ("while thread.is_alive()", "pass", True),
        ("for _ in range(10)", "if ready: break", True),
        ("for _ in attempts()", "pass", True),
    ],
)
def test_a_loop_is_fixed_if_only_a_count_or_the_clock_ends_it(header, body, is_checking):
    (loop,) = facts_of(f"{header}:\n    sleep(1)\n    {body}", 2).loops
    assert loop == (1, 3, is_checking, header.startswith("for"))
