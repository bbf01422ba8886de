"""Planted time must land in the right row of the ledger, and in the right module."""

import sys
import zipfile

import pytest
from sample_program import build_slow_links

HOOKS = pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])


@HOOKS
def test_python_code_is_charged_to_the_module_that_runs_it(stage, hooks):
    stage.write("outer.py", "import inner")
    stage.write("inner.py", "import burner, stopwatch\nwith stopwatch.timed():\n burner.burn(0.3)")
    result = stage.run(*hooks, "outer")
    stage.assert_planted(result.ms("code", "python"), result)
    inner = result.imported("inner")
    stage.assert_planted(inner.self_ms, result)
    assert (inner.parent, inner.line) == ("outer", 1)


@HOOKS
def test_blocked_time_is_told_apart_from_code(stage, hooks):
    stage.write("naps.py", "import stopwatch, time\nwith stopwatch.timed():\n time.sleep(0.3)")
    result = stage.run(*hooks, "naps")
    stage.assert_planted(result.ms("wait", "python"), result)
    own_waits = (cell.ms for cell in result.imported("naps").ledger if cell.cause == "wait")
    stage.assert_planted(sum(own_waits), result)


def test_each_modules_ledger_adds_up_to_its_own_time(stage):
    imports = stage.run("asyncio", "decimal").report.main.imports
    for index, row in enumerate(imports):
        children = sum(child.total_ms for child in imports if child.parent_index == index)
        assert row.self_ms == pytest.approx(row.total_ms - children, abs=0.05)
        assert sum(cell.ms for cell in row.ledger) == pytest.approx(row.self_ms, abs=0.05)


def library_of(result, finding):
    return next(each for each in result.report.main.libraries if each.path == finding.library)


def test_a_constructor_is_named_with_the_line_that_loaded_its_library(stage):
    stage.compile("registry.c")
    stage.write(
        "front.c", "int constructor_order(void); int ask(void) {return constructor_order();}"
    )
    stage.compile("front.c", "-L.", "-lregistry", "-Wl,-rpath,$ORIGIN")
    stage.write(
        "loads.py",
        """
        import ctypes
        def load():
            return ctypes.CDLL("./libfront.so")
        print(load().ask())  # culprit
        """,
    )
    result = stage.run("loads")
    assert result.out.startswith("123\n")
    finding = result.finding("native-constructor")
    assert (finding.library, finding.symbol) == (
        str(stage.folder / "libregistry.so"),
        "fill_registry",
    )
    stage.assert_blames(finding, "loads.py")
    stage.assert_planted(result.ms("constructor", "native"), result)
    library = library_of(result, finding)
    assert (library.module, library.line, library.init_ms) == ("loads", 4, 0)
    assert library.constructors[0].symbol == "fill_registry"
    assert library.relocate_is_estimate


def test_an_extensions_init_is_kept_apart_from_loading_it(stage):
    stage.compile("slow_init.c", output="slow_init.so")
    result = stage.run("slow_init")
    finding = result.finding("native-constructor")
    assert (finding.module, finding.symbol) == ("slow_init", "build_tables")
    stage.assert_planted(library_of(result, finding).init_ms, result)


def test_relocation_is_a_link_finding(stage):
    paths = build_slow_links(stage)
    stage.write(
        "links.py",
        f"""
        import ctypes, stopwatch
        with stopwatch.timed():
            [ctypes.CDLL(path) for path in {paths}]  # culprit
        """,
    )
    result = stage.run("links")
    assert "libuses" in result.finding("link").library
    stage.assert_blames(result.finding("link"), "links.py")
    stage.assert_planted(result.ms("link", "native"), result)


@HOOKS
def test_collections_are_timed(stage, hooks):
    stage.write(
        "hoard.py",
        """
        import gc, stopwatch
        gc.disable()
        KEPT = [{"n": [n]} for n in range(400_000)]
        with stopwatch.timed():
            for _ in range(4):
                gc.collect()
        gc.freeze()
        """,
    )
    result = stage.run(*hooks, "hoard")
    stage.assert_planted(result.ms("gc", "python"), result)
    assert result.finding("gc").module == "hoard"


def test_making_objects_with_the_collector_off_is_not_gc(stage):
    stage.write("hoard.py", "import gc\ngc.disable()\nX = [[n] for n in range(10**6)]\ngc.freeze()")
    assert not stage.run("hoard").findings("gc")


LONG_SOURCE = "".join(
    f"def f{n}(x):\n    return {{k: x for k in range({n})}}\n" for n in range(3000)
)


def compiled(stage, module):
    """The span of compiling that module, if any, and what became of its cache file."""
    result = stage.run(module, bytecode=False)
    for span in result.observed.spans:
        if span.kind == "compile" and span.name == result.imported(module).origin:
            assert module in result.finding("no-bytecode").subjects
            return span, result.recording.machine.bytecode[span.cache]
    return None, None


