"""Everything known about one process."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from functools import cached_property

from importdiag.analysis.module_names import ModuleNames
from importdiag.analysis.own_code import OwnCode
from importdiag.analysis.sources import Sources
from importdiag.analysis.timeline.import_hooks import Hooked
from importdiag.analysis.timeline.import_tree import ImportTree
from importdiag.analysis.timeline.slices import Slice, aside_of, heaviest, total_ms
from importdiag.analysis.timeline.walks import Walk
from importdiag.analysis.tree.nodes import Node, Tree, subtree_sizes, time_by_node
from importdiag.analysis.tree.owners import Owners
from importdiag.analysis.waits.activity import Activity, awaits_its_parent, is_in
from importdiag.analysis.waits.graph import Graph
from importdiag.analysis.waits.roles import HELPER_KINDS
from importdiag.analysis.waits.stay import Stay, last_stay
from importdiag.analysis.waits.threads import Threads
from importdiag.model.dataclass import dataclass
from importdiag.model.kinds import is_worth_showing
from importdiag.model.paths import absolute_path, below, below_site_packages, below_standard_library
from importdiag.model.recording import ProcessRecording, Recording
from importdiag.model.report import Finding, Row
from importdiag.model.stack import Frame
from importdiag.model.storage import Storage

# Each may mean parsing a file.
MOST_CALLERS_READ = 8
# Of the time for which a running process was watched.
STUCK_FROM_SHARE = 0.8


@dataclass
class Case:
    recording: Recording
    process: ProcessRecording
    graph: Graph
    threads: Threads
    imports: ImportTree
    modules: ModuleNames
    # The main thread's, with its waits for other threads replaced by their work.
    timeline: Sequence[Slice]
    walks: Sequence[Walk]
    own: OwnCode
    tree: Tree
    sources: Sources
    # The time that belongs to import hooks.
    hooked: Mapping[Slice, Hooked]
    # Each Python process's. A child's findings and rows are made before its parent's.
    cases: Mapping[int, Case]
    # That of the whole run.
    storage: Storage | None
    finding_of: dict[Slice, Finding] = field(default_factory=dict)
    row_of: dict[Slice, Row] = field(default_factory=dict)

    @cached_property
    def whole_ms(self) -> float:
        """What shares are of. Waiting for a CPU is left out, so a busy machine changes none."""
        return total_ms(piece for piece in self.timeline if piece.cause != "scheduler")

    @cached_property
    def start_times(self) -> dict[Node, int]:
        """The time of the program's own start that lies beneath each node."""
        work = (piece for piece in self.timeline if not aside_of(piece))
        return subtree_sizes(time_by_node(work, self.tree.exact.__getitem__))

    @cached_property
    def owners(self) -> Owners:
        return Owners(self.tree, self.sources)

    @cached_property
    def is_at_rest(self) -> bool:
        """It ends waiting to be given something to do, as it should: a helper, a worker with no
        task, or a running process whose start is over."""
        main, chains = self.threads.party(), self.graph.chains
        if not self.timeline or self.timeline[-1].owner or self.timeline[-1].cause != "wait":
            return False
        blocked, role = chains.state(main).blocked, self.graph.roles[main.pid].kind
        is_idle = self.threads.activity_in(blocked) == Activity.IDLE
        if role in HELPER_KINDS or (self.process.worker and awaits_its_parent(blocked)):
            return True
        if not (self.process.is_seen_from_outside and blocked) or chains.edge_at_end(main):
            return False
        is_an_event = is_in(blocked.stack, ["threading.wait"]) and not blocked.awaits
        is_busy = any(chains.activity(it) == Activity.AT_WORK for it in chains.others(main))
        return (is_idle or is_an_event) and not (is_busy or self.process.has_open_spans)

    @cached_property
    def stay(self) -> Stay | None:
        """None unless it was stopped in its work. A running process that moves on has none."""
        if not (self.timeline and self.graph.was_stopped(self.process)) or self.is_at_rest:
            return None
        stay = last_stay(self.timeline, self.sources, self.graph.frames_at_fork(self.process))
        if self.graph.chains.of(self.threads.party()).cycle:
            return stay._replace(is_moving=False)
        if self.graph.chains.is_queueing(self.threads.party(), stay.loop):
            stay = stay._replace(is_moving=True, is_queueing=True)
        is_short = total_ms(stay.pieces) < STUCK_FROM_SHARE * total_ms(self.timeline)
        moves_on = is_short or stay.is_queueing
        return None if moves_on and self.process.is_seen_from_outside else stay

    def place(self, file: str, line: int) -> str:
        """For advice, which must read the same wherever the report is opened."""
        inside = below_site_packages(file) or below_standard_library(file)
        return f"{inside or below(file, self.process.folder or '.') or file}:{line}"

    def function_name(self, frame: Frame) -> str:
        return f"{self.modules.of(frame.file)}.{frame.function}"

    def thread_name(self, slices: Iterable[Slice]) -> str | None:
        """That of the thread with most of the time."""
        thread = heaviest(slices, lambda piece: piece.thread)
        return None if thread is None else self.process.thread_name(thread)

    def loops_around(self, line: Node) -> list[Node]:
        """This line and its callers in the same module's body, where each is in a loop."""
        lines = [node for node in reversed(line.lines_in_module()) if node.is_editable]
        facts = ((node, self.sources.line(*node.place)) for node in lines[:MOST_CALLERS_READ])
        return [node for node, known in facts if known and known.is_in_loop]

    def reported_path(self, file: str) -> str:
        """Python 3.8 names a script as it was typed."""
        return file if file.startswith("<") else absolute_path(file, self.process.folder)

    def is_worth_showing(self, slices: Iterable[Slice]) -> bool:
        return is_worth_showing(total_ms(slices), self.whole_ms)
