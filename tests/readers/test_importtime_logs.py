"""`-X importtime` logs, in the forms in which people hand them over."""

import gzip
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import importdiag

HEADER = "import time: self [us] | cumulative | imported package"
trees = st.recursive(
    st.tuples(st.integers(20, 900_000), st.just([])),
    lambda inner: st.tuples(st.integers(20, 900_000), st.lists(inner, max_size=4)),
    max_leaves=25,
)
forests = st.lists(trees, min_size=1, max_size=4)


def log_of(forest, package="pkg"):
    """The rows, and for each name its parent, self time and total time."""
    rows, truth, numbers = [], {}, iter(range(10**6))

    def visit(tree, depth, parent):
        number = next(numbers)
        name = f"{package}._module_{number}" + ".with_a_long_name" * (number % 3)
        total = tree[0] + sum(visit(child, depth + 1, name) for child in tree[1])
        rows.append(f"import time: {tree[0]:9} | {total:10} | {'  ' * depth}{name}")
        truth[name] = (parent, tree[0] / 1000, total / 1000)
        return total

    for tree in forest:
        visit(tree, 0, None)
    return rows, truth


def load(content):
    if isinstance(content, list):
        content = "\n".join(content) + "\n"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return importdiag.load(path)


def answer(process):
    return {row.name: (row.parent, row.self_ms, row.total_ms) for row in process.imports}


def wrap(lines, width):
    return [line[at : at + width] for line in lines for at in range(0, len(line), width)]


def powershell(lines, width):
    """It wraps between words where it can, and reports the first line as an error."""
    block = [
        f"python : {lines[0]}",
        "At line:1 char:1",
        "    + CategoryInfo          : NotSpecified: (import time: se...mported package:String) []",
        " ",
    ]
    wrapped = []
    for line in block + lines[1:]:
        while len(line) > width:
            cut = line.rfind(" ", 0, width) + 1 or width
            wrapped.append(line[:cut])
            line = line[cut:]
        wrapped.append(line)
    return "\r\n".join([*wrapped, ""]).encode("utf-16")


def between(lines, extra):
    return [each for line in lines for each in (line, extra)]


