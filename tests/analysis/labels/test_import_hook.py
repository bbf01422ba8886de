"""A third party's finder or loader."""

from contextlib import contextmanager

import pytest
from made_up_runs import MadeUpRun, frame

from importdiag.model.imports import self_ms_by_package
from importdiag.model.recording import FindSpan

AGENT = "/venv/lib/python3.11/site-packages/agent.py"


@contextmanager
def hooked(run, name, loader="agent.Loader", **details):
    """Gives a function that computes in one of the hook's methods, outside the module's body."""

    def in_hook(ms, *methods):
        body = run._files.pop()
        run.computes(ms, python=[frame(AGENT, method) for method in methods])
        run._files.append(body)

    with run.importing(name, **details):
        with run.phase("find", name, FindSpan, origin=f"/src/{name}.py", loader=loader):
            pass
        yield in_hook


def test_time_before_and_after_the_body_is_the_hooks():
    run = MadeUpRun()
    with run.importing("app"):
        for number in range(5):
            with hooked(run, f"m{number}") as in_hook:
                with run.phase("finder", "agent.Finder"):
                    run.computes(5, is_sampled=False)
                with run.phase("bytecode"):
                    in_hook(20 + number, "source_to_code", "exec_module")
                run.computes(10)
                in_hook(20, "patch", "exec_module")
    report = run.analysed().report
    finding = report.findings[0]
    assert (finding.kind, finding.subject, finding.count) == ("import-hook", "agent", 5)
    assert (finding.ms, finding.fix_in, finding.subjects[0]) == (235, "environment", "m4")
    packages = self_ms_by_package(report.main.imports)
    assert (round(packages["agent"]), round(packages["m4"])) == (235, 10)


@pytest.mark.parametrize("phase", ["bytecode", "compile", "extension-init"])
def test_pythons_own_loading_beneath_a_wrapper_is_not_the_hooks(phase):
    run = MadeUpRun()
    with run.importing("app"), hooked(run, "m") as in_hook, run.phase(phase):
        in_hook(100, "exec_module")
    assert not run.analysed().seen("import-hook")


@pytest.mark.parametrize(
    ("finder", "loader", "system_call", "kind"),
    [
        ("agent.Finder", None, None, "import-hook"),
        ("agent.Finder", "agent.Loader", "stat", "import-hook"),
        ("agent.Finder", None, "stat", "search-path"),
        ("__editable___app_finder._EditableFinder", None, None, "search-path"),
    ],
)
def test_a_finder_that_only_searches_is_the_search_path(finder, loader, system_call, kind):
    run = MadeUpRun()
    with hooked(run, "m", loader), run.phase("finder", finder):
        run.computes(100, system_call=system_call)
    assert run.analysed().kinds() == [kind]


def test_a_function_with_a_loaders_name_is_no_hook():
    run = MadeUpRun()
    with run.importing("app"):
        run.computes(100, python=[frame(AGENT, "get_data")])
    assert run.analysed().kinds() == ["python-hotspot"]


@pytest.mark.parametrize(("plain_imports", "kind"), [(0, "import-hook"), (1, "python-hotspot")])
def test_a_function_before_every_import_is_a_hook_and_a_helper_is_not(plain_imports, kind):
    run, wrapper = MadeUpRun(), [frame(AGENT, "traced_import")]
    for number in range(6):
        with run.importing(f"m{number}", python=wrapper if number else ()):
            run.computes(20, 2, wrapper)
            with run.importing(f"n{number}", 2, wrapper):
                pass
            for _ in range(plain_imports):
                with run.importing(f"plain{number}"):
                    pass
    result = run.analysed()
    assert result.kinds() == [kind]
    assert result.imported("n3").file == (AGENT if plain_imports else "/src/m3.py")


def test_waiting_for_a_cpu_in_a_hooks_finder_is_no_search():
    run = MadeUpRun()
    with hooked(run, "m"), run.phase("finder", "agent.Finder"):
        run.computes(100)
        run.waits_for_a_cpu(50)
    assert run.analysed().kinds() == ["import-hook", "cpu-contention"]
