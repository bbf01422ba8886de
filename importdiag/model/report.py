"""The report. Field names are those of the JSON form, and are never renamed or dropped."""

from __future__ import annotations

from dataclasses import field
from typing import Literal

from importdiag.model.dataclass import dataclass
from importdiag.model.environment import Environment
from importdiag.model.kinds import KINDS
from importdiag.model.shell import Shell
from importdiag.model.stack import Frame
from importdiag.model.storage import KitUse, Storage
from importdiag.model.target import Target
from importdiag.model.units import counted, duration, shortened

SCHEMA = 1

Status = Literal["ok", "failed", "crashed", "timeout", "interrupted", "incomplete"]
Side = Literal["python", "native", "system"]
FixIn = Literal["project", "dependency", "environment"]
Verdict = Literal["helps", "no-effect", "hurts", "inconclusive", "breaks"]

CAUSES = (
    "interpreter", "find", "bytecode", "compile", "code", "gc", "link", "constructor",
    "filesystem", "subprocess", "network", "wait", "scheduler", "shutdown", "observer",
    "unattributed",
)  # fmt: skip

MAIN_THREAD = "MainThread"
# The row of a busy machine.
WAITING_FOR_A_CPU = "waiting for a CPU"
# These begin the error of an experiment that only the user's own checks rejected.
VERIFY_FAILS, CHECK_FAILS = "--verify fails: ", "the project's own checks fail: "
# In a warning or a note, what follows these quotes a program, so `--redact` masks it.
AS_IT_STANDS, LOST_LINES, TOOL_SAYS = "As it stands, ", "Standard error then lacks ", "it says: "

FINDING_KINDS = tuple(kind.name for kind in KINDS)


# The two vocabularies below are plain text in a report, so that a later release can add to them.
class Mechanism:
    """Tells apart findings of one kind that call for different things."""

    SYS_PATH = "sys-path"
    LIBRARY_PATH = "library-path"
    SCRIPT = "script"
    FULL_PIPE = "full-pipe"
    # Workers that are each waited for before the next is started.
    ONE_AFTER_ANOTHER = "one-after-another"
    # Any other hang in a wait for children. The subjects of both are commands.
    CHILDREN = "children"
    # Blocked on a lock, a read or a poll that names nothing.
    IDLE = "idle"
    # A worker or a helper waits for its parent, which is no part of its own start.
    NO_TASK = "no-task"
    # Imports that one call sets off, and a package that its host loads by name.
    CALL = "call"
    PLUGIN = "plugin"
    # The time of a package that has no one slow part.
    MANY_MODULES = "many-modules"
    # A wait for a CPU that is not the program's doing.
    BUSY_MACHINE = "busy-machine"


class RoleKind:
    """What a process is for."""

    MAIN = "main"
    RANK = "rank"
    WORKER = "worker"
    DATA_LOADER = "dataloader-worker"
    FORK = "fork"
    FORK_SERVER = "fork-server"
    TRACKER = "resource-tracker"
    OTHER = "other"


@dataclass(slots=True)
class LedgerRow:
    side: Side
    cause: str
    ms: float


@dataclass(slots=True)
class ImportStep:
    """`module` was imported by this line."""

    module: str
    file: str | None = None
    line: int | None = None


@dataclass(slots=True)
class Step:
    """A line on the way to some work. `line` is 0 where many lines of a module share the time."""

    file: str
    line: int
    function: str
    # What it calls or imports, as a dotted name.
    call: str | None = None


@dataclass(slots=True)
class PackageCost:
    name: str
    ms: float
    modules: int
    memory_mb: float | None = None


@dataclass
class Line:
    """A line of own code, with the time in which it was the innermost such line."""

    file: str
    line: int
    ms: float
    # What it mostly called or imported, as a dotted name.
    call: str | None = None
    is_import: bool = False
    # None in a module's body.
    function: str | None = None
    # The packages that were imported beneath it, costliest first.
    imports: list[PackageCost] = field(default_factory=list)
    # Splits `ms` by cause.
    ledger: list[LedgerRow] = field(default_factory=list)
    # The name of the thread that it mostly ran in.
    thread: str | None = None
    # That of the imports which it brought in.
    memory_mb: float | None = None


@dataclass(slots=True)
class ChildRow:
    """The part of a child's row for which its parent was waiting."""

    pid: int
    name: str
    ms: float
    file: str | None = None
    line: int | None = None


