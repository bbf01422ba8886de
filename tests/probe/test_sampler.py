"""The portable sampler gives lines, and a target behaves with it as it does without."""

import pytest

UNCHANGED = {
    "forks": """
        import burner, os, warnings
        warnings.simplefilter("always")
        for _ in range(15):
            if not (pid := os.fork()):
                burner.burn(0.006); os._exit(3)
            print(os.waitpid(pid, 0)[1])
    """,
    "threads and settings": """
        import burner, concurrent.futures, gc, sys, threading
        burner.burn(0.05)
        print(sys.getswitchinterval(), threading.active_count(), gc.isenabled())
        print([frame.f_code.co_name for frame in sys._current_frames().values()])
        sys.setswitchinterval(0.02); gc.set_threshold(12345); burner.burn(0.05)
        print(sys.getswitchinterval())
    """,
    "finalizers": """
        import _thread, burner
        threads = set()
        class Cycle:
            def __init__(self): self.me = self
            def __del__(self): threads.add(_thread.get_ident())
        for _ in burner.turns(0.15): Cycle()
        print(len(threads))
    """,
}


def test_a_target_is_unchanged(any_stage):
    any_stage.write("app.py")
    with open(any_stage.folder / "app.py", "w") as file:
        file.writelines(f"if True:{text}\n" for text in UNCHANGED.values())
    result, plain = any_stage.run("--no-native", "app"), any_stage.plain("-c", "import app")
    assert result.report.collectors.portable_sampler and not result.report.gaps
    assert (result.out.partition("import app  ")[0], result.err) == (plain.stdout, plain.stderr)


def test_both_sides_of_a_fork_keep_their_lines(edge_stage):
    program = """
        import os, time
        if not (pid := os.fork()):
            time.sleep(0.4)
            os._exit(0)
        os.waitpid(pid, 0)  # culprit
    """
    edge_stage.write("app.py", program)
    result = edge_stage.run("--no-native", "app")
    edge_stage.assert_blames(result.finding("subprocess"), "app.py")
    assert next(it for it in result.report.processes[1].findings if it.kind == "wait").line == 3
    assert not result.seen("trace-hook")


def test_a_library_that_ctypes_loads_is_named(stage):
    source = "#include <unistd.h>\n__attribute__((constructor)) void slow(void) { BURN(200); }"
    stage.write("slow.c", f'#include "stopwatch.h"\n{source}')
    # A sampler that has lost its CPU can miss one load.
    for number in range(3):
        stage.compile("slow.c", output=f"libslow{number}.so")
    stage.write(
        "app.py", "import ctypes\nfor n in 0, 1, 2: ctypes.CDLL(f'./libslow{n}.so')  # culprit"
    )
    finding = stage.run("--no-native", "app").finding("native-constructor")
    assert "libslow" in finding.library
    stage.assert_blames(finding, "app.py")


@pytest.mark.parametrize("ending", ["os.abort()", "os._exit(1)"])
def test_an_abrupt_end_loses_no_import(stage, ending):
    stage.write("inner.py", f"import os, colorsys\n{ending}")
    result = stage.run("--no-native", "inner")
    assert result.imported("colorsys").parent == "inner"


def test_an_audit_hook_that_refuses_it_costs_only_the_lines(stage):
    program = """
        import sys, time
        def refuse(event, arguments):
            if event == "sys._current_frames": raise RuntimeError("no")
        sys.addaudithook(refuse)
        time.sleep(0.3)
    """
    stage.write("app.py", program)
    result = stage.run("--no-native", "app")
    assert (result.code, result.err, result.report.gaps) == (0, "", ["looks"])
