"""Each kind of change must reach the target. These look at what it saw, and time nothing."""

import os
import subprocess
from pathlib import Path

import pytest

import importdiag
from importdiag.capture.launch.signals import CaughtSignals
from importdiag.fixes.applying import apply_text
from importdiag.fixes.candidates import count_candidates
from importdiag.fixes.change import Change
from importdiag.fixes.collector import pause_collector
from importdiag.fixes.deferral import Deferrals, still_imported
from importdiag.fixes.source import Sources
from importdiag.fixes.surroundings import changes_around
from importdiag.model.report import Finding, LedgerRow, Mechanism
from importdiag.model.target import Settings, interpreter_flags
from importdiag.whatif.variant import Variant


class Bench:
    def __init__(self, stage, *words):
        self.stage, self.arguments, self.sources = stage, [stage.python, *words], Sources()
        environment = dict.fromkeys(os.environ) | stage.env
        self.settings = Settings(folder=str(stage.folder), environment=environment)
        self.report = importdiag.profile(
            **({"code": words[1], "python": stage.python} if words[0] == "-c" else {}),
            command=None if words[0] == "-c" else self.arguments,
            cwd=stage.folder,
            env=environment | {"PYTHONDONTWRITEBYTECODE": "1"},
            output="discard",
            syscalls="off",
        )
        self.count = 0

    def rehearsed(self, change):
        self.count += 1
        home = self.stage.temporary / str(self.count)
        edited = self.sources.edited(change.edits)
        variant = Variant(change, edited, self.arguments, self.settings, home)
        assert variant.rehearse(60, CaughtSignals()).error is None
        return variant

    def stderr_with(self, change):
        variant = self.rehearsed(change)
        assert variant.why_not_applied() is None
        assert still_imported(change, variant.requests()) is None
        assert variant.run(60, CaughtSignals()).error is None
        return (variant.home / "output").read_text().strip()

    def deferrals(self):
        return Deferrals(self.report, self.rehearsed(Change()).requests(), self.sources)

    def paste(self, change):
        text = apply_text(change, self.arguments, self.stage.python, self.sources)
        subprocess.run(["sh", "-ec", text], check=True, env=self.stage.env)
        return text

    def around(self, finding=None):
        if finding:
            self.report.findings = [finding]
        return list(changes_around(self.report, self.stage.env))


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
    bench = Bench(stage, "-c", code)
    assert bench.stderr_with(Change()) == "colorsys heavy pkg.plots"
    change = bench.deferrals().of(["heavy", "pkg.plots"])
    change.skipped_hooks = [str(packages / "hook.pth")]
    assert bench.stderr_with(change) == ""

    is_native = int(bench.report.python.version.split(".")[1]) >= 15
    assert ("+lazy import heavy as h" in bench.paste(change)) == is_native
    after = stage.plain("-c", f"{code}; print(pkg.plots.VALUE, *pkg.run(), *pkg.run(1))")
    assert (after.stderr, after.stdout) == ("\n", "7 7 / 1 /\n")


def test_a_module_keeps_its_exports_and_its_own_getattr(stage):
    stage.write("heavy.py", "A, B = 1, 2")
    stage.write(
        "app.py",
        """
        from heavy import (
            A,
            B,
        )
        __all__ = ["A", "B"]
        def __getattr__(wanted):
        \tif wanted == "C":
        \t\treturn A + B
        \traise AttributeError(wanted)
        """,
    )
    bench = Bench(stage, "-c", "import app")
    bench.paste(bench.deferrals().of(["heavy"]))
    code = "import app, sys; print('heavy' in sys.modules, app.A, app.B, app.C)"
    assert stage.plain("-c", code).stdout == "False 1 2 3\n"


@pytest.mark.parametrize("use", ["return util.heavy.A", "from util import heavy; return heavy.A"])
def test_a_name_that_another_modules_function_takes_is_kept(stage, use):
    stage.write("heavy.py", "A = 1")
    stage.write("util.py", "import heavy")
    stage.write("app.py", f"import util\ndef run():\n    {use}")
    bench = Bench(stage, "-c", "import app")
    bench.paste(bench.deferrals().of(["heavy"]))
    code = "import app, sys; print('heavy' in sys.modules, app.run())"
    assert stage.plain("-c", code).stdout == "False 1\n"


def test_dropping_an_import_is_not_called_deferring_it(stage):
    stage.write("plugins.py")
    stage.write("app.py", "import plugins")
    change = Bench(stage, "-c", "import app").deferrals().of(["plugins"])
    assert change.title == "drop the unused import of plugins"
    assert "never happen" in change.warnings[0]


