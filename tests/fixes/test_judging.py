"""What real imports are seen to do, and which of them the judge lets wait."""

from pathlib import Path

import pytest
from workbench import SLOW, Workbench

CORE = """
import argparse, functools, pathlib, threading
TABLE, PARSER, ROOT, LOCAL = {"a": 1}, argparse.ArgumentParser(), pathlib.Path(), threading.local()
DEBUG, COUNT = False, 0
class Base: pass
class Plain: pass
class Slots:
    __slots__ = ("value",)
SLOTS = Slots()
def made():
    kept = []
    return lambda it: kept.append(it)
keep = made()
def count():
    global COUNT
    COUNT += 1
def find(): return Base.__subclasses__()
"""
# The last line of each module has the effect.
EFFECTS = {
    "import core\ncore.TABLE['a'] = 2": "changes core.TABLE",
    "import core\ncore.DEBUG = True": "sets core.DEBUG",
    "from core import SLOTS\nSLOTS.value = 1": "sets core.SLOTS.value",
    "from core import LOCAL\nLOCAL.value = 1": "sets core.LOCAL.value",
    "from core import keep\nA = keep(lambda: 0)": "registers something in core.keep",
    "from core import PARSER\nA = PARSER.add_argument('-a')": "core.PARSER",
    "from core import Base\nclass A(Base): pass": "adds a subclass of Base",
    "import library\nclass A(library.Model): pass": "registers something in library._MODELS",
    "import library\nlibrary.set_in_native_code()": "calls library.set_in_native_code",
    "import library\nclass A: pass\nB = library.setup()": "sets the variable FROM_SETUP",
    "import os\nos.environ.setdefault('PATH', '')": "calls os.environ.setdefault",
    "import os\nif 'DEBUG' in os.environ:\n    os.makedirs('log')": "calls os.makedirs",
    "import os\nif not os.sep:\n    raise SystemExit": "a check that may raise",
    "from decimal import getcontext\nit = getcontext()\nit.prec = 5": "sets it.prec",
    "import os\nA = os.environ.get('FROM_MAIN')": "reads FROM_MAIN",
    "import core\ndef f(): return A\nA = core.COUNT": "keeps what core.COUNT gives",
    "import os\nA = os.system('true')": "runs a program",
    "import os\nA = os.umask(0o123)": "sets the umask",
    "import signal\nA = signal.signal(signal.SIGUSR1, print)": "sets a signal handler",
    "import atexit\nA = atexit.register(int)": "registers an exit handler",
    "import logging\nA = logging.basicConfig()": "configures logging",
    "import logging\nlogging.getLogger('other').setLevel(5)": "configures the logger other",
    "import random\nA = random.seed(1)": "seeds random",
    "import random\nA = random.random()": "draws random numbers",
    "import socket\nA = socket.setdefaulttimeout(9)": "default timeout",
    "import warnings\nwarnings.simplefilter('ignore')": "filters warnings",
    "import contextvars\nA = contextvars.ContextVar('v').set(1)": "the context variable v",
    "import threading as t\nt.Thread(target=t.Event().wait, daemon=True).start()": "a thread",
    "from core import ROOT\nROOT.mkdir(exist_ok=True)": "creates or changes a file",
    "import time\ndef up(): return START\nSTART = time.time()": "keeps what time.time gives",
}
WITHOUT = [
    "import logging\nlogging.getLogger(__name__).addHandler(logging.NullHandler())",
    "import os\nos.umask.__name__\nA = os.umask(os.umask(0))",
    "import warnings\nwith warnings.catch_warnings():\n    warnings.simplefilter('error')",
    "from core import Plain, ROOT\nclass A(Plain): pass\nB = str(ROOT / 'a'), ROOT.parts",
    "import re, tempfile\nA = re.compile('a', re.I | re.M), tempfile.gettempdir()",
    "TABLE = {}\nfor n in range(9):\n    TABLE[n] = n",
    "import library\nA = library.remembered(1)",
    "import tidy",
    "import whole",
]
LIBRARY = """
import os
_MODELS, _cache = [], {}
class Model:
    def __init_subclass__(cls): _MODELS.append(cls)
def set_in_native_code(): pass
def setup(): os.environ["FROM_SETUP"] = "1"
def remembered(it): return _cache.setdefault(it, it)
"""
TIDY = """
import atexit, logging, warnings
atexit.register(int)
logging.getLogger("tidy").setLevel(1)
warnings.filterwarnings("ignore", "tidy is old")
"""


