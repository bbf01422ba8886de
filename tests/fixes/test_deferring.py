"""Deferring imports in real programs: the patch is applied, and the program run again."""

from pathlib import Path

import pytest
from workbench import SLOW, Workbench

from importdiag.fixes.applying import combined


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
    bench = Workbench(stage, "-c", "import app")
    bench.paste(bench.deferrals.of(["heavy"]))
    code = "import app, sys; print('heavy' in sys.modules, app.A, app.B, app.C)"
    assert stage.plain("-c", code).stdout == "False 1 2 3\n"


@pytest.mark.parametrize("use", ["return util.heavy.A", "from util import heavy; return heavy.A"])
def test_a_name_that_another_modules_function_takes_is_kept(stage, use):
    stage.write("heavy.py", "A = 1")
    stage.write("util.py", "import heavy")
    stage.write("app.py", f"import util\ndef run():\n    {use}")
    bench = Workbench(stage, "-c", "import app")
    bench.paste(bench.deferrals.of(["heavy"]))
    code = "import app, sys; print('heavy' in sys.modules, app.run())"
    assert stage.plain("-c", code).stdout == "False 1\n"


def test_dropping_an_import_is_not_called_deferring_it(stage):
    stage.write("plugins.py")
    stage.write("app.py", "import plugins")
    change = Workbench(stage, "-c", "import app").deferrals.of(["plugins"])
    assert change.title == "drop the unused import of plugins"
    assert "never loaded" in change.warnings[0]


@pytest.mark.parametrize(
    ("app", "obstacle"),
    [
        ("try:\n import heavy\nexcept ImportError:\n print(1)", "does other things too"),
        ("from heavy import *", "imports *"),
        ("import heavy\nclass A(heavy.Base): pass", "app.py:2 uses heavy"),
        ("import heavy\ndef f(x=heavy.Base):\n pass", "app.py:2 uses heavy"),
        ("import heavy\nf = lambda: heavy.Base", "in a lambda"),
        ("import heavy\n\ndef f(x: (heavy.Base, 'a')):\n pass", "from __future__ import"),
        ("import heavy\n\ndef f(name): return globals()[name]", "in globals()"),
        ("import heavy, typing\nif not typing.TYPE_CHECKING: heavy.Base", "app.py:2 uses heavy"),
        ("import heavy, typing\nif 1 or typing.TYPE_CHECKING: heavy.Base", "app.py:2 uses heavy"),
        (
            "import heavy\nfrom os import getenv as __getattr__\n__all__ = ['heavy']",
            "sets its own __getattr__",
        ),
        ("import heavy  # noqa", "keeps it on purpose"),
    ],
)
def test_what_cannot_be_moved_safely_is_not_suggested(stage, app, obstacle):
    stage.write("heavy.py", "class Base: pass")
    stage.write("app.py", app)
    change = Workbench(stage, "-c", "import app").deferrals.of(["heavy"], is_asked_for=False)
    assert obstacle in change.obstacle
    assert change.is_futile == ("app.py:2" in obstacle)


def test_a_script_is_patched_in_a_folder_with_a_space_and_without_a_last_newline(stage):
    stage.write("my app/heavy.py", "VALUE = 7")
    stage.write("my app/near.py")
    script = stage.write("my app/main.py", "import near\ndef f():\n  return heavy.X\nimport heavy")
    bench = Workbench(stage, "my app/main.py")
    change = bench.deferrals.of(["heavy"])
    assert bench.stderr_with(change) == ""
    bench.paste(change)
    assert script.read_text() == "import near\ndef f():\n  import heavy\n\n  return heavy.X\n"


def test_a_dependency_that_another_module_needs_is_left_out_of_the_saving(stage):
    for name, text in {"heavy": "import common, own", "common": "", "own": ""}.items():
        stage.write(f"{name}.py", text)
    graph = Workbench(stage, "-c", "import heavy, common").planner.graph
    assert graph.avoided(without={"heavy"}) == {"heavy", "own"}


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
    bench = Workbench(stage, "-c", "import app")
    bench.paste(bench.deferrals.of(["heavy"]))
    assert stage.plain("-c", "from app import *; print(A)").stdout == "1\n"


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
    bench = Workbench(stage, "-c", "import app")
    bench.paste(bench.deferrals.of(["heavy"]))
    assert stage.plain("-c", "import app; print(app.A, app.B)").stdout == "1 own\n"


def test_submodules_stay_attributes(stage):
    stage.write("pkg/__init__.py", "from .session import Session\nimport other")
    stage.write("pkg/session.py", "import other.part\nfrom . import utils\nclass Session: pass")
    for name in ("pkg/utils", "other/__init__", "other/part"):
        stage.write(f"{name}.py")
    bench = Workbench(stage, "-c", "import pkg")
    change = bench.deferrals.of(["pkg.session"])
    bench.paste(change)
    code = "import pkg; print(pkg.utils.__name__, pkg.session.Session is pkg.Session)"
    assert stage.plain("-c", code).stdout == "pkg.utils True\n"


