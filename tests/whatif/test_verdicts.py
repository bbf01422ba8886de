"""Verdicts and their display, on made-up times."""

import random
from types import SimpleNamespace

import pytest

from importdiag.fixes.change import Change
from importdiag.model.report import Experiment, Patch, Process, Report, Saving
from importdiag.model.target import Target
from importdiag.output import markdown
from importdiag.output.html import page
from importdiag.output.terminal.details import pointer_lines
from importdiag.timing.paired import fewest_pairs
from importdiag.timing.timed_run import Timing
from importdiag.whatif.runs import Budget, Runs
from importdiag.whatif.screen import experiment_lines
from importdiag.whatif.trial import Priority, Trial, next_trial, trials_of


def race(savings, noise_ms, pairs, seed=0):
    noise = random.Random(seed)
    trials = trials_of([Change(str(saving), saving) for saving in savings], pairs)
    while pairs and (trial := next_trial(trials)):
        pairs -= 1
        trial.add(
            noise.gauss(1000, noise_ms), noise.gauss(1000 - trial.change.expected_ms, noise_ms)
        )
    return trials


def test_noise_never_helps_however_many_changes_are_tried():
    verdicts = {trial.verdict for seed in range(50) for trial in race([0] * 8, 100, 400, seed)}
    assert "helps" not in verdicts


@pytest.mark.parametrize(("saving", "verdict"), [(200, "helps"), (8, "no-effect"), (-200, "hurts")])
def test_a_clear_answer_takes_few_pairs(saving, verdict):
    (trial,) = race([saving], 3, 100)
    assert trial.verdict == verdict and trial.pairs == fewest_pairs(trial.error)
    assert trial.low_ms < saving < trial.high_ms


def test_a_short_budget_goes_to_the_most_promising_change():
    assert [trial.verdict for trial in race([60, 300, 50], 20, 9)][1] == "helps"


def test_too_few_pairs_give_no_interval():
    trial = Trial(Change("x"))
    trial.add(1000, 100)
    experiment = trial.experiment("")
    assert (experiment.verdict, experiment.low_ms) == ("inconclusive", None)


def test_the_terminal_gives_the_saving_and_the_text_to_paste():
    report = Report("ok", 3000, [], [], [], target=Target(["app"]), candidates=2)
    assert pointer_lines(report, 80)[0].plain.endswith("2 fixes: importdiag whatif app")
    report.experiments = [
        Experiment("pause", 520, 430, 610, "helps", "import gc\n  x\x1b[2J", 9, 3000),
        Experiment("slow", -90, -100, -80, "hurts", "export A=1", 9, 3000),
    ]
    rows = [row.plain for row in experiment_lines(report, 80)]
    assert rows[:2] == ["3.00 s before, 2.48 s after: 17% less, with this: pause.", "import gc"]
    assert "   Saves 520 ms (430 ms to 610 ms), 17% of 3.00 s, in 9 pairs of runs." in rows
    assert "   Costs 90 ms (80 ms to 100 ms), 3% of 3.00 s, in 9 pairs of runs." in rows
    assert {"import gc", "  x?[2J"} <= set(rows) and "export A=1" not in rows
    assert not pointer_lines(report, 80)


def test_a_saving_on_a_noisy_machine_gets_the_pairs_that_it_needs():
    trials = [race([150], 150, 400, seed)[0] for seed in range(20)]
    assert {trial.verdict for trial in trials} == {"helps"}
    assert max(trial.pairs for trial in trials) > 40


def test_a_slow_target_gets_a_verdict_from_the_few_pairs_that_fit():
    def verdicts(saving):
        trials = [race([saving], 30, 3, seed)[0] for seed in range(200)]
        for trial in trials:
            trial.conclude()
        return [trial.verdict for trial in trials]

    assert set(verdicts(510)) == {"helps"}
    assert verdicts(0).count("helps") <= 10


def test_a_large_saving_that_is_not_proven_still_heads_the_screen():
    report = Report("ok", 1000, [], [], [])
    report.experiments = [
        Experiment("pause", 510, None, None, "inconclusive", "import gc", 1, 1000)
    ]
    rows = [row.plain for row in experiment_lines(report, 80)]
    assert rows[0] == "1.00 s before, 490 ms after: 51% less, with this: pause."
    assert "to be sure" in rows[1]


