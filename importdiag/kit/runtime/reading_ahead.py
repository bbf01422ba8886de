"""Asks a cold file system for all that the start will need, many requests at a time."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from importdiag.probe.boot import builtin

    from .stamps import file_type, stamp_of, status_of

THREADS = 16
STACK_BYTES, MOST_DESCRIPTORS = 1 << 18, 1024
MOST_READ_AT_ONCE = 1 << 20
# An answer from memory takes a few microseconds, and the quickest disk or server this long.
COLD_FROM_S = 100e-6
REGULAR_FILE, FILE_TYPE = 0o100000, 0o170000


def roots_now(index: "dict[str, Any]") -> "list[str]":
    """Where the environment, the interpreter and the project are here, then no folder at all."""
    project, landmark = index["project"]
    if landmark and os.path.exists(os.curdir + landmark):
        project = os.getcwd()
    return [sys.prefix, sys.base_prefix, project, ""]


def is_cold(roots: "list[str]", samples: "Any") -> bool:
    """Opens are not timed, as a network file system asks its server about each, cached or not."""
    now = builtin("time").perf_counter
    for root, path, at in samples:
        try:
            began = now()
            is_regular = status_of(roots[root] + path).st_mode & FILE_TYPE == REGULAR_FILE
            if now() - began > COLD_FROM_S:
                return True
            if is_regular and at is not None:
                with file_type(roots[root] + path) as file:
                    file.seek(at)
                    began = now()
                    file.read(1)
                    if now() - began > COLD_FROM_S:
                        return True
        except OSError:
            pass
    return False


def fetch(path: str, how: str, detail: "Any", buffer: memoryview) -> None:
    status = status_of(path)
    if how in ("source", "folder") and stamp_of(status) == detail:
        return
    if how in ("list", "folder", "package"):
        os.listdir(path)
    if how in ("folder", "package"):
        for suffix in builtin("_imp").extension_suffixes():
            os.path.exists(f"{path}/__init__{suffix}")
    if how in ("read", "source") and status.st_mode & FILE_TYPE == REGULAR_FILE:
        with file_type(path) as file:
            if hasattr(os, "posix_fadvise"):
                # The kernel would read on beyond each range.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
            for at, size in detail if how == "read" else [(0, status.st_size)]:
                file.seek(at)
                file.readinto(buffer[:size])


def read_ahead(roots: "list[str]", jobs: bytes) -> None:
    """Returns when all is read."""
    threads, buffer = builtin("_thread"), memoryview(bytearray(MOST_READ_AT_ONCE))
    waiting, running = builtin("marshal").loads(jobs)[::-1], []

    def work(lock: "Any") -> None:
        try:
            while True:
                for root, path, how, detail in waiting.pop():
                    try:  # noqa: SIM105
                        fetch(roots[root] + path, how, detail, buffer)
                    except OSError:
                        pass  # The program will meet it by itself, if it still needs that file.
        except Exception:
            pass  # There are no more jobs, or no memory for them.
        finally:
            lock.release()

    size_before = threads.stack_size(STACK_BYTES)
    try:
        for _ in range(min(THREADS, len(waiting))):
            lock = threads.allocate_lock()
            lock.acquire()
            threads.start_new_thread(work, (lock,))
            running.append(lock)
    except RuntimeError:
        pass  # At a limit on threads, fewer will do.
    finally:
        threads.stack_size(size_before)
    for lock in running:
        lock.acquire()


def read_ahead_apart(roots: "list[str]", jobs: bytes) -> None:
    """In a grandchild, which the program cannot wait for, and whose threads are not its own."""
    leaves_orphan = not is_under_a_first_python()
    ours, theirs = os.pipe()
    try:
        if not (child := os.fork()):
            try:
                if helper := leaves_orphan and os.fork():
                    os.write(theirs, b"%d" % helper)
                else:
                    # Whoever reads the program's output waits for every holder of that pipe.
                    os.closerange(0, MOST_DESCRIPTORS)
                    read_ahead(roots, jobs)
            finally:
                os._exit(0)
        wait_if_ours(child)
        os.set_blocking(ours, False)
        if leaves_orphan:
            # It comes back to a process that adopts orphans, which then waits for it here.
            wait_if_ours(int(os.read(ours, 20)))
    finally:
        os.close(ours)
        os.close(theirs)


def is_under_a_first_python() -> bool:
    """A container's first process adopts every orphan, and may take one for its worker."""
    try:
        return os.getppid() <= 1 or "python" in os.readlink("/proc/1/exe")
    except OSError:
        return False


def can_fork() -> bool:
    """Not beside a thread that a .pth file has started, nor in a sub-interpreter. Before 3.12, that
    is known by having no signals."""
    threads = builtin("_thread")
    is_main = "_signal" in sys.modules and getattr(threads, "_is_main_interpreter", lambda: 1)()
    return bool(hasattr(os, "fork") and is_main and not threads._count())


def wait_if_ours(pid: int) -> None:
    try:  # noqa: SIM105
        os.waitpid(pid, 0)
    except ChildProcessError:
        pass


def read_ahead_if_cold(pack: str, index: "dict[str, Any]", tell: "Any") -> None:
    roots = [*roots_now(index), pack]
    if not is_cold(roots, index["samples"]):
        return
    tell("reading-ahead", "")
    try:  # noqa: SIM105
        (read_ahead_apart if can_fork() else read_ahead)(roots, index["jobs"])
    except (OSError, RuntimeError):
        pass  # At a limit on processes, the start is only slower.
    tell("read-ahead", "")
