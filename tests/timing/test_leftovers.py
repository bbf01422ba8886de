import math
import os
import sys

import psutil
import pytest

from importdiag.capture.launch.signals import CaughtSignals
from importdiag.capture.watch import stopping
from importdiag.model.target import Settings
from importdiag.timing import leftovers
from importdiag.timing.timed_run import time_run

pytestmark = pytest.mark.live


def run(folder, child, then="", **settings):
    code = (
        f"import subprocess, time\n"
        f"child = subprocess.Popen({child!r}, shell=True, start_new_session=True)\n"
        f"print(child.pid, flush=True)\n{then}"
    )
    log, settings = folder / "log", Settings(folder=str(folder), **settings)
    time_run(
        [sys.executable, "-c", code], os.environ, settings, log, math.inf, CaughtSignals(), log
    )
    return int(log.read_text().split()[0])


def test_a_detached_child_finishes_its_write_before_the_next_run(tmp_path, monkeypatch):
    monkeypatch.setattr(leftovers, "GRACE_S", 60)
    run(tmp_path, "printf 'first, ' > state; sleep 0.2; echo second >> state")
    assert (tmp_path / "state").read_text() == "first, second\n"


def test_a_daemon_is_left_running_and_is_waited_for_only_once(tmp_path, monkeypatch):
    monkeypatch.setattr(leftovers, "_daemons", set())
    for grace_s in (0.3, 600):
        monkeypatch.setattr(leftovers, "GRACE_S", grace_s)
        daemon = psutil.Process(run(tmp_path, "exec sleep 500", "time.sleep(0.1)"))
        assert daemon.status() != psutil.STATUS_ZOMBIE
        daemon.kill()


def test_a_stopped_servers_detached_child_finishes_too(tmp_path, monkeypatch):
    monkeypatch.setattr(stopping, "GRACE_S", 60)
    child = "sleep 0.1; echo ready; sleep 0.2; echo saved > state"
    run(tmp_path, child, "time.sleep(500)", until_text="ready")
    assert (tmp_path / "state").read_text() == "saved\n"
