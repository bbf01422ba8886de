"""Planted causes, on whichever platform this runs."""

import os
import shutil
import sys

import pytest
from four_causes_verdict import PLANTED_MS, SOURCE, planted_findings

WITHOUT_HOOKS = ["--no-native"] * (sys.platform == "linux")


def assert_finds_four_causes(stage, *options):
    stage.write("four_causes.py", SOURCE)
    result = stage.run(*options, "--syscalls", "off", "four_causes")
    assert (result.code, result.report.gaps) == (0, []), result.out
    for kind, finding in planted_findings(result.report).items():
        stage.assert_planted(finding.ms, result, 0.8 * PLANTED_MS[kind])
    return result


def test_four_causes_from_a_virtual_environment(stage):
    result = assert_finds_four_causes(stage)
    assert result.report.collectors.native_hooks == (sys.platform == "linux")
    if kept := os.environ.get("IMPORTDIAG_TEST_KEEP"):
        shutil.copy(stage.folder.parent / "recording", kept)


def test_four_causes_without_the_hooks_or_an_environment(base_stage):
    result = assert_finds_four_causes(base_stage, *WITHOUT_HOOKS)
    assert result.report.collectors.portable_sampler
    if kept := os.environ.get("IMPORTDIAG_TEST_KEEP_PORTABLE"):
        shutil.copy(base_stage.folder.parent / "recording", kept)


def test_four_causes_on_the_oldest_python(oldest_stage):
    assert_finds_four_causes(oldest_stage)


def test_work_is_followed_into_threads(stage):
    program = """
        import burner, threading, time
        from concurrent.futures import ThreadPoolExecutor
        sleeper = threading.Thread(target=lambda: time.sleep(0.5), name="sleeper")
        sleeper.start(); sleeper.join()
        with ThreadPoolExecutor(1, "pool") as pool:
            pool.submit(burner.burn, 0.5).result()
            pool.submit(time.sleep, 0.1).result()
    """
    stage.write("app.py", program)
    result = stage.run(*WITHOUT_HOOKS, "app")
    sleep, hotspot = result.finding("wait"), result.finding("python-hotspot")
    assert (sleep.thread, sleep.line, hotspot.thread, hotspot.line) == ("sleeper", 4, "pool_0", 6)
    stage.assert_planted(sleep.ms, result, 400)
    assert result.ms("wait") > 250


def test_a_daemon_thread_does_not_upset_the_exit(stage):
    program = """
        import threading, time
        def beat():
            while True: time.sleep(0.001)
        threading.Thread(target=beat, daemon=True).start()
        time.sleep(0.05)
    """
    stage.write("app.py", program)
    assert {run.status for run in stage.run("--runs", "8", "app").report.runs} == {"ok"}


@pytest.mark.parametrize("options", [[], ["--no-native"]], ids=["usual", "no-native"])
def test_a_walk_has_its_line_and_a_child_after_it_loses_no_record(stage, options):
    for number in range(600):
        stage.write(f"tree/{number % 30}/{number}/file")
    program = """
        import os, subprocess, sys
        for _ in range(8): list(os.walk("tree"))  # culprit
        subprocess.run([sys.executable, "-c", "pass"])
    """
    stage.write("app.py", program)
    result = stage.run(*options, "--syscalls", "off", "app", bytecode=False)
    assert os.path.samefile(result.finding("fs-walk").subject, stage.folder / "tree")
    stage.assert_blames(result.finding("fs-walk"), "app.py")
    assert not result.report.gaps


def test_a_worker_is_the_focus(stage):
    program = """
        import multiprocessing, time
        def work():
            time.sleep(1.5)  # culprit
        if __name__ == "__main__":
            worker = multiprocessing.get_context("spawn").Process(target=work)
            worker.start()
            worker.join()
    """
    stage.write("app.py", program)
    report = stage.run(*WITHOUT_HOOKS, "--", stage.python, "app.py").report
    (worker,) = (process for process in report.processes if process.role.startswith("worker"))
    assert report.main.awaited[0].pid == worker.pid
    sleep = next(it for it in worker.findings if it.title.endswith("sleeps"))
    assert (sleep.fix_line, sleep.fix_in, worker.lines[0].line) == (3, "project", 3)


def test_a_hang_is_stopped_at_its_line(stage):
    stage.write("app.py", "import threading\nthreading.Event().wait()  # culprit")
    result = stage.run(*WITHOUT_HOOKS, "--timeout", "3", "app")
    assert (result.code, result.report.status) == (3, "timeout")
    stage.assert_blames(result.finding("hang"), "app.py")