@dataclass(slots=True)
class Wait:
    """A thread or a process on the chain of waits, at the moment when the target was stopped."""

    pid: int
    thread: int
    name: str
    # What it waits for, or else what it is doing.
    state: str
    # What it has that the one before it wants.
    holds: str | None = None
    file: str | None = None
    line: int | None = None
    # The line of own code that led there, if that is another.
    own_file: str | None = None
    own_line: int | None = None
    # The native function that it is in, with its library.
    native: str | None = None
    is_in_cycle: bool = False
    # True if it is only one of several that the chain may lead to.
    is_candidate: bool = False


@dataclass
class Row:
    """A part of a process's time. No moment is in two rows of its `breakdown`."""

    name: str
    ms: float
    # True for what is not the program's own start.
    aside: bool = False
    # The line that imports or calls it.
    file: str | None = None
    line: int | None = None
    # Splits `ms` by cause.
    ledger: list[LedgerRow] = field(default_factory=list)
    # The lines that most of its time passes through, outermost first.
    way: list[Step] = field(default_factory=list)
    # How many modules were imported in it, and the costliest of the imports beneath it.
    modules: int = 0
    imports: list[PackageCost] = field(default_factory=list)
    # True for what is left of a package or of the program, after the other rows.
    is_rest: bool = False
    # True if it is one finding's time, wherever in the tree that lies.
    is_cause: bool = False
    # The position, in the process's `imports`, of the import that it is or that it lies in.
    import_index: int | None = None
    # When its longest stretch began.
    start_ms: float | None = None
    # The position, in the process's `findings`, of the one that says what most of it is.
    finding_index: int | None = None
    # Of a wait for children: their own rows in that time, costliest first.
    children: list[ChildRow] = field(default_factory=list)


@dataclass
class Own:
    """What was taken as the user's own code."""

    # A project's files, the code of `-c`, the packages that the target names, or `--own`.
    basis: Literal["files", "statement", "packages", "chosen"]
    names: list[str] = field(default_factory=list)


@dataclass
class Finding:
    kind: str
    side: Side
    ms: float
    title: str
    module: str | None = None
    file: str | None = None
    line: int | None = None
    library: str | None = None
    symbol: str | None = None
    subject: str | None = None
    count: int | None = None
    advice: str = ""
    # The imports that led to `module`, outermost first.
    import_chain: list[ImportStep] = field(default_factory=list)
    # The calls from that line down to the work, Python then native.
    call_path: list[str] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    # Everything that was acted on, costliest first, where `subject` is one of several.
    subjects: list[str] = field(default_factory=list)
    # Environment variables that the advice suggests setting.
    switches: dict[str, str] = field(default_factory=dict)
    # One of `Mechanism`, if any fits.
    mechanism: str | None = None
    # The kind of the finding that held up a child. The first line of `evidence` tells of it.
    child_kind: str | None = None
    # The line to change, and what it calls or imports.
    fix_file: str | None = None
    fix_line: int | None = None
    call: str | None = None
    fix_in: FixIn | None = None
    # The name and version of the dependency that the fix is in.
    distribution: str | None = None
    version: str | None = None
    # The line of own code that most of the time was spent beneath.
    own_file: str | None = None
    own_line: int | None = None
    # The telling lines that most of the time passes through, outermost first, and the native calls.
    way: list[Step] = field(default_factory=list)
    native_path: list[str] = field(default_factory=list)
    # How many modules the time is spread over, where no one has most of it.
    spread_over: int | None = None
    # True if it came after the program's last statement.
    at_exit: bool = False
    # True if no one change was found that would put it off or shorten it.
    cannot_wait: bool = False
    # A shell command, with which `advice` ends.
    command: str | None = None
    # The name of the thread that did the work.
    thread: str | None = None
    # Of a repeated import: the private memory that it takes, summed over the processes.
    memory_mb: float | None = None
    # The position, in the process's `imports`, of the import that it describes or lies in.
    import_index: int | None = None
    # Of imports: all the time that the advice is about, with what other findings have of it.
    total_ms: float | None = None
    # The paths of the data files that `advice` names.
    data_files: list[str] = field(default_factory=list)
    # How many lines of `evidence` are a part of the verdict.
    essential: int = 0
    # Of a hang: who waits for whom, from the main thread on.
    waits: list[Wait] = field(default_factory=list)
    # True if `advice` is to make a kit.
    kit_helps: bool = False

    @property
    def shown_ms(self) -> float:
        return self.total_ms or self.ms


