"""Without the native hooks the probe does its own work in Python, and that must do no harm."""

import signal
import subprocess

import pytest
from processes import wait_for

ONE_THREAD = "print(len(os.listdir('/proc/self/task')))"
CASES = {
    "a signal during a collection": """
        import gc, signal
        kept = [[n] for n in range(200_000)]
        signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.001)
            gc.collect()
            signal.pause()
        except ZeroDivisionError:
            print("raised")
    """,
    "a signal during the probe's own work": """
        import signal, sys, time
        def ring(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, ring)
        for _ in range(200):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0001)
                deadline = time.monotonic() + 10
                while time.monotonic() < deadline:
                    sys.audit("time.sleep", 0)
                sys.exit("it was dropped")
            except TimeoutError:
                pass
    """,
    "redirected errors": """
        import os
        os.dup2(os.open("errors", os.O_RDWR | os.O_CREAT | os.O_TRUNC), 2)
        import csv
        print(open("errors").read())
    """,
    "an audit hook that refuses frames": """
        import sys
        def refuse(event, arguments):
            if event in ("sys._getframe", "object.__getattr__"):
                raise RuntimeError(event)
        sys.addaudithook(refuse)
        import colorsys
        print(colorsys.ONE_THIRD)
    """,
    "a fatal limit on file size": """
        import resource, signal, time
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        import csv
        time.sleep(0.05)
        print(signal.sigpending(), signal.pthread_sigmask(signal.SIG_BLOCK, []))
    """,
    "few descriptors": """
        import os, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
        if not os.fork():
            import csv
            print([os.dup(1) for _ in range(15)], flush=True)
            os._exit(0)
        os.wait()
    """,
    "the switch interval": """
        import sys, threading
        real = getattr(sys.getswitchinterval, "__wrapped__", sys.getswitchinterval)
        thread = threading.Thread(target=lambda: print(real()))
        thread.start(); thread.join()
    """,
    "unshare through ctypes": f"import ctypes, os\nctypes.CDLL(None).unshare\n{ONE_THREAD}",
    "setns in a fork": f"""
        import ctypes, os, sys
        if not os.fork():
            ctypes.CDLL(None).setns
            {ONE_THREAD}
            sys.exit()
        os.wait()
    """,
    "a library that filters calls": """
        import ctypes, gc, time
        ctypes.CDLL("./libfilter.so").enter()
        import csv
        gc.collect(); time.sleep(0.05)
        print("alive")
    """,
}
FILTER = """
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    #define KILL(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), \\
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
    void enter(void) {
        struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), KILL(SYS_gettid),
            KILL(SYS_pread64), KILL(SYS_clock_gettime),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                &(struct sock_fprog){sizeof rules / sizeof *rules, rules});
    }
"""


def assert_unchanged(stage, program, hooks=("--no-native",)):
    stage.env["PYTHONDONTWRITEBYTECODE"] = "1"
    stage.write("case.py", program)
    plain = stage.plain("-c", "import case")
    result = stage.run(*hooks, "--timeout", "60", "case", bytecode=False)
    assert (result.out.partition("import case ")[0], result.err) == (plain.stdout, plain.stderr)
    assert result.report.exit_code == plain.returncode


@pytest.mark.parametrize("name", CASES)
def test_a_target_is_as_in_a_plain_run(stage, name):
    if "libfilter" in CASES[name]:
        stage.compile(stage.write("filter.c", FILTER).name)
    assert_unchanged(stage, CASES[name])


def test_a_signal_during_an_audit_event_still_raises_with_the_hooks(stage):
    program = CASES["a signal during the probe's own work"]
    event = '"subprocess.Popen", "true", [], None, None'
    assert_unchanged(stage, program.replace('"time.sleep", 0', event), hooks=())


def test_os_unshare_finds_one_thread(edge_stage):
    if edge_stage.plain("-c", "from os import unshare").returncode:
        pytest.skip("os.unshare needs Python 3.12")
    assert_unchanged(edge_stage, f"import os\nos.unshare(0)\n{ONE_THREAD}")


def test_sigurg_is_left_to_the_target(stage):
    program = "print(open('/proc/self/status').read().split('SigCgt:')[1].split()[0])"
    caught = int(stage.run("--no-native", "-c", program).out.split()[0], 16)
    assert not caught >> (signal.SIGURG - 1) & 1


@pytest.mark.parametrize(
    "change",
    [
        "signal.signal(signal.SIGRTMAX - 7, signal.SIG_DFL)",
        "[os.dup2(os.open('mine', os.O_WRONLY), number) for number in range(990, 1010)]",
    ],
)
def test_asking_for_stacks_neither_kills_nor_writes_to_the_targets_files(stage, change):
    stage.write("mine")
    program = f"""
        import os, signal, time
        {change}
        open("ready", "w").write("yes")
        time.sleep(600)
    """
    stage.write("app.py", program)
    words = ("--no-native", "--python", stage.python, "app")
    with stage.start(*words, start_new_session=True, stdout=subprocess.DEVNULL) as tool:
        wait_for(stage.folder / "ready")
        tool.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in tool.stderr.read()
    assert (stage.folder / "mine").read_text() == ""
