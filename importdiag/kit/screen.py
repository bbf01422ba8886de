"""What `kit` prints: what the kit saves, what it holds, and how to use it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.text import Text

from importdiag.fixes.deferring.planning import some_of
from importdiag.kit.lazy.deferrals import HeavyImport
from importdiag.kit.result import KitResult, Proof
from importdiag.model.shell import Shell, putting_first
from importdiag.model.units import counted, duration, megabytes, roughly
from importdiag.output.terminal.screen import cut_from_left, line, wrapped
from importdiag.output.text import place, short_path

MOST_DEFERRED, MOST_KEPT = 8, 2
HEADLINES = {
    "helps": ("The kit helps", "bold green"),
    "no-effect": ("The kit does not help here", "bold"),
    "inconclusive": ("The kit makes no clear difference here", "bold"),
    "hurts": ("The kit is slower here", "bold red"),
}


def kit_lines(result: KitResult, shell: Shell, width: int, shows_all: bool) -> Iterator[Text]:
    if result.folder:
        yield from _proof(result, result.proof, width) if result.proof else ()
        yield from _contents(result, short_path(result.folder), width)
        yield from _deferrals(result, width, shows_all)
    else:
        why = f": {result.error}" if result.error else "."
        yield from wrapped(f"No kit was made{why}", width, style="bold red")
    for note in result.notes:
        yield from wrapped(f"Note: {note}", width, style="yellow")
    if result.folder:
        yield line()
        yield line("To use it:")
        yield line("  ", (putting_first("PYTHONPATH", result.folder, shell), "bold"))


def _proof(result: KitResult, proof: Proof, width: int) -> Iterator[Text]:
    words, style = HEADLINES[proof.verdict]
    times = f"{duration(proof.before_ms)} → {duration(proof.after_ms)}"
    is_clear = proof.verdict in ("helps", "hurts")
    yield line((f"{words}: {times}", style), f", {proof.ratio:.2f} of the time" * is_clear)
    interval = ""
    if proof.low is not None and proof.high is not None:
        interval = f" (ratio {max(0, proof.low):.2f} to {proof.high:.2f})"
    state = "evicted from memory before each run" if proof.is_cold else "in memory already"
    how = f"From {counted(proof.pairs, 'interleaved pair')}{interval}, with the files {state}."
    if proof.is_cold:
        how += " Look-ups stayed cached, so a node's first start should gain more."
    elif result.storage:
        how += (
            f" A kit is for cold storage, of which this start makes about "
            f"{counted(roughly(result.storage.requests), 'request')}."
        )
    yield from wrapped(how, width, style="dim")
    yield line()


def _contents(result: KitResult, folder: str, width: int) -> Iterator[Text]:
    text = (
        f"{folder} holds {counted(result.modules, 'module')} ({megabytes(result.pack_mb)}) for "
        f"Python {result.python}. On cold storage it reads "
        f"{counted(result.files_read_ahead, 'file')} ahead ({megabytes(result.read_ahead_mb)})."
    )
    if result.private:
        text += f" It leaves out what may hold a secret: {some_of(result.private)}."
    yield from wrapped(text, width)


def _deferrals(result: KitResult, width: int, shows_all: bool) -> Iterator[Text]:
    if result.deferred is None:
        return
    yield line()
    imports, modules = (
        counted(len(result.deferred), "import"),
        counted(result.modules_deferred, "module"),
    )
    heading = f"Deferred until first use: {imports}, which spares {modules}"
    yield line((heading if result.deferred else "No import could be deferred.", "bold"))
    yield from _rows(result.deferred, None if shows_all else MOST_DEFERRED, width)
    if result.kept:
        yield line(("Unused, but kept", "bold"))
        yield from _rows(result.kept, None if shows_all else MOST_KEPT, width)


def _rows(imports: Sequence[HeavyImport], most: int | None, width: int) -> Iterator[Text]:
    shown = imports[:most]
    room = min(width // 3, max((len(it.module) for it in shown), default=0))
    for row in shown:
        lead = f"{duration(row.ms):>8}  {cut_from_left(row.module, room):<{room}}  "
        yield line(lead, (cut_from_left(place(row.file, row.line), width - len(lead)), "cyan"))
        yield from wrapped(row.reason or "", width, " " * 10, "dim")
    if more := len(imports) - len(shown):
        yield line((f"{'':10}and {more:,} more; --all lists them", "dim"))
