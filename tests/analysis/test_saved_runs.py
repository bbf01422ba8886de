"""Real runs from an idle machine, on which upper bounds and shares can be asserted."""

import json

import pytest
from made_up_runs import screen_of
from stage import FIXTURES, SAMPLE_RECORDING, Result

import importdiag

PLANTED = json.loads((FIXTURES / "recordings" / "format-1-planted.json").read_text())


@pytest.fixture(scope="module")
def sample():
    return Result(importdiag.load(SAMPLE_RECORDING))


@pytest.fixture(scope="module")
def torch():
    return Result(importdiag.load(FIXTURES / "recordings" / "torch.gz"))


@pytest.mark.parametrize(
    ("planted", "kind", "side", "module", "line"),
    [
        ("code", "python-hotspot", "python", "inner", 3),
        ("sleep", "wait", "python", "naps", 3),
        ("extension init", "native-constructor", "native", "slow_init", 4),
        ("constructor", "native-constructor", "native", "app", 5),
        ("walk", "fs-walk", "native", "app", 8),
        ("child", "subprocess", "python", "app", 10),
    ],
)
def test_each_planted_cost_is_one_finding_of_its_size(sample, planted, kind, side, module, line):
    (finding,) = (each for each in sample.findings(kind) if each.module == module)
    assert (finding.side, finding.line) == (side, line)
    assert finding.ms == pytest.approx(PLANTED[planted], rel=0.1)


def test_nothing_else_is_found_and_little_is_unexplained(sample):
    planted = {"python-hotspot", "wait", "native-constructor", "link", "fs-walk", "subprocess"}
    assert set(sample.kinds()) == planted and len(sample.findings("native-constructor")) == 2
    assert sample.ms("unattributed") < 0.05 * sample.report.wall_ms


def test_time_stays_with_the_module_that_spent_it(sample):
    assert sample.imported("inner").self_ms == pytest.approx(PLANTED["code"], rel=0.1)
    assert sample.imported("outer").self_ms < 0.05 * PLANTED["code"]
    assert sample.imported("naps").ledger[0].cause == "wait"


def test_linking_is_kept_apart_from_initialising(sample):
    assert sample.ms("link", "native") == pytest.approx(PLANTED["link"], rel=0.1)
    (extension,) = (each for each in sample.report.main.libraries if "slow_init" in each.path)
    assert extension.init_ms == pytest.approx(PLANTED["extension init"], rel=0.1)
    assert extension.link_ms < 0.05 * extension.init_ms


def test_torch_is_explained(torch):
    wall_ms = torch.report.wall_ms
    assert torch.ms("unattributed") <= 0.03 * wall_ms and torch.ms("gc") > 0.01 * wall_ms
    assert torch.findings("native-constructor")[0].library.endswith("libtorch_cpu.so")
    assert torch.findings("shutdown")


def test_torchs_screen_fits_a_small_terminal(torch):
    lines = screen_of(torch.report).splitlines()
    assert len(lines) < 30 and max(map(len, lines)) <= 80


def test_the_probe_agrees_with_importtime(torch):
    rows = [row for row in torch.report.main.imports if row.importtime_ms is not None]
    agreeing = [
        row for row in rows if abs(row.total_ms - row.importtime_ms) <= max(1, row.total_ms / 50)
    ]
    # A preemption between the two timers' readings parts them.
    assert len(rows) > 900 and len(agreeing) >= 0.97 * len(rows)
