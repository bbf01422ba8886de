"""Real threads: what the collectors see of them, and that a wait is followed into them."""

import os
import signal
import subprocess
import sys
import time

import pytest
from processes import wait_for

import importdiag

LOADER = """
    import burner, stopwatch
    def load():
        with stopwatch.timed():
            burner.burn(0.25)
"""
START = """
import asyncio, os, queue, socket, threading, time, loader
from concurrent.futures import ThreadPoolExecutor
def start(work=loader.load, name="loader"):
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread
def beside_an_idle_socket(run):
    async def main():
        kept = []
        server = await asyncio.start_server(lambda *pair: kept.append(pair), "127.0.0.1", 0)
        kept.append(await asyncio.open_connection(*server.sockets[0].getsockname()))
        pool = ThreadPoolExecutor(thread_name_prefix="loader")
        await asyncio.get_running_loop().run_in_executor(pool, loader.load)
    run(main())
"""


def run_after_start(stage, code, *words):
    stage.write("loader.py", LOADER)
    stage.write("app.py", START + code)
    return stage.run(*words, "app")


def assert_is_the_loaders(stage, result):
    lines = [it for it in result.report.main.lines if it.function == "burn"]
    assert lines and all(line.thread.startswith("loader") for line in lines), result.out
    finding = max(result.seen("python-hotspot"), key=lambda it: it.thread != "MainThread")
    assert finding.thread.startswith("loader")
    stage.assert_planted(sum(line.ms for line in lines), result, planted_ms=250)


def test_a_joined_thread_is_sampled_and_named_on_every_python(any_stage):
    code = "start(socket.create_server(('127.0.0.1', 0)).accept, 'listener')\nstart().join()"
    result = run_after_start(any_stage, code)
    assert_is_the_loaders(any_stage, result)
    assert "127.0.0.1" not in result.out


WAYS_OF_WAITING = {
    "future": "ThreadPoolExecutor(thread_name_prefix='loader').submit(loader.load).result()",
    "queue": "jobs = queue.Queue()\nstart(lambda: jobs.put(loader.load()))\njobs.get()",
    "asyncio": "beside_an_idle_socket(asyncio.run)",
    "polling": "thread = start()\nwhile thread.is_alive():\n    time.sleep(0.04)",
    "import lock": (
        "start(lambda: __import__('slow'))\nimport sys\n"
        "while 'slow' not in sys.modules:\n    time.sleep(0.001)\nimport slow"
    ),
    "the sampler's signal is taken": (
        "import signal\nthread = start()\n"
        "signal.signal(signal.SIGURG, lambda *_: os._exit(9))\nthread.join()"
    ),
    "hundreds are idle": (
        "idle = threading.Event()\n[start(idle.wait, 'idle') for _ in range(200)]\nstart().join()"
    ),
}


@pytest.mark.parametrize("way", WAYS_OF_WAITING)
def test_a_wait_is_followed_into_the_thread(stage, way):
    stage.write("slow.py", "import loader\nloader.load()")
    result = run_after_start(stage, WAYS_OF_WAITING[way])
    assert result.code == 0
    assert_is_the_loaders(stage, result)


def test_many_downloads_side_by_side_are_a_wait_for_the_network(stage):
    code = """
port = socket.create_server(("127.0.0.1", 0), backlog=64)
def fetch(_):
    with socket.create_connection(port.getsockname(), timeout=0.5) as silent:
        try:
            silent.recv(1)
        except OSError:
            pass
list(ThreadPoolExecutor(16).map(fetch, range(16)))
"""
    result = run_after_start(stage, code)
    stage.assert_planted(result.finding("network").ms, result, planted_ms=400)


def test_the_focus_is_the_child_that_sets_the_event_and_not_a_busier_one(stage):
    stage.write(
        "job.py",
        """
        import multiprocessing, time, burner
        context = multiprocessing.get_context("fork")
        ready = context.Event()
        def load():
            time.sleep(0.6), ready.set(), time.sleep(60)
        context.Process(target=burner.burn, args=[60], name="monitor", daemon=True).start()
        context.Process(target=load, name="loader", daemon=True).start()
        ready.wait()
        """,
    )
    report = stage.run("--", stage.python, "job.py").report
    roles = {process.pid: process.role for process in report.processes}
    assert roles[report.main.awaited[0].pid] == "worker loader"


