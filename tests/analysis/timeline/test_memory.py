"""What is made of the readings of the resident set, and what is said of it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_runs import MadeUpRun, screen_of

from importdiag.check.budget import budget_from
from importdiag.check.exact_rules import check_exact_rules
from importdiag.check.problems import Explainer
from importdiag.diff.comparing import compare
from importdiag.diff.sections import sections
from importdiag.model.recording import MemoryUse, Worker
from importdiag.output import markdown
from importdiag.output.terminal.imports import tree_lines


def program(table_mb=80, is_read=True, **facts):
    run = MadeUpRun(script="/src/main.py", **facts)
    allocates = run.allocates if is_read else lambda *sizes: None
    allocates(5, 4)
    with run.importing("app", line=3):
        run.computes(100)
        with run.importing("tables", line=7, origin="/venv/lib/python3.11/site-packages/tables.py"):
            run.computes(0.5)
            allocates(table_mb, 20)
        allocates(1)
    with run.importing("small", line=4):
        run.computes(100)
    return run


def test_an_import_has_its_own_growth_and_a_line_that_of_what_it_brought():
    result = program().analysed()
    sizes = {row.name: (row.memory_mb, row.private_mb) for row in result.report.main.imports}
    assert sizes == {"app": (1, 1), "tables": (100, 80), "small": (0, 0)}
    (line,) = (it for it in result.report.main.lines if it.line == 7)
    assert (line.memory_mb, [it.memory_mb for it in line.imports]) == (100, [100])
    assert result.report.main.private_mb == 86


@given(st.lists(st.tuples(st.integers(-3, 50), st.booleans()), max_size=12))
def test_the_imports_add_up_to_the_growth_however_they_nest(steps):
    run = MadeUpRun()
    run.allocates(50, 1)

    def import_from(position):
        for at, (mb, has_children) in list(enumerate(steps))[position:]:
            with run.importing(f"m{at}"):
                run.allocates(mb)
                if has_children:
                    return import_from(at + 1)

    import_from(0)
    rows = run.analysed().report.main.imports
    assert [row.memory_mb for row in rows] == [mb for mb, _ in steps]


def test_memory_is_on_the_screen_only_where_it_is_large():
    large, small = program().analysed(), program(table_mb=1).analysed()
    sentence = "Memory: imports add 101 MB (tables 100 MB); the process has 86 MB private."
    assert sentence in large.out and sentence in markdown.render(large.report)
    everything = screen_of(large.report, everything=True)
    assert "app.py:7" in everything and "loads 1 module, adds 100 MB" in everything
    assert "MB" not in small.out
    assert "imports add 22 MB" in screen_of(small.report, everything=True)


def test_the_tree_has_an_import_that_is_quick_but_large():
    rows = [it.plain.split() for it in tree_lines(program().analysed().report.main, 80, None)]
    assert [row[4:6] for row in rows if row[-1] in ("app", "tables")] == [
        ["101", "MB"],
        ["100", "MB"],
    ]


def test_memory_that_was_not_read_is_null_and_its_budget_is_not_checked():
    report = program(is_read=False).analysed().report
    assert {row.memory_mb for row in (*report.main.imports, *report.main.lines)} == {None}
    assert report.main.private_mb is None
    assert "MB" not in screen_of(report, everything=True)
    budget = budget_from({"module": "app", "max_memory_mb": 1})
    (rule,) = check_exact_rules(budget, report, Explainer("/src"))
    assert rule.verdict == "unchecked"
    assert not compare(report, program().analysed().report).memory


def test_a_kernel_that_counts_no_page_as_a_files_gives_no_private_memory():
    run = MadeUpRun()
    run.allocates(9)
    with run.importing("tables"):
        run.allocates(80)
    main = run.analysed().report.main
    assert (main.imports[0].memory_mb, main.imports[0].private_mb, main.private_mb) == (
        80,
        None,
        None,
    )


def test_an_import_that_was_killed_has_what_the_watcher_saw_last():
    run = MadeUpRun()
    run.allocates(5, 4)
    with run.importing("greedy"):
        run.computes(100)
        run.process.memory_last_seen = MemoryUse(run.now - 5, 0, 909 * 2**20, 905 * 2**20)
    main = run.analysed("crashed").report.main
    assert main.imports[0].memory_mb == 900


@pytest.mark.parametrize(("limit", "verdict"), [(101, "pass"), (100.5, "fail")])
def test_the_budget_names_the_line_that_brings_the_memory(limit, verdict):
    budget = budget_from({"module": "app", "max_memory_mb": limit})
    (rule,) = check_exact_rules(budget, program().analysed().report, Explainer("/src"))
    assert (rule.verdict, rule.measured) == (verdict, 101)
    told = [(it.cause, it.file, it.line) for it in rule.problems]
    assert told == [("tables adds 100 MB", "/src/app.py", 7)] * (verdict == "fail")


def test_diff_lists_the_packages_whose_memory_changed():
    old, same, new = (program(mb).analysed().report for mb in (80, 81, 200))
    assert not compare(old, same).memory
    (section,) = (it for it in sections(compare(old, new), False) if it.headings[0] == "Memory")
    assert section.rows == [
        ["all imports", "101 MB", "221 MB", "+120 MB"],
        ["private, all processes", "86 MB", "206 MB", "+120 MB"],
        ["tables", "100 MB", "220 MB", "+120 MB"],
    ]


def test_a_repeated_import_counts_only_the_memory_that_workers_cannot_share():
    run = MadeUpRun()
    workers = [run.starts("python", worker=Worker("Process", "job.work", n)) for n in range(3)]
    for process in (run, *workers):
        process.starts_up(10)
        process.allocates(5, 4)
        with process.importing("heavy"), process.importing("heavy_part"):
            process.computes(150)
            process.allocates(60, of_files_mb=400)
    result = run.analysed()
    finding = result.finding("repeated-import")
    assert finding.title == "heavy is imported again by 3 processes, 150 ms and 60 MB each"
    assert finding.memory_mb == 180
    assert result.out.count(" 65 MB  ") == 3
