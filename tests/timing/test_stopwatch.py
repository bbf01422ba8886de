import os
import sys

import pytest

from importdiag.model.target import Settings, Target
from importdiag.timing.stopwatch import Stopwatch


@pytest.mark.live
def test_a_run_that_begins_on_one_cpu_may_still_use_them_all(tmp_path):
    seen, allowed = tmp_path / "seen", os.sched_getaffinity(0)
    code = f"import os; open({str(seen)!r}, 'w').write(str(sorted(os.sched_getaffinity(0))))"
    for cpu in (max(allowed), 100_000):
        Stopwatch(Target(code=code), Settings(python=sys.executable), None).time_ms(cpu)
        assert seen.read_text() == str(sorted(allowed))