def test_the_standard_library_is_not_edited_unasked(stage):
    stage.write("app.py", "import shlex, re\ndef f():\n return re")
    change = Workbench(stage, "-c", "import app, json").deferrals.of(["re"], is_asked_for=False)
    assert "the standard library's" in change.obstacle


AWKWARD = """
    import os, sys
    import one, two as second  # A remark.
    from three import (
        # About both.
        A,  # About A.
        B,
    )
    try:
        import four
        HAS_FOUR = True
    except ImportError:
        four = None
        HAS_FOUR = False
    if sys.platform != "nowhere":
        import five
    else:
        import absent as five

    def short(): return one.A
    def typed(value: second.Kind = None) -> int:
        return second.A + A + B
    def optional():
        return HAS_FOUR and four.A + five.A
    def main(mode):
        if mode == 1:
            return os.sep
        elif mode == 2: return one.A
        def inner(one=5):
            return one + A
        return inner()
"""


def test_awkward_imports_are_deferred_together_and_still_work(edge_stage):
    stage, names = edge_stage, ["one", "two", "three", "four", "five"]
    for name in names:
        stage.write(f"{name}.py", f"{SLOW}A = B = 1\nKind = int")
    app = stage.write("app.py", AWKWARD)
    code = f"import app, sys; app.main(1); print(set({names}) & set(sys.modules))"
    bench = Workbench(stage, "-c", code)
    change, held_back = bench.unused()
    assert not held_back
    bench.apply(change)
    later = "print(app.short(), app.typed(), app.optional(), app.main(2), app.main(3))"
    assert stage.plain("-c", f"{code}; {later}").stdout == "set()\n1 3 2 1 6\n"
    assert all(it in app.read_text() for it in ("# A remark.", "# About A.", "# About both."))


@pytest.mark.parametrize("requirement", [">=3.10", ">=3.15"])
def test_the_keyword_is_used_only_where_the_project_requires_it(edge_stage, requirement):
    stage = edge_stage
    stage.write("pyproject.toml", f'[project]\nrequires-python = "{requirement}"')
    stage.write("heavy.py", SLOW + "A = 1")
    app = stage.write("app.py", '"""Words."""\nimport heavy\ndef f():\n    return heavy.A\n')
    bench = Workbench(stage, "-c", "import app")
    change = bench.unused()[0]
    bench.apply(change)
    has_lazy_imports = bench.report.python.version.startswith("3.15")
    assert change.needs_lazy_imports == has_lazy_imports
    assert ("lazy import heavy" in app.read_text()) == (has_lazy_imports and "15" in requirement)
    assert ('__lazy_modules__ = ["heavy"]' in app.read_text()) == (
        has_lazy_imports and "15" not in requirement
    )
    code = "import app, sys; print('heavy' in sys.modules, app.f(), app.__doc__)"
    assert stage.plain("-c", code).stdout == "False 1 Words.\n"


def test_syntax_that_only_the_targets_python_knows_is_edited_too(edge_stage):
    stage = edge_stage
    is_new = not stage.plain("-c", "type A = int").returncode
    stage.write("heavy.py", SLOW + "A = 1")
    stage.write("app.py", f"import heavy\ndef f{'[T]' * is_new}():\n    return heavy.A\n")
    bench = Workbench(stage, "-c", "import app")
    bench.apply(bench.unused()[0])
    code = "import app, sys; print('heavy' in sys.modules, app.f())"
    assert stage.plain("-c", code).stdout == "False 1\n"


def test_a_file_that_cannot_be_parsed_is_named_and_the_others_are_patched(stage):
    stage.write("heavy.py", SLOW)
    stage.write("other.py", SLOW)
    stage.write("app.py", "import heavy, odd\nodd.f\ndef f(): return heavy")
    odd = stage.write("odd.py", "import other\ndef f(): return other")
    bench = Workbench(stage, "-c", "import app; app.f")
    odd.write_text("def (")
    bench.runs.sources._read.clear()
    bench.planner.file_of.cache_clear()
    change, (held_back,) = bench.unused()
    assert f"{odd} cannot be read or parsed" in held_back.obstacle
    assert {edit.file for edit in change.edits} == {str(stage.folder / "app.py")}


def test_what_a_lazy_getattr_imports_goes_with_the_statement_that_asks(own_stage):
    stage = own_stage
    (packages,) = Path(stage.python).parent.parent.glob("lib/*/site-packages")
    stage.write(
        packages / "learn/__init__.py",
        "import importlib\ndef __getattr__(name):\n"
        "    return getattr(importlib.import_module('learn.inner'), name)",
    )
    stage.write(packages / "learn/inner.py", SLOW + "Model = 7")
    stage.write("app.py", "from learn import Model\ndef fit(): return Model")
    bench = Workbench(stage, "-c", "import app")
    for change in (bench.deferrals.of(["learn"]), bench.deferrals.of(["learn.inner"])):
        assert not change.obstacle and change.expected_ms >= 30
    assert bench.unused()[0].edits == change.edits


