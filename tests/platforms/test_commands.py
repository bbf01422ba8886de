"""Each command as a user types it, on whichever platform this runs."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
import zipfile

import psutil
import pytest
from budget_project import commit, configure
from made_up_reports import full_report

import importdiag
from importdiag.model.json_forms.report_json import to_json
from importdiag.model.shell import command_line, putting_first

FORMATS = ("json", "html", "markdown", "trace", "speedscope")
IS_WINDOWS = sys.platform == "win32"
SHELL = "cmd" if IS_WINDOWS else "sh"
NAP = "import time\ntime.sleep(0.3)\n"
WAITS_TO_BE_STOPPED = "import os, time\nprint(os.getpid(), flush=True)\ntime.sleep(60)\n"


def test_run_show_diff_and_bundle(stage):
    stage.write("a folder/né.py", NAP)
    stage.write("out/report.json", to_json(full_report()))
    stage.env["PYTHONPATH"] = str(stage.folder / "a folder")
    files = [
        word for name in FORMATS for word in (f"--{name}", os.path.join("out", f"report.{name}"))
    ]
    assert stage.tool("--python", stage.python, *files, "--save-recording", "saved", "né").code == 0
    assert sorted(os.listdir(stage.folder / "out")) == sorted(f"report.{it}" for it in FORMATS)
    report = importdiag.load(stage.folder / "out" / "report.json")
    assert report.findings[0].line == 2

    assert stage.tool("bundle", "--python", stage.python, "né", "-o", "bug.zip").code == 0
    with zipfile.ZipFile(stage.folder / "bug.zip") as bundle:
        assert json.dumps(os.path.expanduser("~"))[1:-1] not in bundle.read("report.json").decode()
    for saved in ("saved", "bug.zip", os.path.join("out", "report.json")):
        shown = stage.tool("show", saved, "--json", "-")
        assert json.loads(shown.out)["findings"][0]["kind"] == "wait"
    stage.write("a folder/né.py")
    stage.tool("--python", stage.python, "--json", "quick.json", "né")
    assert "sleeps" in stage.tool("diff", "quick.json", "saved").out


def test_the_targets_bytes_reach_their_own_streams_unchanged(stage):
    code = r"import os; os.write(1, b'out\n\x1a\xff'); os.write(2, b'error\r\n\x1a\xff')"
    with stage.start("--no-native", "--python", stage.python, "-c", code, text=False) as tool:
        out, error = tool.communicate(timeout=120)
    assert out.startswith(b"out\n\x1a\xff") and b"error\r\n\x1a\xff" in error


def test_a_crash_is_told_from_a_failure(stage):
    fault = "import ctypes; ctypes.windll.kernel32.ExitProcess(0xC0000005)"
    result = stage.run("-c", fault if IS_WINDOWS else "import os; os.abort()")
    assert (result.code, result.report.status) == (3, "crashed")
    assert stage.run("-c", "raise SystemExit(5)").report.status == "failed"


def test_doctor_says_that_there_are_lines(stage):
    result = stage.tool("doctor", "--python", stage.python)
    assert result.code == 0 and "works    stack samples" in result.out


def test_check_times_a_budget_and_compares_with_a_commit(stage):
    stage.write("src/pkg/__init__.py", "from pkg import built\n")
    stage.write("src/pkg/built.py")
    stage.write(".gitignore", "built.py\n__pycache__\n")
    stage.env["PYTHONPATH"] = str(stage.folder / "src")
    configure(stage, 'name = "pkg"\nmodule = "pkg"\nmax_ms = 5000\nmax_regression = "50%"')
    commit(stage)
    options = ("check", "--python", stage.python)
    assert stage.tool(*options).code == 0
    stage.write("src/pkg/__init__.py", f"from pkg import built\n{NAP}")
    result = stage.tool(*options, "--against", "HEAD", "--junit", "budgets.xml")
    assert result.code == 1 and "sleeps" in result.out, result.out + result.err
    assert (stage.folder / "src" / "pkg" / "built.py").exists()


def test_whatif_writes_a_patch_that_git_applies(stage):
    stage.write("pkg/slow.py", NAP)
    source = b"import sys\r\nfrom pkg import slow\r\n\r\n\r\ndef rare():\r\n    return slow\r\n"
    stage.write("pkg/__init__.py").write_bytes(source)
    stage.write("app.py", "import pkg\nprint(pkg.sys.platform)\n")
    stage.write("pyproject.toml")
    tests = command_line([stage.python, "-c", "import pkg; pkg.rare()"], SHELL)
    options = ("--patch", "fix.patch", "--verify", tests, "--json", "tried.json", "--budget", "120")
    result = stage.tool("whatif", *options, "--", stage.python, "app.py")
    assert result.code == 0 and "git apply fix.patch" in result.out, result.out + result.err
    subprocess.run(["git", "apply", "fix.patch"], cwd=stage.folder, check=True)
    loaded = stage.plain(
        "-c", "import pkg, sys; print('pkg.slow' in sys.modules, pkg.rare().__name__)"
    )
    assert loaded.stdout.split() == ["False", "pkg.slow"]


def press_ctrl_c(process):
    """On Windows it can only be sent to a whole console, so a helper joins the tool's."""
    if not IS_WINDOWS:
        return process.send_signal(signal.SIGINT)
    calls = f"FreeConsole() AttachConsole({process.pid}) SetConsoleCtrlHandler(None,1)".split()
    calls.append("GenerateConsoleCtrlEvent(0,0)")
    code = "; ".join(["import ctypes", *(f"ctypes.windll.kernel32.{call}" for call in calls)])
    subprocess.run([sys.executable, "-c", code], check=True)


