"""Makes small packages at random, whose imports have effects, and walks every path through them."""

import json
import random
from pathlib import Path

# Only the measured runs are slow, so that the paths are quick.
OPENING = "import os\nimport time\n"
PAUSE = 'if "SLOW" in os.environ:\n    time.sleep(0.004)\n'
CORE = """
import argparse, functools
TABLE, _NAMES, LEVEL, PARSER = {}, [], 0, argparse.ArgumentParser()
class Base: pass
class Kept:
    def __init_subclass__(cls): _NAMES.append(cls.__name__)
def keep(function):
    _NAMES.append(function.__module__)
    return function
@functools.singledispatch
def show(value): return "any"
def raise_level():
    global LEVEL
    LEVEL += 1
def state():
    found = sorted(it.__name__ for it in Base.__subclasses__())
    return TABLE, _NAMES, LEVEL, found, PARSER.format_usage(), show(1)
"""
OF_THE_PROCESS = [
    'os.environ["SET_BY_{n}"] = "1"',
    "OLD = os.umask(0o0{n:02o})",
    "import signal\nOLD = signal.signal(signal.SIGUSR1, lambda *_: {n})",
    "import logging\nlogging.getLogger().setLevel({n} + 1)",
    "import socket\nsocket.setdefaulttimeout({n} + 1)",
    "import random\nDONE = random.seed({n})",
    "import warnings\nwarnings.simplefilter('error', UnicodeWarning)",
]
OF_OWN_CODE = [
    "from pkg import core\ncore.TABLE[{n}] = 1",
    "from pkg.core import TABLE\nDONE = TABLE.setdefault('same', {n})",
    "from pkg.core import Base\nclass Sub{n}(Base): pass",
    "from pkg.core import Kept\nclass Sub{n}(Kept): pass",
    "from pkg.core import keep\n@keep\ndef task(): pass",
    "from pkg.core import show\n@show.register(int)\ndef _(value): return {n}",
    "from pkg.core import PARSER\nOPTION = PARSER.add_argument('--o{n}')",
    "from pkg import core\ncore.raise_level()",
    "import atexit\n@atexit.register\ndef bye(): 'WALKED' in os.environ and print('bye {n}')",
    "import dep.hooks\n@dep.hooks.add\ndef hook(): return {n}",
]
# The statements, and the expression that uses them.
OWN_FORMS = [
    ("import pkg.{m}", "pkg.{m}.VALUE"),
    ("import pkg.{m} as own_{m}", "own_{m}.VALUE"),
    ("from pkg import {m}", "{m}.VALUE"),
    ("from . import {m}", "{m}.VALUE"),
    ("from .{m} import VALUE as V_{m}, get as get_{m}", "(V_{m}, get_{m}())"),
    (
        "try:\n    from pkg.{m} import get as get_{m}\nexcept ImportError:\n    get_{m} = str",
        "get_{m}()",
    ),
]
OTHER_FORMS = [
    ("import dep.{m}", "dep.{m}.VALUE"),
    ("from dep.{m} import VALUE as V_{m}", "V_{m}"),
    (
        "try:\n    from dep import {m}\n    HAS_{m} = True\n"
        "except ImportError:\n    HAS_{m} = False",
        "(HAS_{m} and {m}.VALUE)",
    ),
]
USES = [
    "def {f}():\n    return {use}",
    "def {f}(): return [{use} for _ in range(2)]",
    "def {f}(flag=True):\n    if not flag:\n        return 0\n    elif flag: return {use}\n{f}(0)",
    "def {f}():\n    def inner():\n        return {use}\n    return inner()",
    "def {f}():\n    class Local:\n        value = {use}\n    return Local.value",
    "def {f}(n=1):\n    for _ in range(n):\n        found = {use}\n"
    "    return n and (found, {use})\n{f}(0)",
    "class C{f}:\n    def close(self): print({use})\n    def __del__(self): self.close()\n"
    "def {f}():\n    global KEPT\n    KEPT = C{f}()",
    "def {f}():\n    return 'never used'",
]
WALKER = """
import importlib, json, logging, os, random, signal, socket, sys, warnings
def state():
    import dep.hooks, pkg.core
    handler = signal.getsignal(signal.SIGUSR1)
    return (
        pkg.core.state(), [it() for it in dep.hooks._HOOKS], os.umask(0), logging.root.level,
        sorted(it for it in os.environ if it.startswith("SET_BY")), callable(handler) and handler(),
        socket.getdefaulttimeout(), random.random(), warnings.filters[0],
    )
for module, code, missing in json.load(sys.stdin):
    if not os.fork():
        random.seed(-1)
        sys.modules.update(dict.fromkeys(missing))
        try:
            it = importlib.import_module(module)
            print(eval(code))
        except Exception as error:
            print("raises", repr(error))
        sys.exit()
    os.wait()
    print("=====", flush=True)
"""


def write_package(stage, seed):
    """Returns the paths: a module, an expression, and the modules that are not installed."""
    chance, paths = random.Random(seed), []
    (site,) = Path(stage.python).parent.parent.glob("lib/*/site-packages")
    stage.write(site / "dep/__init__.py")
    stage.write(site / "dep/hooks.py", "_HOOKS = []\ndef add(hook): _HOOKS.append(hook)")
    stage.write("pkg/core.py", CORE)
    others, own = [f"d{n}" for n in range(6)], []

    def body(n, effects):
        effect = chance.choice(effects).format(n=n) if chance.random() < 0.25 else ""
        return f"{PAUSE}{effect}\nVALUE = {n}\ndef get(): return VALUE\n"

    def importing(module, count):
        imports, functions = [], []
        for name in chance.sample([*others, *own], count):
            form = chance.choice(OWN_FORMS if name in own else OTHER_FORMS)
            statement, use = (it.format(m=name) for it in form)
            imports.append(statement)
            functions.append(chance.choice(USES).format(f=f"use_{name}", use=use))
            paths.append((module, f"it.use_{name}()", []))
            if "try:" in statement:
                paths.extend((module, f"it.use_{name}()", [f"dep.{it}"]) for it in others)
        paths.append((module, "state()", []))
        return "\n".join([OPENING, *imports, "", *functions, ""])

    for n, name in enumerate(others):
        stage.write(site / f"dep/{name}.py", OPENING + body(n, OF_THE_PROCESS))
    for n in range(10):
        text = importing(f"pkg.m{n}", chance.randint(0, 2))
        stage.write(f"pkg/m{n}.py", text + body(10 + n, OF_THE_PROCESS + OF_OWN_CODE))
        own.append(f"m{n}")
    stage.write("pkg/cli.py", importing("pkg.cli", 7))
    offered = chance.sample(own, chance.randint(0, 2))
    stage.write(
        "pkg/__init__.py", "".join(f"from .{it} import get as {it}_get\n" for it in offered)
    )
    paths += [("pkg", f"it.{name}.VALUE", []) for name in own]
    paths += [("pkg", f"exec('from pkg import *; print({it}_get())', {{}})", []) for it in offered]
    return [*paths, ("pkg", "state()", [])]


def walk(stage, paths):
    """What each path prints, in a process of its own."""
    stage.env["WALKED"] = "1"
    stage.env.pop("SLOW", None)
    done = stage.plain("-B", "-c", WALKER, input=json.dumps(paths))
    assert not done.stderr
    return done.stdout.split("=====\n")[:-1]
