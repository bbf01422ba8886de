"""Reports of any size and with every part, for the tests and benchmarks of the outputs."""

import dataclasses
import random

from hypothesis import strategies as st

from importdiag.model.environment import Distribution, Environment
from importdiag.model.report import (
    AwaitedChild,
    CallGroup,
    CallTotal,
    Event,
    Experiment,
    Finding,
    FirstRun,
    Import,
    Job,
    LedgerRow,
    Library,
    Line,
    MemoryReading,
    Own,
    PackageCost,
    Patch,
    Process,
    Rank,
    Report,
    SlowCall,
    Straggler,
    Syscalls,
    TargetError,
    Thread,
)
from importdiag.model.stack import Frame
from importdiag.model.target import Target

PARTS = (
    "walks /data", "no GPU", "a note", "pause the collector", "rank 7", "builds a font cache",
    "getdents64(3)", "in flock", "acquire", "numpy version", "worker 0",
)  # fmt: skip
LONG_THREAD_NAME = "loader-of-the-weights-for-the-embedding-service-in-the-background-7"
LONG_EVENT_NAME = "walk " + "/a-folder-with-a-long-name" * 9


def large_report(modules):
    chance, imports, open_rows, now = random.Random(1), [], [], 0.0
    for index in range(modules):
        del open_rows[min(25, chance.randint(max(0, len(open_rows) - 3), len(open_rows) + 2)) :]
        parent, ms = open_rows[-1] if open_rows else None, round(chance.expovariate(2), 3)
        row = Import(f"package{index // 200}.module{index}", None, ms, 0, parent, now)
        row.parent = None if parent is None else imports[parent].name
        row.ledger = [LedgerRow("python", "code", ms * 0.75), LedgerRow("python", "find", ms / 4)]
        imports.append(row)
        open_rows.append(index)
        for each in open_rows:
            imports[each].total_ms += ms
        now += ms
    ledger = [LedgerRow("python", "code", now * 0.75), LedgerRow("python", "find", now / 4)]
    return Report("ok", now, ledger, [], [Process(1, "main", now, imports, ledger=ledger)])


def full_report():
    """`app` takes 1000 ms: 600 in `app.native`, 300 in `helper` and 100 of its own."""
    rows = [
        LedgerRow("python", "code", 100),
        LedgerRow("native", "filesystem", 600),
        LedgerRow("python", "gc", 300),
    ]
    imports = [
        Import("app", None, 100, 1000, None, 0, ledger=rows[:1]),
        Import("app.native", "app", 600, 600, 0, 0, file="app.py", line=2, ledger=rows[1:2]),
        Import("helper", "app", 300, 300, 0, 600, file="app.py", line=3, ledger=rows[2:]),
    ]
    finding = Finding("fs-walk", "native", 600, "libx.so walks /data", "app.native", "n.py", 4)
    finding.advice, finding.evidence, finding.call_path = "Stop it.", ["9 folders."], ["nftw"]
    main = Process(1, "main", 1000, imports, ledger=rows)
    main.events = [Event("walk /data", "filesystem", 0, 600)]
    main.threads = [Thread(1, "python", "in flock", [Frame("lock.py", 9, "acquire")], ["flock"])]
    child = Process(2, "worker 0", 50, [Import("in_child", None, 40, 40, None, 905)], start_ms=900)
    rank = Rank("rank 7", "node", "ok", 1000, 1000)
    calls = CallGroup("app", 9, 0, 5, [CallTotal("x", 9, 0, 5)], [SlowCall("getdents64(3)", 1)])
    return Report(
        "failed",
        1000,
        rows,
        [finding],
        [main, child],
        notes=["a note"],
        target=Target(code="import app"),
        error=TargetError("OSError", "no GPU"),
        first_run=FirstRun(9000, rows, [Finding("wait", "python", 8000, "builds a font cache")]),
        syscalls=Syscalls("rerun", True, [calls]),
        job=Job([rank], [Straggler(rank, 500, "filesystem", finding)]),
        environment=Environment(distributions=[Distribution("numpy", "2.0")]),
        experiments=[
            Experiment("pause the collector", 90, 70, 110, "helps", "gc.disable()", 9, 1000)
        ],
    )


