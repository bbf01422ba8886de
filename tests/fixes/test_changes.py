"""Each kind of change must reach the target. These look at what it saw, and time nothing."""

import json
import os
import re
import subprocess
import sys
import zipapp
from dataclasses import replace
from pathlib import Path

import pytest
from made_up_runs import MadeUpRun
from workbench import SLOW, Workbench

from importdiag.fixes.candidates import count_candidates
from importdiag.fixes.change import Change
from importdiag.fixes.collector import pause_collector
from importdiag.fixes.slow_calls import rewritten_calls
from importdiag.fixes.surroundings import changes_around
from importdiag.model.report import Finding, LedgerRow, Line, Mechanism
from importdiag.model.target import Target, interpreter_flags


def test_deferring_and_hiding_a_pth_file_on_every_version(any_stage):
    stage = any_stage
    (packages,) = Path(stage.python).parent.parent.glob("lib/python3.*/site-packages")
    (packages / "hook.pth").write_text("import colorsys\n")
    stage.write("heavy.py", "VALUE = 7")
    stage.write("pkg/__init__.py", "from . import plots\nfrom .tools import run, Tool as Kit")
    stage.write("pkg/plots.py", "from heavy import VALUE")
    stage.write(
        "pkg/tools.py",
        """
        import os, heavy as h
        def run(h=None):
            return h or Tool().size(), os.sep
        class Tool:
            def size(self):
                return h.VALUE
        """,
    )
    names = "{'heavy', 'pkg.plots', 'colorsys'}"
    code = f"import sys, pkg; print(*sorted({names} & set(sys.modules)), file=sys.stderr)"
    bench = Workbench(stage, "-c", code)
    assert bench.stderr_with(Change()) == "colorsys heavy pkg.plots"
    change = bench.deferrals.of(["heavy", "pkg.plots"])
    change.skipped_hooks = [str(packages / "hook.pth")]
    assert bench.stderr_with(change) == ""

    is_native = int(bench.report.python.version.split(".")[1]) >= 15
    assert ("+__lazy_modules__ = " in bench.paste(change)) == is_native
    after = stage.plain("-c", f"{code}; print(pkg.plots.VALUE, *pkg.run(), *pkg.run(1))")
    assert (after.stderr, after.stdout) == ("\n", "7 7 / 1 /\n")


def test_a_library_path_that_the_command_sets_cannot_be_tried(stage):
    stage.env.pop("LD_LIBRARY_PATH", None)
    finding = Finding("search-path", "native", 50, "", mechanism=Mechanism.LIBRARY_PATH)
    (change,) = Workbench(stage, "-c", "pass").around(finding)
    assert "sets that variable itself" in change.obstacle


def collector_changes(bench, *causes):
    bench.report.ledger = [LedgerRow("python", cause, 1000) for cause in causes]
    return list(pause_collector(bench.report, bench.planner))


@pytest.mark.parametrize("words", [["main.py"], ["-m", "main"], ["-c", None]])
def test_the_collector_is_paused_for_the_imports_only(stage, words):
    stage.write("app.py", "import gc, time; time.sleep(0.1); WAS_ON = gc.isenabled()")
    code = (
        "from __future__ import annotations\nimport gc, sys\nimport app\n"
        "print(__name__, app.WAS_ON, gc.isenabled(), gc.get_freeze_count() > 2000, file=sys.stderr)"
    )
    stage.write("main.py", code)
    bench = Workbench(stage, *(word or code for word in words))
    pause, freeze = collector_changes(bench, "gc", "shutdown")
    assert bench.stderr_with(pause) == "__main__ False True False"
    assert bench.stderr_with(freeze) == "__main__ False True True"
    assert "buffer" in freeze.condition and "buffer" not in pause.condition
    for cause, worth_a_trial in (("gc", pause), ("shutdown", freeze)):
        assert [change.title for change in collector_changes(bench, cause)] == [worth_a_trial.title]


