"""subprocess, network, wait, slow-filesystem, cold-cache and cpu-contention."""

import fcntl
import os
import socket
import subprocess
import threading
import time
from contextlib import suppress

import pytest

from importdiag.analysis.timeline.waits import is_for_the_gil
from importdiag.model.recording import MILLISECOND

HOOKS = pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])


def plant(stage, statement, before=""):
    stage.write(
        "slow.py",
        "import asyncio, ctypes, fcntl, os, socket, subprocess, threading, time, stopwatch\n"
        f"{before}\nwith stopwatch.timed():\n    {statement}  # culprit\n",
    )


def check(stage, result, kind, side="python"):
    finding = result.finding(kind)
    assert (finding.side, finding.module) == (side, "slow")
    stage.assert_planted(finding.ms, result)
    stage.assert_planted(result.ms(kind, side), result)
    stage.assert_blames(finding, "slow.py")
    return finding


def serve_slowly(listener):
    def answer():
        with suppress(OSError), listener.accept()[0] as connection:  # A test may never connect.
            time.sleep(0.3)
            connection.sendall(b"!")

    threading.Thread(target=answer, daemon=True).start()


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serve_slowly(listener)
        yield listener.getsockname()[1]


@pytest.mark.parametrize(
    "statement",
    [
        "subprocess.check_output(['sleep', '0.3'])",
        "subprocess.run(['sleep', '0.3'], timeout=30)",
        "subprocess.run('sleep 0.3', shell=True, capture_output=True)",
        "os.system('sleep 0.3')",
    ],
)
@HOOKS
def test_a_child(stage, statement, hooks):
    if hooks and "timeout" in statement:
        pytest.skip("without stacks, polling for a child looks like any other sleep")
    plant(stage, statement)
    finding = check(stage, stage.run(*hooks, "slow"), "subprocess")
    assert "sleep 0.3" in finding.subject
    assert finding.count == 1


@pytest.mark.parametrize("last_line", ["sleep 0.3; echo 1", "exec sleep 0.3"])
@pytest.mark.parametrize("function", ["check_output", "call"])
def test_a_script_is_named_and_not_what_it_runs(stage, function, last_line):
    stage.write("probe-gpu", f"#!/bin/sh\n{last_line}\n").chmod(0o755)
    plant(stage, f"subprocess.{function}(['./probe-gpu', '-L'])")
    assert check(stage, stage.run("slow"), "subprocess").subject == "./probe-gpu -L"


def test_a_python_under_a_shell_gives_its_own_cause(stage):
    stage.write("job.py", "import time\ntime.sleep(0.3)")
    plant(stage, f"subprocess.check_output('{stage.python} job.py | cat', shell=True)")
    finding = check(stage, stage.run("slow"), "subprocess")
    assert finding.subject.endswith("job.py | cat")
    assert finding.child_kind == "wait"


def test_a_child_on_a_pseudo_terminal(stage):
    before = "ours, its = os.openpty()"
    plant(
        stage,
        "subprocess.Popen('sleep 0.3; echo', shell=True, stdout=its), os.read(ours, 1)",
        before,
    )
    assert "sleep 0.3" in check(stage, stage.run("slow"), "subprocess").subject


def test_an_event_loops_child_is_told_from_its_timer(edge_stage):
    run = "async def run():\n await (await asyncio.create_subprocess_exec('sleep', '0.3')).wait()"
    plant(edge_stage, "asyncio.run(run())", run)
    assert check(edge_stage, edge_stage.run("slow"), "subprocess").subject == "sleep 0.3"
    plant(edge_stage, "asyncio.run(asyncio.sleep(0.3))", "subprocess.Popen(['sleep', '0.6'])")
    check(edge_stage, edge_stage.run("slow"), "wait")


def test_many_short_children_add_up(stage):
    plant(stage, "[subprocess.check_output(['sleep', '0.005']) for _ in range(40)]")
    assert check(stage, stage.run("slow"), "subprocess").count == 40


def test_sleeping_beside_a_child_is_not_waiting_for_it(stage):
    plant(stage, "time.sleep(0.3)", "child = subprocess.Popen(['sleep', '0.6']); child.poll()")
    result = stage.run("slow")
    check(stage, result, "wait")
    assert result.finding("subprocess").subject == "sleep 0.6"


@HOOKS
def test_a_slow_server(stage, port, hooks):
    plant(stage, f"socket.create_connection(('localhost', {port}), timeout=30).recv(1)")
    finding = check(stage, stage.run(*hooks, "slow"), "network")
    assert finding.subject == f"127.0.0.1:{port}"


