"""What is made of looks from outside, on made-up ones."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st
from made_up_runs import MadeUpRun, frame

from importdiag.capture.running.open_spans import IMPORT, OpenSpans
from importdiag.capture.running.tearing import MOST_MISSES, Tearing
from importdiag.capture.running.times import cpu_clock
from importdiag.model.recording import Listing, Poll, ProcessRecording
from importdiag.model.stack import Frame, Stack

MAIN = Frame("/src/main.py", 2, "<module>")


def importing(*modules):
    frames = [MAIN]
    for name in modules:
        frames += Frame(IMPORT, 0, name), Frame(f"/src/{name}.py", 5, "<module>")
    return Stack(tuple(reversed(frames)))


def test_an_import_lasts_from_the_look_before_its_first_to_its_last():
    process = ProcessRecording(1, main_thread=1)
    spans = OpenSpans(process)
    for time, modules in ((10, "a"), (20, "ab"), (30, "ab"), (40, "ac")):
        spans.note(1, importing(*modules))
        process.polls.append(Poll(time, 0, 0, 0, None))
    seen = [(it.name, it.start, it.ended and it.end, it.asked_by[0].file) for it in process.spans]
    assert seen == [
        ("a", 0, False, "/src/main.py"),
        ("b", 10, 30, "/src/a.py"),
        ("c", 30, False, "/src/a.py"),
    ]
    assert process.spans[2].origin == "/src/c.py"


def test_a_torn_reading_is_made_again_and_a_greenlets_is_believed_in_the_end():
    torn, whole, tearing = Stack((Frame("os.py", 9, "walk"),)), importing("a"), Tearing()
    assert tearing.untorn(torn, iter([whole, torn, whole]).__next__) is whole
    looks = [tearing.untorn(torn, lambda: torn) for _ in range(MOST_MISSES + 1)]
    assert looks == [None] * MOST_MISSES + [torn]


@given(st.lists(st.integers(1, 9000), min_size=2, max_size=50), st.integers(1, 4000))
def test_a_thread_that_only_runs_loses_at_most_one_tick(gaps, tick):
    times = [sum(gaps[: at + 1]) for at in range(len(gaps))]
    clock = cpu_clock([Poll(time, time // tick * tick, 0, 1, None) for time in times])
    off_cpu = [(later - time) - (more - used) for (time, used), (later, more) in pairwise(clock)]
    assert min(off_cpu) >= 0 and sum(off_cpu) < tick


def watched(**facts):
    return MadeUpRun(has_probe=False, has_hooks=False, is_seen_from_outside=True, **facts)


def walk_seen(folders, first=()):
    run = watched()
    for opened in [first, *([folder] for folder in folders)]:
        run.computes(50, line=3)
        stack = run.stack(3)
        run.process.listings += [Listing(1, run.now, run.now, it, stack, 1) for it in opened]
    return [(it.kind, it.subject) for it in run.analysed(code=None).findings("fs-walk")]


def test_a_walks_root_is_what_nearly_all_its_folders_are_under():
    folders = [f"/data/set/{number}/images" for number in range(20)]
    assert walk_seen([*folders, "/var/log/app"]) == [("fs-walk", "/data/set")]
    assert walk_seen(folders, first=["/data", "/home"]) == [("fs-walk", "/data")]


def test_other_work_beneath_the_same_line_is_not_the_walks():
    run, walk = watched(), [frame("/usr/lib/python3.11/os.py", "walk")]
    for number in range(8):
        run.computes(300, python=walk)
        run.process.listings.append(
            Listing(1, run.now, run.now, f"/d/{number}", run.stack(1, walk))
        )
    run.computes(2000, python=[frame("/src/model.py", "build")])
    assert run.analysed(code=None).finding("fs-walk").ms == 2500


def test_folders_that_only_stay_open_are_no_walk():
    assert not walk_seen([], first=[f"/data/{number}" for number in range(20)])


def test_a_process_that_moves_on_has_no_hang():
    for first_ms, kinds in ((100, ["hang", "python-hotspot"]), (900, ["wait", "python-hotspot"])):
        run = watched()
        run.computes(first_ms, line=2)
        run.is_stopped_in(run.sleeps(1000, line=3))
        report = run.analysed(code=None).report
        assert [finding.kind for finding in report.findings] == kinds
        assert report.findings[0].title == "the program sleeps"


def test_a_launcher_that_sleeps_waits_for_the_rank_that_is_still_importing():
    run = watched()
    facts = {"has_probe": False, "has_hooks": False, "is_seen_from_outside": True}
    ranks = [run.starts("python", rank=n, rank_variables={"RANK": n}, **facts) for n in range(3)]
    with ranks[1].importing("hub", ended=False):
        ranks[1].is_stopped_in(ranks[1].blocks(2000, "socket", "recvfrom", "10.0.0.9:443"))
    for rank in ranks[::2]:
        rank.is_stopped_in(rank.blocks(2001, "socket", "poll", "10.0.0.1:29500"))
    run.is_stopped_in(run.sleeps(2000, children=tuple(run.process.python_children)))
    assert run.analysed(code=None).report.focused.role == "rank 1"
