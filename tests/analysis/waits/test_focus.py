"""The process that the screen describes, and what each process is called."""

import re

import pytest
from made_up_runs import MadeUpRun

import importdiag
from importdiag.model.json_forms.report_json import to_json
from importdiag.model.recording import Message, Worker

LOADER = "torch.utils.data._utils.worker._worker_loop"
HEAVY = "/venv/lib/python3.11/site-packages/heavy/__init__.py"


def starts_rank(launcher, rank, local_rank=None, **inherited):
    variables = {
        "RANK": rank,
        **inherited,
        "LOCAL_RANK": rank if local_rank is None else local_rank,
    }
    return launcher.starts("python", "train.py", rank=rank, rank_variables=variables)


def job(own_ms=50):
    """Rank 1 is the slower one, and each rank has a DataLoader worker."""
    run = MadeUpRun()
    run.computes(own_ms)
    ranks = [starts_rank(run, number) for number in range(2)]
    for number, rank in enumerate(ranks):
        with rank.importing(f"model{number}"):
            rank.sleeps(200 + 400 * number, line=4)
        rank.starts("python", worker=Worker("Process-1", LOADER, 0)).computes(30)
        rank.computes(40)
    run.waits_for(ranks[1])
    return run


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "job.json"
    path.write_text(to_json(job().analysed().report))
    return path


def test_the_screen_describes_the_awaited_child_and_the_report_keeps_the_launchers_ledger():
    result = job().analysed()
    assert (result.report.focused.role, result.kinds()[0]) == ("rank 1", "subprocess")
    launcher, child = result.out.splitlines()[:2]
    assert "waiting for a child" in launcher and child.startswith("rank 1")
    assert "model1 sleeps" in result.out and "model0" not in result.out


def test_a_parent_that_mostly_works_itself_keeps_the_focus():
    assert job(own_ms=900).analysed().report.focused.role == "main"


def test_a_child_that_is_not_python_cannot_be_the_focus():
    run = MadeUpRun()
    child = run.starts("git", "status", is_python=False, has_probe=False)
    child.computes(500, is_sampled=False)
    run.waits_for(child)
    assert run.analysed().report.focus == run.process.pid


def test_the_focus_goes_through_a_launchers_launcher():
    run = MadeUpRun()
    middle = run.starts("python", "launch.py")
    worker = middle.starts("python", "work.py")
    worker.sleeps(500)
    middle.waits_for(worker)
    run.waits_for(middle)
    assert run.analysed().report.focus == worker.process.pid


def test_a_busy_child_that_the_parent_never_hears_from_is_not_awaited():
    run = MadeUpRun()
    monitor, loader = (run.starts("python", worker=Worker(it, "job.work", None)) for it in "ml")
    monitor.computes(505)
    loader.blocks(495, "socket", "recvfrom", "10.0.0.1:80")
    loader.process.messages.append(Message(loader.now, loader.thread))
    loader.sleeps(10)
    run.blocks(497, "child", "read", children=(monitor.process.pid, loader.process.pid))
    run.computes(10)
    assert run.analysed().report.focused.role == "worker l"


def test_a_rank_that_waits_for_its_workers_keeps_the_focus():
    run = MadeUpRun()
    rank = starts_rank(run, 0)
    with rank.importing("heavy", origin=HEAVY):
        rank.computes(10)
    worker = rank.starts("python", "-c", "multiprocessing.spawn", worker=Worker("P", LOADER, 0))
    with worker.importing("heavy", origin=HEAVY):
        for number in range(50):
            with worker.importing(f"part{number}", origin=HEAVY.replace("heavy", f"part{number}")):
                worker.computes(10, is_sampled=False)
    rank.waits_for(worker)
    run.waits_for(rank)
    result = run.analysed()
    assert result.report.focused.role == "rank 0"
    assert result.report.focused.findings[0].advice == result.finding("repeated-import").advice


def test_no_two_processes_have_one_role():
    run = job()
    for _ in range(2):
        run.starts("python", worker=Worker("Process", "job.work", 1)).computes(5)
    assert [process.role for process in run.analysed().report.processes] == [
        *("main", "rank 0", "rank 0, DataLoader worker 0", "rank 1"),
        *("rank 1, DataLoader worker 0", "worker 1", "worker 1 #2"),
    ]


