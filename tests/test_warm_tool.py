"""Most live tests fork the tool, so a fork must be as good as a start."""

INHERITED = """
    import os, signal, stat, sys
    print(os.getcwd(), sys.stdin.read(), [stat.S_IFMT(os.fstat(n).st_mode) for n in range(3)])
    print(os.listdir("/proc/self/fd"), sorted(os.environ), os.environ["TMPDIR"])
    print([signal.getsignal(number) for number in signal.valid_signals()])
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []))
    sys.exit("the end")
"""


def test_a_target_inherits_the_same_from_a_fork_as_from_a_start(stage):
    stage.write("app.py", INHERITED)
    stage.env["ADDED"] = "1"
    words = "--python", stage.python, "app"
    forked, started = stage.tool(*words), stage.tool(*words, input="")
    assert forked.out.splitlines()[:4] == started.out.splitlines()[:4]
    assert (forked.code, forked.err) == (started.code, started.err) == (3, "the end\n")
