"""Where a timed run's start ends, and its exit begins."""

import pytest

from importdiag.capture.launch.signals import CaughtSignals
from importdiag.fixes.change import Change
from importdiag.model.target import Settings
from importdiag.timing.timed_run import Ended, Timing
from importdiag.whatif.endings import exit_ms, read_endings
from importdiag.whatif.variant import Variant


@pytest.mark.parametrize(
    ("marks", "is_launcher", "expected"),
    [
        ("1\n2\n2 10.5 9\n1 10.75 9", False, 250),
        ("1\n2\n2 10.5 9\n1 10.75 9\n3 10.875 9", True, 500),
        ("2\n2 10.25 9\n3\n3 10.5 9", False, 500),
        ("1\n2\n2 10.5 9", False, None),
        ("1\n1 0.5 9", False, None),
    ],
    ids=["helper", "launcher", "shell", "os._exit", "another clock"],
)
def test_the_mark_is_that_of_the_program(marks, is_launcher, expected):
    timing = Timing(1000, ended=Ended(1, 10, 11))
    assert exit_ms(timing, read_endings(marks), is_launcher) == expected


def test_exit_handlers_are_no_part_of_the_start(edge_stage):
    code = "import atexit, time; atexit.register(time.sleep)(0.05); atexit.unregister(time.sleep)\n"
    code += "atexit.register(time.sleep, 0.1); atexit.register(print, 'bye', end='!'); exit()"
    arguments, home = [edge_stage.python, "-c", code], edge_stage.temporary / "variant"
    variant = Variant(Change(), {}, arguments, Settings(), home, None)
    timing = variant.run(60, CaughtSignals())
    # Lower bounds, which no load can break.
    assert timing.exit_ms >= 100 and timing.ms - timing.exit_ms >= 50
    assert variant.output() == ("bye!", "")