def test_a_pause_leaves_the_collector_and_the_modules_names_as_they_were(stage):
    stage.write("slow.py", SLOW)
    stage.write("extra.py", SLOW)
    stage.write(
        "app.py",
        """
        gc, _gc = "mine", "also mine"
        import slow
        try:
            import extra, missing
        except ImportError:
            NOTE = '''two
        lines'''
        """,
    )
    probe = """
import gc, sys
for setting in (gc.enable, gc.disable):
    for slow in (None, sys):
        setting()
        sys.modules["slow"], names = slow, {}
        try:
            exec(open("app.py").read(), names)
        except ImportError:
            pass
        print(gc.isenabled(), sorted(names), [names.get(it) for it in ("gc", "_gc", "NOTE")])
"""
    before = stage.plain("-c", probe).stdout
    bench = Workbench(stage, "app.py")
    assert b"+    import slow\n+    try:" in bench.apply(*collector_changes(bench, "gc"))
    assert stage.plain("-c", probe).stdout == before != ""


def test_the_collector_is_not_paused_in_a_dependency(own_stage):
    (packages,) = Path(own_stage.python).parent.parent.glob("lib/python3.*/site-packages")
    own_stage.write(packages / "framework.py", "import slow")
    own_stage.write(packages / "slow.py", SLOW)
    # There is no room for the calls on this line.
    own_stage.write("app.py", "import framework; print()")
    assert not collector_changes(Workbench(own_stage, "app.py"), "gc", "shutdown")


@pytest.mark.parametrize("flags", [(), ("-OO",)])
def test_bytecode_goes_to_a_temporary_cache(stage, flags):
    stage.write("big/__init__.py", "".join(f"def f{n}(x): return x + {n}\n" for n in range(9000)))
    code = "import big, os, sys; print(os.path.exists(big.__cached__), file=sys.stderr)"
    bench = Workbench(stage, *flags, "-c", code)
    (change,) = (each for each in bench.around() if each.compiled)
    assert (bench.stderr_with(Change()), bench.stderr_with(change)) == ("False", "True")
    assert not list(stage.folder.rglob("*.pyc"))
    bench.paste(change)
    assert bench.stderr_with(Change()) == "True"


def test_the_printed_command_mends_stale_bytecode_behind_links(stage):
    text = "".join(f"def f{n}(x): return x + {n}\n" for n in range(2000))
    files = [stage.write(f"store/{name}/__init__.py", text) for name in ("linked", "part")]
    files += [stage.write(name, text) for name in ("lib/plain/__init__.py", "lib/resized.py")]
    (stage.folder / "lib/linked").symlink_to(files[0].parent)
    (stage.folder / "lib/plain/part").symlink_to(files[1].parent)
    stage.plain("-m", "compileall", "--invalidation-mode", "timestamp", "lib", "store")
    times = [(file, (0, 10**9)) for file in files[:3]] + [(files[3], (0, files[3].stat().st_mtime))]
    files[3].write_text(f"{text}#")
    for file, time in times:
        os.utime(file, time)
    stage.env["PYTHONPATH"] = str(stage.folder / "lib")
    code = "import linked, plain.part, resized"

    def compiled():
        done = stage.plain("-B", "-v", "-c", code)
        assert done.returncode == 0
        told = done.stderr
        return re.findall(r"(?m)^# code object from .*/lib/((?:linked|plain|resized).*py)$", told)

    assert len(compiled()) == 4
    stage.env["PYTHONDONTWRITEBYTECODE"] = "1"
    result = stage.run("-c", code, bytecode=False)
    (change,) = (each for each in changes_around(result.report, stage.env) if each.compiled)
    assert change.compiled == [result.finding("no-bytecode").command]
    subprocess.run(["sh", "-c", *change.compiled], env=stage.env, check=True)
    for file in files:
        os.utime(file, (0, 15 * 10**8))
    assert compiled() == []
    files[3].write_text(f"{text} ")
    os.utime(files[3], (0, 15 * 10**8))
    assert compiled() == ["resized.py"]


UNCACHED = Finding("no-bytecode", "python", 200, "no cache", command="compile")
SWITCH = Finding("network", "python", 200, "", switches={"OFFLINE": "1"})
COLLECTIONS = Finding("gc", "python", 200, "")