@pytest.mark.parametrize("launchers", [{"SLURM_PROCID": 0}, {"RANK": 0}, {"SLURM_PROCID": 1}])
def test_a_rank_is_one_though_its_launcher_has_the_same_number(launchers):
    run = MadeUpRun(rank=next(iter(launchers.values())), rank_variables=launchers)
    inherited = {name: number for name, number in launchers.items() if name != "RANK"}
    for number in range(2):
        rank = starts_rank(run, number, **inherited)
        rank.computes(5)
        rank.starts("python", "helper.py", rank=number, rank_variables=rank.process.rank_variables)
    processes = run.analysed().report.processes
    assert [it.role for it in processes if it.role_kind == "rank"] == ["rank 0", "rank 1"]


@pytest.mark.parametrize("name", ["rank 0", "Rank-0", "rank0", "10"])
def test_a_process_is_picked_by_its_role_or_its_id(tool, saved, name):
    result = tool("show", saved, "--process", name)
    assert "model0 sleeps" in result.out and "model1" not in result.out


@pytest.mark.parametrize("option", [("--tree",), ("--all",), ("--markdown", "-")])
def test_the_other_views_follow_the_chosen_process(tool, saved, option):
    assert re.findall(r"model\d", tool("show", saved, *option).out)[0] == "model1"
    chosen = tool("show", saved, *option, "--process", "rank 0").out
    assert re.findall(r"model\d", chosen)[0] == "model0"


def test_why_asks_the_chosen_process(tool, saved):
    chosen = tool("show", saved, "--why", "model0", "--process", "rank 0")
    assert (chosen.code, "200 ms" in chosen.out) == (0, True)


@pytest.mark.parametrize(
    ("name", "problem", "listed"),
    [
        ("rank 7", "fits no process", "'rank 1' (pid 11)"),
        ("DataLoader worker 0", "fits 2 processes", "'rank 0, DataLoader worker 0'"),
        ("", "fits no process", "'main'"),
    ],
)
def test_a_name_that_fits_no_one_process_is_refused_with_the_roles(
    tool, saved, name, problem, listed
):
    result = tool("show", saved, "--process", name)
    assert (result.code, result.out) == (2, "")
    assert problem in result.err and listed in result.err


def node(folder, number, starts):
    variables = {"SLURM_PROCID": number}
    run = MadeUpRun(rank=number, rank_variables=variables)
    ranks = [starts(run, local, variables) for local in range(2)]
    for local, rank in enumerate(ranks):
        with rank.importing(f"shard{2 * number + local}"):
            rank.sleeps(300)
    run.waits_for(ranks[0])
    folder.mkdir(exist_ok=True)
    (folder / f"node{number}.json").write_text(to_json(run.analysed().report))


def by_torchrun(run, local, inherited):
    return starts_rank(run, 2 * run.process.rank + local, local, **inherited)


def by_spawn(run, local, inherited):
    worker = Worker("SpawnProcess", "torch.multiprocessing.spawn._wrap", local)
    return run.starts("python", worker=worker, rank=run.process.rank, rank_variables=inherited)


@pytest.mark.parametrize(
    ("starts", "names"),
    [
        (by_torchrun, [f"rank {number}" for number in range(4)]),
        (by_spawn, [f"rank {local} of node {node}" for local in range(2) for node in range(2)]),
    ],
)
def test_a_folder_of_nodes_has_each_rank_once(tool, tmp_path, starts, names):
    for number in range(2):
        node(tmp_path / "reports", number, starts)
    report = importdiag.load(tmp_path / "reports")
    assert [rank.name for rank in report.job.ranks] == names
    assert not [note for note in report.notes if "report for" in note]
    chosen = tool("show", "reports", "--process", names[-1]).out
    assert "shard3 sleeps" in chosen and f"The report of {names[-1]}:" in chosen


def test_of_ranks_that_mpirun_started_the_slowest_is_shown(tool, tmp_path):
    first = MadeUpRun(rank=1, rank_variables={"PMI_RANK": 1})
    for number, ms in ((0, 900), (2, 100)):
        rank = first.starts("python", rank=number, rank_variables={"PMI_RANK": number})
        rank.process.parent_pid = None
        rank.sleeps(ms)
    first.sleeps(100)
    (tmp_path / "node.json").write_text(to_json(first.analysed().report))
    assert re.search(r"ran 3 ranks\nrank 0 +900 ms", tool("show", ".").out)


@pytest.mark.parametrize("first", ["python.get_interpreter_info", "json"])
def test_the_focus_is_not_the_python_that_uv_asks_about_itself(first):
    run = MadeUpRun(command=["python", "-I", "-c", "REDACTED"])
    with run.importing(first):
        run.computes(50)
    program = MadeUpRun(2, 60, command=["python", "app.py"])
    program.computes(300)
    run.children.append(program)
    result = run.analysed()
    assert (result.report.focus == 2) == ("first ran another" in result.out) == (first != "json")