def test_edits_that_carry_nothing_are_dropped_and_all_that_share_a_module_are_kept(stage):
    stage.write("heavy.py", SLOW)
    stage.write("other.py", "import heavy, os\nA = 1\ndef f(): return heavy, os")
    stage.write("app.py", "import heavy, os, other\nother.A\ndef f(): return heavy, os")
    change, _ = Workbench(stage, "-c", "import app; app.f").unused()
    assert [(it.owner, it.module) for it in change.bindings] == [
        ("app", "heavy"),
        ("other", "heavy"),
    ]


def test_a_name_that_tests_patch_is_named_and_stays_unless_it_can_be_lazy(edge_stage):
    stage = edge_stage
    stage.write("heavy.py", SLOW + "def fetch(): pass")
    stage.write("app.py", "from heavy import fetch\ndef f(): return fetch()")
    stage.write("tests/test_app.py", "import app\nwith patch('app.fetch'): pass")
    bench = Workbench(stage, "-c", "import app")
    change, held_back = bench.unused()
    assert bool(change.edits) == bench.report.python.version.startswith("3.15")
    said = change.warnings[0] if change.edits else held_back[0].obstacle
    assert "app.fetch" in said and "tests/test_app.py:2" in said


def test_an_installed_copy_is_patched_in_its_checkout(own_stage):
    stage = own_stage
    (packages,) = Path(stage.python).parent.parent.glob("lib/*/site-packages")
    stage.write("pyproject.toml")
    for folder in (packages, stage.folder / "src"):
        stage.write(folder / "tool/__init__.py")
        stage.write(folder / "tool/heavy.py", SLOW)
        stage.write(folder / "tool/__main__.py", "from tool import heavy\ndef f(): return heavy\n")
    bench = Workbench(stage, "-m", "tool")
    change, _ = bench.unused()
    assert bench.apply(change).startswith(b"--- a/src/tool/__main__.py\n")
    assert not any("installed" in warning for warning in change.warnings)


def test_a_module_whose_names_are_listed_elsewhere_keeps_them_all(stage):
    stage.write("heavy.py", SLOW + "class View: pass")
    stage.write("app.py", "from heavy import View\ndef f(): return View")
    stage.write("tests/docs.py", "import app\nprint(getattr(app, max(dir(app), key=str.istitle)))")
    bench = Workbench(stage, "-c", "import app")
    bench.apply(bench.unused()[0])
    assert stage.plain("-m", "tests.docs").stdout == "<class 'heavy.View'>\n"


def test_a_package_serves_its_reexports_also_to_a_star(stage):
    stage.write("pkg/parts.py", SLOW + "name, size = 'n', 3")
    stage.write("pkg/__init__.py", "from .parts import name, size")
    bench = Workbench(stage, "-c", "import pkg")
    bench.apply(bench.unused()[0])
    code = "import pkg, sys; print('pkg.parts' in sys.modules, 'size' in dir(pkg), pkg.name)"
    code += "; from pkg import *; print(size)"
    assert stage.plain("-c", code).stdout == "False True n\n3\n"


GUARDS = {
    "handler": "try:\n    from {0} import A\nexcept ImportError:\n    print('none')\n"
    "def f():\n    return A",
    "flag": "try:\n    import {0}\n    HAS = True\nexcept ImportError:\n    HAS = False\n"
    "print(HAS)\ndef f():\n    return HAS and {0}.A",
    "fallback": "try:\n    import {0}\nexcept ImportError:\n    {0} = None\n    print('none')\n"
    "def f():\n    return {0} and {0}.A",
}


def test_a_guard_that_does_more_than_import_asks_find_spec_on_a_condition(stage):
    for name, text in GUARDS.items():
        stage.write(f"{name}_library.py", SLOW + "A = 1")
        stage.write(f"{name}.py", text.format(f"{name}_library"))
    modules = ", ".join(GUARDS)
    bench = Workbench(stage, "-c", f"import {modules}; handler.f, flag.f, fallback.f")
    _, changes = bench.unused()
    assert len(changes) == 3 and all("find_spec only looks" in it.condition for it in changes)
    bench.apply(combined(changes, bench.planner))
    code = f"import sys, {modules}; print(any('library' in it for it in sys.modules))"
    code += "; print(flag.f(), fallback.f())"
    assert stage.plain("-c", f"{code}; print(handler.f())").stdout == "True\nFalse\n1 1\n1\n"
    for name in GUARDS:
        (stage.folder / f"{name}_library.py").unlink()
    assert stage.plain("-c", code).stdout == "none\nFalse\nnone\nFalse\nFalse None\n"