@pytest.mark.parametrize(
    ("findings", "command", "count"),
    [
        ([UNCACHED, SWITCH, COLLECTIONS], [], 3),
        # Only the script's source can tell whether there is room for the collector's calls.
        ([UNCACHED, SWITCH, COLLECTIONS], ["python", "app.py"], 2),
        ([UNCACHED], ["python", "-I", "app.py"], 0),
        ([replace(UNCACHED, title="no cache until now")], [], 0),
        ([replace(SWITCH, ms=31), replace(COLLECTIONS, ms=31)], [], 0),
        ([Finding("heavy-import", "python", 200, "")], [], 0),
    ],
)
def test_only_the_fixes_that_are_sure_to_be_timed_are_counted(findings, command, count):
    run = MadeUpRun(command=command)
    with run.importing("app"), run.importing("big"):
        run.computes(1000)
    report = run.analysed().report
    report.target, report.findings = (
        Target(command=command) if command else Target(["app"]),
        findings,
    )
    report.ledger = [LedgerRow("python", finding.kind, finding.ms) for finding in findings]
    assert count_candidates(report, {}) == count


def test_unused_search_entries_go_and_switches_are_tried(own_stage):
    stage = own_stage
    used, idle, added = (str(stage.write(f"{n}/{n}.py").parent) for n in ("used", "idle", "added"))
    (packages,) = Path(stage.python).parent.parent.glob("lib/python3.*/site-packages")
    (packages / "more.pth").write_text(added)
    stage.env["PYTHONPATH"] = f"{idle}:{used}"
    bench = Workbench(stage, "-c", "import used, sys; print(*sys.path, file=sys.stderr)")
    finding = Finding("search-path", "python", 50, "", switches={"A": "b c"})
    finding.mechanism = Mechanism.SYS_PATH
    finding.subjects = [idle, used, added, str(packages)]
    switch, shorter = bench.around(finding)
    assert bench.paste(switch) == "export A='b c'"
    assert set(bench.stderr_with(shorter).split()) & {*finding.subjects} == {used, str(packages)}


def test_sitecustomize_still_runs_unless_it_is_the_hook_to_skip(stage):
    hook = stage.write("hooks/sitecustomize.py", "import sys; print('ran', file=sys.stderr)")
    stage.env["PYTHONPATH"] = str(hook.parent)
    bench = Workbench(stage, "-c", "pass")
    assert bench.stderr_with(Change()) == "ran"
    assert bench.stderr_with(Change(skipped_hooks=[str(hook)])) == ""
    assert not list(stage.folder.rglob("*.pyc"))


def test_a_change_that_never_reaches_the_target_is_noticed(stage):
    variant = Workbench(stage, "-I", "-c", "pass").rehearsed(Change(dropped_entries=["/x"]))
    assert "-I" in variant.why_not_applied()


def test_another_interpreter_can_be_given_bytecode(stage):
    stage.write("app.py")
    code = "import app, os, sys; print(os.path.exists(app.__cached__), file=sys.stderr)"
    change = Change(python=stage.python, warms_up=True)
    assert Workbench(stage, "-c", code).stderr_with(change) == "True"
    assert not list(stage.folder.rglob("*.pyc"))


@pytest.mark.parametrize(
    ("command", "flags"),
    [("python3 -uO -X dev -I -m x -E", "uOI"), ("python -WI app.py -E", ""), ("ls -I", "")],
)
def test_only_pythons_own_flags_count(command, flags):
    assert interpreter_flags(command.split()) == flags


