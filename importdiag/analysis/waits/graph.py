"""The graph of waits: for each slice of a thread's time, whom it waited for."""

from __future__ import annotations

from functools import cache

from importdiag.analysis.sources import Sources
from importdiag.analysis.timeline.slices import Slice
from importdiag.analysis.waits.chains import Chains
from importdiag.analysis.waits.children import Children
from importdiag.analysis.waits.edges import Edge, Party
from importdiag.analysis.waits.enders import Enders
from importdiag.analysis.waits.job import Job
from importdiag.analysis.waits.overlaps import outlasted
from importdiag.model.recording import Recording


class Graph(Job):
    def __init__(self, recording: Recording, sources: Sources) -> None:
        super().__init__(recording, sources)
        self._to_children = cache(lambda waiter: Children(self, waiter).edges)
        self.chains = Chains(self, self._to_children)
        self.edges = cache(self._edges)

    def _edges(self, waiter: Party) -> dict[Slice, Edge]:
        threads, edges = self.threads(waiter.pid), self._to_children(waiter).copy()
        # The wait that the run ended in has no ender, so the state at that moment stands in.
        last = self.chains.edge_at_end(waiter)
        is_followed = last and (last.awaited.pid == waiter.pid or last.on == "child")
        if threads.process.threads or last:
            edges |= Enders(self, waiter, last if is_followed else None).edges
        if last and last.on == "gil" and self.chains.state(last.awaited).blocked:
            edges |= dict.fromkeys(self.chains.stall(waiter), last)
        return edges | dict(outlasted(self, waiter, edges))