FORMS = {
    "clean": lambda lines: lines,
    "crlf": lambda lines: "\r\n".join(lines),
    "utf-8 mark": lambda lines: "\n".join(lines).encode("utf-8-sig"),
    "utf-16 unmarked": lambda lines: "\n".join(lines).encode("utf-16-be"),
    "utf-32": lambda lines: "\n".join(lines).encode("utf-32"),
    "tail of utf-16": lambda lines: "\n".join(["", *lines, ""]).encode("utf-16-le")[1:],
    "utf-16 after other text": lambda lines: "\r\n".join(["警告", *lines]).encode("utf-16-le"),
    "utf-16 after a rule": lambda lines: "\r\n".join(["────", *lines]).encode("utf-16-le"),
    "stray NULs": lambda lines: "\n".join(["a\0b\0", *lines]).encode(),
    "latin-1": lambda lines: "\n".join(["déjà vu", *lines]).encode("latin-1"),
    "rotated": lambda lines: bytes(5001) + "\n".join(lines).encode(),
    "gzip": lambda lines: gzip.compress("\n".join(lines).encode()),
    "powershell": lambda lines: powershell(lines, 120),
    "narrow powershell": lambda lines: powershell(lines, 32),
    "terminal": lambda lines: wrap(lines, 80),
    "ci": lambda lines: [f"2025-03-01T10:00:{n % 60:02}.1234567Z {x}" for n, x in enumerate(lines)],
    "compose": lambda lines: [f"\x1b[36mweb-1  |\x1b[0m {line}" for line in lines],
    "docker json": lambda lines: [f'{{"log":"{line}\\n","stream":"stderr"}}' for line in lines],
    "colour": lambda lines: [f"\x1b[31m{line}\x1b[0m" for line in lines],
    "markdown": lambda lines: ["Slow:", "```", *(x.replace("_", "\\_") for x in lines), "```"],
    "quoted": lambda lines: [f"> {line}" for line in lines],
    "warnings": lambda lines: between(lines, "x.py:1: UserWarning: 1 | 2\n  warn(message)"),
    "mid-line": lambda lines: [f"loading 50%... {line}" for line in lines],
    "cached": lambda lines: between(lines, "import time: cached    | cached     |       os"),
    "first column cut": lambda lines: [line.removeprefix("import time:") for line in lines],
}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=settings().max_examples // 4)
@given(forests)
def test_every_form_gives_the_answer_of_the_clean_log(form, forest):
    rows, truth = log_of(forest)
    report = load(FORMS[form]([HEADER, *rows]))
    assert answer(report.main) == truth
    assert (report.status, len(report.processes)) == ("ok", 1)
    outermost = sum(total for parent, _, total in truth.values() if parent is None)
    assert report.wall_ms == report.ledger[0].ms == pytest.approx(outermost)
    assert "could not be read" not in " ".join(report.notes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_name_keeps_its_accents_whatever_the_log_starts_with(encoding):
    rows, truth = log_of([(50, [])], package="módulo")
    assert answer(load("\n".join(["Сборка", HEADER, *rows]).encode(encoding)).main) == truth


def is_in_order_of_time(rows):
    columns = zip(*(map(int, re.findall(r"(\d+) \|", row)) for row in rows), strict=True)
    return any(list(times) in (sorted(times), sorted(times)[::-1]) for times in columns)


@given(forests, st.data())
def test_a_tail_keeps_its_tree(forest, data):
    rows, truth = log_of(forest)
    kept = rows[data.draw(st.integers(0, len(rows) - 1)) :]
    # Rows that happen to be in order of time cannot be told from a log that someone sorted.
    assume(len(kept) < 6 or not is_in_order_of_time(kept))
    report = load(kept)
    found = answer(report.main)
    assert found == {name: truth[name] for name in (row.split()[-1] for row in kept)}
    lost_a_child = any(truth[name][0] in found for name in truth.keys() - found.keys())
    assert (report.status == "incomplete") == lost_a_child


@given(forests, st.data())
def test_a_cut_off_log_says_so(forest, data):
    rows, truth = log_of(forest)
    report = load([HEADER, *rows[: data.draw(st.integers(1, len(rows)))]])
    found = answer(report.main)
    is_inside = any(truth[name][0] and truth[name][0] not in found for name in found)
    assert (report.status == "incomplete") == is_inside
    assert all(parent in (None, truth[name][0]) for name, (parent, _, _) in found.items())


@given(forests, st.data())
def test_no_parent_is_invented_for_sorted_or_trimmed_rows(forest, data):
    # Equal times could add up by chance, which no reader could tell from the truth.
    rows, truth = log_of(distinct(forest, iter(range(200))))
    column = data.draw(st.sampled_from([0, 1, 2, None]))
    if column is None:
        rows = [row for row in rows if data.draw(st.booleans())] or rows
    else:
        rows.sort(key=lambda row: row.split("|")[column], reverse=data.draw(st.booleans()))
    found = answer(load([HEADER, *rows]).main)
    assert len(found) == len(rows)
    for name, (parent, own, total) in found.items():
        assert parent in (None, truth[name][0])
        assert (own, total) == truth[name][1:]


def distinct(forest, numbers):
    return [
        (1000 + 97 * (next(numbers) + 3) ** 4, distinct(children, numbers))
        for _, children in forest
    ]


@given(forests, forests, st.randoms())
def test_labelled_processes_are_told_apart(first, second, random):
    logs = {"web-1  | ": log_of(first, "web"), "[rank1]:": log_of(second, "worker")}
    queues = [[label + row for row in [HEADER, *rows]] for label, (rows, _) in logs.items()]
    lines = [queues[0].pop(0)]
    while queues := [queue for queue in queues if queue]:
        lines.append(random.choice(queues).pop(0))
    assert list(map(answer, load(lines).processes)) == [truth for _, truth in logs.values()]


@given(st.lists(st.text(max_size=12) | st.sampled_from(["import time:", " | ", "7", "\n", "x"])))
def test_any_text_gives_a_report_or_a_reason(pieces):
    try:
        assert load("".join(pieces)).main.imports
    except importdiag.InputError as error:
        assert "\n" not in str(error)


def real_log(python, code, folder=None):
    command = [python, "-X", "importtime", "-c", code]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder).stderr


def test_each_interpreters_log_is_a_whole_tree(any_stage):
    log = real_log(any_stage.python, "import json, email.message")
    result = any_stage.tool("show", "-", "--why", "json.decoder", input=log)
    report = load(log)
    assert (result.code, report.status, len(report.notes)) == (0, "ok", 1)
    assert len(report.main.imports) == log.count("\n") - 1
    assert answer(report.main)["json.scanner"][0] == "json.decoder"


def test_a_child_in_the_middle_of_an_import_does_not_break_its_parents_tree(stage):
    stage.write(
        "outer.py",
        """
        import subprocess, sys
        subprocess.run([sys.executable, "-X", "importtime", "-c", "import csv"])
        import colorsys
        """,
    )
    main, child = load(real_log(stage.python, "import outer", stage.folder)).processes
    assert answer(main)["subprocess"][0] == answer(main)["colorsys"][0] == "outer"
    assert "csv" in answer(child).keys() - answer(main).keys()


@pytest.mark.live
def test_a_traceback_at_the_end_is_the_error():
    report = load(real_log(sys.executable, "import json, absent"))
    assert (report.status, report.error.type) == ("failed", "ModuleNotFoundError")


@pytest.mark.live
def test_a_sorted_or_collapsed_real_log_has_no_tree():
    log = real_log(sys.executable, "import asyncio")
    rows, whole = log.splitlines()[1:], load(log)
    for damaged in (sorted(rows, key=lambda row: row.split("|")[1]), re.sub(" +", " ", log)):
        report = load(damaged)
        assert not any(row.parent for row in report.main.imports)
        assert "no tree" in report.notes[0]
        assert report.wall_ms == pytest.approx(whole.wall_ms, rel=0.05)