def test_a_library_path_that_the_command_sets_cannot_be_tried(stage):
    stage.env.pop("LD_LIBRARY_PATH", None)
    finding = Finding("search-path", "native", 50, "", mechanism=Mechanism.LIBRARY_PATH)
    (change,) = Bench(stage, "-c", "pass").around(finding)
    assert "sets that variable itself" in change.obstacle


@pytest.mark.parametrize(
    ("app", "obstacle"),
    [
        ("try:\n import heavy\nexcept ImportError:\n heavy = None", "conditionally"),
        ("from heavy import *", "imports *"),
        ("import heavy\nclass A(heavy.Base): pass", "app.py:2 uses heavy"),
        ("import heavy\ndef f(x=heavy.Base):\n pass", "app.py:2 uses heavy"),
        ("import heavy\nf = lambda: heavy.Base", "in a lambda"),
        ("import heavy\n\ndef f(x: heavy.Base):\n pass", "from __future__ import annotations"),
        ("import heavy, typing\nif not typing.TYPE_CHECKING: heavy.Base", "app.py:2 uses heavy"),
        ("import heavy, typing\nif 1 or typing.TYPE_CHECKING: heavy.Base", "app.py:2 uses heavy"),
        (
            "import heavy\nfrom os import getenv as __getattr__\n__all__ = ['heavy']",
            "sets its own __getattr__",
        ),
        ("import heavy  # noqa", "for its side effects"),
    ],
)
def test_what_cannot_be_moved_safely_is_not_suggested(stage, app, obstacle):
    stage.write("heavy.py", "class Base: pass")
    stage.write("app.py", app)
    change = Bench(stage, "-c", "import app").deferrals().of(["heavy"], is_asked_for=False)
    assert obstacle in change.obstacle
    assert change.is_futile == ("app.py:2" in obstacle)


def test_a_script_is_patched_in_a_folder_with_a_space_and_without_a_last_newline(stage):
    stage.write("my app/heavy.py", "VALUE = 7")
    stage.write("my app/near.py")
    script = stage.write("my app/main.py", "import near\ndef f():\n  return heavy.X\nimport heavy")
    bench = Bench(stage, "my app/main.py")
    change = bench.deferrals().of(["heavy"])
    assert bench.stderr_with(change) == ""
    bench.paste(change)
    assert script.read_text() == "import near\ndef f():\n  import heavy\n  return heavy.X\n"


def test_a_dependency_that_another_module_needs_is_left_out_of_the_saving(stage):
    for name, text in {"heavy": "import common, own", "common": "", "own": ""}.items():
        stage.write(f"{name}.py", text)
    graph = Bench(stage, "-c", "import heavy, common").deferrals().graph
    assert graph.avoided_without(["heavy"]) == {"heavy", "own"}


@pytest.mark.parametrize("words", [["main.py"], ["-m", "main"], ["-c", None]])
def test_the_collector_is_paused_for_the_imports_only(stage, words):
    stage.write("app.py", "import gc, time; time.sleep(0.1); WAS_ON = gc.isenabled()")
    code = (
        "from __future__ import annotations\nimport gc, sys\nimport app\n"
        "print(__name__, app.WAS_ON, gc.isenabled(), gc.get_freeze_count() > 2000, file=sys.stderr)"
    )
    stage.write("main.py", code)
    bench = Bench(stage, *(word or code for word in words))
    bench.report.ledger.append(LedgerRow("python", "gc", bench.report.wall_ms))
    (change,) = pause_collector(bench.report, bench.sources)
    assert bench.stderr_with(change) == "__main__ False True True"


@pytest.mark.parametrize("flags", [(), ("-OO",)])
def test_bytecode_goes_to_a_temporary_cache(stage, flags):
    stage.write("big/__init__.py", "".join(f"def f{n}(x): return x + {n}\n" for n in range(9000)))
    code = "import big, os, sys; print(os.path.exists(big.__cached__), file=sys.stderr)"
    bench = Bench(stage, *flags, "-c", code)
    (change,) = (each for each in bench.around() if each.compiled)
    assert count_candidates(bench.report, stage.env) >= 1
    assert (bench.stderr_with(Change()), bench.stderr_with(change)) == ("False", "True")
    assert not list(stage.folder.rglob("*.pyc"))
    bench.paste(change)
    assert bench.stderr_with(Change()) == "True"


def test_unused_search_entries_go_and_switches_are_tried(own_stage):
    stage = own_stage
    used, idle, added = (str(stage.write(f"{n}/{n}.py").parent) for n in ("used", "idle", "added"))
    (packages,) = Path(stage.python).parent.parent.glob("lib/python3.*/site-packages")
    (packages / "more.pth").write_text(added)
    stage.env["PYTHONPATH"] = f"{idle}:{used}"
    bench = Bench(stage, "-c", "import used, sys; print(*sys.path, file=sys.stderr)")
    finding = Finding("search-path", "python", 50, "", switches={"A": "b c"})
    finding.mechanism = Mechanism.SYS_PATH
    finding.subjects = [idle, used, added, str(packages)]
    switch, shorter = bench.around(finding)
    assert bench.paste(switch) == "export A='b c'"
    assert set(bench.stderr_with(shorter).split()) & {*finding.subjects} == {used, str(packages)}


