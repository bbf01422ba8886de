"""The exact rules, max_ms and the lock file, through the real command."""

import signal
import time
from pathlib import Path

import pytest
from budget_project import add_package, check, configure

from importdiag.check.files import read_lock

CONNECT = """
    import socket
    server = socket.create_server(("127.0.0.1", 0))
    socket.create_connection(server.getsockname()).close()
"""


def small_tree(stage):
    for number in range(600):
        stage.write(f"data/{number % 30}/{number}.txt")


def place_of(problem):
    return Path(problem["file"]).name, problem["line"]


def test_a_forbidden_package_is_traced_to_the_projects_own_line(stage):
    stage.write("app/__init__.py", "from . import plots")
    stage.write("app/plots.py", "import importlib\nimportlib.import_module('json')")
    result = check(stage, "app", "--forbid", "json.dec*,torch", "--max-modules", "3")
    assert result.code == 1
    (problem,) = result.rules["forbid"]["problems"]
    assert problem["cause"] == "json.decoder is imported"
    assert place_of(problem) == ("plots.py", 2)
    assert "app/__init__.py:1 imports app.plots app/plots.py:2 imports json" in result.text
    assert "app.plots can wait: move its import from app/__init__.py:1" in result.text
    assert result.rules["max_modules"]["problems"][0]["cause"].startswith("json brings in")


def test_a_limit_may_be_met_and_a_missing_or_similar_package_is_not_forbidden(stage):
    stage.write("torchlike.py")
    stage.write("app.py", "import torchlike\ntry: import torch\nexcept ImportError: pass")
    assert check(stage, "app", "--forbid", "torch", "--max-modules", "2").code == 0
    assert check(stage, "app", "--max-modules", "1").code == 1


def test_max_modules_says_that_children_are_not_counted(stage):
    result = check(
        stage, "--max-modules", "500", "-c", "import os, sys; os.system(f'{sys.executable} -c 0')"
    )
    assert "not counting 1 child Python" in result.text


def test_findings_are_forbidden_however_short(stage):
    small_tree(stage)
    stage.write("online.py", CONNECT)
    stage.write("app.py", "import online, os\nos.system('true')\nlist(os.walk('data'))")
    result = check(stage, "app", "--forbid-findings", "network,subprocess,fs-walk")
    places = {place_of(each) for each in result.rules["forbid_findings"]["problems"]}
    assert (result.code, places) == (1, {("online.py", 3), ("app.py", 2), ("app.py", 3)})


def test_a_numeric_look_up_is_not_the_network(stage):
    code = "import socket; socket.getaddrinfo('127.0.0.1', 80)"
    result = check(stage, "-c", code, "--forbid-findings", "network")
    assert result.rules["forbid_findings"]["verdict"] == "pass"


def test_a_rule_without_its_collector_says_so(stage):
    words = ("json", "--forbid-findings", "network", "--no-native")
    result = check(stage, *words)
    assert (result.code, result.rules["forbid_findings"]["verdict"]) == (2, "unchecked")
    assert "NOT CHECKED" in result.out and "native hooks" in result.out
    assert check(stage, *words, "--no-strict").code == 0
    result = check(stage, "--max-modules", "5", "--", "true")
    assert result.code == 2 and "never started Python" in result.err


@pytest.mark.parametrize(
    ("source", "words"),
    [("\nraise KeyError('boom')", "KeyError"), ("import time\ntime.sleep(600)", "timed out")],
)
def test_a_target_that_fails_never_passes_or_is_locked(stage, source, words):
    stage.write("app.py", f"# The app.\n{source}")
    limit = "1" if "sleep" in source else "200"
    result = check(stage, "app", "--forbid", "torch", "--update", "--timeout", limit)
    assert result.code == 3 and words in result.text
    assert not (stage.folder / "importdiag.lock").exists()


def test_a_target_that_fails_in_a_later_run_never_passes(stage):
    stage.write("app.py", "open('only-once', 'x')")
    result = check(stage, "app", "--max-ms", "60000")
    assert result.code == 3 and "FileExistsError" in result.text


def test_max_ms_names_the_cause(stage):
    stage.write("app.py", "import time\ntime.sleep(0.08)")
    result = check(stage, "app", "--max-ms", "10")
    assert result.code == 1 and result.rules["max_ms"]["measured"] > 10
    assert ("app.py", 2) in map(place_of, result.rules["max_ms"]["problems"])


def test_too_little_time_is_not_green(stage):
    result = check(stage, "json", "--max-ms", "0.001", "--max-seconds", "0.0001")
    assert (result.code, result.rules["max_ms"]["verdict"]) == (2, "unchecked")
    assert "too few runs to tell" in result.text


