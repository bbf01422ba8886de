"""The files that a run used, its requests, and when a kit is advised."""

import pytest
from made_up_runs import MadeUpRun, screen_of

from importdiag.model.file_uses import FileUse, uses_of
from importdiag.model.machine import BytecodeFacts, FileSizes, Machine
from importdiag.model.recording import CompileSpan, KitRecording, PathUse
from importdiag.output import markdown
from importdiag.output.html import page
from importdiag.sharing.redaction import Redaction

SITE = "/mnt/env/lib/python3.11/site-packages"
KB, MB = 2**10, 2**20
KIT_COMMAND = "importdiag kit -o kit app"


def run_on(mount="ext4", sizes=None, **facts):
    machine = Machine(mounts={"/": "ext4", "/mnt": mount}, sizes=FileSizes(sizes or {}, True))
    facts |= {"executable": "/mnt/env/bin/python", "python_version": "3.11.7", "folder": "/src"}
    return MadeUpRun(machine=machine, **facts)


def imports(run, name, file=None):
    with run.importing(name, origin=file or f"{SITE}/{name}.py"):
        run.computes(0.01, is_sampled=False)


def uses(run, how, path):
    run.computes(0.01, is_sampled=False)
    run.process.paths_used.append(PathUse(run.now, how, path))


def storage_after(step, sizes=None):
    run = run_on(sizes=sizes)
    run.allocates(10, of_files_mb=5)
    imports(run, "first")
    step(run)
    return run.analysed().report.storage


def test_uses_come_once_and_in_order_across_processes():
    run = run_on()
    imports(run, "a")
    imports(run, "os", "frozen")
    child = run.starts("python")
    imports(child, "a")
    uses(child, "read", f"{SITE}/a.py")
    run.waits_for(child)
    uses(run, "look", f"{SITE}/a.py")
    with run.importing("fast", origin=f"{SITE}/fast.so"):
        for path in ("fast.so", "x/../libfast.so", "libimportdiag_preload.so"):
            with run.loading(f"{SITE}/{path}"):
                run.computes(1)
    assert uses_of(run.recording()) == [
        FileUse(f"{SITE}/a.py", "module", "a"),
        FileUse(f"{SITE}/a.py", "read"),
        FileUse(f"{SITE}/fast.so", "module", "fast"),
        FileUse(f"{SITE}/libfast.so", "library"),
    ]


@pytest.mark.parametrize(
    ("step", "requests"),
    [
        # Two look-ups, an open and a read.
        (lambda run: imports(run, "second"), 4),
        # Two folders and three extensions besides.
        (lambda run: imports(run, "pack", f"{SITE}/pack/__init__.py"), 9),
        (lambda run: uses(run, "read", f"{SITE}/table.bin"), 2 + 3),
        (lambda run: uses(run, "read", f"{SITE}/first.py"), 2),
        (lambda run: uses(run, "list", SITE), 1),
        (lambda run: uses(run, "look", f"{SITE}/absent"), 1),
        (lambda run: imports(run, "json", "/usr/lib/python3.11/json.py"), 0),
        (lambda run: uses(run, "read", "/etc/hosts"), 0),
        (lambda run: imports(run.starts("python", python_version="3.11.7"), "first"), 1),
    ],
)
def test_what_each_use_costs(step, requests):
    before = storage_after(lambda run: None)
    after = storage_after(step, {f"{SITE}/table.bin": 300 * KB})
    assert after.requests - before.requests == requests
    assert requests or after.other_requests > before.other_requests


def test_a_library_is_read_as_far_as_it_is_mapped_and_a_data_set_as_far_as_it_fits():
    def load(run):
        with run.loading(f"{SITE}/libbig.so"):
            run.allocates(0, of_files_mb=30)

    assert storage_after(load, {f"{SITE}/libbig.so": 900 * MB}).read_mb == pytest.approx(30, abs=1)
    huge = storage_after(lambda run: uses(run, "read", "/src/set"), {"/src/set": 90_000 * MB})
    assert huge.read_mb == pytest.approx(15, abs=1)


def test_what_is_not_known_is_null():
    report = MadeUpRun().analysed().report
    assert (report.storage, report.kit) == (None, None)


def waiting_run(mount="nfs4", call="openat", file=f"{SITE}/dep.py", **facts):
    run = run_on(mount, **facts)
    with run.importing("dep", origin=f"{SITE}/dep.py"):
        run.blocks(500, "file", call, file)
    return run


@pytest.mark.parametrize(
    ("details", "kind", "is_advised"),
    [
        ({}, "slow-filesystem", True),
        ({"mount": "ext4", "bytes_read": 5 * MB}, "cold-cache", True),
        ({"call": "read", "file": "/mnt/data/weights.bin"}, "slow-filesystem", False),
        ({"call": "write", "file": f"{SITE}/log"}, "slow-filesystem", False),
    ],
)
def test_a_kit_is_advised_only_for_what_it_serves(details, kind, is_advised):
    result = waiting_run(**details).analysed()
    assert result.finding(kind).kit_helps == is_advised
    for text in (result.out, markdown.render(result.report), page.render(result.report)):
        assert (KIT_COMMAND in text) == is_advised


def test_a_nameless_wait_is_the_mounts_if_no_disk_was_read():
    run = run_on("nfs4", major_faults=100)
    run.blocks(500, "page-fault")
    assert [finding.kind for finding in run.analysed().report.findings] == ["slow-filesystem"]


@pytest.mark.parametrize("mount", ["nfs4", "ext4"])
def test_a_warm_start_speaks_of_storage_only_on_a_network_mount(mount):
    run = run_on(mount)
    for number in range(200):
        imports(run, f"m{number}")
    result = run.analysed()
    assert ("Storage:" in result.out) == (KIT_COMMAND in result.out) == (mount == "nfs4")
    assert "about 800 requests" in screen_of(result.report, everything=True)


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_kit_is_offered_where_bytecode_cannot_be_written(is_writable):
    run = run_on()
    run.machine.bytecode["cache"] = BytecodeFacts(is_writable=is_writable)
    compiling = run.phase("compile", f"{SITE}/dep.py", CompileSpan, cache="cache")
    with run.importing("dep", origin=f"{SITE}/dep.py"), compiling:
        run.computes(300)
    assert (KIT_COMMAND in run.analysed().out) != is_writable


@pytest.mark.parametrize(("stale", "is_advised"), [(2, False), (60, True)])
def test_under_a_kit_only_a_stale_one_is_made_again(stale, is_advised):
    modules = {f"m{number}": "stale" if number < stale else "packed" for number in range(100)}
    screen = waiting_run(kit=KitRecording("/kits/one", modules)).analysed().out
    assert f"Kit: {100 - stale} modules from the pack, {stale} stale." in screen
    assert ("importdiag kit -o /kits/one app" in screen) == is_advised
    assert "Make a kit" not in screen


def test_a_kits_folder_is_masked(monkeypatch):
    monkeypatch.setenv("API_TOKEN", "s3cr3tvalue9")
    kit = KitRecording("/kits/s3cr3tvalue9", off="/kits/s3cr3tvalue9 is damaged")
    report = waiting_run(kit=kit).analysed().report
    Redaction().mask_report(report)
    assert "s3cr3tvalue9" not in repr(report.kit) + screen_of(report)