def site_of(stage):
    return next(Path(stage.python).parent.parent.glob("lib/*/site-packages"))


def objections(bench, owner="__main__"):
    planner = bench.planner
    return {it.target: planner.objection(it) for it in planner.graph.bindings_of(owner)}


def test_each_effect_is_seen_with_its_line_and_the_others_may_wait(any_stage):
    stage, texts = any_stage, [*EFFECTS, *WITHOUT]
    stage.write(site_of(stage) / "library.py", LIBRARY)
    stage.write(site_of(stage) / "tidy.py", TIDY)
    stage.write("core.py", CORE)
    stage.write("whole/__init__.py", "from . import table, part")
    stage.write("whole/table.py", "TABLE = []")
    stage.write("whole/part.py", "from .table import TABLE\nTABLE.append(1)")
    names = [f"m{number}" for number in range(len(texts))]
    for name, text in zip(names, texts, strict=True):
        stage.write(f"{name}.py", text)
    imports = "".join(f"import {name}\n" for name in ["core", "library", *names])
    main = f"def f(): return {', '.join(names)}\ndef g(): os.environ['FROM_MAIN'] = '1'"
    stage.write("app.py", imports + main)
    found = objections(Workbench(stage, "app.py"))
    for name, text in zip(names, texts, strict=True):
        reason, place = str(found[name]), f"{name}.py:{1 + text.count(chr(10))})"
        assert EFFECTS.get(text, "None") in reason, text
        assert text in WITHOUT or reason.endswith(place), text


def test_what_else_keeps_an_import_in_its_place(own_stage):
    stage = own_stage
    for name in ("closing", "library/__init__", "library/part", "library/plugin", "native"):
        stage.write(site_of(stage) / f"{name}.py", "A = 1")
    stage.write(site_of(stage) / "user.py", "import library.part")
    stage.write("core.py", CORE)
    stage.write("quick.py", "import native\ndef f(): return native")
    stage.write(
        "app.py",
        """
        import closing
        import library
        import library.plugin as unused
        import user
        import quick
        from core import COUNT, DEBUG
        def close(): return closing.A
        class Buffer:
            def __del__(self): close()
        def f(): return library.part.A, user, COUNT, DEBUG, quick
        import other
        """,
    )
    stage.write("other.py", "try:\n    import quick\nexcept ImportError:\n    print('slow')")
    bench = Workbench(stage, "app.py")
    found = {name: str(it) for name, it in objections(bench).items()}
    assert "app.py:9 may use closing at exit" in found["closing"]
    assert "may be there to extend library" in found["library.plugin"]
    assert "app.py:10 uses library.part without importing it" in found["user"]
    assert "gives core.COUNT another value" in found["core.COUNT"]
    assert found["core.DEBUG"] == "None"
    assert "other.py:1 would no longer catch" in str(objections(bench, "quick")["native"])


def test_compiled_code_cycles_and_guards_that_did_not_run_keep_their_imports(stage):
    stage.write("constants.py", "C = 3")
    stage.write("db.py", "class Base: pass\nfrom user import User")
    stage.write("user.py", "from db import Base\nclass User(Base): pass")
    stage.write("fast.py", "import colorsys\ndef f(): return colorsys")
    stage.write("other.py", "try:\n    from fast import f\nexcept ImportError:\n    f = None")
    stage.write("table.py", "import shlex\ndef f(): return shlex")
    stage.write(
        "app.py",
        """
        from constants import C
        import db, fast, table, user
        def njit(function): return function
        def energy(m): return m * C
        quick = njit(energy)
        def f(name): return db, fast, vars(table)[name]
        """,
    )
    bench = Workbench(stage, "app.py")
    assert "app.py:4 is compiled" in str(objections(bench)["constants.C"])
    assert "enters a cycle of imports with user" in str(objections(bench)["db"])
    assert "other.py:1 would no longer catch" in str(objections(bench, "fast")["colorsys"])
    assert "reads the __dict__ of table" in str(objections(bench, "table")["shlex"])


