"""Planted time must land in the right row of the ledger, and in the right module."""

import sys
import zipfile

import pytest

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
    assert result.imported("outer").self_ms < inner.self_ms / 4
    assert result.ms("unattributed") < 0.05 * result.report.wall_ms


@HOOKS
def test_blocked_time_is_told_apart_from_code(stage, hooks):
    stage.write("naps.py", "import stopwatch, time\nwith stopwatch.timed():\n time.sleep(0.3)")
    result = stage.run(*hooks, "naps")
    stage.assert_planted(result.ms("wait", "python"), result)
    assert result.imported("naps").ledger[0].cause == "wait"


def test_each_modules_ledger_adds_up_to_its_own_time(stage):
    imports = stage.run("asyncio", "decimal").report.main.imports
    for index, row in enumerate(imports):
        children = sum(child.total_ms for child in imports if child.parent_index == index)
        assert row.self_ms == pytest.approx(row.total_ms - children, abs=0.05)
        assert sum(cell.ms for cell in row.ledger) == pytest.approx(row.self_ms, abs=0.05)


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
    library = result.report.main.libraries[0]
    assert (library.module, library.line, library.init_ms) == ("loads", 4, 0)
    assert library.constructors[0].symbol == "fill_registry"
    assert library.relocate_is_estimate


def test_an_extensions_init_is_kept_apart_from_loading_it(stage):
    stage.compile("slow_init.c", output="slow_init.so")
    result = stage.run("slow_init")
    finding = result.finding("native-constructor")
    assert (finding.module, finding.symbol) == ("slow_init", "build_tables")
    library = result.report.main.libraries[0]
    stage.assert_planted(library.init_ms, result)
    assert library.link_ms < library.init_ms / 4


def test_relocation_is_a_link_finding(stage):
    names = [f"a_rather_long_function_name_{number}" for number in range(150_000)]
    stage.write("many.s", "".join(f".globl {name}\n{name}: .byte 0\n" for name in names))
    stage.write("uses.s", ".data\n" + "".join(f".quad {name}\n" for name in names))
    stack = "-Wl,-z,noexecstack"
    stage.compile("many.s", stack)
    stage.compile("uses.s", stack, "-L.", "-lmany", "-Wl,-rpath,$ORIGIN")
    for copy in range(5):
        (stage.folder / f"libuses{copy}.so").write_bytes((stage.folder / "libuses.so").read_bytes())
    stage.write(
        "links.py",
        """
        import ctypes, stopwatch
        with stopwatch.timed():
            [ctypes.CDLL(f"./libuses{copy}.so") for copy in range(5)]  # culprit
        """,
    )
    result = stage.run("links")
    assert "libuses" in result.finding("link").library
    stage.assert_blames(result.finding("link"), "links.py")
    stage.assert_planted(result.ms("link", "native"), result)
    assert not result.findings("native-constructor")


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
    assert "gc.freeze()" in result.finding("gc").advice


def test_making_objects_with_the_collector_off_is_not_gc(stage):
    stage.write("hoard.py", "import gc\ngc.disable()\nX = [[n] for n in range(10**6)]\ngc.freeze()")
    assert not stage.run("hoard").findings("gc")


LONG_SOURCE = "".join(
    f"def f{n}(x):\n    return {{k: x for k in range({n})}}\n" for n in range(3000)
)


def test_missing_bytecode_is_explained_by_the_setting(stage):
    stage.write("long.py", LONG_SOURCE)
    stage.env["PYTHONDONTWRITEBYTECODE"] = "1"
    finding = stage.run("long", bytecode=False).finding("no-bytecode")
    assert "no cache, and PYTHONDONTWRITEBYTECODE" in finding.title
    assert f"compileall -q {stage.folder}" in finding.advice


