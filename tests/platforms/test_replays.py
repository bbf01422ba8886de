"""A recording from each platform gives the same verdict on this one."""

import pytest
from four_causes_verdict import PLANTED_MS, planted_findings
from made_up_runs import screen_of
from stage import FIXTURES, Result

import importdiag

PLATFORMS = ("windows", "windows-venv", "gvisor", "glibc-2.17", "no-native")


def replayed(platform):
    return importdiag.load(FIXTURES / "recordings" / "platforms" / f"{platform}.gz")


@pytest.mark.parametrize("platform", PLATFORMS)
def test_each_planted_cause_has_its_line_and_its_size(platform):
    report = replayed(platform)
    for kind, finding in planted_findings(report).items():
        # A child's start is added to its sleep.
        most = PLANTED_MS[kind] * (2 if kind == "subprocess" else 1.15)
        assert 0.85 * PLANTED_MS[kind] <= finding.ms <= most, kind
    assert Result(report).ms("unattributed") < 0.15 * report.wall_ms


def test_a_windows_recording_is_read_by_the_rules_of_its_paths():
    report = replayed("windows-venv")
    assert report.python.path.endswith("\\Scripts\\python.exe")
    assert "waits for `python.exe -c import time" in planted_findings(report)["subprocess"].title
    assert not any("Lib" in row.file for row in report.main.lines)


@pytest.mark.parametrize(
    ("platform", "words"),
    [("gvisor", "Waits are named by their Python calls"), ("windows", "No native hooks")],
)
def test_what_a_platform_lacks_is_in_a_note(platform, words):
    assert words in " ".join(screen_of(replayed(platform)).split())
