"""The memory of real imports."""

import sys

import pytest
from budget_project import check

TABLES = "DATA = b'x' * (80 * 2**20)"
RESIDENT_MB = "int(open('/proc/self/statm').read().split()[1]) * os.sysconf('SC_PAGESIZE') / 2**20"


@pytest.mark.parametrize("options", [[], ["--no-native"]], ids=["hooks", "no hooks"])
def test_a_module_has_what_it_keeps_and_its_importer_nothing(edge_stage, options):
    edge_stage.write("tables.py", TABLES)
    edge_stage.write("passing.py", "len(b'x' * (80 * 2**20))")
    # The gauge's descriptor goes too, and a file of the program's may take its number.
    edge_stage.write("app.py", "import os, passing\nos.closerange(3, 2000)\nimport tables")
    result = edge_stage.run(*options, "app")
    sizes = [result.imported(name).memory_mb for name in ("tables", "passing", "app")]
    assert sizes == pytest.approx([80, 0, 0], abs=2)
    assert 80 < result.report.main.private_mb < 100
    assert "(tables 80 MB)" in result.out


def test_the_packages_of_torch_add_up_to_the_growth_of_the_resident_set(stage):
    code = f"import os; before = {RESIDENT_MB}; import torch; print({RESIDENT_MB} - before)"
    result = stage.run("--python", sys.executable, "--syscalls", "off", "-c", code)
    added = sum(row.memory_mb for row in result.report.main.imports if not row.at_start_up)
    assert added == pytest.approx(float(result.out.split()[0]), rel=0.02)


def test_a_fork_has_only_what_it_does_not_share_with_its_parent(stage):
    stage.write("tables.py", "DATA = bytearray(b'x') * (80 * 2**20)")
    stage.write("extra.py", "DATA = b'y' * (30 * 2**20)")
    stage.write(
        "job.py",
        """
        import os, time, tables
        def copy_half():
            for at in range(0, 40 * 2**20, 4096):
                tables.DATA[at] = 0
            time.sleep(1.2)
        for work in (lambda: __import__("extra"), copy_half):
            if not os.fork():
                work()
                os._exit(0)
        os.wait(), os.wait()
        """,
    )
    parent, *forks = stage.run("--", stage.python, "job.py").report.processes
    forks.sort(key=lambda fork: fork.pid)
    assert [it.private_mb for it in (parent, *forks)] == pytest.approx([84, 32, 42], abs=4)


def test_a_forked_worker_that_ends_at_once_has_all_that_it_copied(stage):
    stage.write(
        "job.py",
        """
        import multiprocessing
        DATA = bytearray(b"x") * (40 * 2**20)
        def work():
            DATA[::4096] = bytes(len(DATA) // 4096)
        multiprocessing.get_context("fork").Process(target=work).start()
        """,
    )
    _, worker = stage.run("--", stage.python, "job.py").report.processes
    assert 40 < worker.private_mb < 50


def test_the_budget_is_an_option_too(stage):
    stage.write("tables.py", TABLES)
    stage.write("app.py", "import os\nimport tables")
    broken, held = (check(stage, "app", "--max-memory-mb", limit) for limit in (70, 90))
    assert (broken.code, held.code) == (1, 0)
    assert "tables adds 80 MB" in broken.text and "app.py:2" in broken.text
