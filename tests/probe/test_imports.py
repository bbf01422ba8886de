"""The rows of `imports`: who asked for what, on every version of Python."""

import random

import pytest


@pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])
def test_every_kind_of_import_has_its_row(any_stage, hooks):
    for name in (
        "pack/__init__.py",
        "pack/sub/__init__.py",
        "pack/sub/leaf.py",
        "plug.py",
        "late.py",
    ):
        any_stage.write(name)
    any_stage.write("threaded.py", "import in_thread")
    any_stage.write("in_thread.py")
    any_stage.write(
        "host.py",
        """
        import importlib, threading
        import pack.sub.leaf
        importlib.import_module("plug")
        for attempt in range(2):
            try:
                import absent
            except ImportError:
                pass
        def on_demand():
            import late
        on_demand()
        worker = threading.Thread(target=lambda: __import__("threaded"))
        worker.start()
        worker.join()
        """,
    )
    result = any_stage.run(*hooks, "host")
    assert result.err == ""
    row = result.imported
    for name in ("pack", "pack.sub", "pack.sub.leaf"):
        assert (row(name).parent, row(name).line) == ("host", 2)
    assert (row("plug").parent, row("plug").line, row("plug").importtime_ms) == ("host", 3, None)
    failures = [each.error for each in result.report.main.imports if each.name == "absent"]
    assert failures == ["ModuleNotFoundError"] * 2
    assert (row("late").function, row("late").line) == ("on_demand", 10)
    assert (row("threaded").parent, row("in_thread").parent) == (None, "threaded")
    assert row("threaded").thread != row("host").thread
    assert row("host").parent is None
    assert "PathFinder" in row("host").finder_ms
    if not hooks:
        assert row("host").importtime_ms > 0
        # Before the probe, -X importtime is the only witness.
        assert row("encodings").at_start_up
        assert row("encodings.aliases").parent == "encodings"
    assert (row("os").parent, row("os").at_start_up) == ("site", True)
    assert result.report.collectors.stacks == (not hooks)


def test_a_package_that_imports_its_own_submodule_has_one_row_for_it(stage):
    stage.write("pack/__init__.py", "import pack.core")
    stage.write("pack/core.py")
    rows = [row for row in stage.run("pack.core").report.main.imports if "pack" in row.name]
    assert [(row.name, row.parent) for row in rows] == [("pack", None), ("pack.core", "pack")]


def test_lazy_imports_are_shown_with_the_line_that_used_them(any_stage):
    if any_stage.plain("-c", "lazy import json").returncode:
        pytest.skip("lazy imports need Python 3.15")
    any_stage.write("deferred.py", "VALUE = 1")
    any_stage.write("app.py", "lazy import deferred\ndef use():\n    return deferred.VALUE\nuse()")
    row = any_stage.run("app").imported("deferred")
    assert (row.function, row.line) == ("use", 3)


def test_an_unknown_import_system_falls_back_to_a_plain_finder(stage):
    program = """
        import sys
        real, fake = sys.modules["_frozen_importlib"], type(sys)("fake")
        fake.BuiltinImporter = real.BuiltinImporter
        sys.path.remove(__file__.rpartition("/")[0])
        this_module = sys.modules.pop("encodings")
        import encodings
        if "importtime" in sys._xoptions:  # The tool itself gets this module too.
            sys.modules["_frozen_importlib"] = fake
    """
    stage.env["PYTHONPATH"] = str(stage.write("disguise/encodings.py", program).parent)
    stage.write("outer.py", "import inner")
    stage.write("inner.py", "import stopwatch, time\nwith stopwatch.timed():\n time.sleep(0.2)")
    result = stage.run("outer")
    assert result.imported("inner").parent == "outer"
    stage.assert_planted(result.imported("inner").self_ms, result)
    assert result.ms("find") > 0
    assert "-X importtime alone" in " ".join(result.report.notes)


BY_HAND = """
    import importlib.util, sys, traceback
    def module_of(name, wrap=lambda loader: loader):
        spec = importlib.util.find_spec(name)
        spec.loader = wrap(spec.loader)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
    lazy = module_of("heavy", importlib.util.LazyLoader)
    unused = module_of("unused", importlib.util.LazyLoader)
    print(lazy.VALUE)
    try:
        module_of("broken")
    except ZeroDivisionError:
        traceback.print_exc(file=sys.stdout)
    import last
"""


@pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])
def test_a_module_that_is_run_by_hand_has_its_row(any_stage, hooks):
    any_stage.write("host.py", BY_HAND)
    any_stage.write("heavy.py", "import time, inner\ntime.sleep(0.1)  # culprit\nVALUE = 1")
    any_stage.write("broken.py", "1 / 0")
    for name in ("inner", "unused", "last"):
        any_stage.write(f"{name}.py")
    result = any_stage.run(*hooks, "host")
    assert result.out.startswith(any_stage.plain("-c", "import host").stdout)
    row = result.imported
    assert (row("heavy").parent, row("heavy").line, row("heavy").by_hand) == ("host", 10, True)
    assert row("heavy").origin.endswith("heavy.py")
    assert (row("inner").parent, row("last").parent) == ("heavy", "host")
    assert row("broken").error == "ZeroDivisionError"
    assert "unused" not in [each.name for each in result.report.main.imports]
    assert result.finding("wait").module == "heavy"
    if not hooks:
        any_stage.assert_blames(result.finding("wait"), "heavy.py")


def test_each_import_of_a_long_module_has_its_line(any_stage):
    generator, lines, expected = random.Random(3), [], {}
    for number in range(300):
        any_stage.write(f"m{number}.py")
        lines += [""] * generator.choice([0, 0, 1, 300]) + ["x = [1, 2]"] * generator.randrange(4)
        if number % 50 == 0:  # A loop comes back to an earlier line.
            any_stage.write(f"first{number}.py")
            any_stage.write(f"again{number}.py")
            lines += ["for name in ('first', 'again'):", f"  __import__(name + '{number}')"]
            expected[f"first{number}"] = expected[f"again{number}"] = len(lines)
            lines.append(f"  import m{number}")
        else:
            lines.append(f"import m{number}")
        expected[f"m{number}"] = len(lines)
    (any_stage.folder / "app.py").write_text("\n".join(lines))
    imports = any_stage.run("app").report.main.imports
    assert {row.name: row.line for row in imports if row.parent == "app"} == expected
