"""The way goes on into a dependency, and the advice rests on what was seen there."""

import re
from contextlib import contextmanager

import pytest
from made_up_projects import MadeUpProject
from made_up_runs import STANDARD, frame, screen_of

from importdiag.model.json_forms.report_json import to_json
from importdiag.model.recording import FileOpen
from importdiag.model.stack import NO_STACK
from importdiag.model.target import Target
from importdiag.sharing.redaction import Redaction

LOAD = frame(f"{STANDARD}/importlib/metadata/__init__.py", "load")


@pytest.fixture
def run(tmp_path):
    return MadeUpProject(tmp_path)


def script(run, text):
    run.process.script = run._files[0] = run.write("main.py", text)


@contextmanager
def installed(run, name, text="", **details):
    with run.importing(
        name, origin=run.write(f"{name.replace('.', '/')}.py", text, run.site), **details
    ):
        yield


def place_of(finding):
    return "/".join(finding.fix_file.split("/")[-2:]), finding.fix_line


def test_a_loop_beneath_the_programs_call_is_the_dependencys(run):
    script(run, "import runner\nrunner.main()")
    file = run.install(
        "runner",
        "def main():\n  for a in x:\n    add(a)\ndef add(a):\n  for b in x:\n    tree.has(b)",
    )
    calls = [frame(run.install("tree"), "has"), frame(file, "add", 6), frame(file, "main", 3)]
    run.computes(300, 2, calls)
    finding = run.analysed().finding("python-hotspot")
    assert (place_of(finding), finding.distribution) == (("runner/__init__.py", 6), "runner")
    assert "in a loop inside another at runner/__init__.py:3" in finding.advice
    assert [step.call for step in finding.way if step.call] == ["runner.main", "tree.has"]


def test_a_call_whose_work_fans_out_stays_the_callers(run):
    script(run, "import lib\nlib.build()")
    file = run.install("lib")
    for number in range(10):
        run.computes(30, 2, [frame(f"{run.site}/lib/m{number}.py", "step"), frame(file, "build")])
    finding = run.analysed().finding("python-hotspot")
    assert (finding.fix_line, finding.fix_in, finding.ms) == (2, "project", 300)
    assert finding.cannot_wait and "first use" not in finding.advice


@pytest.mark.parametrize(("name", "is_to_try"), [("read", True), ("adapters", False)])
def test_a_dependencys_own_import_is_named_unless_its_user_asks_for_it(run, name, is_to_try):
    script(run, f"import kit\nkit.{name}()")
    kit = run.importing("kit", origin=run.install("kit", "from kit import adapters"))
    with kit, installed(run, "kit.adapters"):
        for number in range(60):
            with installed(run, f"kit.m{number}", line=number + 1):
                run.computes(5)
    finding = run.analysed().finding("heavy-import")
    assert finding.advice.startswith("main.py:2 uses it at once")
    assert ("kit/__init__.py:1 needs kit.adapters only later" in finding.advice) == is_to_try
    assert (finding.fix_in, finding.cannot_wait) == (
        "dependency" if is_to_try else "project",
        not is_to_try,
    )


def test_a_scripts_main_block_runs_at_once(run):
    script(run, "import big\nif __name__ == '__main__':\n    big.main()")
    run.imports_heavy("big")
    assert run.analysed().finding("heavy-import").advice.startswith("main.py:3 uses it at once")


def test_an_import_that_this_run_calls_is_not_to_be_put_off(run):
    with run.own_module("app", "import big\ndef f():\n    big.go()\nf()"):
        run.imports_heavy("big")
        calls = [frame(f"{run.site}/big/__init__.py", "go"), frame(f"{run.root}/app.py", "f", 3)]
        run.computes(5, 4, calls)
    finding = run.analysed().finding("heavy-import")
    assert finding.cannot_wait and "as app.py:3 calls it" in finding.advice


def test_the_other_importers_of_a_shared_module_are_named(run):
    with run.own_module("app", "import big\nimport second"):
        run.imports_heavy("big")
        with run.own_module("second", "import os\nfrom big.parts import x", line=2):
            pass
    assert run.analysed().finding("heavy-import").advice.endswith("also imported at second.py:2.")


@pytest.mark.parametrize(("importers", "cannot_wait"), [(3, False), (12, True)])
def test_what_a_package_is_built_on_is_not_to_be_put_off(run, importers, cannot_wait):
    with run.importing("app", origin=run.install("app", "import base")):
        run.imports_heavy("base")
        for number in range(importers):
            with installed(run, f"app.m{number}", "import base"):
                run.computes(1)
    assert run.analysed().finding("heavy-import").cannot_wait == cannot_wait


