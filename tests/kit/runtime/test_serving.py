import os
import random
import runpy
import shutil
import sys
import time
from types import SimpleNamespace

import pytest
from interpreters import interpreters
from stage import FIXTURES

from importdiag.kit.folder import install, is_kit
from importdiag.kit.lazy.deferrals import Deferrals, EditedSource
from importdiag.kit.packing import RUNTIME

NOSY = """
import importlib, inspect, os, pkgutil, re, sys, traceback, warnings
import dep.inner.part
from importlib import metadata
for module in (dep, dep.inner, dep.inner.part):
    print(module.__file__, re.sub("0x\\\\w+", "", repr(module.__spec__)), sorted(vars(module)))
    print(type(module.__loader__), vars(module.__loader__))
print(inspect.getsource(dep.inner.part.work), dep.inner.part.work.__code__.co_filename)
print(pkgutil.get_data("dep", "table.txt"), metadata.version("dep"))
for name in ("dep.failing", "dep.unparsable", "dep.missing"):
    try:
        importlib.import_module(name)
    except Exception:
        traceback.print_exc()
import dep.warning, dep.escape
print(sys.path, sys.meta_path, len(sys.path_hooks), sorted(sys.path_importer_cache))
print(sorted(sys.modules), sys.modules["sitecustomize"].VALUE, os.open(__file__, os.O_RDONLY))
"""
SHOW = "import dep.part, dep.other; print(dep.part.VALUE, dep.other.VALUE)"


def test_a_program_sees_nothing_of_its_kit_on_any_python(any_stage, kits_for):
    kits = kits_for(any_stage)
    for name, text in {
        "dep/__init__.py": "",
        "dep/table.txt": "rows",
        "dep/inner/__init__.py": "",
        "dep/inner/part.py": "def work():\n    return 1\n",
        "dep/failing.py": "1 / 0",
        "dep/unparsable.py": "def (",
        "dep/warning.py": "import warnings\nwarnings.warn('old', stacklevel=2)",
        "dep/escape.py": "x = 1\nx is 1",
        "dep-1.0.dist-info/METADATA": "Name: dep\nVersion: 1.0\n",
    }.items():
        kits.install(name, text)
    any_stage.write("app.py", NOSY)
    any_stage.env["PYTHONPATH"] = str(any_stage.write("hooks/sitecustomize.py", "VALUE = 1").parent)
    kits.make(
        "-c", "import dep.inner.part, dep.warning, dep.escape\ntry: import dep.failing\nexcept: 0"
    )
    plain, with_kit = any_stage.plain("app.py"), kits.start()
    assert plain.returncode == 0 and "SyntaxWarning" in plain.stderr, plain.stderr
    assert (with_kit.stdout, with_kit.stderr) == (plain.stdout, plain.stderr)
    # Python would warn of this one at each start, so it is left to do that.
    assert kits.spied("import dep.inner.part, dep.warning, dep.escape")[1] == ["escape.py"]


@pytest.fixture
def small(kits):
    kits.install("dep/__init__.py")
    kits.part = kits.install("dep/part.py", "VALUE = 'old'")
    kits.install("dep/other.py", "VALUE = 'same'")
    kits.make("-c", SHOW)
    return kits


def test_an_edit_is_seen_though_it_keeps_the_size_and_the_date(small):
    assert small.spied(SHOW) == ("old same", [], "")
    before = small.part.stat()
    small.part.write_text("VALUE = 'new'")
    os.utime(small.part, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert small.spied(SHOW) == ("new same", ["part.py"], "")


@pytest.mark.parametrize(
    ("ago_s", "servers", "is_trusted"),
    [(9.5, [], True), (-99.5, [], False), (9, [], False), (9, [7], True), (-99, [7], False)],
)
def test_a_stamp_is_not_kept_if_another_content_could_get_it(
    monkeypatch, ago_s, servers, is_trusted
):
    date = int(time.time()) * 10**9 - int(ago_s * 10**9)
    status = SimpleNamespace(st_dev=7, st_ino=1, st_size=1, st_mtime_ns=date, st_ctime_ns=date)
    stamps = runpy.run_path(str(RUNTIME / "packer.py"))["Stamps"](servers)
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda path: status)
        assert bool(stamps.trusted("module.py")) == is_trusted


def test_what_would_be_found_first_still_is(small):
    small.install("dep/part/__init__.py", "VALUE = 'package'")
    assert small.spied(SHOW)[0] == "package same"
    shutil.rmtree(small.part.with_suffix(""))
    small.part.unlink()
    assert "No module named 'dep.part'" in small.spied(SHOW)[2]
    for name, text in {"__init__": "", "part": "VALUE = 'own'", "other": "VALUE = 'too'"}.items():
        small.stage.write(f"dep/{name}.py", text)
    assert small.spied(SHOW)[0] == "own too"


def test_a_tracer_sees_no_file_of_the_kit(small):
    tracing = "sys.settrace(lambda frame, *_: print(frame.f_code.co_filename))\n"
    printed = small.spied(tracing + SHOW)[0]
    assert str(small.part) in printed and str(small.folder) not in printed


