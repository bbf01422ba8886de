"""What counts as a different output, and the search for the edits to blame."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from importdiag.containment.upper import Write
from importdiag.fixes.change import Edit
from importdiag.fixes.source import Sources
from importdiag.whatif.behaviour import Failure
from importdiag.whatif.comparing.moved_lines import MovedLines
from importdiag.whatif.comparing.outputs import difference, only_lost
from importdiag.whatif.comparing.written import other_writes
from importdiag.whatif.narrowing import Bisection

TIMED = ["v1\npid 12 took 0.31 s", "v1\npid 13 took 0.29 s"]


@pytest.mark.parametrize(
    ("plain", "changed", "how"),
    [
        (["tasks: 3"] * 2, "tasks: 0", 'it lacks "tasks: 3"'),
        (["== 1 passed in 0.90s =="] * 2, "=== 1 passed in 0.1s ===", None),
        (["== 2 passed in 0.90s =="] * 2, "== 1 passed in 0.90s ==", "it lacks"),
        (["a"] * 2, "a\nb", 'it adds "b"'),
        (["a\nb"] * 2, "b\na", "its lines come in another order"),
        (["a\nb\nc", "b\na\nc"], "c\nb\na", None),
        (TIMED, "v1\npid 99 took 0.02 s", None),
        (TIMED, "v2\npid 99 took 0.02 s", 'it lacks "v1"'),
        (TIMED, "v1\npid 99 failed", 'it has "pid 99 failed" for "pid 12 took 0.31 s"'),
        (TIMED, "v1", 'it lacks a line like "pid 12 took 0.31 s"'),
        (["at 1: 3 tasks", "at 2: 3 tasks"], "at 3: 0 tasks", "it has"),
        (['{"t":1,"tasks":3}', '{"t":2,"tasks":3}'], '{"t":3,"tasks":0}', "it has"),
        (
            ["at 2026-01-01 10:59:58 ok", "at 2026-01-01 10:59:59 ok"],
            "at 2026-01-01 11:00:00 ok",
            None,
        ),
        (["in /tmp/tmpab_1c", "in /tmp/tmp9x"], "in /tmp/tmp_q_", None),
        (["a 1\nb 2", "b 3\na 4"], "a 5\nb 6", None),
        (["go\nretry", "go"], "go\nretry\nretry", None),
    ],
)
def test_only_what_plain_runs_agree_on_must_stay(plain, changed, how):
    found = difference(plain, changed)
    assert found is None if how is None else found.startswith(how)


def test_a_server_may_be_stopped_a_line_sooner():
    assert difference(["a\nb"] * 2, "a", is_cut_off=True) is None
    assert difference(["a\nb"] * 2, "c", is_cut_off=True)


@given(st.lists(st.text("ab 1\n", max_size=12), min_size=1, max_size=3))
def test_a_plain_output_never_differs_and_a_lost_line_always_does(plain):
    assert all(difference(plain, each) is None for each in plain)
    assert difference([f"steady\n{each}" for each in plain], plain[0])


@given(st.integers(1, 40), st.sets(st.integers(0, 39), min_size=1, max_size=3))
def test_bisection_finds_exactly_the_edits_to_blame_in_few_runs(count, bad):
    tried = []

    def fails(items):
        tried.append(items)
        return Failure("no") if bad.intersection(items) else None

    bisection = Bisection(fails, lambda: True)
    bisection.sift(range(count))
    assert bisection.kept == [item for item in range(count) if item not in bad]
    assert {item for item, _ in bisection.broken} == bad.intersection(range(count))
    assert len(tried) <= 1 + 2 * len(bad) * count.bit_length()


@pytest.mark.parametrize(
    ("plain", "changed", "is_same"),
    [
        ("main:10 starting", "main:9 starting", True),
        ("{} (cli:10) go\n{} (cli:11) go", "{} (cli:9) go\n{} (cli:10) go", True),
        ("[  10] go", "[   9] go", True),
        ("main:3 printed", "main:2 printed", True),
        ("main:10 starting", "main:8 starting", False),
        ("main:10 starting", "main:9 stopping", False),
        ("plugins: 3", "plugins: 2", False),
    ],
)
def test_a_line_number_may_follow_its_line(tmp_path, plain, changed, is_same):
    rows = ["import a", *(f"print({it})" for it in range(8)), "log.info(1)", "log.info(2)"]
    (file := tmp_path / "cli.py").write_text("\n".join(rows))
    moved = MovedLines([Edit(str(file), 0, len("import a\n"), "")], Sources())
    runs, text = [plain.format(it, it) for it in (0.5, 0.6)], changed.format(0.7, 0.8)
    assert difference(runs, text) and (not difference(runs, text, moved=moved)) == is_same
    *before, after = ({"/log": Write("text", it)} for it in (*runs, text))
    assert (not other_writes(before, after, False, moved)) == is_same


@pytest.mark.parametrize(
    ("changed", "lost"),
    [("pid 9\nend", '"at 1 old"'), ("", '"at 1 old"'), ("pid 9\nend\nnew", None), ("end 2", None)],
)
def test_lost_lines_are_told_from_other_differences(changed, lost):
    assert only_lost(["at 1 old\npid 5\nend", "at 2 old\npid 6\nend"], changed) == lost