def test_sitecustomize_still_runs_unless_it_is_the_hook_to_skip(stage):
    hook = stage.write("hooks/sitecustomize.py", "import sys; print('ran', file=sys.stderr)")
    stage.env["PYTHONPATH"] = str(hook.parent)
    bench = Bench(stage, "-c", "pass")
    assert bench.stderr_with(Change()) == "ran"
    assert bench.stderr_with(Change(skipped_hooks=[str(hook)])) == ""
    assert not list(stage.folder.rglob("*.pyc"))


def test_a_change_that_never_reaches_the_target_is_noticed(stage):
    variant = Bench(stage, "-I", "-c", "pass").rehearsed(Change(dropped_entries=["/x"]))
    assert "-I" in variant.why_not_applied()


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (b"import heavy\r\n", "has CRLF line ends"),
        (b"\xef\xbb\xbfimport heavy\n", "starts with a byte-order mark"),
        (b"# coding: latin-1\nimport heavy  # caf\xe9\n", "is in iso-8859-1"),
        (b"\xef\xbb\xbf# Fine.\nimport heavy\n", None),
    ],
)
def test_a_patch_that_cannot_apply_says_so(stage, source, reason):
    stage.write("heavy.py")
    stage.write("app.py").write_bytes(source)
    bench = Bench(stage, "-c", "import app")
    change = bench.deferrals().of(["heavy"])
    if reason:
        assert reason in apply_text(change, bench.arguments, stage.python, bench.sources)
    else:
        assert "by hand" not in bench.paste(change)


@pytest.mark.parametrize(
    "listing",
    [
        "__all__ = []; __all__ += ['A']",
        "__all__: list = ['A']",
        "__all__ = []\n__all__.append('A')",
    ],
)
def test_a_name_is_kept_however_it_gets_into_all(stage, listing):
    stage.write("heavy.py", "A = 1")
    stage.write("app.py", f"from heavy import A\n{listing}\n")
    bench = Bench(stage, "-c", "import app")
    bench.paste(bench.deferrals().of(["heavy"]))
    assert stage.plain("-c", "from app import *; print(A)").stdout == "1\n"


def test_another_interpreter_can_be_given_bytecode(stage):
    stage.write("app.py")
    code = "import app, os, sys; print(os.path.exists(app.__cached__), file=sys.stderr)"
    change = Change(python=stage.python, warms_up=True)
    assert Bench(stage, "-c", code).stderr_with(change) == "True"
    assert not list(stage.folder.rglob("*.pyc"))


@pytest.mark.parametrize(
    ("command", "flags"),
    [("python3 -uO -X dev -I -m x -E", "uOI"), ("python -WI app.py -E", ""), ("ls -I", "")],
)
def test_only_pythons_own_flags_count(command, flags):
    assert interpreter_flags(command.split()) == flags


def test_a_getattr_that_is_hidden_from_type_checkers_serves_the_deferred_name(stage):
    stage.write("heavy.py", "A = 1")
    stage.write(
        "app.py",
        """
        from typing import TYPE_CHECKING
        from heavy import A
        __all__ = ["A"]
        if not TYPE_CHECKING:
            def __getattr__(name):
                return "own"
        """,
    )
    bench = Bench(stage, "-c", "import app")
    bench.paste(bench.deferrals().of(["heavy"]))
    assert stage.plain("-c", "import app; print(app.A, app.B)").stdout == "1 own\n"


def test_submodules_stay_attributes_or_are_named(stage):
    stage.write("pkg/__init__.py", "from .session import Session\nimport other")
    stage.write("pkg/session.py", "import other.part\nfrom . import utils\nclass Session: pass")
    for name in ("pkg/utils", "other/__init__", "other/part"):
        stage.write(f"{name}.py")
    bench = Bench(stage, "-c", "import pkg")
    change = bench.deferrals().of(["pkg.session"])
    assert "Code that uses other.part must now" in change.warnings[-1]
    bench.paste(change)
    code = "import pkg; print(pkg.utils.__name__, pkg.session.Session is pkg.Session)"
    assert stage.plain("-c", code).stdout == "pkg.utils True\n"


def test_the_standard_library_is_not_edited_unasked(stage):
    stage.write("app.py", "import shlex, re\ndef f():\n return re")
    change = Bench(stage, "-c", "import app, json").deferrals().of(["re"], is_asked_for=False)
    assert "the standard library's" in change.obstacle