@dataclass(slots=True)
class Import:
    name: str
    parent: str | None
    self_ms: float
    total_ms: float
    # Names repeat, so this is the parent's position in the same list.
    parent_index: int | None = None
    start_ms: float | None = None
    thread: int | None = None
    # The line that asked for it. `function` is None when that line is in a module's body.
    file: str | None = None
    line: int | None = None
    function: str | None = None
    origin: str | None = None
    # The exception's class, or "unfinished" if the process ended first.
    error: str | None = None
    # Imported by the interpreter or a site hook, before the program's first statement.
    at_start_up: bool = False
    # Splits `self_ms` by cause.
    ledger: list[LedgerRow] = field(default_factory=list)
    finder_ms: dict[str, float] = field(default_factory=dict)
    # What `-X importtime` gave for the same stretch as `total_ms`.
    importtime_ms: float | None = None
    # Run by `loader.exec_module`, as LazyLoader, a reload or a plugin system does.
    by_hand: bool = False
    # The position, in the process's `lines`, of the line of own code that brought it in.
    line_index: int | None = None
    # The package whose import hook took this part of `self_ms`.
    hook: str | None = None
    hook_ms: float = 0.0
    # What it added to the resident set, less its children's, and the part that no file backs.
    memory_mb: float | None = None
    private_mb: float | None = None


@dataclass(slots=True)
class Constructor:
    symbol: str
    ms: float


@dataclass(slots=True)
class Library:
    path: str
    link_ms: float
    # ELF constructors and `init_ms`.
    constructor_ms: float
    search_ms: float = 0.0
    map_ms: float = 0.0
    relocate_ms: float = 0.0
    # The loader relocates the libraries of one call in one go; that time is then shared out by
    # their numbers of relocations.
    relocate_is_estimate: bool = False
    # An extension module's own init function.
    init_ms: float = 0.0
    constructor_count: int = 0
    constructors: list[Constructor] = field(default_factory=list)
    module: str | None = None
    file: str | None = None
    line: int | None = None


@dataclass(slots=True)
class Event:
    """Something on the timeline other than an import."""

    name: str
    cause: str
    start_ms: float
    ms: float
    thread: int | None = None
    evidence: dict[str, str] = field(default_factory=dict)


@dataclass
class Thread:
    """A thread at the moment when the target was stopped. Stacks are innermost first."""

    id: int
    name: str
    state: str
    python: list[Frame] = field(default_factory=list)
    native: list[str] = field(default_factory=list)


@dataclass(slots=True)
class MemoryReading:
    at_ms: float
    resident_mb: float


@dataclass(slots=True)
class AwaitedChild:
    pid: int
    ms: float
    # The line of own code that waited.
    file: str | None = None
    line: int | None = None


@dataclass
class Process:
    pid: int | None
    role: str
    wall_ms: float
    imports: list[Import] = field(default_factory=list)
    libraries: list[Library] = field(default_factory=list)
    ledger: list[LedgerRow] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # Walks, children, connections, waits and the like that were too short to be shown.
    minor_findings: list[Finding] = field(default_factory=list)
    parent_pid: int | None = None
    command: list[str] = field(default_factory=list)
    instrumented: bool = True
    # Its working folder at the start, and `sys.path` at its last search.
    folder: str | None = None
    search_path: list[str] = field(default_factory=list)
    # The file that it ran as `__main__`, if it was given one.
    script: str | None = None
    # Every `start_ms` and `at_ms` counts from the launch of the main process.
    start_ms: float = 0.0
    # From its launch to the program's first statement, and from there to the end of its last.
    start_up_ms: float | None = None
    program_ms: float | None = None
    events: list[Event] = field(default_factory=list)
    memory: list[MemoryReading] = field(default_factory=list)
    threads: list[Thread] = field(default_factory=list)
    # One of `RoleKind`, and the number that a rank or a worker has in its role.
    role_kind: str | None = None
    role_number: int | None = None
    own: Own | None = None
    lines: list[Line] = field(default_factory=list)
    # True for a rank whose number counts only the ranks of its own node.
    rank_is_local: bool = False
    # The Python children that it waited for, longest first.
    awaited: list[AwaitedChild] = field(default_factory=list)
    # By the ids in `imports` and `events`.
    thread_names: dict[int, str] = field(default_factory=dict)
    # The most memory that was seen to be its alone, up to the program's last statement.
    private_mb: float | None = None
    # The screen's rows, costliest first. They add up to `wall_ms`.
    breakdown: list[Row] = field(default_factory=list)
    # The innermost part that held over half of the start, and so was opened into several rows.
    opened: Row | None = None
    # Work that is spread over several rows, costliest first.
    included: list[Row] = field(default_factory=list)
    # How many ranks its launcher has in all.
    job_size: int | None = None
    # Of a child, if that was seen. It is negative for a signal.
    exit_code: int | None = None
    # What a log collector called its source, in a log of several. `role` ends with it.
    label: str | None = None

    def __repr__(self) -> str:
        imports = counted(len(self.imports), "import")
        return f"<Process {self.role}, pid {self.pid}: {duration(self.wall_ms)}, {imports}>"


