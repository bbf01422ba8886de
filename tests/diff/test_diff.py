import json
import re

import pytest
from made_up_runs import MadeUpRun

from importdiag.diff.comparing import compare, library_name
from importdiag.diff.sections import headline
from importdiag.model.json_forms.report_json import to_json
from importdiag.model.recording import CompileSpan
from importdiag.model.report import (
    Finding,
    Import,
    Interpreter,
    LedgerRow,
    Library,
    Process,
    Report,
    Run,
)

MODULES = {f"pkg.m{number}": 20.0 for number in range(10)}


def made_up(modules, queued_ms=0.0, libraries=(), version="3.11.7", runs=()):
    imports = [Import(name, None, ms, ms) for name, ms in modules.items()]
    code_ms = sum(modules.values())
    ledger = [LedgerRow("python", "code", code_ms), LedgerRow("system", "scheduler", queued_ms)]
    wall_ms = code_ms + queued_ms
    process = Process(1, "main", wall_ms, imports, list(libraries))
    python, runs = Interpreter("python", version), [Run(ms) for ms in runs]
    return Report("ok", wall_ms, ledger, [], [process], python=python, runs=runs)


def real(changes):
    return {change.name: change.change_ms for change in changes if not change.is_noise}


def test_a_slower_or_busier_machine_is_noise():
    slower = {name: 1.7 * ms for name, ms in MODULES.items()}
    comparison = compare(made_up(MODULES), made_up(slower, queued_ms=500))
    assert (comparison.verdict, comparison.drift) == ("noise", 1.7)
    assert not real(comparison.causes + comparison.packages + comparison.modules)


def test_one_module_stands_out_from_a_slower_machine():
    slower = {name: 1.5 * ms for name, ms in MODULES.items()} | {"pkg.m3": 320.0}
    comparison = compare(made_up(MODULES), made_up(slower))
    assert (comparison.verdict, real(comparison.modules)) == ("slower", {"pkg.m3": 300})
    assert compare(made_up(slower), made_up(MODULES)).verdict == "faster"


def test_a_new_package_counts_though_the_total_hardly_moves():
    assert compare(made_up(MODULES), made_up(MODULES | {"extra": 30.0})).verdict == "slower"


def test_a_run_that_failed_early_is_not_called_faster():
    failed = made_up({"pkg.m0": 20.0})
    failed.status = "failed"
    assert headline(compare(made_up(MODULES), failed)).startswith("Not comparable: the new run")


def test_an_import_that_fails_is_not_removed_because_a_log_lists_it():
    run = made_up(MODULES | {"absent": 0.1})
    run.collectors.probe, run.main.imports[-1].error = True, "ModuleNotFoundError"
    assert compare(made_up(MODULES | {"absent": 0.1}), run).removed_imports == []


def test_steady_runs_lower_the_noise():
    new = MODULES | {f"pkg.m{number}": 25.0 for number in range(4)}
    assert compare(made_up(MODULES), made_up(new)).verdict == "noise"
    steady = compare(made_up(MODULES, runs=[200] * 5), made_up(new, runs=[220] * 5))
    assert steady.verdict == "slower"


def test_libraries_are_matched_across_versions_and_environments_are_compared():
    old = made_up(MODULES, libraries=[Library("/a/libblas-0a1b2c3d.so.3", 5, 5)])
    new = made_up(
        MODULES, libraries=[Library("/b/libblas-99ffee00-0352e75f.so.4.1", 5, 95)], version="3.13"
    )
    comparison = compare(old, new)
    assert real(comparison.libraries) == {"libblas.so": 90}
    assert [(each.old, each.new) for each in comparison.environment] == [("3.11.7", "3.13")]
    assert library_name("/x/_C.cpython-311-x86_64-linux-gnu.so") == "_C.so"