@pytest.mark.parametrize("loader", [[LOAD], []])
def test_a_plugin_is_blamed_and_not_its_host(run, loader):
    script(run, "import host\nhost.main()")
    main = frame(run.install("host", "def main():\n    load(name)"), "main", 2)
    run.imports_heavy("addon", line=2, python=[*loader, main])
    finding = run.analysed().finding("heavy-import")
    assert (finding.title, finding.distribution) == (
        "host loads addon by name (61 modules)",
        "addon",
    )


def test_a_plugin_of_pytests_is_named_by_its_entry_point(run):
    host = run.install("_pytest", "load_setuptools_entrypoints")
    run.write("addon-1.2.dist-info/entry_points.txt", "[pytest11]\nshort = addon.hooks\n", run.site)
    with run.importing("_pytest", origin=host):
        pass
    run.imports_heavy("addon", python=[LOAD, frame(host, "main")])
    assert "pass -p no:short," in run.analysed().finding("heavy-import").advice


@pytest.mark.parametrize(("lazy", "advice"), [(True, "asks a lazy package"), (False, "by name")])
def test_a_line_that_imports_many_modules_with_no_statement_is_the_one_to_change(run, lazy, advice):
    script(run, "import scan\nscan.all()")
    scanning = frame(run.install("scan", "def all():\n  for n in x:\n    get(n)"), "all", 3)
    waking = [frame(run.install("parts"), "__getattr__")] * lazy
    for number in range(60):
        with installed(
            run, f"{'parts' if lazy else 'scan'}.m{number}", line=2, python=[*waking, scanning]
        ):
            run.computes(5)
    finding = run.analysed().finding("heavy-import")
    assert place_of(finding) == ("scan/__init__.py", 3)
    assert advice in finding.advice and "60 modules" in finding.advice


def test_a_scan_that_wakes_lazy_names_is_named_though_their_work_has_one_cause(run):
    script(run, "import host\nhost.run()")
    host, hook = run.install("host"), frame(run.install("hooks"), "call")
    dispatch = [it for step in "abcde" for it in (hook, frame(host, step))]
    scanning = frame(run.install("scan", "def all():\n  for n in x:\n    get(n)"), "all", 3)
    waking = [frame(run.install("parts"), "__getattr__"), scanning, *dispatch]
    for number in range(60):
        with installed(run, f"parts.m{number}", line=2, python=waking):
            run.computes(3)
            run.computes(7, python=[frame(run.install("models"), "build")])
    report = run.analysed().report
    assert ("scan/__init__.py", 3) in [place_of(it) for it in report.findings if it.fix_file]
    assert "scan/__init__.py:3" in screen_of(report)
    assert not any(row.is_cause for row in report.main.breakdown)


def test_the_line_that_loads_every_part_is_named_where_the_reader_needs_the_package(run):
    script(run, "import sdk\nsdk.connect()")
    parts = [f"m{number}" for number in range(30)]
    text = f"if wanted:\n    from . import {', '.join(parts)}"
    with run.importing("sdk", origin=run.install("sdk", text)):
        for part in parts:
            with installed(run, f"sdk.{part}", line=2):
                run.computes(10)
    finding = run.analysed().finding("heavy-import")
    assert place_of(finding) == ("sdk/__init__.py", 2)
    assert "30 parts" in finding.title and not finding.cannot_wait


@pytest.mark.parametrize(("depth", "is_told"), [(1, False), (9, True)])
def test_recursion_is_told_only_where_it_was_seen(run, depth, is_told):
    script(run, "walk(tree)")
    run.computes(200, python=[frame(run.write("tree.py", "x"), "walk")] * depth)
    assert ("walk() calls itself" in run.analysed().finding("python-hotspot").advice) == is_told


def test_an_own_line_whose_import_was_opened_into_rows_is_still_named(run):
    script(run, "import big\nbig.go()")
    with run.importing("big", origin=run.install("big", "from . import a, b\na.f(), b.f()")):
        for part in "ab":
            with installed(run, f"big.{part}"):
                for number in range(20):
                    with installed(run, f"big.{part}.m{number}"):
                        run.computes(5)
    run.computes(250, 2, [frame(f"{run.site}/big/__init__.py", "go", 9)])
    report = run.analysed().report
    assert "big.a" in [row.name for row in report.main.breakdown]
    # As on a screen that has no room for the finding on that import.
    report.findings = [it for it in report.findings if it.own_line != 1]
    assert re.search(r"Your line: 200 ms, .*main\.py:1", screen_of(report))


