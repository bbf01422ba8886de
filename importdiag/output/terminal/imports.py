"""The import tree, and the chain of lines that pulled a module in."""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterator

from rich.text import Text

from importdiag.model.imports import chain_to, summed_mb
from importdiag.model.report import Import, Line, Process, Report
from importdiag.model.units import NOTABLE_MB, counted, duration
from importdiag.output.import_tree import tree_rows
from importdiag.output.memory import known_mb
from importdiag.output.terminal.screen import fitted, line, wrapped
from importdiag.output.text import place
from importdiag.output.verdict import what_it_does

DEEPEST_INDENT = 20
NOTABLY_MORE = 1.05


def tree_lines(process: Process, width: int, from_ms: float | None) -> Iterator[Text]:
    """Imports quicker than `from_ms` are left out; by default, those that have under 1% of the
    time and little memory."""
    imports = process.imports
    if not imports:
        yield line("No import was seen.")
        return
    limit = process.wall_ms / 100 if from_ms is None else from_ms
    memory_width = 0 if summed_mb(imports) is None else 9
    memory = f"{'memory':>{memory_width}}" if memory_width else ""
    yield line((f"{'total':>8}{'self':>9}{memory}  {'mostly':<12}import", "bold"))
    shown = 0
    for row, depth, mb in tree_rows(imports, limit, NOTABLE_MB if from_ms is None else math.inf):
        shown += 1
        cause = row.ledger[0].cause if row.ledger else ""
        figures = f"{duration(row.total_ms):>8}{duration(row.self_ms):>9}"
        figures += f"{known_mb(mb):>{memory_width}}  {cause:<12}"
        # The name is never cut: the guides give way first, and then the line runs over.
        levels = min(depth, DEEPEST_INDENT, max(0, width - len(figures + row.name)) // 2)
        named = line(figures, ("│ " * levels, "dim"), row.name)
        yield fitted(line(named, (_remark(row), "dim")), max(width, named.cell_len))
    if hidden := len(imports) - shown:
        more = (
            f"{counted(hidden, 'import')} under {duration(limit)} left out; --min-ms 0 shows all."
        )
        yield line((more, "dim"))


def _remark(row: Import) -> str:
    if row.error:
        return f"  {row.error}"
    return f"  in {row.function}(), {place(row.file, row.line)}" if row.function else ""


def why_lines(report: Report, module: str, width: int) -> Iterator[Text]:
    for process in sorted(report.processes, key=lambda each: each is not report.focused):
        attempts = [index for index, row in enumerate(process.imports) if row.name == module]
        if attempts:
            succeeded = (index for index in attempts if not process.imports[index].error)
            yield from _chain(process, next(succeeded, attempts[0]), process is report.main, width)
            return
    known = {row.name for process in report.processes for row in process.imports}
    near = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(module, known, 1))
    verdict = (
        "was not seen being imported while it was watched" if report.window else "was not imported"
    )
    yield from wrapped(f"{module} {verdict}.{near}", width, style="bold")


def _chain(process: Process, index: int, is_main: bool, width: int) -> Iterator[Text]:
    row = process.imports[index]
    outcome = f"failed with {row.error} after" if row.error else "took"
    outcome = "was still being imported after" if row.error == "unfinished" else outcome
    where = "" if is_main else f" in {process.role}"
    yield from wrapped(
        f"{row.name} {outcome} {duration(row.total_ms)}{where}:", width, style="bold"
    )
    own = None if row.line_index is None else process.lines[row.line_index]
    for step in chain_to(process.imports, index):
        asker = place(step.file, step.line) or ("the interpreter" if row.at_start_up else "")
        yield line("   ", (asker, "cyan"), " imports " if asker else "", step.module)
    if row.function:
        yield line(
            (f"   That line is in {row.function}(), so it ran only when that was called.", "dim")
        )
    parts = _outermost_parts(process, row.name)
    if (whole := sum(part.total_ms for part in parts)) > NOTABLY_MORE * row.total_ms:
        later = counted(len(parts) - 1, "more part")
        yield from wrapped(f"With {later} of it that came later, it took {duration(whole)}.", width)
    if own:
        call = f" ({own.call})" if own.call else ""
        brought = _brought_ms(process, own)
        # What the line does leaves out the own modules beneath it.
        does = f": it {what_it_does(own)}" if brought <= NOTABLY_MORE * own.ms else ""
        yield from wrapped(
            f"Your line is {place(own.file, own.line)}{call}. In all it brought "
            f"{duration(brought)}{does}.",
            width,
            style="bold",
        )


def _outermost_parts(process: Process, module: str) -> list[Import]:
    """The imports of the module and its submodules that are not beneath another such."""
    parts: list[Import] = []
    covered: set[int | None] = set()
    for index, row in enumerate(process.imports):
        if row.parent_index in covered:
            covered.add(index)
        elif f"{row.name}.".startswith(f"{module}."):
            covered.add(index)
            parts.append(row)
    return parts


def _brought_ms(process: Process, own: Line) -> float:
    """A line's own time leaves out that of the own lines in the modules that it imports."""
    position = process.lines.index(own)
    rows = {at: row for at, row in enumerate(process.imports) if row.line_index == position}
    return max(own.ms, sum(row.total_ms for row in rows.values() if row.parent_index not in rows))