def test_uvloop_is_followed_and_its_child_is_counted_once(stage):
    code = """
import uvloop
beside_an_idle_socket(uvloop.run)
async def spawn():
    await (await asyncio.create_subprocess_exec("sleep", "0.2")).wait()
uvloop.run(spawn())
"""
    result = run_after_start(stage, code, "--python", sys.executable)
    assert_is_the_loaders(stage, result)
    assert result.finding("subprocess").count == 1


def test_a_sleep_beside_a_thread_that_keeps_time_is_a_sleep(stage):
    code = "start(lambda: [time.sleep(0.02) for _ in range(9999)])\n"
    result = run_after_start(stage, f"{code}for _ in range(6):\n    time.sleep(0.05)  # culprit")
    stage.assert_blames(result.finding("wait"), "app.py")
    assert result.finding("wait").thread == "MainThread"


def test_a_sleep_under_gevent_is_a_sleep(stage):
    patch = "from gevent import monkey\nmonkey.patch_all()\nimport time\n"
    stage.write("green.py", f"{patch}time.sleep(0.3)  # culprit")
    finding = stage.run("--python", sys.executable, "green").finding("wait")
    stage.assert_blames(finding, "green.py")
    assert finding.title == "green sleeps"


def test_a_greenlets_request_is_at_the_line_that_connected(stage):
    code = """
        from gevent import monkey; monkey.patch_all()
        import gevent, socket
        port = socket.create_server(("127.0.0.1", 0))
        def fetch():
            socket.create_connection(port.getsockname()).recv(1)
        gevent.spawn(fetch).join(0.4)
        """
    stage.write("green.py", code)
    finding = stage.run("--python", sys.executable, "green").finding("network")
    assert (finding.fix_line, finding.fix_in) == (5, "project")


def test_a_server_is_ready_by_the_thread_that_prints_the_text(stage):
    stage.write("loader.py", LOADER)
    code = "start(lambda: print(loader.load() or 'ready', flush=True))\n"
    stage.write("serve.py", f"{START}{code}socket.create_server(('127.0.0.1', 0)).accept()")
    result = stage.run("--until", "ready", "--", stage.python, "serve.py")
    assert_is_the_loaders(stage, result)
    assert "Start-up was over" not in result.out


def test_a_deadlocked_worker_is_shown_with_its_own_line(stage):
    stage.write(
        "pool.py",
        """
        import multiprocessing, threading
        def job(number):
            lock = threading.Lock()
            for _ in range(1 + number):
                lock.acquire()  # culprit
        if __name__ == "__main__":
            multiprocessing.get_context("fork").Pool(3).map(job, [0, 1, 0], 1)
        """,
    )
    result = stage.run("--timeout", "2", "--", stage.python, "pool.py")
    hang = result.report.focused.findings[0]
    assert (hang.kind, hang.fix_line, "deadlock" in hang.title) == ("hang", 5, True)
    assert "pool.py:5" in result.out


def test_ctrl_c_shows_where_a_commands_threads_were_before_it(stage):
    stage.write(
        "busy.py",
        """
        import burner, threading, time
        threading.Thread(target=time.sleep, args=[60], name="napper", daemon=True).start()
        def work():
            burner.burn(0.2)
            with open("working", "w") as file:
                file.write("yes")
            burner.burn(60)
        try:
            work()
        except KeyboardInterrupt:
            time.sleep(0.3)
        """,
    )
    words = ("--json", "report.json", "--", stage.python, "busy.py")
    with stage.start(*words, start_new_session=True) as tool:
        wait_for(stage.folder / "working")
        time.sleep(0.3)
        os.killpg(tool.pid, signal.SIGINT)
        tool.communicate(timeout=60)
    main, napper = importdiag.load(stage.folder / "report.json").main.threads
    assert [frame.function for frame in main.python] == ["burn", "work", "<module>"]
    assert (main.state, napper.name) == ("running", "napper")


def test_a_one_file_build_is_observed_and_its_unpacking_is_a_finding(stage):
    stage.write("frozen.py", "import time\ntime.sleep(0.3)  # culprit")
    build = [sys.executable, "-m", "PyInstaller", "--onefile", "--log-level=ERROR", "frozen.py"]
    settings = {
        "PYINSTALLER_CONFIG_DIR": str(stage.temporary / "pyinstaller"),
        # At the default level, compressing takes most of the build's time.
        "PYINSTALLER_ZLIB_COMPRESSION_LEVEL": "1",
    }
    subprocess.run(build, cwd=stage.folder, env=stage.env | settings, check=True)
    result = stage.run("--", "dist/frozen", bytecode=False)
    stage.assert_blames(result.finding("wait"), "frozen.py")
    assert result.finding("unpacking").subject.startswith(str(stage.temporary))
