"""Samples and hooks leave small stacks, and the target's own signals, as they find them."""

import os
import shutil
import signal
import subprocess

import pytest
from comparing import run_unchanged
from stage import FIXTURES

LIBRARY = """
    import burner, ctypes, signal, threading
    library = ctypes.CDLL("./libsmall_stacks.so")
"""


@pytest.fixture
def fibers(stage):
    stage.compile("small_stacks.c", "-Wl,-z,now")
    return stage


@pytest.mark.parametrize("claim", ["", "signal.signal(signal.SIGURG, print)"], ids=["", "spare"])
def test_a_fiber_is_sampled_with_and_without_an_alternate_stack(fibers, claim):
    source = f"""{LIBRARY}
    {claim}
    def work():
        print(library.has_alternate_stack(), library.compute_on_fiber())
        print(library.compute_with_alternate_stack(32768, 0))
        print(library.has_alternate_stack(), library.compute_on_fiber())
    work()
    threading.stack_size(65536)
    threading.Thread(target=work).start()
    """
    result = run_unchanged(fibers, source)
    assert set(result.printed.split()) == {"0"} and not result.report.gaps
    (thread,) = result.observed.threads
    assert result.observed.samples and result.observed.samples_of(thread)


def test_an_alternate_stack_too_small_for_a_signal_is_a_gap(fibers):
    source = f"""{LIBRARY}
    print(library.compute_with_alternate_stack(2048, 0))
    print(library.compute_with_alternate_stack(2048, 1))
    def afterwards():
        burner.burn(0.1)
    afterwards()
    """
    result = run_unchanged(fibers, source)
    frames = (frame for sample in result.observed.samples for frame in sample.stack.python)
    assert "afterwards" in {frame.function for frame in frames}
    # Some kernels refuse so small a stack.
    assert result.report.gaps == ["signal-stack"] or os.uname().machine != "x86_64"


def test_hooked_calls_fit_a_fiber_and_are_recorded(fibers):
    source = f"{LIBRARY}\n    print(library.call_on_fiber())"
    result = run_unchanged(fibers, source, "--until", "never printed")
    calls = {call.kind: call.stack for call in result.observed.calls}
    assert result.printed == "\n0\n" and result.observed.listings
    for kind in ("listen", "connect", "sleep"):
        assert calls[kind].python[0].line == 4
        assert any("small_stacks" in address.library for address in calls[kind].native)


@pytest.mark.skipif(not shutil.which("go"), reason="Go is needed; .ci/run installs it")
def test_a_go_library(stage):
    source = FIXTURES / "libraries" / "goroutines.go"
    # Go keeps its runtime compiled in the user's cache, so only the first build is slow.
    build = ["go", "build", "-buildmode=c-shared", "-ldflags=-w", "-o", "libgo.so", source]
    environment = os.environ | {"CGO_ENABLED": "1", "CC": "cc"}
    subprocess.run(build, cwd=stage.folder, env=environment, check=True)
    source = """
        import ctypes, threading
        compute = ctypes.CDLL("./libgo.so").Compute
        thread = threading.Thread(target=compute, args=(35,))
        thread.start()
        print(compute(36))
    """
    samples = run_unchanged(stage, source).observed.samples
    assert any("libgo" in address.library for it in samples for address in it.stack.native)


def test_every_way_to_claim_a_signal_gets_it_unshared(stage):
    source = """
        import burner, ctypes, os, signal
        libc, heard = ctypes.CDLL("libc.so.6"), []
        handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(heard.append)
        for name in ("signal", "bsd_signal", "sysv_signal", "__sysv_signal", "sigset"):
            if not os.fork():
                for number in (signal.SIGURG, signal.SIGRTMAX - 5):
                    libc[name](number, handler)
                    burner.burn(0.02)
                print(name, heard, flush=True)
                os._exit(0)
            print(os.wait()[1], flush=True)
    """
    run_unchanged(stage, source)


def test_the_spare_signal_keeps_its_default_action_and_outlives_no_exec(stage):
    source = """
        import burner, os, signal
        signal.signal(signal.SIGURG, print)
        for turn in range(12):
            if not os.fork():
                burner.burn(0.002 + turn / 4000)
                os.execlp("true", "true") if turn else os.kill(os.getpid(), signal.SIGRTMAX - 5)
                os._exit(1)
            print(os.wait()[1])
    """
    assert run_unchanged(stage, source).printed.split() == [str(signal.SIGRTMAX - 5), *"0" * 11]


def test_no_call_waits_on_past_a_signal_that_came_while_it_was_recorded(stage):
    stage.compile("early_signal.c", "-Wl,-z,now")
    source = """
        import ctypes
        library = ctypes.CDLL("./libearly_signal.so")
        print(library.slept_after_signal(100), library.is_connect_interrupted())
    """
    stage.write("app.py", source)
    assert stage.run("--timeout", "60", "app").out.startswith("0 1\n")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the calls' numbers are x86-64's")
def test_on_an_old_kernel_the_timer_stands_still_during_a_wait(stage):
    """A second thread asks the kernel how long the first one's timer has left."""
    source = """
        import ctypes, os, select, threading, time
        def runs():
            left = (ctypes.c_long * 4)()
            assert not ctypes.CDLL(None).syscall(224, 0, left)
            return any(left)
        def watch():
            while open(f"/proc/self/task/{main}/syscall").read().split()[0] != "7":
                time.sleep(0.001)
            print(runs(), flush=True)
            os.write(wake, b"x")
        main, (awaited, wake), poller = threading.get_native_id(), os.pipe(), select.poll()
        threading.Thread(target=watch).start()
        poller.register(awaited)
        poller.poll()
        print(runs())
    """
    stage.write("app.py", source)
    result = stage.run("--timeout", "60", "--", "setarch", "--uname-2.6", stage.python, "app.py")
    assert result.out.startswith("False\nTrue\n")