def test_a_slow_server_under_asyncio(stage, port):
    ask = (
        "async def ask():\n"
        f" reader, writer = await asyncio.open_connection('127.0.0.1', {port})\n"
        " await reader.read(1)"
    )
    plant(stage, "asyncio.run(ask())", ask)
    assert check(stage, stage.run("slow"), "network").subject == f"127.0.0.1:{port}"


def test_a_unix_socket(stage, monkeypatch):
    monkeypatch.chdir(stage.folder)
    with socket.create_server("bus", family=socket.AF_UNIX) as listener:
        serve_slowly(listener)
        plant(stage, "bus.connect('bus'), bus.recv(1)", "bus = socket.socket(socket.AF_UNIX)")
        assert check(stage, stage.run("slow"), "network").subject == "unix:bus"


def test_a_socket_pair_between_threads_is_not_the_network(stage):
    before = "a, b = socket.socketpair(); threading.Timer(0.3, b.send, [b'!']).start()"
    plant(stage, "a.recv(1)", before)
    result = stage.run("slow")
    check(stage, result, "wait")
    assert not result.findings("network")


@pytest.mark.parametrize("send", ["sendto(b'?', to)", "sendmsg([b'?'], [], 0, to)"])
def test_an_unanswered_datagram_names_its_recipient(stage, send):
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        address = silent.getsockname()
        before = f"import select\nto, asker = {address}, socket.socket(type=socket.SOCK_DGRAM)"
        plant(stage, f"asker.{send}, select.select([asker], [], [], 0.3)", before)
        assert check(stage, stage.run("slow"), "network").subject == f"127.0.0.1:{address[1]}"


@pytest.mark.parametrize(
    ("function", "kind", "optimisation"),
    [
        *(("settle", "wait", level) for level in ("-O0", "-O2")),
        *(("ask_metadata", "network", level) for level in ("-O0", "-O2")),
        *(("ask_tool", "subprocess", level) for level in ("-O0", "-O2")),
        ("await_timer", "wait", "-O0"),
        ("await_event", "wait", "-O2"),
        ("poll_metadata", "network", "-O2"),
        ("poll_tool", "subprocess", "-O2"),
        ("await_child_signal", "subprocess", "-O2"),
        ("ask_tool_by_socket", "subprocess", "-O2"),
    ],
)
def test_native_code_that_waits(stage, port, function, kind, optimisation):
    stage.compile("blockers.c", optimisation)
    stage.write(
        "slow.py", f"import ctypes\nctypes.CDLL('./libblockers.so').{function}({port})  # culprit"
    )
    result = stage.run("slow")
    finding = check(stage, result, kind, "native")
    assert (os.path.basename(finding.library), finding.symbol) == ("libblockers.so", function)
    on_the_line = (wait for wait in result.waits() if wait.stack.is_native)
    longest = next(on_the_line)
    assert longest.kind != "other" or longest.subject


def test_a_polled_lock_file_is_named(edge_stage):
    edge_stage.write("job.busy")
    plant(edge_stage, "[os.path.exists('job.busy') and time.sleep(0.03) for _ in range(10)]")
    finding = check(edge_stage, edge_stage.run("slow"), "wait")
    assert finding.subject == str(edge_stage.folder / "job.busy")


@pytest.mark.parametrize(
    "attempt",
    [
        "fcntl.flock(open('cache.db'), fcntl.LOCK_EX | fcntl.LOCK_NB)",
        "fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)",
        "os.symlink('me', 'cache.db')",
        "os.link('slow.py', 'cache.db')",
    ],
)
def test_a_refused_lock_is_named_however_it_is_asked_for(stage, attempt):
    retry = f"def retry():\n try: {attempt}\n except OSError: os.stat('slow.py'), time.sleep(0.03)"
    plant(stage, "[retry() for _ in range(10)]", f"file = open('cache.db', 'a')\n{retry}")
    with stage.write("cache.db").open("a") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        fcntl.lockf(held, fcntl.LOCK_EX)
        assert check(stage, stage.run("slow"), "wait").subject == str(stage.folder / "cache.db")


@pytest.mark.parametrize("flags", ["os.O_RDONLY", "os.O_RDWR"], ids=["open", "read"])
def test_a_named_pipe_is_not_a_slow_disk(stage, flags):
    os.mkfifo(stage.folder / "ready")
    plant(stage, f"os.read(os.open('ready', {flags}), 1)", "open('waiting', 'w').close()")
    script = "until [ -e waiting ]; do sleep 0.02; done; sleep 0.3; echo > ready"
    with subprocess.Popen(["sh", "-c", script], cwd=stage.folder):
        assert check(stage, stage.run("slow"), "wait").subject == str(stage.folder / "ready")