def test_each_form_of_target_runs_in_the_configurations_folder(stage):
    stage.write("sub/app.py", "import sys\nassert sys.argv[0] in ('-c', 'app.py')")
    configure(
        stage,
        "code = \"import app; assert __name__ == '__main__'\"\nmax_ms = 60000",
        'name = "script"\ncommand = ["python", "app.py"]\nmax_ms = 60000\nmax_regression = "5%"',
        name="sub/budgets.toml",
    )
    result = check(stage, "--config", "sub/budgets.toml")
    assert result.code == 0 and "2 budgets: 2 held" in result.out
    assert "needs --against" in result.out


def test_the_lock_names_each_addition(stage):
    small_tree(stage)
    add_package(stage, "extra", "import more")
    add_package(stage, "more")
    stage.write("online.py", CONNECT)
    stage.write("plain.c", "int answer(void) { return 42; }")
    stage.compile("plain.c", output="libplain.so.1")
    stage.write("app.py", "import ctypes, os, socket, encodings.idna")
    configure(stage, 'module = "app"')
    assert check(stage, "--update").code == 0
    assert check(stage).rules["lock"]["verdict"] == "pass"

    stage.write(
        "app.py",
        """
        import ctypes, os, extra, online
        ctypes.CDLL("./libplain.so.1")
        os.system("true --token=secret")
        list(os.walk("data"))
        """,
    )
    result = check(stage)
    assert result.code == 1
    assert {each["cause"]: place_of(each) for each in result.rules["lock"]["problems"]} == {
        "new packages: extra, more": ("app.py", 1),
        "new native library: libplain.so": ("app.py", 2),
        "new child process: true": ("app.py", 3),
        "new folder walked: data": ("app.py", 4),
        "new connection: 127.0.0.1:*": ("online.py", 3),
    }
    check(stage, "--update")
    lock = (stage.folder / "importdiag.lock").read_text()
    assert str(stage.folder) not in lock and "secret" not in lock
    stage.write("app.py", "import online")
    result = check(stage)
    assert result.code == 0 and "no longer needed" in result.text


def test_the_lock_does_not_depend_on_how_long_a_child_takes(stage):
    stage.write("wrapper", '#!/bin/sh\nexec sleep "$PAUSE"').chmod(0o755)
    stage.write("app.py", "import subprocess\nsubprocess.run(['./wrapper'])")
    locks = set()
    for stage.env["PAUSE"] in ("0", "0.2"):
        check(stage, "app", "--update")
        locks.add((stage.folder / "importdiag.lock").read_text())
    (lock,) = locks
    assert 'children = [\n    "wrapper",\n]' in lock


def test_a_lock_from_another_python_is_recognised_and_kept(stage):
    configure(stage, 'module = "json"')
    foreign = '[[locked]]\nbudget = "{}"\npython = "3.7"\nplatform = "darwin-arm64"\n'
    lock = stage.write("importdiag.lock", "format = 1\n" + foreign.format("json"))
    result = check(stage)
    assert (result.code, result.rules["lock"]["verdict"]) == (2, "unchecked")
    assert "the lock is for Python 3.7 on darwin-arm64" in result.text
    lock.write_text(lock.read_text() + foreign.format("deleted"))
    check(stage, "--update")
    assert lock.read_text().count("[[locked]]") == 2
    assert "darwin-arm64" in lock.read_text() and "deleted" not in lock.read_text()


def test_ctrl_c_still_writes_the_result(stage):
    stage.write("app.py", "import time\nopen('started', 'w').close()\ntime.sleep(600)")
    with stage.start("check", "app", "--max-ms", "5", "--json", "out.json") as process:
        while process.poll() is None and not (stage.folder / "started").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=120)
    assert process.returncode == 130
    assert "interrupted" in (stage.folder / "out.json").read_text()


@pytest.mark.parametrize(("limit", "code"), [("0", 1), ("900", 0)])
def test_a_closed_pipe_does_not_change_the_verdict(stage, limit, code):
    with stage.start("check", "json", "--max-modules", limit) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", code)


@pytest.mark.parametrize(
    ("call", "children"),
    [
        ("os.system('cd / && A=1 env B=2 true 2>&1 | cat; sleep 0')", ["cat", "sleep", "true"]),
        ("subprocess.run('if true; then ls \"a;b\"; fi', shell=True)", ["ls", "true"]),
        ("subprocess.run(['true', '--password=a;b', '|', 'c'])", ["true"]),
    ],
)
def test_the_lock_holds_each_command_of_a_shell_line(stage, call, children):
    stage.write("app.py", f"import os, subprocess\n{call}")
    check(stage, "app", "--update")
    assert read_lock(stage.folder / "importdiag.lock")[0].children == children
