import ctypes
import os
import signal
import subprocess
from contextlib import suppress

import pytest
from processes import wait_for
from stage import read_measurement

import importdiag
from importdiag.analysis.runs import report_of

PR_SET_PTRACER, ANY = 0x59616D61, ctypes.c_ulong(-1)
prctl = ctypes.CDLL(None).prctl


def allow_any_reader():
    """Under Yama, an importdiag that is only its sibling could not read it otherwise."""
    prctl(PR_SET_PTRACER, ANY, 0, 0, 0)


@pytest.fixture
def start_job():
    """Starts a program that importdiag has no part in, and waits until it has written `ready`."""
    jobs = []

    def start(stage, *arguments, through=()):
        command = [*through, stage.python, *arguments]
        jobs.append(
            subprocess.Popen(
                command,
                cwd=stage.folder,
                env=stage.env,
                start_new_session=True,
                preexec_fn=allow_any_reader,
            )
        )
        wait_for(stage.folder / "ready")
        return jobs[-1]

    yield start
    for job in jobs:
        with suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
        job.wait()


@pytest.fixture
def watch(tool, tmp_path):
    """Every report must balance, and be what its recording gives."""

    def run(pid, *words, seconds=0.3):
        files = "--json", "report.json", "--save-recording", "recording"
        result = tool("--pid", pid, "--timeout", seconds, *files, *words)
        assert result.code == 0, result.err
        result.report = importdiag.load(tmp_path / "report.json")
        for process in result.report.processes:
            assert abs(sum(row.ms for row in process.ledger) - process.wall_ms) < 0.05
        replayed = report_of(read_measurement(tmp_path / "recording"))
        assert (replayed.processes, replayed.window) == (
            result.report.processes,
            result.report.window,
        )
        return result

    return run
