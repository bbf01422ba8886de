import gc
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from functools import cache
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings
from interpreters import interpreters, outermost_interpreters
from sample_program import plant_tree
from stage import FIXTURES, Result, Stage, clean_variables
from warm_tool import WarmTool

from importdiag.capture.run import _Run
from importdiag.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=24)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


STAGES = {"stage", "own_stage", "any_stage", "edge_stage", "base_stage", "oldest_stage"}
# These test the command itself, or what a target inherits from it, so each run is a real start.
NEVER_FORKED = (
    "tests/capture/launch/test_leftovers.py",
    "tests/cli/",
    "tests/platforms/",
    "tests/probe/test_harmless.py",
    "tests/probe/test_sampler.py::test_a_target_is_unchanged",
)


# First, so that -m sees the marks.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if STAGES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.live)


def pytest_collection_finish():
    # Otherwise every full collection goes through all the modules and tests again.
    gc.freeze()


@pytest.fixture(autouse=True)
def only_live_tests_start_a_target(request, monkeypatch):
    if not request.node.get_closest_marker("live"):
        monkeypatch.setattr(_Run, "_start", lambda _: pytest.fail("mark this test live"))


@pytest.fixture
def tool(tmp_path, monkeypatch, capfd):
    """Runs the command in this process and in `tmp_path`, which is far quicker than starting it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IMPORTDIAG_TRACEBACK", "1")
    log = logging.getLogger("importdiag")
    monkeypatch.setattr(log, "handlers", [])

    def run(*words):
        code = main(list(map(str, words)))
        out, err = capfd.readouterr()
        return Result(code=code, out=out, err=err)

    yield run
    log.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def make_environment(tmp_path_factory):
    """Gives the interpreter of a new environment. Copying one is far quicker than running venv."""

    @cache
    def original(base):
        folder = tmp_path_factory.mktemp("original")
        subprocess.run([base, "-m", "venv", "--without-pip", folder], check=True)
        return folder

    def make(folder, base=sys.executable):
        shutil.copytree(original(base), folder, symlinks=True, dirs_exist_ok=True)
        return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    return make


@pytest.fixture(scope="session")
def bare_python(make_environment, tmp_path_factory):
    return make_environment(tmp_path_factory.mktemp("bare"))


@pytest.fixture(scope="session")
def warm_tool():
    with closing(WarmTool(clean_variables())) as tool:
        yield tool


@pytest.fixture
def stage_for(request, tmp_path, warm_tool):
    may_fork = sys.platform == "linux" and not request.node.nodeid.startswith(NEVER_FORKED)
    return lambda python: Stage(tmp_path, python, warm_tool if may_fork else None)


@pytest.fixture
def stage(stage_for, bare_python):
    return stage_for(bare_python)


@pytest.fixture
def own_stage(stage_for, make_environment, tmp_path):
    """A stage whose environment the test may change."""
    return stage_for(make_environment(tmp_path / "venv"))


@pytest.fixture(params=list(interpreters()))
def any_stage(request, stage_for, make_environment, tmp_path):
    """A stage for each version of Python on this machine."""
    return stage_for(make_environment(tmp_path / "venv", interpreters()[request.param]))


@pytest.fixture(params=outermost_interpreters())
def edge_stage(request, stage_for, make_environment, tmp_path):
    """For slow tests that rest little on an interpreter's internals."""
    return stage_for(make_environment(tmp_path / "venv", interpreters()[request.param]))


@pytest.fixture(scope="session")
def mirroring(tmp_path_factory):
    """Mounts a slow mirror of a folder. Once that has ended, `served` has its count of requests."""
    mirror = tmp_path_factory.mktemp("mirror") / "mirror"
    source = FIXTURES / "libraries" / "slow_mirror.c"
    built = subprocess.run(["cc", source, "-o", mirror, "-lfuse3"], capture_output=True)
    if built.returncode or not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("FUSE and its headers are needed")

    @contextmanager
    def mount(folder, point, **variables):
        point.mkdir(exist_ok=True)
        environment, counts = os.environ | {"MIRRORED": str(folder), **variables}, SimpleNamespace()
        with subprocess.Popen(
            [mirror, "-f", point], env=environment, stdout=subprocess.PIPE
        ) as server:
            try:
                while not os.path.ismount(point):
                    assert server.poll() is None
                    time.sleep(0.01)
                yield counts
            finally:
                server.terminate()
                counts.served = int(server.communicate()[0])

    return mount


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    return plant_tree(tmp_path_factory.mktemp("data") / "tree")