DROPPING = """
import weakref
ended = []
class Resource:
    def __init__(self, name): self.name = name
    def __del__(self): ended.append(self.name)
class Holder: pass
plain, held, listed, holder = Resource("plain"), (Resource("held"),), [Resource("listed")], Holder()
holder.inside = Resource("inside")
import colorsys
del listed
import shlex
"""


def test_observing_keeps_no_object_alive(edge_stage):
    stage = edge_stage
    stage.write("owner.py", DROPPING)
    code = "import owner; del owner.plain, owner.held, owner.holder; print(*sorted(owner.ended))"
    assert Workbench(stage, "-c", code).runs.plain.output()[0] == "held inside listed plain\n"


def test_a_module_keeps_an_effect_that_another_happened_to_cause_first(stage):
    stage.write("settings.py", "import os\nos.environ['A'] = '1'")
    stage.write("engine.py", SLOW + "import settings")
    stage.write("worker.py", "import engine\ndef f(): return engine")
    stage.write("app.py", "import settings, worker\nworker.f")
    change, held_back = Workbench(stage, "app.py").unused()
    assert not change.edits and "settings.py:2" in held_back[0].obstacle


def test_a_dependencys_effect_is_a_condition_and_a_warning_if_asked_for(own_stage):
    stage = own_stage
    stage.write(site_of(stage) / "learn.py", SLOW + "import os\nos.environ['THREADS'] = '1'")
    stage.write("app.py", "import learn\ndef f(): return learn")
    bench = Workbench(stage, "app.py")
    change, (doubtful,) = bench.unused()
    assert not change.edits and doubtful.edits
    assert "sets the variable THREADS" in doubtful.condition and "learn.py:3" in doubtful.condition
    asked = bench.deferrals.of(["learn"])
    assert asked.edits and not asked.condition and "THREADS" in asked.warnings[0]


def test_a_dependency_that_would_be_edited_is_observed_as_own_code(own_stage):
    stage, site = own_stage, site_of(own_stage)
    stage.write(site / "ops/__init__.py", "from . import add, plot\ndef f(): return add, plot")
    stage.write(site / "ops/table.py", "_OPS = {}")
    stage.write(site / "ops/add.py", "from .table import _OPS\n_OPS['add'] = 1")
    stage.write(site / "ops/plot.py")
    stage.write("app.py", "import ops\nops.f")
    deferrals = Workbench(stage, "app.py").deferrals
    assert "changes ops.table._OPS" in deferrals.of(["ops.add"], is_asked_for=False).obstacle
    assert deferrals.of(["ops.plot"], is_asked_for=False).edits


@pytest.mark.parametrize(
    ("opening", "reason"),
    [
        ("import sys; sys.settrace(None)", "a tracer of its own"),
        ("import os; del os.environ._data", "the observer met"),
    ],
)
def test_where_effects_cannot_be_observed_nothing_is_deferred(stage, opening, reason):
    stage.write("heavy.py", SLOW)
    stage.write("app.py", f"{opening}\nimport heavy\ndef f(): return heavy")
    change, held_back = Workbench(stage, "app.py").unused()
    assert not change.edits and reason in held_back[0].obstacle


def test_a_function_that_may_be_pickled_gets_no_lazy_name(edge_stage):
    stage = edge_stage
    stage.write(site_of(stage) / "cloudpickle/__init__.py")
    stage.write("heavy.py", SLOW)
    stage.write("app.py", "import heavy\ndef task():\n    return heavy")
    bench = Workbench(stage, "app.py")
    assert b"+    import heavy\n" in bench.apply(bench.unused()[0])