def job_report():
    """The main process waits for `worker 1`, which has two threads and ends in a deadlock."""
    waited = [LedgerRow("python", "subprocess", 1000)]
    main = Process(1, "main", 1000, [Import("launcher", None, 9, 9, None, 0)], ledger=waited)
    main.findings = [Finding("subprocess", "python", 1000, "the program waits for its workers")]
    main.awaited = [AwaitedChild(3, 950, "job.py", 20)]
    other = Process(2, "worker 0", 300, [Import("in_other", None, 40, 40, None, 60)], start_ms=50)
    other.findings = [Finding("network", "python", 250, "it asks a server")]
    other.ledger = [LedgerRow("python", "network", 300)]
    other.lines = [Line("fetch.py", 2, 250, "urllib.request.urlopen")]
    other.own = Own("files")

    def imported(name, parent, start, own, total, gc=0, mb=1.0, **facts):
        ledger = [LedgerRow("python", "code", own - gc), LedgerRow("python", "gc", gc)]
        return Import(name, None, own, total, parent, start, ledger=ledger, memory_mb=mb, **facts)

    worker = Process(3, "worker 1", 950, start_ms=50, own=Own("files"), private_mb=90)
    worker.imports = [
        imported("re", None, 50, 2, 2),
        imported("sdk", None, 60, 1, 1, line_index=0),
        imported("sdk.core", None, 61, 99, 400, gc=10, line_index=0),
        imported("engine", 2, 70, 80, 301, gc=50, mb=80, line_index=0),
        imported("engine.kernels", 3, 80, 220.99, 221, gc=20, line_index=0),
        imported("engine.tiny", 4, 90, 0.01, 0.01, line_index=0),
    ]
    worker.ledger = [
        LedgerRow("python", "code", 323),
        LedgerRow("python", "gc", 80),
        LedgerRow("python", "wait", 547),
    ]
    pulled_in = [PackageCost("engine", 301, 3, 82), PackageCost("sdk", 100, 2, 2)]
    worker.lines = [Line("train.py", 12, 401, "sdk.init", imports=pulled_in)]
    worker.findings = [
        Finding("native-constructor", "native", 310, "libk.so runs 9 constructors", "engine"),
        Finding("hang", "python", 200, "it waits on a lock that nobody releases"),
    ]
    slow, stuck = worker.findings
    slow.library, slow.fix_file, slow.fix_line = "/libk.so", "engine/load.py", 7
    slow.fix_in, slow.distribution, slow.version = "dependency", "engine", "2.1"
    stuck.fix_in, stuck.fix_file, stuck.fix_line = "project", "train.py", 30
    stuck.command = "fuser  -v\t'/a  b'"
    stuck.thread, stuck.advice = LONG_THREAD_NAME, f"See who has it: {stuck.command}"
    worker.libraries = [Library("/libk.so", 5, 420)]
    worker.thread_names = {4: LONG_THREAD_NAME}
    worker.events = [
        Event("waiting for a lock", "wait", 800, 200),
        Event(LONG_EVENT_NAME, "filesystem", 300, 500, 4),
        Event("stat", "filesystem", 900, 0.01, 4),
    ]
    worker.memory = [MemoryReading(50, 10), MemoryReading(400, 2048), MemoryReading(900, 95)]
    target = Target(command=["torchrun", "--nproc-per-node=2", "experiments/train_the_model.py"])
    processes = [main, other, worker]
    return Report(
        "timeout", 1000, waited, main.findings, processes, target=target, focus=3, candidates=2
    )


def whatif_report(to_paste):
    report = full_report()
    report.status, report.error, report.job = "ok", None, None
    patch = Patch("/src", ["app.py"], 2, 1)
    report.experiments = [
        Experiment("set a variable", 1, -5, 7, "no-effect", "export A=1", 9, 1000),
        Experiment("defer helper", 300, 280, 320, "helps", to_paste, 9, 1000, patch=patch),
    ]
    return report


def with_every_text(value, suffix, name=""):
    """Adds to each piece of text that a stranger's report could hold."""
    if isinstance(value, str):
        return (
            value
            if name in ("status", "side", "verdict", "source", "basis", "fix_in", "shell")
            else value + suffix
        )
    if isinstance(value, list):
        return [with_every_text(each, suffix) for each in value]
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        return type(value)(**{n: with_every_text(getattr(value, n), suffix, n) for n in names})
    return value


def assert_holds(new, old):
    """Later releases may add fields, and nothing else."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(new[key], value)
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == old


def damage(document, data, value):
    """Puts the value at a place in a JSON document that Hypothesis's `data` chooses."""
    holder = document
    while True:
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        key = data.draw(st.sampled_from(keys))
        is_branch = holder[key] and isinstance(holder[key], (dict, list))
        if not (is_branch and data.draw(st.integers(0, 9))):
            holder[key] = value
            return
        holder = holder[key]
