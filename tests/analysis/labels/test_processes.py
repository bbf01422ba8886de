"""hang, subprocess and repeated-import."""

import re

import pytest
from made_up_runs import STANDARD, MadeUpRun, frame

from importdiag.model.recording import Worker
from importdiag.model.stack import Frame


def test_a_deadlock_has_its_own_line_however_long_the_work_before_it():
    run = MadeUpRun(script="/src/job.py")
    run.sleeps(2000, python=[Frame("/src/job.py", 3, "work")], line=9)
    wait = run.blocks(700, "lock", "futex", python=[Frame("/src/job.py", 4, "work")], line=9)
    run.is_stopped_in(wait)
    result = run.analysed("timeout")
    found = {each.kind: (each.fix_line, each.ms) for each in result.report.findings}
    assert found == {"hang": (4, 700), "wait": (3, 2000)}


@pytest.mark.parametrize("status", ["ok", "timeout"])
@pytest.mark.parametrize(("module", "is_idle"), [("resource_tracker", True), ("mine", False)])
def test_a_helper_of_multiprocessing_waits_as_it_should(status, module, is_idle):
    run = MadeUpRun()
    child = run.starts("python", "-c", f"from multiprocessing.{module} import main;main(4)")
    child.blocks(900, "pipe", "read")
    run.computes(900)
    (finding,) = run.analysed(status).report.processes[1].findings
    said = (finding.kind, finding.title, finding.fix_in)
    assert (said == ("wait", "the helper is idle, waiting for a task", None)) == is_idle


def test_a_loop_of_several_lines_is_one_hang():
    run = MadeUpRun()
    run.sleeps(300, line=2)
    for _ in range(10):
        run.sleeps(100, line=4)
        run.computes(20, line=5)
    found = [(each.kind, each.line, each.ms) for each in run.analysed("timeout").report.findings]
    assert found == [("hang", 4, 1200), ("wait", 2, 300)]


def test_a_hang_is_told_in_the_words_of_its_cause():
    run = MadeUpRun()
    run.blocks(900, "stopped")
    (finding,) = run.analysed("interrupted").report.findings
    assert finding.title == "stopped while the program is stopped by a signal"


def test_a_childs_own_cause_is_its_parents_evidence():
    run = MadeUpRun()
    child = run.starts("python", "nap.py")
    with child.importing("nap"):
        child.sleeps(300)
    child.waits_for_a_cpu(400)
    run.waits_for(child)
    result = run.analysed()
    (finding,) = result.report.findings
    assert (finding.title, finding.child_kind) == ("the program waits for `python nap.py`", "wait")
    assert "In that child: nap sleeps (wait, 300 ms)." in finding.evidence


@pytest.mark.parametrize(("call", "is_full"), [("write", True), ("read", False)])
def test_a_child_whose_pipe_is_full_is_to_be_read(call, is_full):
    run = MadeUpRun()
    child = run.starts("python", "loud.py")
    child.blocks(300, "pipe", call)
    run.waits_for(child)
    assert ("communicate()" in run.analysed().finding("subprocess").advice) == is_full


def test_a_workers_wait_for_work_is_not_what_held_its_parent_up():
    run = MadeUpRun()
    worker = run.starts("python", worker=Worker("Process-1", "job.work", 0))
    worker.computes(100, python=[frame("/src/burner.py", "burn")])
    worker.blocks(
        300, "pipe", "read", python=[frame(f"{STANDARD}/multiprocessing/queues.py", "get")]
    )
    run.waits_for(worker)
    finding = run.analysed().finding("subprocess")
    assert (finding.subject, finding.child_kind) == ("worker 0", "python-hotspot")


@pytest.mark.parametrize(
    ("command", "function", "advice"),
    [
        ("python", "torch.utils.data._utils.worker._worker_loop", "persistent_workers=True"),
        ("python", "job.work", 'set_forkserver_preload(["heavy"]), or import it on use'),
        ("python", "torch.multiprocessing.spawn._wrap", "Each rank has to import it"),
        ("worker-tool", None, "Each process pays it again"),
    ],
)
def test_the_advice_on_a_repeated_import_goes_by_what_the_workers_are(command, function, advice):
    run = MadeUpRun()
    workers = [function and Worker("Process", function, number) for number in range(2)]
    for process in (run, *(run.starts(command, worker=worker) for worker in workers)):
        process.starts_up(10)
        with process.importing("heavy"):
            process.computes(150)
    finding = run.analysed().finding("repeated-import")
    assert finding.title == "heavy is imported again by 2 processes, 150 ms each"
    assert advice in finding.advice