def test_waiting_for_the_gil_is_told_from_a_join(stage):
    before = "import burner\nthread = threading.Thread(target=burner.burn, args=[0.6])"
    plant(stage, "thread.start(), [os.getcwd() and time.sleep(1e-4) for _ in range(50)]", before)
    result = stage.run("slow")
    machine = result.recording.machine
    assert any(is_for_the_gil(wait, machine) for wait in result.waits("lock"))
    samples = result.observed.all_samples()
    assert "burn" in {frame.function for it in samples for frame in it.stack.python[:1]}
    plant(stage, "thread.start(), thread.join()", before)
    result = stage.run("slow")
    assert not is_for_the_gil(result.waits("lock")[0], result.recording.machine)


def test_a_wait_for_a_thread_at_exit_comes_after_the_last_statement(stage):
    code = "import threading, time; threading.Thread(target=time.sleep, args=[0.6]).start()"
    result = stage.run("-c", code)
    at_exit = (
        poll.blocked for poll in result.observed.polls if poll.time > result.observed.finished
    )
    assert result.ms("wait") and "lock" in [wait.kind for wait in at_exit if wait]


def test_a_held_file_lock_is_named(stage):
    plant(stage, "fcntl.flock(open('cache.db'), fcntl.LOCK_EX)", "open('waiting', 'w')")
    with stage.write("cache.db").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)

        def release():
            while not (stage.folder / "waiting").exists():
                time.sleep(0.01)
            time.sleep(0.3)
            fcntl.flock(held, fcntl.LOCK_UN)

        threading.Thread(target=release, daemon=True).start()
        assert check(stage, stage.run("slow"), "wait").subject == str(stage.folder / "cache.db")


@pytest.mark.parametrize(
    "statement", ["threading.Event().wait(0.2)", "timer.start(), timer.join()"]
)
def test_a_connection_in_the_background_is_not_what_is_waited_for(stage, statement):
    before = (
        "server = socket.create_server(('127.0.0.1', 0))\n"
        "client = socket.create_connection(server.getsockname())\n"
        "timer = threading.Timer(0.2, int)\n"
        "threading.Thread(target=client.recv, args=[1], daemon=True).start()"
    )
    plant(stage, statement, before)
    check(stage, stage.run("slow"), "wait")


def test_a_busy_loop_is_not_a_wait(stage):
    plant(stage, "burner.burn(0.3)", "import burner")
    assert not stage.run("slow").findings("wait")


def write_many_modules(stage, folder):
    stage.write(f"{folder}/many/__init__.py", "".join(f"from . import m{n}\n" for n in range(40)))
    for number in range(40):
        stage.write(f"{folder}/many/m{number}.py", f"DATA = {'x' * 300_000!r}")


@pytest.fixture
def slow_mount(stage, mirroring):
    write_many_modules(stage, "local")
    with mirroring(stage.folder / "local", stage.folder / "mnt"):
        yield stage.folder / "mnt"


def test_a_slow_mount_is_named_and_the_same_files_on_disk_are_not(stage, slow_mount):
    plant(stage, "import many")
    stage.env["PYTHONPATH"] = str(slow_mount)
    result = stage.run("slow")
    finding = result.finding("slow-filesystem")
    assert finding.subject == str(slow_mount)
    assert result.recording.machine.mounts[str(slow_mount)].startswith("fuse")
    assert finding.ms > 0.6 * (stage.planted_ms - result.ms("scheduler"))
    assert finding.count >= 80
    stage.env["PYTHONPATH"] = str(stage.folder / "local")
    assert str(slow_mount) not in [each.subject for each in stage.run("slow").report.findings]


def skip_unless_files_can_be_evicted(stage):
    if "tmpfs" in subprocess.getoutput(f"stat -f -c %T {stage.folder}"):
        pytest.skip("files in memory cannot be evicted")


def test_cold_evicts_the_targets_files(stage):
    stage.write("many/__init__.py", "".join(f"from . import m{n}\n" for n in range(600)))
    for number in range(600):
        stage.write(f"many/m{number}.py", f"DATA = {'x' * 200_000!r}")
    result = stage.run("--cold", "many")
    skip_unless_files_can_be_evicted(stage)
    assert "/many/" in result.finding("cold-cache").subject


def test_disk_reads_too_brief_for_a_poll_are_the_filesystems(stage):
    skip_unless_files_can_be_evicted(stage)
    # Only a written page can be evicted. In the target, a busy disk would make this a slow write.
    with stage.write("small.txt", "x" * 4000).open() as file:
        os.fsync(file)
    stage.write(
        "reads.py",
        """
        import os, time, burner, stopwatch
        def queued():
            with open("/proc/thread-self/schedstat") as counters:
                return int(counters.read().split()[1]) / 1e9
        def off_cpu():
            return time.perf_counter() - time.thread_time() - queued()
        file = os.open("small.txt", os.O_RDONLY)
        before = off_cpu()
        for _ in range(400):
            burner.burn(0.003)
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
            os.pread(file, 4000, 0)
        stopwatch.note(off_cpu() - before)
        """,
    )
    result = stage.run("reads")
    # The planted time includes any that a virtual machine's host took.
    assert result.ms("filesystem") + result.ms("scheduler") >= 0.8 * stage.planted_ms - 3
    assert not result.findings("slow-filesystem")


