"""No rule passes, and no lock is written, on evidence that is not whole."""

import os
import re
import subprocess

import pytest
from budget_project import add_package, check, configure
from interpreters import interpreters
from made_up_runs import MadeUpRun
from stage import ROOT, TOOL

from importdiag.analysis.gaps import GAPS
from importdiag.check.budget import budget_from
from importdiag.check.exact_rules import check_exact_rules
from importdiag.check.problems import Explainer

EVERY_RULE = ("--max-modules", "900", "--forbid", "colorsys", "--forbid-findings", "network")
CONNECT = "import socket; socket.socket().connect_ex(('127.0.0.1', 9))"
# The limit keeps the records out of memory.
SMALL_FOLDER = 'ulimit -n 200 && mount -t tmpfs -o size=1m none "$TMPDIR"'
NO_DESCRIPTORS = """
    import os, resource, socket
    peer = socket.socket()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    peer.connect_ex(("127.0.0.1", 9))
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
"""


def verdicts(result):
    return {name: rule["verdict"] for name, rule in result.rules.items()}


def under(stage, script, *words):
    command = [*script, *TOOL, "check", "--python", stage.python, *words]
    # Under a limit on the size of files, Python would leave importdiag's own bytecode cut short.
    env = {**stage.env, "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(command, cwd=stage.folder, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("native", [[], ["--no-native"]])
@pytest.mark.parametrize("limit", ["ulimit -f 64", SMALL_FOLDER], ids=["file size", "folder"])
def test_lost_records_pass_nothing_and_lock_nothing(stage, limit, native):
    script = ["unshare", "-rm"] * ("mount" in limit) + ["sh", "-c", f'{limit} && exec "$@"', "sh"]
    if subprocess.run([*script, "true"], env=stage.env, capture_output=True).returncode:
        pytest.skip("mounting is not allowed here")
    fill = "import os; os.system('cat /dev/zero >$TMPDIR/zeros 2>&-')\n" * ("mount" in limit)
    imports = "import asyncio, unittest, http.server, xmlrpc.client\nimport colorsys"
    stage.write("app.py", fill + imports)
    done = under(stage, script, "app", "--forbid", "colorsys", *native)
    assert (
        done.returncode == 2
        and "NOT CHECKED  forbid  none seen, but records were lost" in done.stdout
    )
    done = under(stage, script, "--update", "app", *native)
    assert done.returncode == 2 and "was not updated for 'app'" in done.stderr
    assert not (stage.folder / "importdiag.lock").exists()


@pytest.mark.parametrize(
    "source",
    [
        NO_DESCRIPTORS,
        # Not a forbidden module: now and then the import is seen even so, and rightly fails.
        "import os, shutil; shutil.rmtree(os.environ['IMPORTDIAG_JOURNAL'], True); import pwd",
        pytest.param(
            "import os; os.closerange(3, 4096); os.setuid(65534); import pwd",
            marks=pytest.mark.skipif(os.geteuid() != 0, reason="needs root to leave"),
        ),
    ],
    ids=["no descriptors", "folder removed", "another user"],
)
def test_a_loss_that_leaves_no_broken_record_is_known_too(stage, source):
    stage.write("app.py", source)
    result = check(stage, "app", *EVERY_RULE)
    assert result.code == 2 and "Records were lost" in result.text
    assert set(verdicts(result).values()) <= {"unchecked"}


def test_a_budget_that_was_not_seen_whole_keeps_its_old_lock(stage):
    configure(stage, 'module = "app"', 'module = "other"')
    add_package(stage, "first"), add_package(stage, "second")
    for name in ("app.py", "other.py"):
        stage.write(name, "import first")
    assert check(stage, "--update").code == 0
    stage.write("app.py", NO_DESCRIPTORS)
    stage.write("other.py", "import second")
    assert check(stage, "--update").code == 2
    app, other = (stage.folder / "importdiag.lock").read_text().split("[[locked]]")[1:]
    assert ("first" in app, "first" in other, "second" in other) == (True, False, True)


def test_a_connection_is_seen_where_process_vm_readv_is_refused(stage):
    stage.env["LD_PRELOAD"] = str(stage.compile("deny_ptrace.c"))
    result = check(stage, "-c", CONNECT, "--forbid-findings", "network")
    assert result.code == 1 and "127.0.0.1:9" in result.text
    result = check(stage, "csv", "--forbid-findings", "native-call")
    assert result.code == 2 and "stacks could not be read" in result.text


@pytest.mark.parametrize(
    "source",
    [
        "subprocess.run([sys.executable, '-c', 'import colorsys'], env={})",
        "subprocess.run(['env', '-i', sys.executable, '-c', 'import colorsys'])",
        "subprocess.run(['./tool'], env={})",
        "subprocess.run(['bin/python', '-c', 'import colorsys'], cwd=sys.prefix, env={})",
        "os.environ.clear(); subprocess.run('true && ./tool', shell=True)",
        "os.execve(sys.executable, ['python', '-c', 'import colorsys'], {})",
    ],
)
def test_a_python_with_a_cleared_environment_does_not_escape(stage, source):
    stage.write("tool", f"#!{stage.python}\nimport colorsys").chmod(0o755)
    result = check(stage, "-c", f"import os, subprocess, sys; {source}", *EVERY_RULE)
    assert result.code == 2
    assert verdicts(result)["forbid"] == verdicts(result)["forbid_findings"] == "unchecked"


def test_children_that_were_seen_or_never_started_hide_nothing(stage):
    source = """
        import os, subprocess, sys
        subprocess.run([sys.executable, "-c", "pass"], close_fds=False)
        os.system(f"env A=b {sys.executable} -c pass")
        os.system(f"true || {sys.executable} -c pass")
        subprocess.run([sys.executable, "--version"])
        subprocess.run(["/bin/true"], env={})
        subprocess.Popen([sys.executable, "-c", "pass"])
        try:
            subprocess.run(["python1.5"], env={})
        except OSError:
            os.execv(sys.executable, [sys.executable, "-c", "pass"])
    """
    stage.write("app.py", source)
    assert check(stage, "app", *EVERY_RULE).code == 0


@pytest.mark.parametrize(
    "code",
    ["import os; os._exit(0)", "import subprocess as s, sys; s.run([sys.executable, '-Ic', ''])"],
)
def test_what_only_the_hooks_could_vouch_for_is_not_checked_without_them(stage, code):
    words = ("-c", code, "--forbid", "colorsys")
    assert (check(stage, *words).code, check(stage, *words, "--no-native").code) == (0, 2)


def test_a_connection_past_the_cap_on_calls_is_not_ruled_out(stage):
    source = """
        import socket
        with socket.socket(socket.AF_UNIX) as local:
            for _ in range(20_001):
                local.connect_ex("absent")
    """
    stage.write("app.py", f"{source}    import os; os.system('true')")
    result = check(stage, "app", "--forbid-findings", "subprocess", "--forbid", "csv")
    assert result.code != 0 and verdicts(result)["forbid"] == "pass"
    assert "Only the first 20,000 connections" in result.text


@pytest.mark.parametrize("native", [[], ["--no-native"]])
def test_a_short_sleep_past_the_cap_on_sleeps_is_not_ruled_out(stage, native):
    if native and "3.14" not in interpreters():
        pytest.skip("needs an audit event for sleeps")
    stage.python = interpreters()["3.14"] if native else stage.python
    stage.write("app.py", "import time\nfor _ in range(COUNT): time.sleep(1e-6)")
    for count, gaps in ((900, []), (1001, ["sleeps"])):
        code = f"import builtins; builtins.COUNT = {count}; import app"
        assert stage.run("-c", code, *native).report.gaps == gaps
    assert "wait" in GAPS["sleeps"].hides


@pytest.mark.parametrize(
    "walk", ["ThreadPoolExecutor().submit(walk).result()", "walk(); os._exit(0)"]
)
def test_a_quick_walk_is_seen_though_nothing_follows_it(stage, walk):
    for number in range(600):
        stage.write(f"data/{number % 30}/{number}")
    source = f"""
        import os
        from concurrent.futures import ThreadPoolExecutor
        def walk():
            for name in os.listdir("data"):
                os.listdir(f"data/{{name}}")
        {walk}
    """
    stage.write("app.py", source)
    assert check(stage, "app", "--forbid-findings", "fs-walk").code == 1


def test_a_module_is_imported_though_imports_are_lazy(stage):
    if "3.15" not in interpreters():
        pytest.skip("needs CPython 3.15")
    stage.python = interpreters()["3.15"]
    stage.env["PYTHON_LAZY_IMPORTS"] = "all"
    stage.write(
        "app.py", "import colorsys, quopri, time\ncolorsys.ONE_THIRD\ntime.sleep(0.05)  # culprit"
    )
    rules = ("--forbid", "colorsys", "--max-ms", "10")
    assert verdicts(check(stage, "app", *rules)) == {"forbid": "fail", "max_ms": "fail"}
    result = check(stage, "-c", "import app", "--forbid", "quopri")
    assert result.code == 1 and "PYTHON_LAZY_IMPORTS was left out" in result.text
    result = check(stage, *rules, "--", stage.python, "-c", "import app")
    assert (result.code, set(verdicts(result).values())) == (2, {"unchecked"})
    result = stage.run("app")
    stage.assert_blames(result.finding("wait"), "app.py")
    assert result.report.gaps == ["lazy"]


def rules_on(run):
    table = {"module": "app", "max_modules": 900, "forbid": ["x"], "forbid_findings": ["network"]}
    results = check_exact_rules(budget_from(table), run.analysed().report, Explainer("/src"))
    return [result.verdict for result in results]


@pytest.mark.parametrize(
    ("gap", "expected"),
    [
        ("imports", ["unchecked"] * 3),
        ("calls", ["pass", "pass", "unchecked"]),
        ("listings", ["pass"] * 3),
        ("unseen-python", ["pass", "unchecked", "unchecked"]),
        ("from a later release", ["unchecked"] * 3),
    ],
)
def test_a_gap_puts_only_its_own_rules_in_doubt(gap, expected):
    assert rules_on(MadeUpRun(gaps=[gap])) == expected


def test_a_child_without_the_hooks_may_have_connected():
    run = MadeUpRun()
    run.starts("python", has_hooks=False).computes(5)
    assert rules_on(run) == ["pass", "pass", "unchecked"]


def test_a_short_connection_is_not_lost_among_hundreds_of_small_findings():
    run = MadeUpRun()
    for number in range(250):
        with run.importing(f"module{number}"):
            run.calls("spawn", f"tool{number}")
    run.calls("connect", "10.0.0.1:80")
    assert rules_on(run)[2] == "fail"


def test_every_gap_that_a_collector_records_has_a_note():
    sources = [*ROOT.glob("importdiag/probe/*.py"), *ROOT.glob("native_hooks/**/*.c")]
    text = "".join(path.read_text() for path in sources)
    names = set(re.findall(r'(?:Cap\(|RECORD_GAP\(|\("gap", )"([\w-]+)"', text))
    assert len(names) > 10 and names <= GAPS.keys()
    notes = MadeUpRun(gaps=sorted(names)).analysed().report.notes
    assert set(notes) == {GAPS[name].note for name in names}
