"""`--pid` on real processes, which were started without importdiag."""

import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import time
import zipfile
from pathlib import Path

import psutil
import pytest
from stage import MARK

import importdiag

READY = "open('ready', 'w').write('yes')"
EXTENSION = """
    #include "blockers.c"
    void *PyInit_driver(void) { return 0; }
"""


def plant(stage, body):
    """The program imports a package, whose module runs `body`."""
    stage.write("main.py", "import os\nimport app.stuck")
    stage.write("app/__init__.py")
    stage.write("app/stuck.py", body)


def settle(pid):
    """Until its main thread has stayed in one call for a moment."""
    before, deadline = None, time.monotonic() + 60
    while (now := psutil.Process(pid).num_ctx_switches()) != before or _is_running(pid):
        assert time.monotonic() < deadline
        before = now
        time.sleep(0.03)
    return now


def _is_running(pid):
    return psutil.Process(pid).status() != psutil.STATUS_SLEEPING


def assert_stuck_in_the_import(stage, result):
    finding = result.report.findings[0]
    stage.assert_blames(finding, "app/stuck.py")
    assert finding.import_chain[0].module == "app.stuck"
    assert (Path(finding.import_chain[0].file).name, finding.import_chain[0].line) == ("main.py", 2)
    return finding


def test_a_file_lock_is_named_and_the_process_runs_on_undisturbed(any_stage, start_job, watch):
    plant(
        any_stage,
        f"""
        import fcntl
        file = open("cache.lock"); {READY}
        fcntl.flock(file, fcntl.LOCK_EX)  {MARK}
        """,
    )
    with open(any_stage.write("cache.lock")) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        job = start_job(any_stage, "main.py")
        switches = settle(job.pid)
        result = watch(job.pid, seconds=0.1)
        # A signal, or a tracer's stop, would have woken it.
        assert psutil.Process(job.pid).num_ctx_switches() == switches
    assert job.wait(60) == 0
    finding = assert_stuck_in_the_import(any_stage, result)
    assert (finding.kind, finding.subject) == ("hang", str(any_stage.folder / "cache.lock"))
    assert f"Process {os.getpid()} holds it" in finding.advice
    assert any_stage.plain("-V").stdout.split()[1] == result.report.python.version
    assert result.report.python.path == any_stage.python
    assert "This covers only the" in result.out and not result.report.window.has_ended


