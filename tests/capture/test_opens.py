"""Which opens of files are recorded, by Python and by native code."""

import zipfile
from collections import Counter
from pathlib import Path

import pytest

from importdiag.analysis.gaps import GAPS

both_ways = pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])


def opens_in(stage, process):
    """Those of the interpreter's own start, such as of pyvenv.cfg, are elsewhere."""
    return [opened for opened in process.opens if Path(opened.path).is_relative_to(stage.folder)]


def summary(stage, opens):
    return [(str(Path(it.path).relative_to(stage.folder)), it.is_write) for it in opens]


@both_ways
def test_each_open_of_a_data_file_is_recorded_once(edge_stage, hooks):
    stage = edge_stage
    stage.write("data/spec.json", "{}")
    stage.write("helper.py")
    with zipfile.ZipFile(stage.folder / "zipped.zip", "w") as archive:
        for number in range(12):
            archive.writestr(f"zipped{number}.py", "")
    stage.write(
        "app.py",
        """
        open("data/spec.json").close()
        import os, pathlib, sys, threading, helper, _ctypes
        sys.path.append("zipped.zip")
        for number in range(12):
            __import__(f"zipped{number}")
        os.chdir("data")
        pathlib.Path("../data/spec.json").read_text()
        os.close(os.open(b"spec.json", os.O_RDONLY))
        open("spec.json", opener=lambda path, flags: os.open(path, flags)).close()
        for path, mode in [("absent", "r"), ("absent/new", "w"), ("spec.json", "x"), (".", "r")]:
            try:
                open(path, mode)
            except OSError:
                pass
        open("/proc/self/status").close(), open(os.devnull).close()
        os.close(os.open(".", os.O_RDONLY))
        thread = threading.Thread(target=lambda: open("log.1", "a").close())
        thread.start(), thread.join()
        """,
    )
    process = stage.run(*hooks, "app", bytecode=False).observed
    opens = opens_in(stage, process)
    assert summary(stage, opens) == [*[("data/spec.json", False)] * 4, ("data/log.1", True)]
    assert [it.thread == process.main_thread for it in opens] == [True] * 4 + [False]
    frame = opens[0].stack.python[0]
    assert (Path(frame.file).name, frame.line) == ("app.py", 1)
    assert process.start < opens[0].time < opens[-1].time < process.end
    left_out = ("/proc/", "/dev/", str(stage.temporary))
    assert not [it.path for it in process.opens if it.path.startswith(left_out)]


def test_native_code_is_seen_and_keeps_its_errno(stage):
    stage.write("data/bundle.pem")
    stage.write(
        "reader.c",
        """
        #include <errno.h>
        #include <fcntl.h>
        #include <stdio.h>
        int read_all(int reading) {
            int folder = open("data", O_RDONLY);
            errno = EDOM;
            fopen("data/bundle.pem", "r"), fopen64("data/bundle.pem", "r+");
            /* Flags that the compiler cannot see lead to the fortified functions. */
            open("data/bundle.pem", reading), openat(folder, "bundle.pem", reading);
            openat(folder, "made", O_WRONLY | O_CREAT, 0600), creat("made", 0600);
            return errno == EDOM;
        }
        """,
    )
    stage.compile("reader.c", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2")
    stage.write("app.py", "import ctypes\nassert ctypes.CDLL('./libreader.so').read_all(0)")
    result = stage.run("app")
    opens = opens_in(stage, result.observed)
    assert result.code == 0
    assert summary(stage, opens) == [
        *(("data/bundle.pem", is_write) for is_write in (False, True, False, False)),
        *(("data/made", True), ("made", True)),
    ]
    assert {opened.stack.python[0].line for opened in opens} == {2}


@both_ways
def test_a_write_to_a_folder_that_is_removed_at_exit(stage, hooks):
    stage.write(
        "app.py",
        """
        import os, tempfile
        cache = tempfile.TemporaryDirectory(dir=os.getcwd())
        open(cache.name + "/index.json", "w").close()
        open(cache.name + "/index.json").close()
        open("removed.json", "w").close()
        os.remove("removed.json")
        """,
    )
    opens = opens_in(stage, stage.run(*hooks, "app").observed)
    assert [(Path(it.path).name, it.is_folder_gone) for it in opens] == [
        ("index.json", True),
        ("index.json", False),
        ("removed.json", False),
    ]


@both_ways
def test_a_repeat_after_many_files_has_its_stacks_and_the_rest_is_capped(stage, hooks):
    for name in (*map(str, range(1200)), "spec", "busy"):
        (stage.folder / name).touch()
    stage.write(
        "app.py",
        """
        for name in (*map(str, range(1200)), *["spec"] * 7, *["busy"] * 20_000):
            open(name, "rb", 0).close()
        """,
    )
    result = stage.run(*hooks, "app")
    opens = result.observed.opens
    assert "opens" in result.report.gaps and not GAPS["opens"].hides
    assert len(opens) == 20_000
    assert Counter(Path(it.path).name for it in opens)["spec"] == 7
    with_stacks = Counter(Path(it.path).name for it in opens if it.stack.python)
    assert with_stacks["spec"] >= 5 and with_stacks["busy"] <= 8 and with_stacks.total() < 700


def test_an_open_that_takes_the_last_descriptor_succeeds_unrecorded(stage):
    stage.write("data")
    stage.write(
        "app.py",
        """
        import os, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        os.closerange(3, 2000)
        files = [os.open("data", os.O_RDONLY) for _ in range(29)]
        os.closerange(3, 32)
        """,
    )
    result = stage.run("app")
    assert result.code == 0 and len(opens_in(stage, result.observed)) == 28
