"""No frame of the probe's is on the stack while a target's code runs."""

import shutil
import subprocess
import sys
import sysconfig

import pytest
from stage import FIXTURES

BOTH_WAYS = pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])


@pytest.fixture(scope="session")
def extension(tmp_path_factory):
    library = tmp_path_factory.mktemp("extension") / "warning_modules.so"
    source, headers = FIXTURES / "libraries" / "warning_modules.c", sysconfig.get_path("include")
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{headers}", source, "-o", library], check=True)
    return library


def assert_same_output(stage, hooks, *words):
    result = stage.tool("--json", "report.json", *hooks, "--", stage.python, *words)
    plain = stage.plain(*words)
    assert (plain.returncode, result.code, result.err) == (0, 0, plain.stderr)
    lines = plain.stdout.splitlines()
    assert result.out.splitlines()[: len(lines)] == lines
    return plain.stdout


@BOTH_WAYS
def test_warnings_stacks_and_tracebacks_are_those_of_a_plain_run(any_stage, extension, hooks):
    for name in ("one_phase", "two_phases"):
        shutil.copy(extension, any_stage.folder / f"{name}.abi3.so")
    shutil.copy(FIXTURES / "planted" / "frame_watcher.py", any_stage.folder)
    printed = assert_same_output(any_stage, hooks, "-B", "frame_watcher.py")
    assert all(word in printed for word in ("level 12", "finder", "loader", "flush", "deepest"))


@BOTH_WAYS
def test_gevents_sleep_is_as_it_was(stage_for, hooks):
    stage = stage_for(sys.executable)
    program = """
        import gevent, inspect, sys, traceback
        print(inspect.signature(gevent.sleep), gevent.sleep.__code__.co_filename)
        try:
            with gevent.Timeout(0.01):
                gevent.sleep(60)
        except gevent.Timeout:
            traceback.print_exc(file=sys.stdout)
    """
    stage.write("app.py", program)
    assert "in sleep" in assert_same_output(stage, hooks, "app.py")
