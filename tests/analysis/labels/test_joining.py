"""What is large enough to be shown, alone or together with its like."""

import pytest
from made_up_runs import MadeUpRun


def constructor(run, number, ms):
    with run.loading(f"/libpart{number}.so"):
        run.computes(ms)


def native_call(run, number, ms):
    run.computes(ms, native=[run.function(f"/libpart{number}.so", "work")])


def child(run, number, ms):
    run.calls("spawn", f"./tool{number}")
    run.blocks(ms, "child", "wait4")


def dependency(run, number, ms):
    run.computes(ms)


def site_hook(run, number, ms):
    with run.phase("site-hook", f"/site/hook{number}.pth"):
        run.sleeps(ms)


PARTS = {
    "native-constructor": constructor,
    "native-call": native_call,
    "subprocess": child,
    "heavy-import": dependency,
    "site-hook": site_hook,
}


def findings_of(kind, count, ms, wall_ms):
    run = MadeUpRun()
    with run.importing("app"):
        for number in range(count):
            with run.importing(f"part{number}"):
                PARTS[kind](run, number, ms)
    run.sleeps(wall_ms - count * ms)
    return run.analysed().findings(kind)


@pytest.mark.parametrize("kind", PARTS)
def test_many_small_causes_are_one_finding(kind):
    (pool,) = findings_of(kind, 40, 12, wall_ms=500)
    assert pool.title.endswith(", and 39 more like it")
    assert (pool.ms, pool.count, len(pool.subjects)) == (pytest.approx(480, abs=0.1), 40, 40)


@pytest.mark.parametrize(
    ("kind", "count", "ms", "wall_ms", "is_shown"),
    [
        ("native-constructor", 1, 20, 100, True),
        ("native-constructor", 1, 19, 100, False),
        ("native-constructor", 1, 31, 1000, True),
        ("native-constructor", 1, 29, 1000, False),
        ("native-constructor", 11, 5, 100, True),
        ("native-constructor", 9, 5, 100, False),
        ("native-constructor", 21, 5, 1000, True),
        ("native-constructor", 19, 5, 1000, False),
        ("heavy-import", 21, 5, 200, True),
        ("heavy-import", 19, 5, 200, False),
        ("heavy-import", 51, 5, 1000, True),
        ("heavy-import", 49, 5, 1000, False),
    ],
)
def test_a_finding_needs_both_its_time_and_its_share(kind, count, ms, wall_ms, is_shown):
    assert bool(findings_of(kind, count, ms, wall_ms)) == is_shown


def test_a_healthy_import_has_no_findings():
    run = MadeUpRun()
    with run.importing("keyword"):
        run.computes(15)
    result = run.analysed()
    assert result.kinds() == []
    assert "Nothing stands out: no one cause is both 20 ms and 3% of the time." in result.out