@pytest.mark.parametrize(
    ("module", "printed"),
    [
        ("def main():\n    import app\n    tell(app)", "False True"),
        ("import app\ndef main():\n    tell(app)", "True True"),
    ],
)
def test_a_console_scripts_change_goes_into_its_entry_function(own_stage, module, printed):
    stage = own_stage
    stage.write("app.py", SLOW + "import gc; WAS_ON = gc.isenabled()")
    tell = "def tell(app): print(app.WAS_ON, gc.get_freeze_count() > 2000, file=sys.stderr)"
    cli = stage.write("tool/cli.py", f"import gc, sys\n{tell}\n{module}\n")
    stage.write("tool/__init__.py", "from .cli import main")
    script = Path(stage.python).with_name("tool")
    stage.write(script, f"#!{stage.python}\nfrom tool import main\nmain()").chmod(0o755)
    stage.env["PYTHONPATH"] = str(stage.folder)
    bench = Workbench(stage, program=script)
    (change,) = collector_changes(bench, "shutdown")
    assert {edit.file for edit in change.edits} == {str(cli)}
    assert bench.stderr_with(change) == printed
    assert "tool" in bench.project.entry_packages


def test_the_hook_of_an_editable_install_is_not_hidden(own_stage):
    (packages,) = Path(own_stage.python).parent.parent.glob("lib/python3.*/site-packages")
    own_stage.write(packages / "tool-1.dist-info/RECORD", "mine.pth,,\n")
    url = {"dir_info": {"editable": True}, "url": "file:///project"}
    own_stage.write(packages / "tool-1.dist-info/direct_url.json", json.dumps(url))
    bench = Workbench(own_stage, "-c", "pass")
    hooks = [
        Finding("site-hook", "python", 50, "", subject=f"{packages}/{name}.pth")
        for name in ("mine", "other")
    ]
    assert [len(bench.around(finding)) for finding in hooks] == [0, 1]


def test_bytecode_is_not_offered_for_a_zipapp(stage):
    stage.write("app/big.py", "".join(f"def f{n}(x): return x + {n}\n" for n in range(9000)))
    stage.write("app/__main__.py", "import big")
    zipapp.create_archive(stage.folder / "app", stage.folder / "app.pyz")
    bench = Workbench(stage, "app.pyz")
    assert "no-bytecode" in {finding.kind for finding in bench.report.findings}
    assert not [change for change in bench.around() if change.compiled]


USES_SYS = "if True:\n    import sys\ndef f():\n    size = sys.maxsize\n"


@pytest.mark.parametrize(
    ("before", "after", "call"),
    [
        (
            "from yaml import safe_load\nvalue = safe_load('a: 1')\n",
            "import yaml\n"
            "value = yaml.load('a: 1', Loader=getattr(yaml, 'CSafeLoader', yaml.SafeLoader))\n",
            "yaml.safe_load",
        ),
        (
            "import inspect, os\nvalue = inspect.stack()[0].function, os.sep\n",
            "import sys\nimport os\nvalue = sys._getframe(0).f_code.co_name, os.sep\n",
            "inspect.stack",
        ),
        (
            "from yaml import safe_load\ndef f(yaml): return safe_load(yaml)\nvalue = f('1')\n",
            "import yaml as _yaml\ndef f(yaml): return _yaml.load(yaml, Loader="
            "getattr(_yaml, 'CSafeLoader', _yaml.SafeLoader))\nvalue = f('1')\n",
            "yaml.safe_load",
        ),
        (
            f"{USES_SYS}    import inspect\n    return size, inspect.stack()[0][3]\nvalue = f()\n",
            f"{USES_SYS}    import sys as _sys\n    import inspect\n"
            "    return size, _sys._getframe(0).f_code.co_name\nvalue = f()\n",
            "inspect.stack",
        ),
        ("import inspect\nvalue = len(inspect.stack()[-1].function)\n", None, "inspect.stack"),
    ],
)
def test_a_slow_call_is_rewritten_where_that_is_mechanical(stage, before, after, call):
    stage.python = sys.executable
    app = stage.write("app.py", before)
    bench = Workbench(stage, "-c", "import app")
    bench.report.main.lines = [Line(str(app), line, 100, call) for line in range(2, 7)]
    changes = [change for change, _ in rewritten_calls(bench.planner, 0)]
    assert len(changes) == bool(after)
    for change in changes:
        printed = stage.plain("-B", "-c", "import app; print(app.value)").stdout
        assert change.condition
        bench.apply(change)
        assert app.read_text() == after
        assert stage.plain("-B", "-c", "import app; print(app.value)").stdout == printed
