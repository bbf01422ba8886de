import ctypes
import sys

import pytest

SET_CHILD_SUBREAPER, FILES = 36, 30
PROGRAM = """
import os, dep
for number in range(30):
    __import__(f"dep.m{number}")
    open(f"{dep.__path__[0]}/table{number}.txt").close()
"""
ALONE = """
import os
try:
    print(os.waitpid(-1, os.WNOHANG))
except ChildProcessError:
    print("no child,", len(os.listdir("/proc/self/task")), "thread")
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it mounts and reads /proc")


def take_orphans():
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1)


def test_cold_files_at_another_path_are_read_ahead_and_no_child_is_left(kits, mirroring, tmp_path):
    kits.install("dep/__init__.py")
    for number in range(FILES):
        kits.install(f"dep/m{number}.py")
        kits.install(f"dep/table{number}.txt", "packed")
    kits.make("-c", PROGRAM)
    point, (tables,) = tmp_path / "mnt", kits.venv.glob("lib/*/site-packages/dep")
    for adopts in (None, take_orphans):
        with mirroring(kits.venv, point, CACHED="1", DELAY_US="500"):
            done = kits.start("-c", ALONE, python=point / "bin/python", preexec_fn=adopts)
            assert (done.stdout, done.stderr) == ("no child, 1 thread\n", "")
            # A process that adopts the helper has waited for it, so the kernel has every table.
            for table in tables.glob("*.txt") if adopts else ():
                table.write_text("edited")
                assert (point / table.relative_to(kits.venv)).read_text() == "packed"