def test_the_setting_and_the_level_of_optimisation_are_seen(stage):
    stage.write("long.py", LONG_SOURCE)
    stage.env |= {"PYTHONOPTIMIZE": "2", "PYTHONDONTWRITEBYTECODE": "1"}
    span, cache = compiled(stage, "long")
    assert (span.may_write_cache, span.cache_was_stale, cache.is_cached_now) == (False,) * 3
    assert span.cache.endswith(".opt-2.pyc")


def test_bytecode_that_is_new_stale_or_unwritable_is_told_apart(stage):
    stage.write("long.py", LONG_SOURCE)
    span, cache = compiled(stage, "long")
    assert span.may_write_cache and not span.cache_was_stale
    assert cache.is_cached_now and cache.is_writable
    assert compiled(stage, "long") == (None, None)
    stage.write("long.py", LONG_SOURCE + "CHANGED = 1\n")
    assert compiled(stage, "long")[0].cache_was_stale
    stage.write("sealed/__init__.py", LONG_SOURCE)
    stage.write("sealed/__pycache__", "a file, so no folder can be made here")
    assert not compiled(stage, "sealed")[1].is_cached_now


def test_the_installer_of_a_compiled_package_is_seen(stage):
    stage.write("site-packages/long.py", LONG_SOURCE)
    stage.write("site-packages/long-1.0.dist-info/INSTALLER", "uv\n")
    stage.env["PYTHONPATH"] = "site-packages"
    assert compiled(stage, "long")[1].installer == "uv"


def test_exit_handlers_are_shutdown(edge_stage):
    edge_stage.write(
        "tidy.py",
        """
        import atexit, burner, stopwatch
        @atexit.register
        def save_statistics():
            with stopwatch.timed():
                burner.burn(0.2)
        """,
    )
    result = edge_stage.run("tidy")
    edge_stage.assert_planted(result.ms("shutdown"), result)
    assert result.finding("shutdown").subject == "tidy.save_statistics"


def write_wide_package(stage, name):
    stage.write(f"{name}/__init__.py", "".join(f"from . import m{n}\n" for n in range(80)))
    for number in range(80):
        stage.write(f"{name}/m{number}.py", "for n in range(40_000):\n    n += 1")


def test_a_heavy_dependency_is_blamed_on_the_line_that_imports_it(stage):
    write_wide_package(stage, "plotting")
    stage.write("app/__init__.py", "from . import charts")
    stage.write("app/charts.py", "import os\nimport plotting  # culprit")
    finding = stage.run("app").finding("heavy-import")
    assert (finding.subject, finding.module) == ("plotting", "app.charts")
    assert [step.module for step in finding.import_chain] == ["app", "app.charts", "plotting"]
    stage.assert_blames(finding, "app/charts.py")


def test_a_healthy_import_starts_walks_and_waits_for_nothing(stage):
    result = stage.run("keyword")
    assert result.report.collectors.native_hooks
    for kind in ("fs-walk", "subprocess", "network", "wait", "trace-hook", "no-bytecode"):
        assert not result.seen(kind)


def test_every_collector_sees_torch(stage):
    result = stage.run("--python", sys.executable, "torch")
    assert result.finding("native-constructor").library.endswith("libtorch_cpu.so")
    for cause in ("find", "bytecode", "code", "gc", "link", "constructor", "shutdown"):
        assert result.ms(cause) > 0
    assert sum(row.importtime_ms is not None for row in result.report.main.imports) > 900


def test_source_in_an_archive_is_compiled(edge_stage):
    with zipfile.ZipFile(edge_stage.folder / "all.zip", "w") as archive:
        archive.writestr("long.py", LONG_SOURCE)
    edge_stage.env["PYTHONPATH"] = "all.zip"
    result = edge_stage.run("long")
    ((source, cache),) = {
        (it.name, it.cache) for it in result.observed.spans if it.kind == "compile"
    }
    assert (result.finding("no-bytecode").count, cache) == (1, f"{source}c")


def test_collections_that_were_asked_for_have_their_line(edge_stage):
    hoard = "import gc\ngc.disable()\nKEPT = [[n] for n in range(10**6)]\n"
    edge_stage.write("hoard.py", hoard + "[gc.collect() for _ in range(5)]  # culprit")
    edge_stage.assert_blames(edge_stage.run("hoard").finding("gc"), "hoard.py")


def test_every_failed_import_has_a_row(stage):
    stage.write("app.py", "for _ in range(3000):\n try: import absent\n except ImportError: pass")
    rows = [row for row in stage.run("app").report.main.imports if row.name == "absent"]
    assert [(row.error, row.origin) for row in rows] == [("ModuleNotFoundError", None)] * 3000


def test_a_large_script_is_compiled_at_every_start(edge_stage):
    edge_stage.write(
        "job.py", "".join(f"def f{n}(a): return [x + {n} for x in a]\n" for n in range(5000))
    )
    result = edge_stage.run("--", edge_stage.python, "job.py", bytecode=False)
    assert result.finding("no-bytecode").file.endswith("job.py")
    assert result.finding("no-bytecode").mechanism == "script"