def test_competition_for_the_cpu_is_the_schedulers(stage):
    stage.write(
        "crowded.py",
        """
        import os, subprocess, time, burner, stopwatch
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        rival = subprocess.Popen(["sh", "-c", "while :; do :; done"])
        wall, cpu = time.perf_counter(), time.thread_time()
        burner.burn(0.3)
        stopwatch.note(time.perf_counter() - wall - (time.thread_time() - cpu))
        rival.kill()
        """,
    )
    result = stage.run("crowded")
    assert result.finding("cpu-contention").ms >= 0.85 * stage.planted_ms
    assert result.ms("code") >= 0.75 * 300
    assert not result.findings("wait")


def test_short_sleeps_in_many_modules_add_up(stage):
    for number in range(30):
        stage.write(f"driver{number}.py", "import time\ntime.sleep(0.01)")
    plant(stage, "import " + ", ".join(f"driver{number}" for number in range(30)))
    result = stage.run("slow")
    stage.assert_planted(result.ms("wait"), result, 300)


def test_only_a_look_up_that_asks_someone_is_the_network(stage):
    def peers(code):
        return [each.subject for each in stage.run("-c", f"import socket; {code}").seen("network")]

    assert peers("socket.getaddrinfo('127.0.0.1', 80)") == []
    assert peers("socket.getaddrinfo('localhost', 80)") == ["localhost"]


def test_what_a_thread_does_is_blamed_on_its_own_function(stage, port):
    fetch = f"def fetch():\n socket.create_connection(('127.0.0.1', {port}))  # culprit"
    stage.write(
        "app.py", f"import socket, threading\n{fetch}\nthreading.Thread(target=fetch).start()"
    )
    stage.assert_blames(stage.run("app").finding("network"), "app.py")


@pytest.mark.parametrize(
    "statement",
    [
        "os.path.exists('uv.lock'), time.sleep(0.3)",
        "[open('log', 'a').close() or time.sleep(0.03) for _ in range(10)]",
        "[importlib.util.find_spec('absent') or time.sleep(0.03) for _ in range(10)]",
    ],
    ids=["one look", "a log", "a search"],
)
def test_a_path_that_is_not_awaited_is_not_blamed(stage, statement):
    plant(stage, statement, "import importlib.util")
    result = stage.run("slow")
    assert check(stage, result, "wait").subject == result.waits("sleep")[0].call


@pytest.mark.parametrize(
    ("before", "statement"),
    [
        ("subprocess.Popen(['sleep', '0.6'])", "pool.ThreadPool(1).map(time.sleep, [0.3])"),
        ("loop = asyncio.new_event_loop(); idle()", "loop.run_until_complete(asyncio.sleep(0.3))"),
        (
            "out, into = os.pipe(); idle(); threading.Timer(0.3, os.write, [into, b'!']).start()",
            "os.read(out, 1)",
        ),
    ],
    ids=["thread pool", "event loop", "pipe"],
)
def test_a_child_that_is_merely_there_is_not_blamed(stage, before, statement):
    idle = "def idle():\n os.fork() or (time.sleep(0.6), os._exit(0))"
    plant(stage, statement, f"from multiprocessing import pool\n{idle}\n{before}")
    check(stage, stage.run("slow"), "wait")


def test_an_event_loops_timer_is_seen_beside_an_open_connection(stage):
    nap = "async def nap():\n kept = await asyncio.open_connection(*server.getsockname())"
    server = "server = socket.create_server(('127.0.0.1', 0))"
    plant(stage, "asyncio.run(nap())", f"{server}\n{nap}\n await asyncio.sleep(0.3)")
    result = stage.run("slow")
    assert result.finding("network").subject.startswith("127.0.0.1:")
    assert 0 < result.waits("socket")[0].time_limit <= 301 * MILLISECOND


def test_retries_in_a_modules_own_loop_name_the_peer(stage):
    stage.write(
        "app.py",
        """
        import socket, time
        closed = socket.socket()
        closed.bind(("127.0.0.1", 0))
        for _ in range(4):
            socket.socket().connect_ex(closed.getsockname())
            time.sleep(0.05)
        """,
    )
    assert stage.run("app").finding("wait").subject.startswith("127.0.0.1:")
