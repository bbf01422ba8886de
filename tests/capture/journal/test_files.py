"""A process's records come back whole and in order, from its plain and its mapped journal."""

import platform
import tempfile
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter_ns

import pytest
from hypothesis import given
from hypothesis import strategies as st

from importdiag.capture.journal.files import JournalFile
from importdiag.capture.journal.memory_files import FILES

MODULES = 700
IMPORT_ALL = f"for number in range({MODULES}): __import__(f'many.m{{number}}')"
MAPPED_FILES = (
    "[line.split()[4] for line in open('/proc/self/maps') if '/memfd:importdiag' in line]"
)


def test_half_a_record_waits_for_its_other_half(tmp_path):
    journal = JournalFile(path := tmp_path / "1.journal")
    path.write_text("main\x1f1\x1eex")
    assert (list(journal.new_records()), journal.ends_inside_a_record) == ([["main", "1"]], True)
    path.write_text("main\x1f1\x1eexit\x1e")
    assert (list(journal.new_records()), journal.ends_inside_a_record) == ([["exit"]], False)


class Writer:
    """Writes as the hooks do, in windows of a few records."""

    WINDOW = 64

    def __init__(self, folder):
        self.folder, self.mapped, self.content = folder, None, b""
        self.files = ExitStack()

    def plain(self, time, kind="plain", *fields):
        with (self.folder / "1.journal").open("a") as file:
            file.write("\x1f".join(map(str, (kind, time, *fields))) + "\x1e")

    def exec(self, time):
        self.mapped = None
        self.plain(time)

    def copy(self, time):
        if not self.mapped:
            descriptor = self.files.enter_context(tempfile.TemporaryFile()).fileno()  # noqa: SIM115
            self.mapped, self.content = Path(f"/proc/self/fd/{descriptor}"), b""
            self.plain(time, "mapped-journal", 0, 1, descriptor)
        record, room = f"copy\x1f{time}\x1e".encode(), -len(self.content) % self.WINDOW
        self.content += b"\x1e" * room * (len(record) > room) + record
        self.mapped.write_bytes(self.content + bytes(-len(self.content) % self.WINDOW))


@given(st.lists(st.sampled_from(["plain", "copy", "copy", "copy", "exec", "read"]), max_size=40))
def test_records_come_in_the_order_of_their_times_whenever_they_are_read(steps):
    with tempfile.TemporaryDirectory() as name:
        writer, journal = Writer(Path(name)), JournalFile(Path(name, "1.journal"))
        written, read = [], []
        for step in [*steps, "read"]:
            if step == "read":
                read += journal.new_records()
                assert [int(texts[1]) for texts in read] == written
            else:
                getattr(writer, step)(time := perf_counter_ns())
                written.append(time)
        journal.remove()
        writer.files.close()
        assert not list(Path(name).iterdir())


def test_a_copy_that_is_under_way_is_read_once_it_is_whole(tmp_path):
    (writer := Writer(tmp_path)).copy(1)
    journal = JournalFile(tmp_path / "1.journal")
    writer.mapped.write_bytes(b"copy\x1f1\x1eco\0\0\x1f2\x1e\0")
    assert list(journal.new_records()) == [["copy", "1"]]
    writer.mapped.write_bytes(b"copy\x1f1\x1ecopy\x1f2\x1e\0")
    assert list(journal.new_records()) == [["copy", "2"]]
    writer.files.close()


@pytest.fixture
def busy_stage(stage):
    """Its modules fill several windows."""
    for number in range(MODULES):
        stage.write(f"many/m{number}.py")
    return stage


def imported(process):
    return [row.name for row in process.imports if row.name.startswith("many.")]


ALL = [f"many.m{number}" for number in range(MODULES)]


def test_a_kill_loses_no_record(busy_stage):
    busy_stage.write("last.py", "import os; os.kill(os.getpid(), 9)")
    code = f"{IMPORT_ALL}\nprint(len({MAPPED_FILES}), flush=True)\nimport last"
    result = busy_stage.run("-c", code)
    assert result.out.startswith("1\n")
    assert imported(result.report.main) == ALL
    assert result.report.main.imports[-1].name == "last"


def test_a_fork_has_a_mapped_journal_of_its_own(busy_stage):
    code = f"""
import os, unittest
parents = {MAPPED_FILES}
if pid := os.fork():
    os.waitpid(pid, 0)
else:
    print({MAPPED_FILES})
    {IMPORT_ALL}
    print([inode not in parents for inode in {MAPPED_FILES}])
"""
    result = busy_stage.run("-c", code)
    assert result.out.startswith("[]\n[True]\n")
    assert list(map(imported, result.report.processes)) == [[], ALL]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the call's number is x86-64's")
def test_a_fork_that_runs_no_handler_does_not_write_over_its_parents_records(busy_stage):
    code = """
import ctypes, os, unittest
parent_is_done, tell_child = os.pipe()
if not (pid := ctypes.PyDLL(None).syscall(57)):
    os.read(parent_is_done, 1)
    import colorsys, csv
    os._exit(0)
for number in range(3): __import__(f"many.m{number}")
os.write(tell_child, b"x"), os.waitpid(pid, 0)
"""
    result = busy_stage.run("-c", code)
    assert imported(result.report.main) == ALL[:3]


def test_a_program_that_replaces_itself_keeps_the_records_of_both(busy_stage):
    replace = f"os.execv(sys.executable, [sys.executable, '-c', {IMPORT_ALL!r}])"
    result = busy_stage.run("-c", f"import os, sys, unittest; {replace}")
    names = [row.name for process in result.report.processes for row in process.imports]
    assert [name for name in names if name in ("unittest", *ALL)] == ["unittest", *ALL]


def test_a_process_that_can_map_no_more_goes_on_in_the_plain_journal(busy_stage):
    code = f"""
import resource
for number in range({MODULES * 3 // 4}): __import__(f"many.m{{number}}")
(offset,) = [int(it.split()[2], 16) for it in open("/proc/self/maps") if "/memfd:importdiag" in it]
resource.setrlimit(resource.RLIMIT_FSIZE, (offset, offset))
{IMPORT_ALL}
print({MAPPED_FILES})
"""
    result = busy_stage.run("-c", code)
    assert result.out.startswith("[]\n")
    assert imported(result.report.main) == ALL


def test_a_target_that_truncates_every_file_of_ours_goes_on(busy_stage):
    code = f"""
import contextlib, glob, os, unittest
folders = os.environ["IMPORTDIAG_JOURNAL"], f"/proc/{{os.getppid()}}/fd"
for path in (path for folder in folders for path in glob.glob(folder + "/*")):
    with contextlib.suppress(OSError):
        if "/importdiag-" in os.path.realpath(path).replace("memfd:", ""):
            os.truncate(path, 0)
{IMPORT_ALL}
print(len({MAPPED_FILES}))
"""
    result = busy_stage.tool("--python", busy_stage.python, "-c", code)
    assert (result.code, result.out[:2]) == (0, "1\n") and "Records were lost" in result.out


def test_a_program_that_finds_every_file_in_memory_taken_writes_to_the_plain_journal(stage):
    code = f"""
import os
for _ in range({FILES}):
    if not os.fork():
        import json
        os._exit(0)
    os.wait()
if not os.fork():
    import json
    print({MAPPED_FILES})
else:
    os.wait()
"""
    result = stage.run("-c", code)
    assert result.out.startswith("[]\n") and result.imported("json.decoder", process=-1)
