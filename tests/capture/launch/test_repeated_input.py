"""Every run that is asked for reads the same input."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import importdiag
from importdiag.capture.launch import repeated_input
from importdiag.capture.launch.repeated_input import RepeatedInput

COPY = "import sys; open('copies', 'a').write(sys.stdin.read())"


@contextmanager
def as_standard_input(descriptor):
    kept = os.dup(0)
    os.dup2(descriptor, 0)
    try:
        yield
    finally:
        os.dup2(kept, 0)
        os.close(kept)


@contextmanager
def piped(command):
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        with as_standard_input(writer.stdout.fileno()):
            yield
        writer.kill()


def outputs(command, runs=3, is_repeated=True):
    source, printed = RepeatedInput(is_repeated), []
    for _ in range(runs):
        with source.for_a_run() as stdin:
            ran = subprocess.run(command, stdin=stdin, stdout=subprocess.PIPE, timeout=60)
        printed.append(ran.stdout)
    return printed


def python(code):
    return [sys.executable, "-I", "-S", "-c", code]


def test_a_pipe_of_any_size():
    expected = subprocess.run(["seq", "200000"], capture_output=True).stdout
    with piped(["seq", "200000"]):
        assert outputs(["cat"]) == [expected] * 3
    with piped(["true"]):
        assert outputs(["cat"]) == [b""] * 3


def test_an_endless_pipe_and_an_idle_one():
    with piped(["seq", "inf"]):
        assert outputs(["head", "-n", "2"]) == [b"1\n2\n"] * 3
    with piped(["sleep", "600"]):
        assert outputs(["true"]) == [b""] * 3


def test_input_that_is_never_read_is_left_for_the_next_program():
    with piped(["echo", "next"]):
        outputs(["sleep", "0.05"])
        assert os.read(0, 99) == b"next\n"


def test_a_file_is_read_from_its_offset(tmp_path):
    (tmp_path / "input").write_text("header rest")
    with open(tmp_path / "input") as file, as_standard_input(file.fileno()):
        os.read(0, 7)
        assert outputs(["cat"]) == [b"rest"] * 3


def test_a_socket_stays_one_and_is_answered():
    ours, theirs = socket.socketpair()
    ours.sendall(b"hello")
    ours.shutdown(socket.SHUT_WR)
    with ours, theirs, as_standard_input(theirs.fileno()):
        assert outputs(["sh", "-c", "cat; printf ok >&0"]) == [b"hello"] * 3
        assert ours.recv(99) == b"okokok"


def test_what_is_typed_once_serves_every_run():
    ours, theirs = os.openpty()
    os.write(ours, b"first\nsecond\n\x04")
    with as_standard_input(theirs):
        assert outputs(["sh", "-c", "test -t 0 && cat"]) == [b"first\nsecond\n"] * 3
    os.close(ours), os.close(theirs)


def test_a_single_run_has_the_real_descriptor():
    with piped(["true"]):
        (printed,) = outputs(python("import os; print(os.fstat(0).st_ino)"), 1, is_repeated=False)
        assert int(printed) == os.fstat(0).st_ino


def test_the_command_gives_it_to_every_kind_of_run(stage):
    words = ("--runs", 2, "--cold", "--syscalls", "on", "--python", stage.python, "-c", COPY)
    assert stage.tool(*words, input="precious\n").code == 0
    assert (stage.folder / "copies").read_text() == "precious\n" * 4


def test_the_series_ends_where_the_input_is_too_large_to_keep(stage, monkeypatch):
    monkeypatch.setattr(repeated_input, "MOST_KEPT", 3)
    with piped(["echo", "precious"]):
        report = importdiag.profile(code=COPY, runs=3, cwd=stage.folder, output="discard")
    assert (stage.folder / "copies").read_text() == "precious\n"
    assert "was not run again" in " ".join(report.notes)
