"""What `diff` shows, as headed tables of plain text, for the terminal and for Markdown alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from importdiag.diff.comparison import (
    Comparison,
    ImportedModules,
    Interleaving,
    MemoryChange,
    TimeChange,
    VersionChange,
)
from importdiag.model.dataclass import dataclass
from importdiag.model.report import Finding
from importdiag.model.units import counted, duration, megabytes
from importdiag.output.text import place

MOST_ROWS, MOST_ROWS_IN_BRIEF = 8, 5
DETAILS = ("By cause", "By package", "By library", "Memory", "Removed imports")
DRIFT_WORTH_SAYING = 0.15


@dataclass
class Section:
    # The first heading names the section. Columns from `figures_from` on are aligned right.
    headings: list[str]
    rows: list[list[str]]
    figures_from: int | None = None
    footer: str = ""


def signed(ms: float) -> str:
    return ("+" if ms >= 0 else "") + duration(ms)


def headline(comparison: Comparison) -> str:
    total = comparison.total
    old, new = total.old_ms or 0, total.new_ms or 0
    verdict = {"slower": "Slower", "faster": "Faster", "noise": "Within noise"}[comparison.verdict]
    if comparison.unfinished:
        sides = " and ".join(comparison.unfinished)
        return f"Not comparable: the {sides} run did not finish ({duration(old)} → {duration(new)})"
    share = f", {new / old - 1:+.0%}" if old > 0 else ""
    return f"{verdict}: {duration(old)} → {duration(new)} ({signed(total.change_ms)}{share})"


def sections(comparison: Comparison, shows_all: bool) -> Iterator[Section]:
    """Two environments differ in most things, so there the details are left for `--all`."""
    is_brief = bool(comparison.pairs) and not shows_all
    said = {text for it in comparison.versions for text in (it.name, f"{it.name} version")}
    said |= {"interpreter"} if is_brief else set()
    others = (it for it in comparison.environment if it.name not in said)
    differences = [[it.name, it.old or "-", it.new or "-"] for it in others]
    every = [
        _versions(comparison.versions),
        _findings("New findings", comparison.new_findings),
        _findings("Findings that are gone", comparison.removed_findings),
        _changes("By row", comparison.rows, shows_all),
        _changes("By cause", comparison.causes, shows_all),
        _changes("By package", comparison.packages, shows_all),
        _changes("By module", comparison.modules, shows_all),
        _changes("By library", comparison.libraries, shows_all, lists_one_sided=True),
        _memory(comparison.memory),
        _imports("New imports", comparison.new_imports),
        _imports("Removed imports", comparison.removed_imports),
        Section(["Environment", "old", "new"], differences),
    ]
    most = MOST_ROWS_IN_BRIEF if is_brief else MOST_ROWS
    for section in every:
        if not shows_all and len(section.rows) > most:
            more = f"{len(section.rows) - most} more with --all"
            section.footer = "; ".join(filter(None, [more, section.footer]))
            del section.rows[most:]
        if section.rows and not (is_brief and section.headings[0] in DETAILS):
            yield section


def notes(comparison: Comparison) -> Iterator[str]:
    if pairs := comparison.pairs:
        yield _on_pairs(pairs)
    agreed = ", unless the pairs agree on it" * bool(pairs and pairs.low_ms is not None)
    yield (
        f"Noise is waiting for a CPU, a change under {duration(comparison.noise_ms)}, and one "
        f"under {comparison.noise_share:.0%}{agreed}. What is new or gone is listed however quick."
    )
    if abs(comparison.drift - 1) >= DRIFT_WORTH_SAYING:
        yield (
            f"The typical module took {comparison.drift:.2f} times as long, which points to the "
            "machine or the interpreter. That much is counted as noise too."
        )
    yield from comparison.notes


def _on_pairs(pairs: Interleaving) -> str:
    if pairs.low_ms is None or pairs.high_ms is None:
        return f"From {counted(pairs.count, 'pair')} of runs, which is too few for an interval."
    bounds = f"{signed(pairs.low_ms)} to {signed(pairs.high_ms)}"
    return f"Medians of {pairs.count} interleaved pairs. The change is {bounds}, at 95%."


def _versions(changes: Sequence[VersionChange]) -> Section:
    rows = [
        [it.name, it.old or "-", it.new or "-", signed(it.change_ms) if it.change_ms else ""]
        for it in changes
    ]
    is_one_sided = any(None in (it.old, it.new) for it in changes)
    footer = "- is not imported there" * is_one_sided
    return Section(["Versions", "old", "new", "its modules"], rows, 3, footer)


def _changes(
    title: str, changes: Sequence[TimeChange], shows_all: bool, lists_one_sided: bool = False
) -> Section:
    rows, hidden = [], []
    for each in changes:
        is_exact = lists_one_sided and None in (each.old_ms, each.new_ms)
        if each.is_noise and not (shows_all or is_exact):
            hidden.append(each.change_ms)
            continue
        old, new = ("-" if ms is None else duration(ms) for ms in (each.old_ms, each.new_ms))
        is_in_both = None not in (each.old_ms, each.new_ms)
        name = f"{each.name} (noise)" if each.is_noise and is_in_both else each.name
        where = place(each.file, each.line)
        rows.append([f"{name}, {where}" if where else name, old, new, signed(each.change_ms)])
    footer = f"within noise: {counted(len(hidden), 'other')}, {signed(sum(hidden))} in all"
    return Section([title, "old", "new", "change"], rows, 1, footer if hidden else "")


def _memory(changes: Sequence[MemoryChange]) -> Section:
    rows = []
    for each in changes:
        change = "+" * (each.new_mb > each.old_mb) + megabytes(each.new_mb - each.old_mb)
        rows.append([each.name, megabytes(each.old_mb), megabytes(each.new_mb), change])
    return Section(["Memory", "old", "new", "change"], rows, 1)


def _imports(title: str, groups: Sequence[ImportedModules]) -> Section:
    rows = [
        [
            it.name,
            f"{len(it.modules):,}",
            duration(it.ms),
            place(it.import_chain[-1].file, it.import_chain[-1].line),
        ]
        for it in groups
    ]
    return Section([title, "modules", "time", "imported at"], rows)


def _findings(title: str, findings: Sequence[Finding]) -> Section:
    rows = [[it.kind, duration(it.ms), it.title, place(it.file, it.line)] for it in findings]
    return Section([title, "time", "what", "where"], rows)
