"""no-bytecode, heavy-import, search-path and site-hook."""

import pytest
from made_up_runs import MadeUpRun, frame

from importdiag.model.machine import BytecodeFacts
from importdiag.model.recording import CompileSpan, FindSpan, SearchPath

CACHE = "/src/__pycache__/long.cpython-311.pyc"
WRITTEN = BytecodeFacts(is_cached_now=True, is_writable=True)
OFF = {"may_write_cache": False}


@pytest.mark.parametrize(
    ("span", "facts", "reason", "advice"),
    [
        ({}, WRITTEN, "no cache until now", "python -m compileall -qq /src/long.py"),
        ({"cache_was_stale": True}, WRITTEN, "the cache is stale until now", "no fresh copy's"),
        ({"cache": "/pyc/src/long.cpython-311.pyc"}, WRITTEN, "now", "-X pycache_prefix=/pyc -m"),
        (OFF, WRITTEN, "no cache, and PYTHONDONTWRITEBYTECODE or -B is set", "compileall -qq /src"),
        ({}, BytecodeFacts(), "no cache, and it cannot be written", "image build time"),
        ({}, BytecodeFacts(True, True, "uv"), "no cache until now", "UV_COMPILE_BYTECODE=1"),
        ({"cache": CACHE.replace(".pyc", ".opt-2.pyc")}, WRITTEN, "until now", "python -OO -m"),
        ({"cache": "/src/long.pyc"}, WRITTEN, "the archive has no bytecode", "compileall's -b"),
    ],
)
def test_missing_bytecode_is_explained(span, facts, reason, advice):
    run, span = MadeUpRun(), {"cache": CACHE} | span
    run.machine.bytecode[span["cache"]] = facts
    with run.importing("long"), run.phase("compile", "/src/long.py", CompileSpan, **span):
        run.computes(100)
    (finding,) = run.analysed().report.findings
    assert (finding.kind, finding.ms, finding.mechanism) == ("no-bytecode", 100, None)
    assert finding.title.endswith(reason) and advice in finding.advice


def test_a_script_is_compiled_at_every_start():
    run = MadeUpRun()
    with run.phase("compile", "job.py", CompileSpan):
        run.computes(100)
    result = run.analysed()
    assert result.finding("no-bytecode").title == "job.py is compiled at every start"
    assert (result.ms("compile"), result.ms("code")) == (100, 0)


def import_wide_package(run, name, line=1, sleep_ms=0):
    with run.importing(name, line):
        run.sleeps(sleep_ms)
        for number in range(60):
            with run.importing(f"{name}.m{number}"):
                run.computes(5)


@pytest.mark.parametrize(
    ("sleep_ms", "titles"),
    [
        (70, ["app imports plots (61 modules)", "plots sleeps"]),
        (200, ["app imports plots (61 modules)", "plots sleeps"]),
        (310, ["plots sleeps", "plots loads 61 of its own modules"]),
    ],
)
def test_a_dependency_is_heavy_unless_other_findings_explain_most_of_it(sleep_ms, titles):
    run = MadeUpRun()
    with run.importing("app"):
        import_wide_package(run, "plots", line=2, sleep_ms=sleep_ms)
    findings = run.analysed().report.findings
    assert [finding.title for finding in findings] == titles
    assert max(it.total_ms or 0 for it in findings) == pytest.approx(300 + sleep_ms, abs=0.01)


def test_the_target_is_never_a_heavy_import():
    run = MadeUpRun()
    with run.importing("big"):
        import_wide_package(run, "big.models")
    (finding,) = run.analysed().report.findings
    assert (finding.kind, finding.subject) == ("python-hotspot", "big")
    assert finding.ms == pytest.approx(300, abs=0.01) and "big.models" in finding.evidence[0]


def test_a_dependency_in_a_namespace_has_its_own_name():
    run = MadeUpRun()
    with run.importing("app"):
        with run.importing("vendor", origin="namespace"):
            pass
        import_wide_package(run, "vendor.auth")
    assert run.analysed().finding("heavy-import").subject == "vendor.auth"


def test_failed_imports_are_not_counted_as_modules():
    run = MadeUpRun()
    with run.importing("app"):
        for _ in range(3000):
            failing = run.importing("absent", origin=None, error="ModuleNotFoundError")
            with failing, run.phase("find", "absent", FindSpan):
                run.computes(0.05, is_sampled=False)
    titles = [finding.title for finding in run.analysed().report.findings]
    assert titles == ["app looks in vain for absent, 3,000 times"]


@pytest.mark.parametrize(("idle", "is_found"), [(9, True), (8, False)])
def test_sys_path_is_long_from_nine_misses(idle, is_found):
    run, path = MadeUpRun(), SearchPath([*(f"/idle{number}" for number in range(idle)), "/src"])
    search = {"origin": "/src/app.py", "by_finder": (("PathFinder", 1),), "search_path": path}
    with run.importing("app"), run.phase("find", "app", FindSpan, **search):
        run.computes(100)
    titles = [finding.title for finding in run.analysed().seen("search-path")]
    assert titles == ["sys.path has 10 entries, which gave 9 misses"] * is_found


@pytest.mark.parametrize(
    ("hook", "title"),
    [
        (frame("<frozen zipimport>", "_read_directory"), "zipimport reads the index of a large"),
        (frame("/src/plugins.py", "find_spec"), "the path hook plugins.find_spec slows"),
    ],
)
def test_a_slow_entry_is_the_search_path_and_not_the_module(hook, title):
    run = MadeUpRun()
    with run.importing("app"):
        asker = run.stack().python
        with run.importing("colorsys"), run.phase("find", "colorsys", FindSpan):
            run.computes(100, python=[hook, *asker])
    (finding,) = run.analysed().report.findings
    assert finding.title.startswith(title) and finding.ms == 100


def test_all_time_under_a_site_hook_is_the_hooks():
    run = MadeUpRun()
    with run.phase("site-hook", "/site/monitor.pth"):
        run.sleeps(200)
    (finding,) = run.analysed().report.findings
    assert finding.title == "monitor.pth runs at every start of this interpreter"
    assert finding.ms == 200
