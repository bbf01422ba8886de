"""The breakdown: rows that add up, and that load does not change."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_projects import MadeUpProject
from made_up_runs import STANDARD, MadeUpRun, frame, screen_of
from stage import FIXTURES

import importdiag
from importdiag.model.json_forms.report_json import to_json
from importdiag.model.report import WAITING_FOR_A_CPU

SITE = "/venv/lib/python3.11/site-packages"
PACKAGES = ("app", "lib", "other")
times = st.sampled_from([1, 5, 30, 200])
calls = st.lists(
    st.sampled_from(
        [
            frame("/src/helpers.py", "help", 3),
            frame(f"{SITE}/lib/core.py", "work", 7),
            frame(f"{STANDARD}/re/__init__.py", "compile"),
        ]
    ),
    max_size=3,
)
work = st.tuples(st.sampled_from(["computes", "computes", "sleeps", "collects"]), times, calls)
programs = st.lists(
    st.recursive(
        work,
        lambda steps: st.tuples(st.sampled_from(PACKAGES), st.lists(steps, max_size=4), calls),
        max_leaves=12,
    ),
    min_size=1,
    max_size=4,
)


def play(run, steps, queued_ms=0):
    for line, (what, detail, python) in enumerate(steps, 1):
        if what in PACKAGES:
            name = f"{what}.m{len(run.process.spans)}"
            origin = f"{'/src' if what == 'app' else SITE}/{name.replace('.', '/')}.py"
            with run.importing(name, line, python, origin=origin):
                play(run, detail, queued_ms)
        elif what == "collects":
            with run.phase("gc", "0"):
                run.computes(detail, is_sampled=False)
        else:
            getattr(run, what)(detail, line, python=python)
        if queued_ms:
            run.waits_for_a_cpu(queued_ms * line)
    return run


def rows_of(report):
    return {row.name: round(row.ms) for row in report.main.breakdown if round(row.ms)}


def assert_adds_up(process):
    rows = process.breakdown
    assert sum(row.ms for row in rows) == pytest.approx(process.wall_ms, abs=0.05)
    assert len({row.name for row in rows}) == len(rows)
    assert [row.ms for row in rows] == sorted((row.ms for row in rows), reverse=True)
    for row in rows:
        assert sum(cell.ms for cell in row.ledger) == pytest.approx(row.ms, abs=0.05)


@given(programs)
def test_the_rows_add_up_and_fit_the_screen(steps):
    result = play(MadeUpRun(), steps).analysed()
    assert_adds_up(result.report.main)
    lines = result.out.splitlines()
    assert len(lines) < 30 and max(map(len, lines)) <= 80


@given(programs)
def test_a_busy_machine_changes_no_row(steps):
    idle, busy = (rows_of(play(MadeUpRun(), steps, ms).analysed().report) for ms in (0, 40))
    assert busy.pop(WAITING_FOR_A_CPU) >= 40 and busy == idle


@given(programs)
def test_a_report_without_rows_gets_ones_that_add_up(tmp_path_factory, steps):
    document = json.loads(to_json(play(MadeUpRun(), steps).analysed().report))
    for name in ("breakdown", "opened", "included"):
        del document["processes"][0][name]
    path = tmp_path_factory.getbasetemp() / "without_rows.json"
    path.write_text(json.dumps(document))
    assert_adds_up(importdiag.load(path).main)


@pytest.mark.parametrize("name", ["schema-1.json", "bundle-schema-1.zip"])
def test_a_released_report_is_shown_with_rows(name):
    report = importdiag.load(FIXTURES / "reports" / name)
    for process in report.processes:
        assert_adds_up(process)
    largest = report.findings[0]
    assert report.main.findings[report.main.breakdown[0].finding_index].title == largest.title
    assert largest.title[:30] in screen_of(report).splitlines()[3]


def test_recordings_of_torch_have_the_same_rows():
    """Two were made on an idle machine and one beside four busy processes, from one release."""
    shares = []
    for path in sorted(FIXTURES.glob("recordings/torch-again-*.gz")):
        report = importdiag.load(path)
        assert_adds_up(report.main)
        rows = {row.name: row.ms for row in report.main.breakdown if not row.aside}
        shares.append({name: ms / sum(rows.values()) for name, ms in rows.items()})
        assert all(name in screen_of(report) for name in rows)
    assert len(shares) == 3 and {"torch._C", "torch._meta_registrations"} <= shares[0].keys()
    for other in shares[1:]:
        assert other == pytest.approx(shares[0], abs=0.06)


def imports_parts(run, package, **times):
    for line, (part, ms) in enumerate(times.items(), 1):
        with run.importing(f"{package}.{part}", line):
            for number in range(ms // 5):
                with run.importing(f"{package}.{part}.m{number}"):
                    run.computes(5)


def test_a_row_with_over_half_is_opened_down_to_where_it_fans_out():
    run = MadeUpRun()
    with run.importing("app"):
        with run.importing("app.core", line=4), run.importing("app.core.api", line=9):
            imports_parts(run, "app.core.api", a=90, b=80, c=70)
        imports_parts(run, "app", extra=60)
    result = run.analysed()
    assert rows_of(result.report) == {
        "app.core.api.a": 90, "app.core.api.b": 80, "app.core.api.c": 70, "app.extra": 60,
    }  # fmt: skip
    assert "80% is beneath /src/app.py:4 → /src/app/core.py:9 app.core.api" in result.out


def test_a_package_of_many_small_modules_is_one_row(tmp_path):
    run = MadeUpProject(tmp_path)
    with run.own_module("app", "import big"):
        run.imports_heavy("big", 500)
    assert rows_of(run.analysed().report) == {"big": 500}


def test_a_dependency_and_a_cause_are_rows_wherever_they_lie(tmp_path):
    run = MadeUpProject(tmp_path)
    with run.own_module("app"):
        imports_parts(run, "app", first=90, second=85)
        with run.own_module("app.third"), run.own_module("app.third.deep"):
            run.imports_heavy("big", 60, line=3)
            run.sleeps(40, line=4)
    rows = {row.name: row for row in run.analysed().report.main.breakdown}
    assert (round(rows["big"].ms), rows["big"].line) == (60, 3)
    assert (rows["wait"].ms, rows["wait"].line, rows["wait"].is_cause) == (40, 4, True)


def test_only_the_costliest_parts_are_rows_and_the_rest_is_one():
    run = MadeUpRun()
    with run.importing("app"):
        imports_parts(run, "app", a=90, b=85, c=80, d=75, e=70, f=20, g=15, h=10)
    rows = rows_of(run.analysed().report)
    assert list(rows) == ["app.a", "app.b", "app.c", "app.d", "app.e", "the rest of the program"]
    assert rows["the rest of the program"] == 45


def test_the_exit_and_a_busy_machine_are_aside_but_a_wait_at_exit_is_a_row():
    run = MadeUpRun()
    with run.importing("app"):
        run.computes(100)
        run.waits_for_a_cpu(900)
    run.finishes()
    run.computes(30, is_sampled=False)
    run.blocks(200, "socket", "recvfrom", "10.0.0.1:80", python=[frame("/src/app.py", "bye")])
    result = run.analysed()
    aside = [(row.name, row.ms) for row in result.report.main.breakdown if row.aside]
    assert aside == [(WAITING_FOR_A_CPU, 900), ("network", 200), ("exit", 30)]
    assert "10.0.0.1:80" in result.out.splitlines()[2] and "Aside: exit 30 ms" in result.out
    assert result.out.count("CPU") == 1 and "leave out 900 ms" in result.out


def test_work_that_cuts_across_rows_is_included_above():
    run, making = MadeUpRun(), [frame(f"{STANDARD}/dataclasses.py", "dataclass")]
    with run.importing("app", origin=f"{SITE}/app/__init__.py"):
        for name in "abcde":
            with run.importing(f"app.{name}", origin=f"{SITE}/app/{name}.py"):
                run.computes(15, python=making)
                run.computes(50, is_sampled=False)
    result = run.analysed()
    assert rows_of(result.report) == {f"app.{name}": 65 for name in "abcde"}
    assert "Included above: dataclasses 75 ms" in result.out
