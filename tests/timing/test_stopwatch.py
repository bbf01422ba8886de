import os
import sys

import pytest

from importdiag.model.target import Settings, Target
from importdiag.timing.run_queue import QueueTime
from importdiag.timing.stopwatch import Stopwatch


@pytest.mark.live
def test_a_run_that_begins_on_one_cpu_may_still_use_them_all(tmp_path):
    seen, allowed = tmp_path / "seen", os.sched_getaffinity(0)
    code = f"import os; open({str(seen)!r}, 'w').write(str(sorted(os.sched_getaffinity(0))))"
    for cpu in (max(allowed), 100_000):
        Stopwatch(Target(code=code), Settings(python=sys.executable), None).time_ms(cpu)
        assert seen.read_text() == str(sorted(allowed))


STARVED = """
import os, subprocess, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
helpers = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(3)]
end = time.thread_time() + 0.1
while time.thread_time() < end:
    pass
for helper in helpers:
    helper.kill(), helper.wait()
"""


@pytest.mark.live
def test_the_wait_behind_a_targets_own_helpers_is_its_own_time():
    # It has a quarter of one CPU, so 400 ms. Other jobs can only add to that.
    assert Stopwatch(Target(code=STARVED), Settings(python=sys.executable), None).time_ms() > 250


def test_only_the_wait_that_a_run_cannot_have_caused_is_excused():
    assert QueueTime(ms=120, own_ms=20).excused_ms() == 100
    assert QueueTime(ms=120, own_ms=20).excused_ms(within_ms=50) == 30
    assert QueueTime(ms=120, own_ms=200).excused_ms() == 0