def test_the_command_explains_a_change(tool, tmp_path):
    for name, module, sleep_ms in (("old", "gone", 0), ("new", "slow", 600)):
        run = MadeUpRun()
        with run.importing("app"), run.importing(module, line=2):
            run.computes(5)
            run.sleeps(sleep_ms)
        (tmp_path / f"{name}.json").write_text(to_json(run.analysed().report))
    result = tool("diff", "old.json", "new.json", "--json", "-", "--markdown", "d.md")
    comparison = json.loads(result.out)
    assert (result.code, comparison["verdict"]) == (0, "slower")
    assert [each["name"] for each in comparison["removed_imports"]] == ["gone"]
    assert comparison["causes"][0]["name"] == comparison["new_findings"][0]["kind"] == "wait"
    assert re.search(r"imported at\n +slow .* /src/app.py:2", result.err)
    assert "| By package | old | new | change |" in (tmp_path / "d.md").read_text()
    assert tool("diff", "old.json", "old.json").out.startswith("Within noise")
    missing = tool("diff", "old.json", "none.json")
    assert missing.code == 2 and "none.json" in missing.err


def test_a_slower_machine_does_not_excuse_a_longer_sleep():
    def sleeping(ms, speed):
        report = made_up({name: speed * each for name, each in MODULES.items()} | {"nap": ms})
        report.main.imports[-1].ledger = [LedgerRow("python", "wait", ms)]
        report.ledger[0].ms -= ms
        report.ledger += report.main.imports[-1].ledger
        return report

    comparison = compare(sleeping(400, 1), sleeping(700, 1.7))
    assert comparison.verdict == "slower"
    assert real(comparison.modules + comparison.causes) == {"nap": 300, "wait": 300}


def many_modules(code_ms, compile_ms=0):
    run = MadeUpRun()
    for number in range(40):
        name = f"package{number}"
        with run.importing(name):
            if compile_ms:
                with run.phase("compile", f"/src/{name}.py", CompileSpan):
                    run.computes(compile_ms)
            run.computes(code_ms)
    return run.analysed().report


@pytest.mark.parametrize("compile_ms", [33, 8])
def test_a_cause_that_goes_from_every_module_is_not_the_machine(compile_ms):
    compiling, cached = many_modules(32, compile_ms), many_modules(32)
    comparison = compare(compiling, cached)
    assert (comparison.verdict, comparison.drift) == ("faster", 1)
    assert real(comparison.causes).keys() == {"compile"}
    assert compare(cached, compiling).verdict == "slower"


def test_a_machine_that_slows_every_cause_is_still_noise():
    assert compare(many_modules(20, 20), many_modules(36, 36)).verdict == "noise"


def test_a_new_trace_hook_is_not_the_machine():
    old, new = many_modules(20), many_modules(36)
    new.findings.append(Finding("trace-hook", "python", 640, "a hook"))
    assert compare(old, new).verdict == "slower"


@pytest.mark.parametrize(
    ("kind", "subjects"), [("no-bytecode", ("a", "b")), ("network", ("db:5432", "db:5432"))]
)
def test_a_finding_that_moved_is_neither_new_nor_gone(kind, subjects):
    old, new = made_up(MODULES), made_up(MODULES)
    for report, module, subject in zip((old, new), ("pkg.m1", "pkg.m2"), subjects, strict=True):
        report.findings.append(Finding(kind, "python", 100, subject, module, subject=subject))
    comparison = compare(old, new)
    assert comparison.new_findings == comparison.removed_findings == []
    new.findings += old.findings
    assert compare(old, new).new_findings == new.findings[:1]


def test_the_row_that_grew_is_named_and_one_that_was_opened_is_not_gone():
    def report_with(**times):
        run = MadeUpRun()
        with run.importing("app"):
            for name, ms in times.items():
                with run.importing(f"app.{name}"):
                    for part in ("x", "y"):
                        with run.importing(f"app.{name}.{part}"):
                            run.computes(ms / 2)
        return run.analysed().report

    old = report_with(a=100, b=100, c=100, d=100)
    assert real(compare(old, report_with(a=100, b=200, c=100, d=100)).rows) == {"app.b": 100}
    assert real(compare(old, report_with(a=100, b=900, c=100, d=100)).rows) == {}
