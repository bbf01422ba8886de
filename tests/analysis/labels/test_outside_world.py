"""network, fs-walk, slow-filesystem, cold-cache and cpu-contention."""

import pytest
from made_up_runs import STANDARD, MadeUpRun, frame

from importdiag.model.machine import NameTableFacts
from importdiag.model.recording import MILLISECOND

LIBDRM = "/venv/torch/lib/libdrm_amdgpu.so"
TABLE = "/opt/amdgpu/share/libdrm/amdgpu.ids"


@pytest.mark.parametrize(
    ("limit_ms", "verb"), [(300, "waits for a timer, or in vain for"), (400, "waits for")]
)
def test_a_timer_beside_an_open_connection_is_not_put_down_to_it_alone(limit_ms, verb):
    run, loop = MadeUpRun(), [frame(f"{STANDARD}/asyncio/base_events.py", "_run_once")]
    run.calls("connect", "10.0.0.1:80", inode=7)
    run.blocks(300, "socket", "epoll_wait", python=loop, inode=7, time_limit=limit_ms * MILLISECOND)
    (finding,) = run.analysed().report.findings
    assert (finding.title, finding.ms) == (f"the program {verb} 10.0.0.1:80", 300)


def test_a_slow_look_up_is_told_from_a_slow_server():
    run = MadeUpRun()
    run.calls("resolve", "db.example")
    with run.phase("resolve", "db.example"):
        run.blocks(300, "socket", "poll")
    finding = run.analysed().finding("network")
    assert finding.title == "the program looks up db.example" and "/etc/hosts" in finding.advice


@pytest.mark.parametrize(
    ("facts", "missing", "advice"),
    [
        (NameTableFacts(False, None), None, "upgrade to torch 2.1"),
        (NameTableFacts(False, None), TABLE, f"or a link to it, at {TABLE}."),
        (NameTableFacts(True, None), TABLE, "Set AMDGPU_ASIC_ID_TABLE_PATHS to the folder"),
        (NameTableFacts(True, "/share"), TABLE, "Set AMDGPU_ASIC_ID_TABLE_PATHS=/share."),
        (None, "/etc/a.conf", "It first looked for /etc/a.conf"),
    ],
)
def test_the_advice_on_a_native_walk_follows_what_the_library_does(facts, missing, advice):
    run = MadeUpRun()
    run.machine.mounts = {"/": "ext4", "/scratch": "nfs4"}
    run.machine.name_tables = {LIBDRM: facts} if facts else {}
    run.walks(3000, "/scratch/conda", native=[run.function(LIBDRM, "parse_ids")], missing=missing)
    (finding,) = run.analysed().report.findings
    assert finding.title == "libdrm_amdgpu.so walks /scratch/conda (50,000 entries, on nfs4)"
    assert (finding.ms, finding.symbol) == (3000, "parse_ids") and advice in finding.advice


@pytest.mark.parametrize(
    ("folders", "entries", "is_walk"), [(20, 500, True), (19, 500, False), (20, 499, False)]
)
def test_a_walk_has_20_folders_and_500_entries(folders, entries, is_walk):
    run = MadeUpRun()
    run.walks(1, "/data", folders=folders, entries=entries)
    assert bool(run.analysed().seen("fs-walk")) == is_walk


def test_a_walk_inside_a_constructor_is_a_walk_and_nothing_else():
    run = MadeUpRun()
    with run.loading("/libplugins.so"):
        run.walks(300, "/data", native=[run.function("/libplugins.so", "scan")])
    result = run.analysed()
    assert (result.kinds(), result.ms("filesystem", "native")) == (["fs-walk"], 300)


@pytest.mark.parametrize(("waited_ms", "kind"), [(301, "fs-walk"), (2000, "wait")])
def test_a_walk_in_a_thread_counts_only_if_the_wait_ends_with_it(waited_ms, kind):
    run = MadeUpRun()
    walker = run.starts_thread("walker")
    walker.walks(300, "/data")
    walker.ends()
    run.blocks(waited_ms, "lock", "futex")
    run.computes(5)
    assert run.analysed().kinds() == [kind]


@pytest.mark.parametrize(
    ("mount", "call", "kind", "title"),
    [
        ("fuse.sshfs", "read", "slow-filesystem", "/mnt (fuse.sshfs) is slow"),
        ("ext4", "fsync", "slow-filesystem", "/mnt (ext4) is slow to write"),
        ("ext4", "read", "cold-cache", "files were read from disk (9 MB, 4 major faults)"),
    ],
)
def test_a_wait_for_a_file_goes_by_its_mount(mount, call, kind, title):
    run = MadeUpRun(bytes_read=9_000_000, major_faults=4)
    run.machine.mounts = {"/": "ext4", "/mnt": mount}
    run.blocks(300, "file", call, "/mnt/big.pyc")
    (finding,) = run.analysed().report.findings
    assert (finding.kind, finding.ms) == (kind, 300) and finding.title.startswith(title)


def test_files_that_are_in_memory_are_no_cold_cache():
    run = MadeUpRun(bytes_read=9_000_000)
    run.computes(300, system_call="read", path="/weights.bin")
    (finding,) = run.analysed().report.findings
    assert (finding.kind, finding.title) == ("python-hotspot", "the program reads /weights.bin")


@pytest.mark.parametrize(
    ("threads", "throttled_ms", "title", "is_resized"),
    [
        (1, 0, "waiting for a CPU (1 thread, 1 CPU)", False),
        (64, 74, "waiting for a CPU (64 threads, 1 CPU)", True),
        (1, 76, "throttled by a quota of 0.5 CPUs", False),
    ],
)
def test_competition_for_the_cpu_is_the_schedulers(threads, throttled_ms, title, is_resized):
    run = MadeUpRun(most_threads=threads)
    run.computes(10)
    run.waits_for_a_cpu(300)
    result = run.analysed(cpu_quota=0.5, throttled=throttled_ms * MILLISECOND)
    (finding,) = result.report.findings
    assert (finding.title, finding.ms, result.ms("code")) == (title, 300, 10)
    assert ("OMP_NUM_THREADS" in finding.switches) == is_resized
