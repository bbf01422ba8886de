"""An edited file must do all that the real one does, on every Python."""

import ast
import textwrap

import pytest

from importdiag.fixes.change import Obstacle
from importdiag.fixes.source import Source
from importdiag.fixes.survey import Binding
from importdiag.kit.lazy.editing import Companions, edited_source, edits_of
from importdiag.kit.lazy.module_file import ModuleFile


def file_of(text, path="/site-packages/sdk/calls.py"):
    return ModuleFile(Source(path, textwrap.dedent(text).lstrip("\n").encode(), None), "sdk")


def edited(file, submodules=()):
    """With every import of a module whose name has `heavy` in it deferred."""
    deferred = {}
    for site in file.sites:
        is_from = isinstance(site.node, ast.ImportFrom)
        module = site.node.module if is_from else site.alias.name
        attribute = site.alias.name if is_from else ""
        binding = Binding(file.source.file, site.node.lineno, module or "sdk", attribute, "sdk")
        if "heavy" in binding.target:
            file.check(site)
            deferred[binding] = Companions()
    return edited_source(file.source, edits_of(file, deferred, submodules))


SDK = '''
    """Its text."""
    import os, heavy_a as a
    from heavy_b import (
        Thing,
        solve as find,
    ); after = 1
    import heavy_c.part
    from . import heavy_part
    if os.sep:
        from heavy_d import value
    else:
        value = None
    from heavy_e import starred
    from heavy_f import by_text
    from heavy_g import patched

    def __getattr__(name):
        if name == "old":
            __import__("warnings").warn("old", DeprecationWarning, 2)
            return "its own"
        raise AttributeError(name)

    def use(a=0):
        return a, (lambda: find())(), [heavy_c.part.NAME for _ in "x"], f"{value!r}"

    class Holder:
        def get(self):
            return a.NAME, patched, [value for value in "v"]

    def look_up():
        return eval("by_text")
'''
USER = """
    import pickle, sys, warnings
    from unittest import mock
    import sdk

    def loaded():
        return sorted({name[6] for name in sys.modules if name.startswith("heavy_")})

    print(loaded(), "sdk.heavy_part" in sys.modules, file=sys.stderr)
    warnings.showwarning = lambda text, kind, file, line, *_: print(text, file, line)
    print(sdk.__doc__, sdk.after, sdk.old, hasattr(sdk, "absent"), "Thing" in dir(sdk))
    with mock.patch("sdk.patched", "fake"):
        print(sdk.Holder().get())
    print(sdk.Holder().get())
    print(loaded(), file=sys.stderr)
    print(sdk.other.NAME, sdk.use(), sdk.heavy_part.NAME)
    print(pickle.loads(b"csdk\\nThing\\n."))
    exec("from sdk import *\\nprint(starred)", {})
    print(sdk.look_up(), sdk.use.__code__.co_firstlineno)
"""


def test_every_way_to_a_deferred_name_still_works(any_stage):
    for name, text in {
        "heavy_a.py": "NAME = 'a'",
        "heavy_b.py": "class Thing: pass\ndef solve(): return 42",
        "heavy_c/__init__.py": "",
        "heavy_c/part.py": "NAME = 'c'",
        "heavy_d.py": "value = 'd'\nimport sdk.other",
        "heavy_e.py": "starred = 'e'",
        "heavy_f.py": "by_text = 'f'",
        "heavy_g.py": "patched = 'g'",
        "sdk/heavy_part.py": "NAME = 'part'",
        "sdk/other.py": "NAME = 'other'",
        "user.py": USER,
    }.items():
        any_stage.write(name, text)
    path = any_stage.write("sdk/__init__.py", SDK)
    plain = any_stage.plain("-B", "user.py")
    path.write_bytes(edited(file_of(SDK, str(path)), ["other"]).content)
    lazy = any_stage.plain("-B", "user.py")
    assert (plain.returncode, lazy.stdout) == (0, plain.stdout), lazy.stderr
    assert lazy.stderr.splitlines() == ["[] False", "['a', 'g']"]


def test_an_annotation_can_still_be_evaluated_and_a_file_run_by_hand(stage):
    stage.write("heavy.py", "class Thing: pass")
    text = (
        "from __future__ import annotations\nfrom heavy import Thing\ndef f(x: Thing): return Thing"
    )
    stage.write("sdk.py").write_bytes(edited(file_of(text)).content)
    code = """if 1:
        import importlib, sdk, sys, typing
        print("heavy" in sys.modules, typing.get_type_hints(sdk.f), importlib.reload(sdk).f(0))
        del sys.modules["heavy"]
        exec(open("sdk.py").read(), names := {"__name__": "other"})
        print(names["f"](0))
    """
    thing = "<class 'heavy.Thing'>"
    assert stage.plain("-B", "-c", code).stdout == f"False {{'x': {thing}}} {thing}\n{thing}\n"


def test_a_package_that_replaces_itself_still_serves_its_submodules(stage):
    text = """
        import sys
        class Lazy(type(sys)):
            def __getattr__(self, name):
                raise AttributeError(name)
        new = Lazy(__name__)
        new.__path__, new.__spec__ = __path__, __spec__
        sys.modules[__name__] = new
    """
    stage.write("sdk/part.py", "NAME = 'part'")
    stage.write("sdk/__init__.py").write_bytes(edited(file_of(text), ["part"]).content)
    done = stage.plain("-B", "-c", "import sdk; print(sdk.part.NAME, hasattr(sdk, 'absent'))")
    assert done.stdout == "part False\n", done.stderr


def test_an_added_line_has_the_number_of_the_next():
    text = "if 1:\n    import heavy\ndef __dir__(): return []\ndef __getattr__(name): heavy"
    content, lines = edited(file_of(text))
    assert lines == [1, 1, 2, 3, 4, 4, 4]
    assert [it.lineno for it in ast.parse(content).body] == [1, 1, 2, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("del heavy", "deletes heavy"),
        ("heavy += 1", "gives heavy another value"),
        ("class A:\n    heavy = heavy", "class with its own"),
        ("class A:\n    def __del__(self): heavy.close()", "at exit"),
        ("def f(): return f'{heavy=}'", "f-string"),
        ("Alias = list['heavy.Thing']", "type in quotes"),
        ("class A:\n    x: heavy.Thing", "field"),
        ("__all__ = [name for name in dir()]", "reads all"),
        ("@numba.njit\ndef f(): return heavy.x", "is compiled"),
    ],
)
def test_an_import_stays_where_the_edit_would_show(text, reason):
    with pytest.raises(Obstacle, match=reason):
        edited(file_of(f"from __future__ import annotations\nimport heavy\n{text}"))