def test_a_silent_socket_in_a_thread_that_the_import_joins(edge_stage, start_job, watch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        plant(
            edge_stage,
            f"""
            import socket, threading
            def ask():
                peer = socket.create_connection(("127.0.0.1", {port})); {READY}
                peer.recv(1)
            (thread := threading.Thread(target=ask)).start(); thread.join()  {MARK}
            """,
        )
        job = start_job(edge_stage, "main.py")
        settle(job.pid)
        result = watch(job.pid)
    finding = assert_stuck_in_the_import(edge_stage, result)
    assert (finding.subject, finding.thread, finding.fix_line) == (f"127.0.0.1:{port}", "ask", 4)
    main, other = result.report.main.threads
    assert ("lock" in main.state, other.python[0].line) == (True, 4)


@pytest.mark.parametrize("walker", ["list(os.walk(tree))", "library.with_nftw(tree.encode())"])
def test_a_walk_is_named_by_its_folder(edge_stage, start_job, watch, tree, walker):
    library = edge_stage.compile("walkers.c")
    plant(
        edge_stage,
        f"""
        import ctypes, os
        library, tree = ctypes.CDLL("{library}"), "{tree}"; {READY}
        while True: {walker}  {MARK}
        """,
    )
    result = watch(start_job(edge_stage, "main.py").pid, seconds=1.2)
    finding = assert_stuck_in_the_import(edge_stage, result)
    assert (finding.subject, "walks" in finding.title) == (str(tree), True)
    if "could not be sampled" not in " ".join(result.report.notes):
        assert finding.library == (str(library) if "library" in walker else None)


def test_a_deadlock_in_an_extensions_constructor(edge_stage, start_job, watch):
    edge_stage.write("driver.c", EXTENSION)
    library = edge_stage.compile("driver.c", "-DDEADLOCK", output="driver.so")
    plant(edge_stage, f"{READY}\nimport driver  {MARK}")
    job = start_job(edge_stage, "main.py")
    settle(job.pid)
    result = watch(job.pid, seconds=0.7)
    finding = assert_stuck_in_the_import(edge_stage, result)
    assert finding.title == "deadlock: loading driver.so waits for a thread that needs the loader"
    assert (finding.module, finding.library) == ("driver", str(library))
    assert "load_driver (driver.so)" in result.report.main.threads[1].native
    assert job.poll() is None


def test_a_lock_file_that_is_only_in_a_variable_is_not_named(stage, start_job, watch):
    stage.write("uv.lock")
    stage.write(
        "main.py",
        f"""
        import os, time
        LOCK = os.path.abspath("uv.lock"); {READY}
        while not os.path.exists("done"): time.sleep(0.01)
        """,
    )
    result = watch(start_job(stage, "main.py").pid, seconds=0.6)
    assert "one loop, at main.py:3" in result.report.findings[0].title
    assert "uv.lock" not in result.out


@pytest.mark.parametrize("is_its_own", [False, True])
def test_a_lock_that_is_held_is_never_called_stale(stage, start_job, watch, is_its_own):
    stage.write(
        "main.py",
        f"""
        import fcntl, os, time
        LOCK = "job.lock"; file = open(LOCK); {READY}
        while not os.path.exists("done"):
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                pass
            time.sleep(0.01)
        """,
    )
    with open(stage.write("job.lock")) as file:
        fcntl.flock(file, fcntl.LOCK_UN if is_its_own else fcntl.LOCK_EX)
        finding = watch(start_job(stage, "main.py").pid, seconds=0.2).report.findings[0]
    assert "stale" not in finding.advice
    assert (f"Process {os.getpid()} holds it" in finding.advice) != is_its_own


def test_a_deadlock_of_imports_is_named_despite_a_heartbeat(edge_stage, start_job, watch):
    plant(
        edge_stage,
        f"""
        import threading, time
        def beat():
            while True: time.sleep(0.05)
        def work():
            {READY}; import app.stuck
        threading.Thread(target=beat).start()
        (thread := threading.Thread(target=work)).start(); thread.join()  {MARK}
        """,
    )
    job = start_job(edge_stage, "main.py")
    settle(job.pid)
    result = watch(job.pid, seconds=0.2)
    finding = result.report.findings[0]
    assert finding.title.startswith("deadlock: the import of app.stuck waits for a thread that")
    assert [wait.line for wait in finding.waits] == [7, 5]
    assert finding.fix_line == result.report.main.lines[0].line == 5


@pytest.mark.parametrize(
    ("code", "title"),
    [
        ("threading.Event().wait()", "the program is idle, waiting for a lock"),
        (
            "c = socket.create_connection(s.getsockname())\n"
            "select.select([s, s.accept()[0]], [], [])",
            "the program is idle, listening on",
        ),
        ("(lock := multiprocessing.Lock()).acquire()\nwith lock: pass", "another process is to"),
    ],
    ids=["event", "server", "shared lock"],
)
def test_a_healthy_wait_is_no_deadlock(stage, start_job, watch, code, title):
    imports = "import multiprocessing.synchronize, select, socket, threading"
    server = "s = socket.create_server(('127.0.0.1', 0))"
    job = start_job(stage, "-c", f"{imports}; {server}; {READY}; {code}")
    settle(job.pid)
    assert title in watch(job.pid, seconds=0.6).report.findings[0].title


def test_the_one_busy_thread_among_hundreds_is_listed(stage, start_job, watch):
    stage.write(
        "main.py",
        f"""
        import threading, time
        for _ in range(300):
            threading.Thread(target=threading.Event().wait).start()
        (thread := threading.Thread(target=time.sleep, args=[600])).start()
        {READY}; thread.join()
        """,
    )
    report = watch(start_job(stage, "main.py").pid, seconds=0.1).report
    assert sum("sleeping" in thread.state for thread in report.main.threads) == 1


def test_the_worker_that_is_stuck_gets_the_screen(stage, start_job, watch):
    plant(stage, f"import os\n{READY}; os.read(os.pipe()[0], 1)  {MARK}")
    stage.write(
        "pool.py",
        """
        import multiprocessing, subprocess
        def work():
            import app.stuck
        if __name__ == "__main__":
            subprocess.Popen(["sleep", "60"])
            multiprocessing.get_context("spawn").Pool(2).apply(work)
        """,
    )
    job = start_job(stage, "pool.py")
    for process in psutil.Process(job.pid).children():
        settle(process.pid)
    report = watch(job.pid).report
    stage.assert_blames(report.focused.findings[0], "app/stuck.py")
    stuck = [
        process.role_kind for process in report.processes if process.findings[0].kind == "hang"
    ]
    assert (len(report.processes), stuck) == (4, ["main", "worker"])


def test_a_process_that_ends_gives_the_report_so_far(stage, start_job, watch):
    plant(stage, f"import time\n{READY}\ntime.sleep(600)  {MARK}")
    job = start_job(stage, "main.py")
    settle(job.pid)
    with stage.start("--pid", job.pid, "--timeout", 60, "--json", "-", "-v") as tool:
        assert "watching" in tool.stderr.readline()
        time.sleep(0.6)
        job.kill()
        report = json.loads(tool.communicate(timeout=50)[0])
    assert (tool.returncode, report["window"]["has_ended"], report["exit_code"]) == (0, True, None)
    assert report["processes"][0]["lines"][0]["line"] == 3


def test_ctrl_c_reaches_only_importdiag(stage, start_job):
    job = start_job(stage, "-c", f"import time; {READY}; time.sleep(600)")
    with stage.start("--pid", job.pid, "--timeout", 60, "-v") as tool:
        assert "watching" in tool.stderr.readline()
        tool.send_signal(signal.SIGINT)
        out = tool.communicate(timeout=50)[0]
    assert (tool.returncode, job.poll()) == (130, None)
    assert "interrupted" in out


def test_a_stopped_process_is_said_to_be_and_stays_so(stage, start_job):
    job = start_job(stage, "-c", f"import time; {READY}; time.sleep(600)")
    settle(job.pid)
    job.send_signal(signal.SIGSTOP)
    os.waitpid(job.pid, os.WUNTRACED)
    report = importdiag.profile(pid=job.pid, timeout=0.1)
    assert "stopped by a signal" in report.findings[0].title
    assert psutil.Process(job.pid).status() == psutil.STATUS_STOPPED


def test_a_bundle_masks_the_watched_processs_own_secrets_and_home(stage, start_job, tool, tmp_path):
    home = stage.folder / "quentin"
    stage.write("quentin/key-4f9a81c2/main.py", f"import time; {READY}; time.sleep(600)")
    stage.env |= {"HOME": str(home), "USER": "quentin", "API_TOKEN": "key-4f9a81c2"}
    job = start_job(stage, home / "key-4f9a81c2/main.py", "--password", "hunter22")
    assert tool("bundle", "--pid", job.pid, "--timeout", 0.1, "-o", "b.zip").code == 0
    with zipfile.ZipFile(tmp_path / "b.zip") as bundle:
        text = b"".join(map(bundle.read, bundle.namelist())).decode()
    assert "main.py:1" in text and "watched for" in text
    assert [word for word in ("quentin", "4f9a81c2", "hunter22") if word in text] == []


def test_a_process_in_another_container_has_its_own_ids_and_files(stage, start_job, watch):
    isolated = ["unshare", "--pid", "--mount", "--fork", "--mount-proc", "--kill-child"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("this user cannot make namespaces")
    stage.write("app/stuck.py", "print('the host has another file here')")
    stage.write("inner/stuck.py", f"import time\n{READY}\ntime.sleep(600)")
    stage.write("main.py", "import app.stuck")
    mounting = ["sh", "-c", 'mount --bind inner app && exec "$@"', "sh"]
    job = start_job(stage, "main.py", through=[*isolated, *mounting])
    (python,) = psutil.Process(job.pid).children()
    settle(python.pid)
    (line,) = watch(python.pid, seconds=0.1).report.main.lines
    assert (line.line, line.call) == (3, "time.sleep")