def test_a_submodule_is_found_without_a_listing(small):
    listed = "sys.addaudithook(lambda e, a: e == 'os.listdir' and print(os.path.basename(a[0])))\n"
    assert "dep" not in small.spied(listed + SHOW)[0].split()
    small.install("dep/added.py")
    assert "dep" in small.spied(listed + SHOW)[0].split()


def test_a_loader_that_changes_the_source_is_left_alone(small):
    rewriting = """
from importlib.machinery import FileFinder, SourceFileLoader
def rewrite(self, data, path, *_, **__):
    return compile(data.replace(b"old", b"hooked"), path, "exec")
"""
    for hook in (
        "SourceFileLoader.source_to_code = rewrite",
        "Loader = type('Loader', (SourceFileLoader,), {'source_to_code': rewrite})\n"
        "sys.path_hooks.insert(0, FileFinder.path_hook((Loader, ['.py'])))",
    ):
        assert small.spied(f"{rewriting}{hook}\n{SHOW}")[0] == "hooked same"


def test_copies_of_the_kit_and_of_the_environment_are_served(small, tmp_path):
    venv = shutil.copytree(small.venv, tmp_path / "moved", symlinks=True, copy_function=shutil.copy)
    small.folder = shutil.copytree(small.folder, tmp_path / "local", copy_function=shutil.copy)
    code = "import dep.part, sys; print(dep.part.__loader__.get_code('dep.part').co_filename)"
    moved = venv / small.part.relative_to(small.venv)
    assert small.spied(code, python=venv / "bin/python") == (str(moved), [], "")


def test_any_damage_means_an_ordinary_start_and_one_line(small):
    whole, chance = small.pack.read_bytes(), random.Random(0)
    index_at = int(whole[:128].split()[7])

    def flipped(at):
        return whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]

    for content in (
        b"",
        whole + b"\n",
        flipped(0),
        flipped(whole.index(b"same")),
        *(whole[: chance.randrange(len(whole))] for _ in range(3)),
        *(flipped(chance.randrange(index_at, len(whole))) for _ in range(3)),
        None,
    ):
        small.pack.unlink() if content is None else small.pack.write_bytes(content)
        printed, compiled, said = small.spied(SHOW)
        assert printed == "old same" and "other.py" in compiled
        assert said.startswith("importdiag: starting without the kit") and said.count("\n") == 1
        assert ("cannot be read" if content is None else "damaged") in said


def test_another_python_starts_as_usual_and_says_so_once(small):
    ours = "{}.{}".format(*sys.version_info)
    for python in (
        path for version, path in interpreters().items() if not version.startswith(ours)
    ):
        done = small.start("-c", "print('started')", python=python)
        assert done.stdout == "started\n" and done.stderr.count("\n") == 1
        assert f"it is for Python {ours}." in done.stderr
    optimized = small.start("-O", "-c", SHOW)
    assert (optimized.stdout, optimized.stderr.count("-O options\n")) == ("old same\n", 1)


def test_a_job_goes_on_quietly_when_its_kit_is_replaced(small, tmp_path):
    small.install("dep/large.py", f"DATA = {'x' * 200_000!r}")
    small.make("-c", "import dep.large, dep.part", folder=tmp_path / "made")
    replace = f"os.replace({str(tmp_path / 'made/modules.pack')!r}, {str(small.pack)!r})\n"
    printed, _, said = small.spied(replace + SHOW)
    assert (printed, said) == ("old same", "")


def test_edits_keep_the_real_lines_and_hold_only_while_no_judged_source_changes(kits):
    heavy = kits.install("heavy.py", "VALUE = 1")
    sdk = kits.install("sdk.py", "import heavy\n\ndef work():\n    return heavy.VALUE / 0\n")
    text = b"\ndef work():\n    import heavy\n    return heavy.VALUE / 0\n"
    edited = {str(sdk): EditedSource(text, [2, 3, 4, 4])}
    kits.make("sdk", deferrals=Deferrals(edited, {"heavy"}))
    code = "import sdk; print('heavy' in sys.modules, sdk.work.__code__.co_firstlineno)"
    assert kits.spied(code) == ("False 3", [], "")
    assert 'sdk.py", line 4, in work' in kits.start("-c", "import sdk; sdk.work()").stderr
    heavy.write_text("VALUE = 2")
    assert kits.spied(code)[0] == "True 3"


def test_the_sample_of_format_1_serves_its_modules_and_can_be_replaced(small, tmp_path):
    if not (python := interpreters().get("3.11")):
        pytest.skip("the sample is for Python 3.11")
    made = small.folder
    sample = shutil.copytree(FIXTURES / "kits" / "format-1", tmp_path / "work" / "sample")
    small.folder, code = sample / "kit", "sys.path.insert(0, 'sample'); import greeting.words"
    assert small.spied(code, python=python) == ("hello", [], "")
    assert is_kit(small.folder)
    install(made, small.folder)
    assert small.spied(SHOW) == ("old same", [], "")


def test_a_hook_that_wraps_the_kit_is_still_served(small):
    wrapping = """
from importlib.machinery import SourceFileLoader as Loader
inner = vars(Loader)["get_code"]
Loader.get_code = lambda self, name: inner.__get__(self, Loader)(name)
"""
    assert small.spied(wrapping + SHOW) == ("old same", [], "")