def start_and_wait_for_pid(stage, *words):
    stage.write("app.py", WAITS_TO_BE_STOPPED)
    if IS_WINDOWS:
        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # Ignoring it is inherited.
    tool = stage.start(*words, creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0))
    target = psutil.Process(int(tool.stdout.readline()))
    time.sleep(1)
    return tool, target


def has_ended(process):
    for _ in range(200):
        try:
            if process.status() == psutil.STATUS_ZOMBIE or not process.is_running():
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("is_command", [False, True], ids=["module", "command"])
def test_ctrl_c_gives_the_report_so_far(stage, is_command):
    target = ["--", stage.python, "app.py"] if is_command else ["--python", stage.python, "app"]
    tool, process = start_and_wait_for_pid(stage, "--json", "so-far.json", *target)
    with tool:
        press_ctrl_c(tool)
        tool.communicate(timeout=50)
    report = importdiag.load(stage.folder / "so-far.json")
    assert (tool.returncode, report.status, has_ended(process)) == (130, "interrupted", True)
    assert (report.findings[0].kind, report.findings[0].line) == ("hang", 3)


def test_a_killed_tool_takes_its_target_along_and_the_next_run_tidies_up(stage):
    tool, process = start_and_wait_for_pid(stage, "--python", stage.python, "app")
    with tool:
        tool.kill()
    assert has_ended(process) and list(stage.temporary.glob("importdiag-*"))
    stage.run("keyword")


@pytest.mark.skipif(not IS_WINDOWS, reason="it is about cmd")
def test_advice_can_be_pasted_into_cmd(stage):
    stage.write(
        "R&D 100%/large.py", "".join(f"def f{n}(x): return [x] * {n}\n" for n in range(9000))
    )
    stage.env |= {"PYTHONPATH": str(stage.folder / "R&D 100%"), "PYTHONDONTWRITEBYTECODE": "1"}

    def type_in(line):
        options = {"cwd": stage.folder, "env": stage.env, "capture_output": True, "timeout": 120}
        subprocess.run(["cmd"], input=f"{line}\r\nexit\r\n".encode(), **options)

    type_in(command_line([sys.executable, "-m", "importdiag", "--json", "r.json", "large"], "cmd"))
    report = importdiag.load(stage.folder / "r.json")
    assert report.shell == "cmd"
    type_in(next(it.command for it in report.findings if it.kind == "no-bytecode"))
    assert list(stage.folder.glob("R&D*/__pycache__/large.*.pyc"))


def test_a_script_runs_in_the_projects_environment_until_a_command_succeeds(
    stage, make_environment
):
    make_environment(stage.folder / ".venv")
    stage.write("app.py", "import sys, time\nopen('up', 'w').write(sys.prefix)\ntime.sleep(60)\n")
    stage.write("ask.py", "assert open('up').read().endswith('.venv')\n")
    result = stage.tool("--timeout", 50, "--until-ok", "python ask.py", "app.py", "--help")
    assert result.code == 0 and "to its first answer" in result.out, result.out + result.err


def test_a_kit_serves_modules_once_the_shell_has_put_it_first(stage):
    stage.write("né/__init__.py", "from . import part")
    stage.write("né/part.py", "print('old')")
    stage.env["PYTHONDONTWRITEBYTECODE"] = "1"
    made = stage.tool("kit", "-o", "a kit", "--budget", "0.01", "--python", stage.python, "né")
    assert made.code == 0, made.out + made.err
    asking = command_line([stage.python, "-c", "import os; print(os.environ['PYTHONPATH'])"], SHELL)
    setting = putting_first("PYTHONPATH", str(stage.folder / "a kit"), SHELL)
    script = stage.write("use.cmd", f"{setting}\n{asking}\n")
    shell = ["cmd", "/q", "/c"] if IS_WINDOWS else ["sh"]
    path = subprocess.check_output([*shell, script], env=stage.env, text=True).splitlines()[-1]
    assert path == str(stage.folder / "a kit")
    stage.env["PYTHONPATH"] = path
    stage.write("né/part.py", "print('new')")
    used = stage.run("né", bytecode=False)
    assert "new" in used.out and used.report.kit.stale == 1 and used.report.kit.packed