# How the `type` of an error begins that is the command's, and not the target's.
UNANSWERED = "--until-ok never succeeded"


@dataclass
class TargetError:
    """The exception or signal that ended the target."""

    type: str
    message: str = ""
    file: str | None = None
    line: int | None = None
    module: str | None = None
    # For a module that is missing: what may have been meant.
    hint: str | None = None


@dataclass
class Run:
    wall_ms: float
    status: Status = "ok"
    program_ms: float | None = None
    # True for the run that the report describes.
    described: bool = False


@dataclass
class FirstRun:
    """A first run that was much slower than the median one."""

    wall_ms: float
    ledger: list[LedgerRow] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


@dataclass(slots=True)
class CallTotal:
    name: str
    calls: int
    failures: int
    ms: float


@dataclass(slots=True)
class SlowCall:
    text: str
    ms: float


@dataclass
class CallGroup:
    """The system calls of one module or one library."""

    name: str
    calls: int
    failures: int
    ms: float
    by_call: list[CallTotal] = field(default_factory=list)
    slowest: list[SlowCall] = field(default_factory=list)


@dataclass
class Syscalls:
    # "rerun" is a separate, traced run; "burst" is a short trace of the measured one.
    source: Literal["rerun", "burst", "log"]
    complete: bool
    by_module: list[CallGroup] = field(default_factory=list)
    by_library: list[CallGroup] = field(default_factory=list)


@dataclass
class Interpreter:
    path: str | None = None
    version: str | None = None


@dataclass
class Collectors:
    """Which collectors worked in the main process."""

    probe: bool = False
    importtime: bool = False
    native_hooks: bool = False
    stacks: bool = False
    blocked_calls: bool = False
    # It gives Python lines where `stacks` or `blocked_calls` is False.
    portable_sampler: bool = False


@dataclass(slots=True)
class Rank:
    """One rank of a job. Only durations are compared, as hosts' clocks differ."""

    name: str
    host: str | None
    status: Status
    wall_ms: float
    import_ms: float


@dataclass
class Straggler:
    rank: Rank
    # How much slower than the median rank it was, and the cause that grew most.
    excess_ms: float
    cause: str | None = None
    finding: Finding | None = None
    # The type of the exception, or the signal, that ended it.
    error: str | None = None


@dataclass
class Job:
    """The ranks of a folder of reports."""

    ranks: list[Rank]
    stragglers: list[Straggler] = field(default_factory=list)
    # What `--process` picked. Otherwise the report is that of the slowest rank.
    chosen: str | None = None
    # How many ranks have no report.
    missing: int = 0


@dataclass
class UnusedImport:
    """An import statement of own code whose names the run never used."""

    module: str
    file: str
    line: int
    # Its part of what deferring them all would save. No module is counted in two rows.
    ms: float
    names: list[str] = field(default_factory=list)
    # Why it seems to be there for a side effect.
    side_effect: str | None = None


@dataclass
class Patch:
    """The changes to own code that help, as `whatif --patch` writes them."""

    # The folder to apply it in, and the files that it changes there.
    root: str
    files: list[str]
    added_lines: int
    removed_lines: int
    # The oldest Python that the project supports, and the oldest on which all the time is saved.
    runs_from: str | None = None
    saves_from: str | None = None
    # True if the command of `--verify` passed with it.
    verified: bool = False
    written_to: str | None = None
    # The project's own linters, formatters and type checkers that have no new complaint about it.
    checked_by: list[str] = field(default_factory=list)


@dataclass
class Saving:
    """In one part of a run. The interval is known once there are enough pairs to bound it."""

    saved_ms: float
    baseline_ms: float
    low_ms: float | None = None
    high_ms: float | None = None


