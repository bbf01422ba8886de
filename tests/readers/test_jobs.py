"""A folder of reports, one for each rank."""

import pytest
from made_up_runs import MadeUpRun

import importdiag
from importdiag.model.json_forms.report_json import to_json
from importdiag.model.report import TargetError


def save_rank(path, rank, sleep_ms=0, error=None, **facts):
    run = MadeUpRun(rank=rank, error=error, **facts)
    with run.importing("job"):
        run.computes(1000)
        run.sleeps(sleep_ms)
    report = run.analysed("failed" if error else "ok").report
    report.host = "node"
    path.write_text(to_json(report))


def test_ranks_are_compared_and_a_damaged_report_is_named(tool, tmp_path):
    for rank in range(4):
        save_rank(tmp_path / f"{rank}.json", rank, sleep_ms=1000 * (rank == 2))
    (tmp_path / "cut.json").write_text((tmp_path / "1.json").read_text()[:500])
    result = tool("show", ".")
    assert result.code == 0 and "4 ranks on 1 host: 1 straggler" in result.out
    assert "rank 2 on node, 1.00 s behind: job sleeps (wait)" in result.out
    assert "Skipped cut.json: damaged JSON" in result.out


@pytest.mark.parametrize(("sleep_ms", "stragglers"), [(160, 1), (140, 0)])
def test_a_straggler_is_over_15_percent_behind(tmp_path, sleep_ms, stragglers):
    for rank in range(3):
        save_rank(tmp_path / f"{rank}.json", rank, sleep_ms * (rank == 1))
    assert len(importdiag.load(tmp_path).job.stragglers) == stragglers


def test_a_failed_rank_gives_its_error_and_odd_ranks_are_named(tool, tmp_path):
    for number, rank in enumerate((0, 0, 1, 3)):
        error = TargetError("KeyError") if rank == 3 else None
        save_rank(tmp_path / f"{number}.json", rank, error=error)
    shown = " ".join(tool("show", ".").out.split())
    assert "rank 3 on node, failed: KeyError" in shown
    assert "No report for rank 2:" in shown and "More than one report for rank 0," in shown


def test_a_nodes_ranks_are_its_children_that_are_ranks_whatever_the_others_are_called(tmp_path):
    for rank in range(2):
        node = MadeUpRun()
        node.starts("rank", "7").computes(5)
        with (worker := node.starts("python", rank=rank)).importing("site_setup"):
            worker.sleeps(10 + 5000 * rank)
        (tmp_path / f"{rank}.json").write_text(to_json(node.analysed().report))
    job = importdiag.load(tmp_path).job
    assert [rank.name for rank in job.ranks] == ["rank 0", "rank 1"]
    (straggler,) = job.stragglers
    assert (straggler.rank.name, straggler.finding.module) == ("rank 1", "site_setup")


def test_ranks_beyond_the_last_report_are_missed_by_the_size_of_the_job(tool, tmp_path):
    for rank in range(3):
        save_rank(tmp_path / f"{rank}.json", rank, job_size=8)
    shown = " ".join(tool("show", ".").out.split())
    assert "3 of 8 ranks on 1 host: 5 missing" in shown and "no straggler" not in shown
    assert importdiag.load(tmp_path).job.missing == 5


def test_of_ranks_that_all_hang_the_odd_one_is_explained(tool, tmp_path):
    for rank in range(4):
        run = MadeUpRun(rank=rank)
        run.blocks(2000, "socket", "recvfrom", f"10.0.0.{2 if rank == 2 else 1}:80")
        (tmp_path / f"{rank}.json").write_text(to_json(run.stopped().report))
    report = importdiag.load(tmp_path)
    assert (report.rank, report.job.stragglers[0].rank.name) == (2, "rank 2")
    assert all(it.finding.kind == "hang" for it in report.job.stragglers)
    assert "all timed out" in tool("show", ".").out
