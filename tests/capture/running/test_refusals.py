"""What `--pid` says when it cannot watch a process."""

import os
import subprocess
import sys
import threading

import pytest
from stage import TOOL

from importdiag.capture.running.access import Rights, why_refused

WAITS = "open('ready', 'w').write('yes'); import time; time.sleep(600)"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--pid", 2**22 + 1], "there is no process 4194305"),
        (["--pid", 0], "not the id of a process"),
        (["--pid", 10**30], "not the id of a process"),
        (["--pid", "train.py"], "invalid int value"),
        (["--pid", 1, "torch"], "takes no other target"),
        (["--pid", 1, "--runs", 3], "--runs does not apply"),
        (["--pid", 1, "--unused"], "--unused does not apply"),
        (["--pid", 1, "--timeout", 0], "--timeout must be a positive"),
    ],
)
def test_a_wrong_request_is_one_line(tool, words, message):
    result = tool(*words)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_a_thread_is_not_a_process_and_none_watches_itself(tool):
    done = threading.Event()
    (thread := threading.Thread(target=done.wait)).start()
    result = tool("--pid", thread.native_id)
    done.set()
    assert (result.code, f"give --pid {os.getpid()}" in result.err) == (2, True)
    assert "cannot watch itself" in tool("--pid", os.getpid()).err


def test_a_wrapper_is_not_python_but_its_child_is_named(stage, start_job, tool):
    code = "import os; open('ready', 'w').write(str(os.getpid())); import time; time.sleep(600)"
    job = start_job(stage, "-c", code, through=["sh", "-c", '"$@"; true', "sh"])
    result = tool("--pid", job.pid)
    child = (stage.folder / "ready").read_text()
    assert (result.code, result.err.split("(sh) ")[1]) == (
        2,
        f"is not Python; among its children, try {child}\n",
    )


def test_a_seccomp_profile_that_refuses_is_named(stage, start_job):
    job = start_job(stage, "-c", WAITS)
    environment = {**stage.env, "LD_PRELOAD": str(stage.compile("deny_ptrace.c"))}
    command = [*TOOL, "--pid", str(job.pid)]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (ran.returncode, f"process {job.pid} cannot be read: " in ran.stderr) == (2, True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_users_process_is_refused_with_the_remedy(stage, start_job):
    job = start_job(stage, "-c", WAITS)
    code = (
        "import os, sys, importdiag.measuring, importdiag.capture.running.access; "
        "from importdiag.capture.host.capabilities import capabilities; capabilities(); "
        f"os.setuid(65534); importdiag.profile(pid={job.pid})"
    )
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "UsageError" in ran.stderr and "it belongs to another user" in ran.stderr


USER = Rights(False, False, is_same_user=True, yama_scope=0, is_in_a_container=False)


@pytest.mark.parametrize(
    ("rights", "case", "remedy"),
    [
        ({"is_same_user": False, "yama_scope": 1}, "another user", "sudo"),
        ({"yama_scope": 1}, "Yama allows that only to root and its", "ptrace_scope=0"),
        ({"yama_scope": 2}, "Yama allows that only to root (", "sudo"),
        ({"yama_scope": 3, "is_root": True, "may_trace_any": True}, "even to root", "--timeout"),
        ({"yama_scope": 1, "is_in_a_container": True}, "container", "--cap-add SYS_PTRACE"),
        ({"is_root": True, "is_same_user": False, "is_in_a_container": True}, "container", "host"),
        ({"is_root": True, "may_trace_any": True}, "seccomp", "process_vm_readv"),
        ({}, "made itself unreadable", "sudo"),
    ],
)
def test_each_refusal_has_its_case_and_its_remedy(rights, case, remedy):
    message = why_refused(USER._replace(**rights), 77)
    assert case in message and remedy in message
