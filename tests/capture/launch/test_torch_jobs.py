"""Real torch jobs, in which each worker's import of torch must be told apart."""

import sys
from pathlib import Path

import pytest
from processes import free_port

import importdiag

TORCHRUN = str(Path(sys.executable).with_name("torchrun"))
TRAIN = """
    import os, sys, torch
    def train(rank):
        torch.distributed.init_process_group("gloo", rank=rank, world_size=2)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
        model(torch.ones(2)).sum().backward()
        torch.distributed.barrier()
        # gloo's threads can abort the process when they are torn down.
        os._exit(0)
    if __name__ == "__main__":
        if "RANK" in os.environ:
            train(int(os.environ["RANK"]))
        torch.multiprocessing.spawn(train, nprocs=2)
"""


@pytest.fixture
def job(stage):
    stage.write("train.py", TRAIN)
    stage.env |= {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    return stage


def assert_each_imports_torch(report, roles):
    by_role = {process.role: process for process in report.processes}
    for role in roles:
        (torch,) = (row for row in by_role[role].imports if row.name == "torch")
        inside = [row for row in by_role[role].imports if row.name.startswith("torch.")]
        assert len(inside) > 500
        assert by_role[role].start_ms < torch.start_ms
        assert 200 < torch.total_ms < by_role[role].wall_ms
        assert any(each.path.endswith("libtorch_cpu.so") for each in by_role[role].libraries)


def test_spawned_ddp(job):
    result = job.run("--", sys.executable, "train.py")
    assert result.code == 0, result.err
    assert_each_imports_torch(result.report, ["main", "rank 0", "rank 1"])
    finding = result.finding("repeated-import")
    assert (finding.subject, finding.count) == ("torch", 2)


def test_torchrun(job):
    port = job.env["MASTER_PORT"]
    result = job.run("--", TORCHRUN, "--nproc-per-node", "2", "--master-port", port, "train.py")
    assert result.code == 0, result.err
    assert_each_imports_torch(result.report, ["main", "rank 0", "rank 1"])
    assert result.seen("subprocess")
    chosen = job.tool("show", "../report.json", "--process", "rank 1").out
    assert chosen.splitlines()[1].startswith("rank 1") and "train.py:1" in chosen


def test_time_to_the_first_batch(job):
    job.write(
        "load.py",
        """
        import importdiag, torch
        if __name__ == "__main__":
            loader = torch.utils.data.DataLoader(
                range(8), num_workers=2, multiprocessing_context="spawn"
            )
            with importdiag.span("first batch"):
                batches = iter(loader)
                next(batches)
            list(batches)
        """,
    )
    result = job.run("--", sys.executable, "load.py")
    assert_each_imports_torch(result.report, ["DataLoader worker 0", "DataLoader worker 1"])
    assert "torch" in [finding.subject for finding in result.findings("repeated-import")]
    (phase,) = (event for event in result.report.main.events if event.cause == "phase")
    first_worker = next(each for each in result.report.processes if each.role.endswith("worker 0"))
    assert (phase.name, first_worker.role_kind) == ("first batch", "dataloader-worker")
    assert phase.ms > next(row.total_ms for row in first_worker.imports if row.name == "torch")


def test_two_nodes_each_report_their_own_rank(job):
    job.write("site_setup.py", "import os, time\ntime.sleep(int(os.environ['RANK']))")
    job.write("train.py", "    import site_setup" + TRAIN)
    options = [
        "--nnodes",
        "2",
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        job.env["MASTER_PORT"],
    ]
    nodes = []
    for rank in range(2):
        # As under srun, each launcher has the very number that it gives its worker.
        job.env["SLURM_PROCID"] = str(rank)
        command = [TORCHRUN, *options, "--node-rank", rank, "train.py"]
        nodes.append(job.start("--output-dir", "out", "--", *command))
    for node in nodes:
        _, err = node.communicate(timeout=200)
        assert node.returncode == 0, err
    summary = importdiag.load(job.folder / "out").job
    assert [rank.name for rank in summary.ranks] == ["rank 0", "rank 1"]
    reports = map(importdiag.load, (job.folder / "out").iterdir())
    (late,) = (each for report in reports for each in report.processes if each.role == "rank 1")
    assert next(row.self_ms for row in late.imports if row.name == "site_setup") >= 1000
