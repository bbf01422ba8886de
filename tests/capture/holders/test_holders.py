"""Real deadlocks, as the hooks and the portable sampler see them."""

import pytest

TWO_ORDERS = """
    import threading, time
    a, b, both = threading.Lock(), threading.RLock(), threading.Barrier(2)
    def take(first, second):
        with first:
            both.wait()
            with second: pass
    def beat():
        while True: time.sleep(0.05)
    threading.Thread(target=beat, daemon=True).start()
    one = threading.Thread(target=take, args=(a, b), name="one")
    two = threading.Thread(target=take, args=(b, a), name="two")
    one.start(); two.start(); one.join()
"""
POOL = """
    from concurrent.futures import ThreadPoolExecutor
    def load():
        import app
    ThreadPoolExecutor(1, "pool").submit(load).result()
"""
CHILD = """
    import fcntl, subprocess, sys
    file = open("job.lock", "w"); fcntl.flock(file, fcntl.LOCK_EX)
    subprocess.Popen([sys.executable, "tool.py"], stdout=subprocess.PIPE).wait()
"""
ONCE = """
    #include <Python.h>
    #include <pthread.h>
    static pthread_mutex_t once = PTHREAD_MUTEX_INITIALIZER;
    void with_lock(PyObject *callback) {
        pthread_mutex_lock(&once);
        PyObject_CallObject(callback, NULL);
        pthread_mutex_unlock(&once);
    }
"""


def hang_of(stage, source, *options):
    stage.write("app.py", source)
    result = stage.run("--timeout", "2", *options, "app")
    return next(it for it in result.report.focused.findings if it.kind == "hang")


def cycle_of(finding):
    return [(wait.name, wait.line) for wait in finding.waits if wait.is_in_cycle]


def test_two_locks_in_two_orders(any_stage):
    finding = hang_of(any_stage, TWO_ORDERS)
    assert finding.title == "deadlock: one and two wait for each other"
    assert cycle_of(finding) == [("one", 6), ("two", 6)]


@pytest.mark.parametrize("options", [(), ("--no-native",)])
def test_a_pool_that_imports_its_importer(stage, options):
    finding = hang_of(stage, POOL, *options)
    assert finding.title.startswith("deadlock: the import of app waits")
    assert cycle_of(finding) == [("MainThread", 4), ("pool_0", 3)]


def test_the_gil_against_a_mutex(stage):
    stage.write("once.c", ONCE)
    stage.compile("once.c")
    finding = hang_of(
        stage,
        """
        import ctypes, threading, time
        call, inside = ctypes.PyDLL("./libonce.so").with_lock, threading.Event()
        def slow():
            inside.set()
            while True: time.sleep(0.01)
        threading.Thread(target=call, args=(ctypes.py_object(slow),), daemon=True).start()
        inside.wait(); call(ctypes.py_object(slow))
        """,
    )
    assert [wait.holds for wait in finding.waits] == ["the GIL", "native lock 1"]
    assert finding.waits[0].native == "with_lock (libonce.so)"


@pytest.mark.parametrize(
    ("code", "state"),
    [
        ("print('x' * 10**6)", "to read a full pipe"),
        ("import fcntl; fcntl.flock(file := open('job.lock'), fcntl.LOCK_EX)", "job.lock"),
    ],
    ids=["pipe", "file lock"],
)
def test_a_child_that_needs_its_waiting_parent(stage, code, state):
    stage.write("tool.py", code)
    finding = hang_of(stage, CHILD)
    assert cycle_of(finding) == [("MainThread", 3), ("python tool.py", 1)]
    assert finding.waits[1].state.endswith(state)


@pytest.mark.parametrize("is_deadlock", [True, False])
def test_a_program_that_is_not_python_fills_its_pipe(stage, is_deadlock):
    loop = "p.wait()" if is_deadlock else "while True: p.stdout.read(2**16)"
    start = "p = subprocess.Popen(['sh', '-c', 'yes; true'], stdout=subprocess.PIPE)"
    finding = hang_of(stage, f"import subprocess\n{start}\n{loop}")
    assert [name for name, _ in cycle_of(finding)] == ["MainThread", "sh", "yes"] * is_deadlock


def test_a_parent_waits_for_the_child_that_it_polls_and_not_for_a_busier_one(stage):
    finding = hang_of(
        stage,
        """
        import multiprocessing, time
        def spin():
            while True: pass
        def load():
            time.sleep(60)
        multiprocessing.Process(target=spin, daemon=True).start()
        (loader := multiprocessing.Process(target=load)).start()
        while loader.is_alive(): time.sleep(0.05)
        """,
    )
    assert finding.fix_line == 5


def test_a_lock_that_another_thread_is_to_release_is_no_deadlock(stage):
    finding = hang_of(
        stage,
        """
        import threading, time
        done = threading.Lock(); done.acquire()
        threading.Thread(target=lambda: (time.sleep(60), done.release()), name="loader").start()
        done.acquire()
        """,
    )
    assert "deadlock" not in finding.title and finding.waits[1].name == "loader"


def test_a_thread_that_failed_is_named_with_the_library_that_it_missed(stage):
    finding = hang_of(
        stage,
        """
        import ctypes, threading
        def init():
            ctypes.CDLL("libnowhere.so.9")
        threading.Thread(target=init, name="init").start()
        threading.Event().wait()
        """,
    )
    assert finding.evidence[:2] == [
        "Before that, thread init ended with OSError at app.py:3.",
        "Just before, the library libnowhere.so.9 could not be loaded.",
    ]


def test_a_worker_that_died_is_told_from_one_that_was_ended(stage):
    stage.write(
        "app.py",
        """
        import multiprocessing, os, time
        workers = [multiprocessing.Process(target=it, args=(60,) * (it is time.sleep))
                   for it in (time.sleep, os.abort)]
        for worker in workers: worker.start()
        os.waitid(os.P_PID, workers[1].pid, os.WEXITED | os.WNOWAIT)
        for worker in workers: os.kill(worker.pid, 15)
        for worker in workers: worker.join()
        """,
    )
    (note,) = (note for note in stage.run("app").report.notes if "killed" in note)
    assert "killed by SIGABRT" in note


def test_a_deadlocked_childs_arguments_are_masked(stage):
    stage.write("t.py", "print('x' * 10**6)")
    stage.write("app.py", CHILD.replace('"tool.py"', '"t.py", "hunter22"'))
    assert "hunter22" in stage.run("--timeout", "2", "app").out
    for saved in ("report.json", "recording"):
        shown = stage.tool("show", "--redact", "--all", "--json", "-", stage.folder.parent / saved)
        assert "deadlock" in shown.out and "hunter22" not in shown.out + shown.err
