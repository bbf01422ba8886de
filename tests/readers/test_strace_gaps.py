"""The files of `strace -ff -r`, whose gaps count from the last line of any file."""

import re
import subprocess

import pytest

import importdiag
from importdiag.capture.watch.tracing import why_strace_cannot_run

RUN = 'execve("/bin/python", ["python"], 0x1 /* 3 vars */) = 0'
CHILD = [(0.001, RUN.replace("python", "git")), (0.5, "exit_group(0) = ?")]
SLEEP = "clock_nanosleep(CLOCK_REALTIME, 0, {tv_sec=1, tv_nsec=0}, NULL) = 0"
ENDED = "--- SIGCHLD {si_signo=SIGCHLD, si_code=CLD_EXITED, si_pid=8, si_uid=0} ---"
WAIT = "wait4(8, NULL, 0, NULL) = 8"


def load(folder, calls, *children):
    parent = [(0.0, RUN), *((0.001, call) for call in (*calls, "exit_group(0) = ?"))]
    for pid, lines in enumerate([parent, *children], 7):
        (folder / f"t.{pid}").write_text("".join(f"{gap:13.6f} {it}\n" for gap, it in lines))
    return importdiag.load(folder / "t")


def waits(report):
    return {finding.subject: round(finding.ms) for finding in report.findings}


@pytest.mark.parametrize(
    "wait", [WAIT, "waitid(P_PID, 8, {si_signo=SIGCHLD, si_pid=8}, WEXITED, NULL) = 0"]
)
def test_a_wait_has_the_time_of_the_child_and_of_its_children(tmp_path, wait):
    shell = [(0.001, "vfork() = 9"), (0.001, WAIT.replace("8", "9")), (0.001, "exit_group(0) = ?")]
    report = load(tmp_path, ["vfork() = 8", 'read(3, "", 50000) = 0', wait], shell, CHILD)
    assert (waits(report), report.wall_ms) == ({"a child process": 505}, 508)


@pytest.mark.parametrize("between", [[SLEEP], ['read(3, "a", 9) = 1'], ["getpid() = 7"] * 200])
def test_a_parent_that_did_more_than_wait_waited_for_its_childs_last_pause(tmp_path, between):
    child = [*[(0.01, "getpid() = 8")] * 10, *CHILD]
    report = load(tmp_path, ["vfork() = 8", *between, WAIT], child)
    assert (waits(report), report.wall_ms) == ({"git": 501}, 604 + len(between))
    assert "in which call the process spent 101 ms" in " ".join(report.notes)


def test_a_child_that_ended_before_the_wait_is_no_part_of_it(tmp_path):
    report = load(tmp_path, ["vfork() = 8", 'read(3, "a", 9) = 1', ENDED, WAIT], CHILD)
    assert (waits(report), report.wall_ms) == ({}, 506)


def test_a_trace_without_the_start_of_a_child_still_has_its_time(tmp_path):
    assert load(tmp_path, [ENDED], CHILD).wall_ms == 503


def test_a_child_that_may_have_outlived_its_parent_adds_no_time(tmp_path):
    report = load(tmp_path, ["vfork() = 8"], CHILD)
    assert report.wall_ms == 2 and "may have taken longer" in " ".join(report.notes)


def test_a_wait_with_a_duration_is_not_counted_twice(tmp_path):
    report = load(tmp_path, ["vfork() = 8", 'read(3, "a", 9) = 1 <0.501000>', ENDED, WAIT], CHILD)
    assert (waits(report), report.wall_ms) == ({"read": 501}, 506)


@pytest.mark.skipif(bool(why_strace_cannot_run()), reason="strace cannot run")
def test_the_gaps_of_a_real_trace_give_what_its_clock_gives(stage):
    """With both options, one run has the two kinds of time."""
    code = "import os; os.system('sleep 0.1; sleep 0.1')"
    command = ["strace", "-ff", "-ttt", "-r", "-o", "both", stage.python, "-S", "-c", code]
    subprocess.run(command, cwd=stage.folder, env=stage.env, check=True)
    for file in stage.folder.glob("both.*"):
        gaps = re.sub(r"(?m)^\S+ \(\+([ \d.]+)\)", r"\1", file.read_text())
        file.with_stem("gaps").write_text(gaps)
    by_clock, by_gaps = (importdiag.load(stage.folder / name) for name in ("both", "gaps"))
    assert by_gaps.wall_ms == pytest.approx(by_clock.wall_ms, rel=0.05)
    # What the child did before the wait began counts as part of the wait.
    assert 0.95 * waits(by_clock)["sh"] < waits(by_gaps)["sh"] < by_gaps.wall_ms