def test_the_screen_says_where_the_patch_applies_and_on_which_versions_it_saves():
    patch = Patch("/my project", ["a.py"], 7, 0, "3.10", "3.15", written_to="/x/start.patch")
    report = Report("ok", 1000, [], [], [])
    report.experiments = [Experiment("defer", 600, 550, 650, "helps", "", 9, 1000, patch=patch)]
    assert [row.plain for row in experiment_lines(report, 120)][:3] == [
        "1.00 s before, 400 ms after: 60% less, with a patch of +7 -0 lines in 1 file.",
        "git -C '/my project' apply /x/start.patch",
        "It runs on Python 3.10 and later, and saves time on 3.15 and later. "
        "Run your tests with it.",
    ]


def test_a_patch_to_an_installed_package_does_not_head_the_screen_unasked():
    patch = Patch("/venv/site-packages", ["a.py"], 900, 100)
    report = Report("ok", 1000, [], [], [])
    report.experiments = [
        Experiment("defer", 250, 200, 300, "helps", "", 9, 1000, patch=patch, in_patch=True),
        Experiment("pause", 240, 200, 300, "helps", "import gc", 9, 1000),
    ]
    assert experiment_lines(report, 80)[0].plain.endswith("with this: pause.")


def timed(title, start_ms, exit_ms, condition=None):
    """Against a run of 900 ms to start and 300 ms to exit."""
    trial = Trial(Change(title, condition=condition))
    for _ in range(8):
        trial.add_runs(Timing(1200, exit_ms=300), Timing(start_ms + exit_ms, exit_ms=exit_ms))
    return trial.experiment(f"do {title}")


def screen_of(*experiments):
    report = Report("ok", 1200, [], [], [], experiments=list(experiments))
    return [row.plain for row in experiment_lines(report, 200)]


def test_the_start_leads_and_the_exit_is_named_where_it_matters():
    freeze, trim = timed("freeze", 837, 60), timed("trim", 800, 299)
    assert (freeze.saved_ms, freeze.start) == (303, Saving(63, 900, 63, 63))
    rows = screen_of(freeze, trim)
    assert rows[0] == "900 ms before, 800 ms after: 11% less to start, with this: trim."
    assert any("7% of the 900 ms start, and 240 ms at exit" in row for row in rows)
    assert "7% less to start, and 240 ms less to exit" in screen_of(freeze)[0]
    assert "900 ms to start as before, but 240 ms less" in screen_of(timed("leave", 900, 60))[0]


def test_a_saving_with_a_condition_leads_only_for_want_of_another_and_never_without_it():
    risky, safe = timed("risk", 300, 300, "Mind the gap."), timed("trim", 800, 300)
    assert screen_of(risky, safe)[0].endswith("with this: trim.")
    assert screen_of(risky)[1] == "Condition: Mind the gap."
    for experiments in ([risky], [risky, safe]):
        report = Report("ok", 1200, [], [], [Process(1, "main", 1200)], experiments=experiments)
        assert "Condition: Mind the gap." in markdown.render(report)
        assert "Condition: Mind the gap." in page.render(report)


def test_the_patch_is_timed_to_a_verdict_first_however_noisy_and_small():
    order = {"patch": Priority.PATCH, "safe": Priority.UNCONDITIONAL, "risk": Priority.NONE}
    changes = [Change("risk", 500), Change("safe", 300), Change("patch", 150)]
    trials, noise = trials_of(changes, 60, lambda it: order[it.title]), random.Random(1)
    assert sum(it.error for it in trials) == pytest.approx(0.05) and trials[2].error > 0.03
    timed = []
    while (trial := next_trial(trials)) is not trials[0]:
        timed.append(trial.change.title)
        trial.add(noise.gauss(1000, 150), noise.gauss(1000 - trial.change.expected_ms, 150))
    assert [it.verdict for it in trials[1:]] == ["helps"] * 2 and timed == sorted(timed)
    assert trials[2].pairs > 2 * fewest_pairs(trials[2].error)


def test_time_outside_the_budget_is_not_shown_as_spent(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 10)
    monkeypatch.setattr("importdiag.whatif.runs.time", clock)
    runs = Runs.__new__(Runs)
    runs.budget = budget = Budget(45)
    with runs.without_deadline(), runs.outside_budget():
        clock.monotonic = lambda: 80
        assert budget.counted_left_s() == 35
    clock.monotonic = lambda: 85
    assert budget.counted_left_s() == 30


@pytest.mark.parametrize(
    ("mb", "text"),
    [
        (30, "start, and 30 MB of memory, but costs 50 ms at exit, in"),
        (-30, "start, but costs 50 ms at exit and 30 MB of memory, in"),
    ],
)
def test_what_goes_against_the_start_comes_last(mb, text):
    experiment = timed("trim", 700, 350)
    experiment.saved_mb = mb
    assert text in " ".join(screen_of(experiment))