def test_an_import_that_one_process_repeats_has_no_time_for_each():
    run = MadeUpRun()
    for process in (run, run.starts("python")):
        process.starts_up(10)
        with process.importing("heavy"):
            process.computes(150)
    title = run.analysed().finding("repeated-import").title
    assert title == "heavy is imported again by 1 process, 150 ms"


def pool(imports, starts_up=True, workers=2):
    """The parent imports numpy with its random module, and then torch."""
    run = MadeUpRun()
    run.starts_up(10)
    for name in ("numpy", "numpy.random", "torch"):
        with run.importing(name):
            run.computes(200)
    for number in range(workers):
        worker = run.starts("python", worker=Worker("Process", "job.work", number))
        if starts_up:
            worker.starts_up(10)
        for name in imports:
            with worker.importing(name):
                worker.computes(200)
    run.waits_for(worker)
    return run.analysed()


def test_several_repeated_packages_have_one_list_to_preload():
    (finding,) = pool(["numpy", "torch"]).findings("repeated-import")
    assert 'set_forkserver_preload(["numpy", "torch"])' in finding.advice


def test_a_module_is_not_counted_as_its_whole_package():
    finding = pool(["numpy.random"], starts_up=False).finding("repeated-import")
    assert finding.title.startswith("numpy.random is imported again")
    assert finding.advice.endswith("Import numpy.random before forking.")


def test_workers_side_by_side_take_no_more_than_the_whole_run():
    result = pool(["numpy", "torch"], workers=40)
    assert result.finding("repeated-import").ms == pytest.approx(400, abs=1)
    assert max(map(int, re.findall(r"(\d+)%", result.out))) <= 100


@pytest.mark.parametrize(("port", "is_of_the_job"), [(29500, True), (443, False)])
def test_a_rank_that_waits_for_another_is_not_told_to_go_offline(port, is_of_the_job):
    run = MadeUpRun(rank=0)
    run.starts("python", rank=1).calls("listen", "0.0.0.0:29500")
    run.blocks(300, "socket", "recvfrom", f"10.0.0.1:{port}")
    advice = run.analysed().finding("network").advice
    assert ("another process of this job" in advice) == is_of_the_job


def test_a_fork_that_a_thread_made_has_own_code():
    run = MadeUpRun(was_forked=True)
    worker = run.starts_thread("inner")
    worker.computes(300, line=7)
    run.joins(worker)
    assert run.analysed().finding("python-hotspot").fix_in == "project"


@pytest.mark.parametrize(("python_threads", "is_advised"), [(0, True), (30, False)])
def test_only_native_thread_pools_are_to_be_sized(python_threads, is_advised):
    run = MadeUpRun(most_threads=31)
    for _ in range(python_threads):
        run.starts_thread("idle")
    run.waits_for_a_cpu(300)
    assert ("OMP_NUM_THREADS" in run.analysed().finding("cpu-contention").advice) == is_advised


def test_a_wait_for_a_worker_that_imports_again_gets_the_advice_on_that():
    run, origin = MadeUpRun(script="/src/train.py"), "/venv/site-packages/heavy/__init__.py"
    run.starts_up(10)
    with run.importing("heavy", origin=origin):
        run.computes(150)
    loading = Worker("Process", "torch.utils.data._utils.worker._worker_loop", 0)
    worker = run.starts("python", worker=loading, script="/src/train.py")
    worker.starts_up(10)
    with worker.importing("heavy", origin=origin):
        for number in range(30):
            with worker.importing(f"heavy.m{number}", origin=origin):
                worker.computes(5)
    run.waits_for(worker)
    assert "persistent_workers=True" in run.analysed().finding("subprocess").advice