def test_a_heavy_dependency_is_blamed_on_its_importer():
    rows = [
        "import time:     90000 |      90000 |       big.core",
        "import time:       100 |      90100 |     big",
        "import time:       100 |      90200 |   app.plot",
        "import time:     50000 |     140200 | app",
    ]
    (finding,) = load([HEADER, *rows]).findings
    assert (finding.kind, finding.module, finding.subject) == ("heavy-import", "app.plot", "big")
    assert (finding.ms, finding.count) == (90.1, 2)
    assert finding.title == "app.plot imports big (2 modules)"
    assert finding.advice.startswith("Try importing big on first use.")


def test_a_row_that_is_cut_in_two_ends_the_log():
    report = load([HEADER, "import time:        10 |         10 | a", "import time:    12 |  "])
    assert (report.status, len(report.main.imports)) == ("incomplete", 1)


def rows_of(*modules):
    """From (depth, name, self time in ms), in the log's order."""
    rows, waiting = [HEADER], {}
    for depth, name, own in modules:
        total = own + waiting.pop(depth + 1, 0)
        waiting[depth] = waiting.get(depth, 0) + total
        rows.append(f"import time: {1000 * own:9} | {1000 * total:10} | {'  ' * depth}{name}")
    return rows


SELF_TIMES = {
    "the program's own module": (
        [(1, "app.models", 3000), (0, "app", 5)],
        [("python-hotspot", "app.models", 3000)],
    ),
    "the only module": ([(0, "app", 80)], [("python-hotspot", "app", 80)]),
    "most of a dependency": (
        [(2, "big.core", 3000), (1, "big", 90), (0, "app", 5)],
        [("python-hotspot", "big.core", 3000)],
    ),
    "a part of a dependency": (
        [
            (2, "big.core", 200),
            *[(2, f"big.m{n}", 60) for n in range(5)],
            (1, "big", 1),
            (0, "app", 5),
        ],
        [("heavy-import", "big", 301), ("python-hotspot", "big.core", 200)],
    ),
    "beneath a site hook": (
        [(2, "agent", 3000), (1, "sitecustomize", 200), (0, "site", 5), (0, "app", 5)],
        [("site-hook", "sitecustomize", 3200)],
    ),
    "the parent's row is cut off": (
        [(0, "os", 1), (3, "deep", 900)],
        [("python-hotspot", "deep", 900)],
    ),
    "a small import from a cold disk": ([(0, "site", 30), (0, "_ssl", 45), (0, "app", 5)], []),
}


@pytest.mark.parametrize("case", SELF_TIMES)
def test_much_self_time_is_a_finding_and_is_in_no_other(case):
    modules, expected = SELF_TIMES[case]
    findings = load(rows_of(*modules)).findings
    assert [(finding.kind, finding.subject, finding.ms) for finding in findings] == expected
    assert {finding.side for finding in findings} <= {"system"}


@pytest.mark.parametrize(
    ("name", "command"),
    [("app.db", "importdiag run app.db"), ("site", "importdiag -c pass"), ("a;b", None)],
)
def test_a_slow_modules_advice_ends_with_the_command_that_shows_its_cause(name, command):
    (finding,) = load(rows_of((0, name, 3000))).findings
    assert finding.command == command
    assert finding.advice.endswith(command or "first use.")


WITHOUT_CAUSES = {
    "importtime": "\n".join(rows_of((1, "big", 50), (0, "app", 5))),
    "importtime, with no room for tables": "\n".join(
        [
            *rows_of(*[(1, "long_name" * 50 + str(n), 50) for n in range(9)], (0, "app", 5)),
            "Traceback (most recent call last):",
            "KeyError: " + "word " * 110,
        ]
    ),
    "strace -c": (
        "% time     seconds  usecs/call     calls    errors syscall\n"
        "100.00    0.000100          10        10         2 openat\n"
    ),
    "strace without times": 'openat(AT_FDCWD, "a", O_RDONLY) = 3\n',
    "strace without durations": "10:00:00.1 getpid() = 3\n10:00:01.1 getpid() = 3\n",
}


@pytest.mark.parametrize("kind", WITHOUT_CAUSES)
def test_a_log_that_tells_no_cause_has_no_table_of_causes(tool, tmp_path, kind):
    (tmp_path / "log").write_text(WITHOUT_CAUSES[kind])
    screen = tool("show", "log", "--all", "--markdown", "md", "--html", "html").out
    page = (tmp_path / "html").read_text().partition("<body>")[2].partition("<script")[0]
    for output in (screen, (tmp_path / "md").read_text(), page):
        assert "unattributed" not in output and "Where the time went" not in output
        assert "Slowest packages" in output or kind != "importtime"
    assert {row.cause for row in importdiag.load(tmp_path / "log").ledger} <= {"unattributed"}


def test_a_log_that_tells_a_cause_keeps_its_table(tool, tmp_path):
    (tmp_path / "log").write_text("10:00:00.1 pause() = 0 <1.0>\n10:00:02.1 getpid() = 3 <0.0>\n")
    assert re.search(r"unattributed +1.00 s +50%", tool("show", "log", "--all").out)