def test_a_line_is_named_by_the_call_that_took_the_time(run):
    script(run, "import torch\nf(torch.randn(8))")
    run.computes(100, 2, [frame(f"{run.site}/torch/_dynamo/eval_frame.py", "compile_wrapper")])
    assert run.analysed().report.main.lines[0].call == "f"


@pytest.mark.parametrize(
    "file",
    [
        "/tmp/torchinductor_me/ab/kernel.py",
        "/home/me/.cache/models/modeling.py",
        "/scratch/gen/c3k5z7lqwertyuiopasdfghjklzxcvbnm234567.py",
    ],
)
def test_a_generated_file_in_a_cache_is_not_own_code(run, file):
    script(run, "go()")
    run.computes(100, python=[frame(file, "call", 40)])
    assert [row.file for row in run.analysed().report.main.lines] == [run.process.script]


def test_a_project_that_lies_in_a_cache_is_own_code(tmp_path):
    run = MadeUpProject(tmp_path / ".cache")
    script(run, "go()")
    run.computes(100, python=[frame(run.write("helper.py"), "go", 40)])
    assert run.analysed().report.main.lines[0].line == 40


def opens(run, path, **details):
    run.process.opens.append(FileOpen(run.thread, run.now, path, run.stack(), **details))


@pytest.mark.parametrize(
    ("spread", "size", "is_told"), [(True, 9000, True), (False, 9000, False), (True, 2, False)]
)
def test_reads_of_one_file_are_counted_where_they_explain_the_work(run, spread, size, is_told):
    with run.own_module("app"):
        for turn in range(7):
            for _ in range(1 if spread else 7 * (turn == 0)):
                opens(run, "/data/spec.json", size=size)
            run.computes(30, python=[frame(f"{STANDARD}/json/__init__.py", "load")])
    advice = run.analysed().finding("python-hotspot").advice
    assert advice.startswith("spec.json is read 7 times.") == is_told


def test_reads_are_told_only_of_the_job_that_makes_them(run):
    file = run.write("jobs.py")
    reading, checking = [frame(file, "read", 2)], [frame(file, "check", 5)]
    with run.own_module("app"):
        for turn in range(40):
            stack = run.stack(1, reading) if turn < 3 else NO_STACK
            for path in ("/a/META", "/b/META"):
                run.process.opens.append(FileOpen(run.thread, run.now, path, stack, size=9000))
            run.computes(5, python=reading)
            run.computes(5, python=checking)
    advice = {it.fix_line: it.advice for it in run.analysed().report.findings}
    assert advice[2].startswith("a/META is read 40 times and b/META is read 40 times.")
    assert "META" not in advice[5]


@pytest.mark.parametrize(("before_ms", "is_gone"), [(190, True), (190, False), (10, True)])
def test_a_result_that_is_written_to_a_folder_that_goes_is_told(run, before_ms, is_gone):
    with run.own_module("app"):
        run.computes(before_ms)
        opens(run, "/tmp/x/index.json", is_write=True, is_folder_gone=is_gone)
        run.computes(200 - before_ms)
    advice = run.analysed().finding("python-hotspot").advice
    assert ("index.json in a folder that is deleted at exit" in advice) == (
        is_gone and before_ms > 100
    )


@pytest.mark.parametrize(
    ("package", "function", "word", "advice"),
    [
        ("cffi", "api.py:cdef", "set_source", "out-of-line mode"),
        ("numba", "core/dispatcher.py:compile", "enable_caching", "cache=True"),
        ("torch", "_dynamo/convert_frame.py:_compile", "TORCHINDUCTOR_CACHE_DIR", "_CACHE_DIR"),
    ],
)
@pytest.mark.parametrize("is_inside", [True, False])
def test_what_is_known_of_a_package_is_said_only_of_that_work(
    run, package, function, word, advice, is_inside
):
    file, name = function.split(":") if is_inside else ("other.py", "work")
    with run.own_module("app"):
        with run.importing(package, origin=run.install(package, word)):
            pass
        run.computes(200, python=[frame(f"{run.site}/{package}/{file}", name)])
    assert (advice in run.analysed().finding("python-hotspot").advice) == is_inside