def test_bytecode_that_is_new_stale_or_unwritable_is_told_apart(stage):
    stage.write("long.py", LONG_SOURCE)
    assert "no cache until now" in stage.run("long", bytecode=False).finding("no-bytecode").title
    assert not stage.run("long", bytecode=False).findings("no-bytecode")
    stage.write("long.py", LONG_SOURCE + "CHANGED = 1\n")
    assert "stale" in stage.run("long", bytecode=False).finding("no-bytecode").title
    stage.write("sealed/__init__.py", LONG_SOURCE)
    stage.write("sealed/__pycache__", "a file, so no folder can be made here")
    assert "cannot be written" in stage.run("sealed", bytecode=False).finding("no-bytecode").title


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


def test_heavy_import_is_never_the_target_or_explained_by_another_finding(stage):
    write_wide_package(stage, "plotting")
    assert not stage.run("plotting").findings("heavy-import")
    stage.write("app.py", "import naps")
    stage.write("naps.py", "import time\ntime.sleep(0.2)")
    assert stage.run("app").kinds() == ["wait"]


def test_a_healthy_import_has_no_findings(stage):
    result = stage.run("keyword")
    assert result.kinds() == []
    assert result.report.collectors.native_hooks


def test_torch_is_explained(stage):
    result = stage.run("--python", sys.executable, "torch")
    report = result.report
    assert result.ms("unattributed") <= 0.03 * report.wall_ms
    assert result.finding("native-constructor").library.endswith("libtorch_cpu.so")
    assert result.ms("gc") > 0.01 * report.wall_ms
    assert result.findings("shutdown")
    assert len(result.out.splitlines()) <= 24 + 2 * len(report.notes)
    assert max(map(len, result.out.splitlines())) <= 80

    compared = [row for row in report.main.imports if row.importtime_ms is not None]
    agreeing = [
        row
        for row in compared
        if abs(row.total_ms - row.importtime_ms) <= max(1, row.total_ms / 50)
    ]
    assert len(compared) > 900
    # A preemption between the two timers' readings parts them.
    assert len(agreeing) >= 0.97 * len(compared)


def test_source_in_an_archive_is_compiled(edge_stage):
    with zipfile.ZipFile(edge_stage.folder / "all.zip", "w") as archive:
        archive.writestr("long.py", LONG_SOURCE)
    edge_stage.env["PYTHONPATH"] = "all.zip"
    finding = edge_stage.run("long").finding("no-bytecode")
    assert finding.count == 1 and "archive" in finding.advice


def test_the_advice_compiles_for_the_targets_level_of_optimisation(stage):
    stage.write("long.py", LONG_SOURCE)
    stage.env |= {"PYTHONOPTIMIZE": "2", "PYTHONDONTWRITEBYTECODE": "1"}
    advice = stage.run("long", bytecode=False).finding("no-bytecode").advice
    assert "python -OO -m compileall" in advice


def test_collections_that_were_asked_for_are_told_from_automatic_ones(edge_stage):
    hoard = "import gc\n{}\nKEPT = [[n] for n in range(10**6)]\n"
    edge_stage.write(
        "hoard.py", hoard.format("gc.disable()") + "[gc.collect() for _ in range(5)]  # culprit"
    )
    finding = edge_stage.run("hoard").finding("gc")
    assert "gc.collect()" in finding.advice
    edge_stage.assert_blames(finding, "hoard.py")
    edge_stage.write("hoard.py", hoard.format(""))
    assert "gc.disable()" in edge_stage.run("hoard").finding("gc").advice


def test_failed_imports_are_not_counted_as_modules(stage):
    stage.write("app.py", "for _ in range(3000):\n try: import absent\n except ImportError: pass")
    assert "absent, 3,000 times" in stage.run("app").finding("heavy-import").title


def test_a_large_script_is_compiled_at_every_start(edge_stage):
    edge_stage.write(
        "job.py", "".join(f"def f{n}(a): return [x + {n} for x in a]\n" for n in range(5000))
    )
    result = edge_stage.run("--", edge_stage.python, "job.py", bytecode=False)
    assert result.finding("no-bytecode").file.endswith("job.py")
    assert result.ms("compile") > 5 * result.ms("code")
