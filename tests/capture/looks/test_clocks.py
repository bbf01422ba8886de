"""A coarse CPU clock is believed over long stretches, and not between two records."""

from itertools import accumulate, pairwise

from hypothesis import given
from hypothesis import strategies as st

from importdiag.capture.looks.clocks import rebuilt

TICK = 16_000


def coarse(cpu):
    return cpu // TICK * TICK


def test_a_thread_that_computes_is_never_off_the_cpu():
    readings = [(time, coarse(time)) for time in range(0, 40 * TICK, 700)]
    assert rebuilt(readings, (), (), TICK) == [(time, time) for time, _ in readings]


def test_a_wait_between_two_records_stays_between_them():
    before = [(time, coarse(time)) for time in range(0, 100_000, 1000)]
    after = [(time + 500_000, coarse(time)) for time in range(100_000, 200_000, 1000)]
    clock = dict(rebuilt([*before, *after], (), (), TICK))
    assert clock[99_000] == 99_000 and clock[600_000] - clock[99_000] <= TICK
    assert clock[699_000] - clock[600_000] == 99_000


def test_the_looks_say_which_part_of_a_silence_was_the_wait():
    looks = range(10_000, 600_000, 10_000)
    clock = dict(rebuilt([(0, 0), (600_000, coarse(300_000))], looks, looks[:29], TICK))
    assert clock[290_000] <= 10_000 and clock[590_000] - clock[300_000] > 260_000


@given(
    steps=st.lists(st.tuples(st.integers(1, 99_000), st.floats(0, 1), st.integers(0, 2))),
    tick=st.sampled_from([0, TICK]),
)
def test_it_never_goes_back_nor_faster_than_the_wall_clock(steps, tick):
    times = list(accumulate(length for length, _, _ in steps))
    used = accumulate(int(length * share) for length, share, _ in steps)
    rows = [(*pair, step[2]) for *pair, step in zip(times, used, steps, strict=True)]
    readings = [(time, coarse(cpu) if tick else cpu) for time, cpu, role in rows if role == 0]
    clock = rebuilt(readings, times, {time for time, _, role in rows if role == 2}, tick)
    assert [time for time, _ in clock] == times
    assert all(0 <= b[1] - a[1] <= b[0] - a[0] + 1 for a, b in pairwise(clock))