@dataclass
class Workload:
    """A command of `--also`, timed with a change. The figures are those of `Experiment`."""

    command: list[str]
    verdict: Verdict
    pairs: int = 0
    saved_ms: float | None = None
    low_ms: float | None = None
    high_ms: float | None = None
    baseline_ms: float | None = None
    start: Saving | None = None
    exit: Saving | None = None


@dataclass
class Experiment:
    """A change that `whatif` tried. The saving's interval runs from `low_ms` to `high_ms`."""

    change: str
    saved_ms: float | None
    low_ms: float | None
    high_ms: float | None
    verdict: Verdict
    apply: str
    pairs: int = 0
    # The unchanged target's median time in the same pairs.
    baseline_ms: float | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    # True for the one that applies every change that helped.
    combined: bool = False
    # The class of the exception that `error` tells of.
    error_type: str | None = None
    # For a fix that was not timed: the most that it could save.
    at_most_ms: float | None = None
    # Set on the one experiment that is the patch.
    patch: Patch | None = None
    # For a change to own code that helps: whether the patch has it.
    in_patch: bool | None = None
    # How much smaller the resident set of the largest process is, at the end of the run.
    saved_mb: float | None = None
    # What a person must check before making it. Such a change is never in the patch.
    condition: str | None = None
    # The saving up to the end of the program and after it, where the runs marked that moment.
    start: Saving | None = None
    exit: Saving | None = None
    # True if it puts imports off, which saves nothing in a run that goes on to use them.
    defers_imports: bool = False
    # For the patch and the leading change: how the commands of `--also` fare with it.
    workloads: list[Workload] = field(default_factory=list)


@dataclass
class Window:
    """With `--pid`, the report covers only the time for which the process was watched."""

    # How long it had run before that.
    age_ms: float
    has_ended: bool = False


@dataclass
class Report:
    status: Status
    wall_ms: float
    ledger: list[LedgerRow]
    findings: list[Finding]
    processes: list[Process]
    notes: list[str] = field(default_factory=list)
    schema: int = SCHEMA
    target: Target | None = None
    python: Interpreter = field(default_factory=Interpreter)
    exit_code: int | None = None
    error: TargetError | None = None
    runs: list[Run] = field(default_factory=list)
    first_run: FirstRun | None = None
    syscalls: Syscalls | None = None
    collectors: Collectors = field(default_factory=Collectors)
    # An estimate of how much observing added to `wall_ms`.
    observer_ms: float | None = None
    importtime_log: list[str] = field(default_factory=list)
    tool_version: str | None = None
    host: str | None = None
    rank: int | None = None
    job: Job | None = None
    environment: Environment | None = None
    experiments: list[Experiment] = field(default_factory=list)
    # How many fixes `whatif` could try.
    candidates: int = 0
    # The values of `--until`, `--until-port` and `--until-ok`, and the interpreter of `--python`.
    until_text: str | None = None
    until_port: int | None = None
    until_ok: str | None = None
    python_option: str | None = None
    # A message for each `--own` that matched nothing. They are among the notes too.
    unmatched_own: list[str] = field(default_factory=list)
    # The id of the process that the screen describes.
    focus: int | None = None
    # Its position in `processes`, as those of a log may have no ids, or the same.
    focus_index: int | None = None
    # What the evidence lacks, as names such as "lost" and "calls". Each has a note.
    gaps: list[str] = field(default_factory=list)
    # Costliest first. None unless they were looked for.
    unused: list[UnusedImport] | None = None
    # The one that its commands are written for.
    shell: Shell = "sh"
    window: Window | None = None
    # None where the files that were used are not known, as for a log.
    storage: Storage | None = None
    # None without a kit.
    kit: KitUse | None = None

    def __repr__(self) -> str:
        """A notebook prints this, and the whole of a report runs to megabytes."""
        name = shortened(str(self.target or "a saved log"), 60)
        facts = [self.status, duration(self.wall_ms), counted(len(self.findings), "finding")]
        top = "".join(f": {shortened(finding.title, 80)}" for finding in self.findings[:1])
        return f"<Report of {name}: {', '.join(facts)}{top}>"

    @property
    def main(self) -> Process:
        return self.processes[0]

    @property
    def focused(self) -> Process:
        if self.focus_index in range(len(self.processes)):
            process = self.processes[self.focus_index or 0]
            if self.focus in (None, process.pid):
                return process
        return next((each for each in self.processes if each.pid == self.focus), self.main)
