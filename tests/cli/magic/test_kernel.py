"""The magics in a real kernel, as a notebook drives it."""

import html
import json
import os
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

import psutil
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from processes import is_gone

pytestmark = pytest.mark.live

STATE = """print(
    gc.get_threshold(), [signal.getsignal(number) for number in signal.valid_signals()],
    logging.getLogger("importdiag").handlers, sys.stdin, dict(os.environ), "rich" in sys.modules,
)"""
STUCK = "import os, time; print(os.getpid(), os.getppid()); time.sleep(600)"


@dataclass
class Cell:
    status: str = ""
    stdout: str = ""
    stderr: str = ""
    displays: list = field(default_factory=list)

    @property
    def display(self):
        (only,) = self.displays
        return only

    def add(self, message):
        kind, content = message["msg_type"], message["content"]
        if kind == "stream":
            setattr(self, content["name"], getattr(self, content["name"]) + content["text"])
        elif kind in ("display_data", "execute_result"):
            self.displays.append(content["data"])
        assert kind != "error", content["traceback"]


@dataclass
class Kernel:
    manager: KernelManager
    client: object
    folder: object

    def run(self, code, on_first_line=None):
        cell, pending = Cell(), [on_first_line] if on_first_line else []

        def on_output(message):
            cell.add(message)
            if pending and "\n" in cell.stdout:
                pending.pop()()

        reply = self.client.execute_interactive(code, output_hook=on_output, timeout=120)
        cell.status = reply["content"]["status"]
        return cell


@contextmanager
def started_kernel(folder, **variables):
    # With no folders of kernels, the only one is that of this interpreter.
    manager = KernelManager(
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
        transport="ipc",
        connection_file=str(folder / "kernel.json"),
    )
    environment = os.environ | {"IPYTHONDIR": str(folder / "ipython")} | variables
    environment.pop("PYTHONUNBUFFERED", None)
    manager.start_kernel(cwd=folder, env=environment)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        kernel = Kernel(manager, client, folder)
        assert kernel.run("%load_ext importdiag") == Cell("ok")
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory, bare_python):
    """Another environment is activated, as under a server that has its own."""
    activated = str(bare_python.parents[1])
    with started_kernel(tmp_path_factory.mktemp("kernel"), VIRTUAL_ENV=activated) as kernel:
        yield kernel


def test_a_line_runs_as_typed_in_a_fresh_process_and_leaves_the_kernel_alone(kernel):
    before = kernel.run(f"import gc, logging, os, signal, sys\nx = 1\n{STATE}")
    code = "import sys; print('{x} $x é', sys.executable, 'IPython' in sys.modules)  # \""
    cell = kernel.run(f"%importdiag -v {code}")
    assert cell.stdout == f"{{x}} $x é {sys.executable} False\n"
    assert cell.stderr.count("started pid") == 1
    assert "More: --all" in cell.display["text/plain"]
    assert '<iframe sandbox="allow-scripts"' in cell.display["text/html"]
    assert kernel.run(STATE) == before


def test_a_cell_has_the_line_numbers_beside_it_and_none_of_the_kernels_names(kernel):
    cell = kernel.run("%%importdiag\nimport sys\nprint(repr(sys.stdin.read()))\nget_ipython()")
    assert (cell.status, cell.stdout) == ("ok", "''\n")
    assert 'File "<string>", line 4' in cell.stderr
    for shown in cell.display.values():
        assert "(at <string>:4)" in html.unescape(html.unescape(shown))
        assert "The code ran in a fresh process" in shown


def test_options_work_in_the_kernels_current_folder(kernel):
    folder = kernel.folder / "project"
    folder.mkdir()
    (folder / "app.py").write_text("import colorsys")
    (folder / "pickle.py").write_text("raise ImportError('not for importdiag')")
    line = "report = %importdiag -o --runs 2 --why colorsys --json 'a b.json' app"
    cell = kernel.run(f"%cd -q project\n{line}\n%cd -q ..\nprint(len(report.runs), report.target)")
    assert (cell.stdout, cell.stderr) == ("2 import app\n", "")
    assert all("app.py:1 imports colorsys" in shown for shown in cell.display.values())
    assert json.loads((folder / "a b.json").read_text())["status"] == "ok"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("%importdiag --rnus 2 json", "unknown option --rnus"),
        ("%importdiag --runs 2", "nothing to measure"),
        ("%%importdiag\n!pip list", "line 2 is not plain Python"),
    ],
)
def test_a_usage_error_is_one_line(kernel, code, message):
    cell = kernel.run(code)
    assert (cell.status, cell.displays, cell.stderr.count("\n")) == ("error", [], 1)
    assert cell.stderr.startswith(f"UsageError: {message}")


def test_help_lists_the_options_of_run(kernel):
    cell = kernel.run("%importdiag --help")
    assert (cell.status, cell.stderr) == ("ok", "")
    assert "%%importdiag" in cell.stdout
    assert "--save-recording" in cell.stdout


@pytest.mark.parametrize("target", [STUCK, f"-- {sys.executable} -c '{STUCK}'"], ids=["code", "--"])
def test_an_interrupt_gives_the_report_so_far(kernel, target):
    cell = kernel.run(f"%importdiag {target}", kernel.manager.interrupt_kernel)
    assert cell.status == "ok"
    assert "  interrupted" in cell.display["text/plain"]
    assert all(is_gone(int(pid)) for pid in cell.stdout.split())
    assert kernel.run("print(1)").stdout == "1\n"


def test_a_daemon_that_keeps_the_pipes_does_not_hold_the_cell(kernel):
    cell = kernel.run(
        "%importdiag import subprocess; print(subprocess.Popen(['sleep', '600']).pid)"
    )
    psutil.Process(int(cell.stdout)).kill()
    assert "More: --all" in cell.display["text/plain"]


def test_a_kernel_that_is_killed_takes_the_target_with_it(tmp_path_factory):
    with started_kernel(tmp_path_factory.mktemp("kernel")) as kernel:
        kernel.client.execute(f"%importdiag {STUCK}")
        cell = Cell()
        while "\n" not in cell.stdout:
            cell.add(kernel.client.get_iopub_msg(timeout=120))
    deadline = time.monotonic() + 60
    while not all(is_gone(int(pid)) for pid in cell.stdout.split()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
