"""A target has all that its resource limits allow, and none of them ends it for our sake."""

import pytest
from comparing import run_unchanged


def test_a_limit_on_file_size_that_comes_and_goes_while_threads_write(stage):
    source = """
        import burner, os, resource, signal, threading
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        def work():
            for _ in burner.turns(0.05):
                os.listdir(".")
        threads = [threading.Thread(target=work) for _ in range(3)]
        [thread.start() for thread in threads]
        while any(thread.is_alive() for thread in threads):
            for size in (resource.RLIM_INFINITY, 0):
                resource.prlimit(0, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        import decimal, ssl
        print(os.system("ulimit -f 0; env true"), flush=True)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGXFSZ])
        import csv
        print(signal.sigpending())
        signal.raise_signal(signal.SIGXFSZ)
        import zlib
        print(signal.sigpending())
    """
    stage.env["PYTHONDONTWRITEBYTECODE"] = "1"
    assert run_unchanged(stage, source).report.gaps == ["lost"]


def test_a_low_limit_leaves_the_target_every_descriptor(stage):
    source = """
        import decimal, os
        opened = []
        try:
            while True:
                opened.append(os.open(".", os.O_RDONLY))
        except OSError:
            list(map(os.close, opened))
        print(opened[0], len(opened), flush=True)
    """
    stage.write("count.py", source)
    source = """
        import os, sys
        for limit in ("-n 64", "-Sn 256", "-n 1024", "-Sn 1024"):
            os.system(f"ulimit {limit} && {sys.executable} count.py")
    """
    result = run_unchanged(stage, source)
    assert not result.report.gaps
    assert all(result.imported("decimal", process) for process in range(1, 5))


@pytest.mark.parametrize("is_inherited", [False, True])
def test_a_low_limit_on_queued_signals_is_left_to_the_target(stage, is_inherited):
    source = f"""
        import os, resource, sys
        if not sys.argv[1:]:
            resource.setrlimit(resource.RLIMIT_SIGPENDING, (500, 500))
            if {is_inherited}:
                os.execv(sys.executable, [sys.executable, "app.py", "again"])
        print(repr(open("/proc/self/timers").read()) if os.path.exists("/proc/self/timers") else "")
    """
    assert run_unchanged(stage, source).report.gaps == ["timers"]


@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_a_limit_on_memory_leaves_the_target_its_threads(stage, limit):
    source = f"""
        import resource, threading
        threading.stack_size(1 << 16)
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.{limit}, (size + (40 << 20),) * 2)
        over = threading.Event()
        for _ in range(150):
            threading.Thread(target=over.wait, daemon=True).start()
        print(threading.active_count())
    """
    assert run_unchanged(stage, source).report.gaps == ["signal-stack"]
