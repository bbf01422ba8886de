"""`--unused` on real interpreters."""

import importdiag


def unused(stage, *words):
    saved = stage.folder.parent / "report.json"
    python = [] if "--" in words else ["--python", stage.python]
    result = stage.tool("--unused", "--json", saved, *python, *words)
    result.report = importdiag.load(saved)
    assert not list(stage.temporary.iterdir())
    return result


def test_every_kind_of_use_is_seen_on_every_version(any_stage):
    stage = any_stage
    for name in ("in_thread", "in_branch", "offered", "far", "in_fork", "in_class", "by_key"):
        stage.write(f"{name}.py", "A = 1")
    stage.write("shared.py", "import time; time.sleep(0.1)")
    stage.write("left.py", "import shared; shared")
    stage.write("right.py", "import shared; shared")
    stage.write("plugin.py", "import atexit; atexit.register(int)")
    stage.write("lib.py", "from offered import A\nimport json\n")
    padding = "; ".join(f"name{number} = {number}" for number in range(300))
    app = stage.write(
        "app.py",
        f"""
        import left
        import right
        import in_branch
        import plugin
        import os, threading, lib
        import in_thread
        import in_fork
        import in_class
        {padding}
        import far
        import by_key
        globals()["by_key"]
        def short(): return left
        class Kind:
            size = in_class.A
        def main(flag, right=2):
            return in_branch.A if flag else right
        main(False), far.A, getattr(lib, "A")
        if not os.fork():
            os._exit(in_fork.A)
        os.wait()
        threading.Thread(target=lambda: in_thread.A).start()
        """,
    )
    result = unused(stage, "--", stage.python, "app.py")
    rows = {row.module: row for row in result.report.unused}
    assert {name: row.line for name, row in rows.items()} == {
        "left": 1, "right": 2, "in_branch": 3, "plugin": 4, "json": 2,
    }  # fmt: skip
    assert rows["left"].file == str(app)
    assert rows["left"].ms >= 100
    assert abs(rows["right"].ms - result.imported("right").self_ms) < 0.01
    assert [name for name, row in rows.items() if row.side_effect] == ["plugin"]
    assert "never used 5 imports" in result.out and "side effect" in result.out


def test_a_statement_is_own_code_and_a_saved_report_shows_its_unused_imports(stage):
    result = unused(stage, "-c", "import os; from colorsys import ONE_THIRD; os.sep")
    assert [(row.module, row.line) for row in result.report.unused] == [("colorsys", 1)]
    shown = stage.tool("show", "--markdown", "-", stage.folder.parent / "report.json")
    assert "Unused imports" in shown.out and "colorsys (ONE_THIRD)" in shown.err


def test_a_run_that_cannot_tell_lists_nothing_and_says_why(stage):
    stage.write("traced.py", "import sys, json; sys.settrace(None); json")
    stage.write("once.py", "import json; open('mark', 'x')")
    for words, reason in (
        (["-I", "traced.py"], "under -I"),
        (["traced.py"], "a tracer of its own"),
        (["once.py"], "a second run of the target failed: FileExistsError"),
    ):
        result = unused(stage, "--", stage.python, *words)
        assert (result.code, result.report.unused) == (0, None)
        assert any(reason in note for note in result.report.notes)


def test_the_second_run_reads_the_same_input(stage):
    stage.write("app.py", "import sys\nprint(sys.stdin.read(), file=open('copies', 'a'))")
    stage.tool("--unused", "--", stage.python, "app.py", input="precious")
    assert (stage.folder / "copies").read_text() == "precious\n" * 2


def test_a_file_with_the_name_of_a_standard_module_is_not_run_for_the_survey(stage):
    for name in ("dis", "opcode"):
        stage.write(f"{name}.py", "open('was_run', 'w')")
    stage.write("app.py", "import colorsys")
    stage.env["PYTHONPATH"] = "."
    assert [row.module for row in unused(stage, "app").report.unused] == ["colorsys"]
    assert not (stage.folder / "was_run").exists()


WRAPPER = """
    import argparse, decimal, email.message, os, sys
    os.environ["PYTHONPATH"] = os.pathsep.join(["agent", {kept}])
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


def behind_a_wrapper(stage, kept):
    stage.write("agent/sitecustomize.py", "import builtins; builtins.AGENT = True")
    stage.write("app.py", "import colorsys\nassert AGENT")
    stage.write("site-packages/wrapper.py", WRAPPER.format(kept=kept))
    return unused(stage, "--", stage.python, "site-packages/wrapper.py", "app.py").report


def test_a_wrapper_with_its_own_sitecustomize_keeps_it_and_hides_nothing(stage):
    report = behind_a_wrapper(stage, "os.environ['PYTHONPATH']")
    assert [row.module for row in report.unused] == ["colorsys"]


def test_code_that_only_a_fork_imports_is_surveyed_there(stage):
    stage.write("app.py", "import colorsys\nimport time\ntime.sleep(0.4)")
    stage.write(
        "site-packages/server.py", "import os\nos.wait() if os.fork() else __import__('app')"
    )
    stage.env["PYTHONPATH"] = str(stage.folder)
    report = unused(stage, "--", stage.python, "site-packages/server.py").report
    assert [row.module for row in report.unused] == ["colorsys"]


def test_nothing_is_listed_behind_a_wrapper_that_drops_the_path(stage):
    report = behind_a_wrapper(stage, "")
    assert report.unused is None
    assert any("without the PYTHONPATH" in note for note in report.notes)