def test_a_packages_user_is_told_what_they_can_do(run):
    run.imports_heavy("big")
    report = run.analysed().report
    report.target = Target(["big"])
    assert "If you only use big, import it where it is needed" in screen_of(report)


def test_a_call_of_what_a_dependency_happened_to_import_is_no_call_of_it(run):
    dumps = frame(f"{STANDARD}/json/__init__.py", "dumps")
    with run.own_module("app", "import big"):
        with run.importing("big", origin=run.install("big")):
            with run.importing("json", origin=dumps.file):
                pass
            run.imports_heavy("part")
        run.computes(5, 2, [dumps])
    assert run.analysed().finding("heavy-import").advice.startswith("Try importing big")


@pytest.mark.parametrize(
    ("statement", "owner"), [("load(name)", "addon"), ("import addon", "host")]
)
def test_a_slow_hook_is_the_plugins_and_a_slow_library_call_the_callers(run, statement, owner):
    script(run, "import host\nhost.main()")
    file = run.install("host", f"def main():\n  {statement}\n  for it in x:\n    it.setup()")
    with run.importing("addon", 2, [frame(file, "main", 2)], origin=run.install("addon")):
        pass
    run.computes(300, 2, [frame(f"{run.site}/addon/__init__.py", "setup"), frame(file, "main", 4)])
    assert run.analysed().finding("python-hotspot").distribution == owner


def test_work_that_one_dependency_only_hands_on_is_the_next_ones(run):
    script(run, "import orm\norm.setup()")
    orm = run.install("orm", "def setup():\n  grammar.parse_all()")
    grammar = run.install(
        "grammar", "def parse_all():\n  [table() for _ in x]\ndef table():\n  sum(y)"
    )
    run.computes(
        300, 2, [frame(grammar, "table", 4), frame(grammar, "parse_all", 2), frame(orm, "setup", 2)]
    )
    finding = run.analysed().finding("python-hotspot")
    assert (
        place_of(finding) == ("grammar/__init__.py", 4)
        and "grammar/__init__.py:2" in finding.advice
    )


@pytest.mark.parametrize(("lines", "found"), [([1, 2, 3], [1, 2, 3]), ([1, 2, 3] * 2, [1])])
def test_slow_lines_of_a_body_are_apart_unless_they_take_turns(run, lines, found):
    with run.own_module("app"):
        for line in lines:
            run.computes(110 - line, line)
    assert [it.fix_line for it in run.analysed().report.findings] == found


def test_an_import_that_annotations_name_needs_those_quoted(run):
    with run.own_module("app", "import big\ndef f(x: big.Table): pass"):
        run.imports_heavy("big")
    assert "so quote those" in run.analysed().finding("heavy-import").advice


def test_a_file_that_an_argument_names_is_masked_in_a_saved_report(run):
    run.process.command = ["python", "app.py", "patients/private.csv"]
    with run.own_module("app"):
        for _ in range(7):
            opens(run, "/data/patients/private.csv", size=9000)
            run.computes(30)
    report = run.analysed().report
    assert "private.csv is read 7 times" in report.findings[0].advice
    Redaction().mask_report(report)
    assert "private" not in to_json(report).replace("private_mb", "")


def test_a_server_is_not_blamed_for_what_the_application_imports(run):
    script(run, "import server\nserver.main()")
    loading = frame(run.install("server", "def main():\n    load(name)"), "main", 2)
    for number in range(6):
        with installed(run, f"server.protocol{number}", line=2, python=[loading]):
            run.computes(1)
    with run.importing("app", 2, [loading], origin=run.write("app.py", "import heavy")):
        run.imports_heavy("heavy")
    finding = run.analysed().finding("heavy-import")
    assert (finding.fix_in, finding.fix_file.endswith("app.py")) == ("project", True)


def test_no_row_is_named_after_the_call_that_launches_the_application(run):
    run.process.script = run._files[0] = run.write("../venv/bin/server", "import server")
    calling = [frame(run.install("server", "def main():\n    load(name)"), "main", 2)]
    run.process.executable = run.write("../venv/bin/python")
    run.computes(80, python=[frame(calling[0].file, "configure", 5), *calling])
    with run.importing("app", 1, calling, origin=run.write("app.py", "import heavy")):
        run.imports_heavy("heavy")
    rows = [row.name for row in run.analysed().report.main.breakdown]
    assert rows[:2] == ["heavy", "load"], rows
