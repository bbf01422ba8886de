"""Says why a budget is broken: the cause, the lines that led to it, and what to do."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Sequence

from importdiag.analysis.advice.deferring import UNJUDGED
from importdiag.check.result import Problem, RuleResult
from importdiag.diff.comparing import compare, own_ms
from importdiag.model.imports import chain_to, package_of
from importdiag.model.kinds import kind_named
from importdiag.model.paths import is_installed, is_within
from importdiag.model.report import Finding, Import, ImportStep, Process, Report
from importdiag.model.units import counted, duration, megabytes

MOST_CAUSES = 3
# A cause must be this large a part of the time, or of the growth, to be named.
LEAST_SHARE = 0.15


def programs_imports(process: Process) -> dict[str, int]:
    """Where each module that the program loaded is first found in `process.imports`."""
    first: dict[str, int] = {}
    for index, row in enumerate(process.imports):
        if not row.error and not row.at_start_up:
            first.setdefault(row.name, index)
    return first


class Explainer:
    """Points at lines in `project`, since those are the ones that its authors can change."""

    def __init__(self, project: str) -> None:
        self.project = project

    def problem(
        self, cause: str, advice: str, chain: list[ImportStep], last: ImportStep | None = None
    ) -> Problem:
        steps = [step for step in (*chain, last) if step and step.file and step.file[0] != "<"]
        own = [step for step in steps if self.is_own(step.file or "")]
        step = (own or steps or [ImportStep("")])[-1]
        file = step.file and os.path.join(self.project, step.file)
        return Problem(cause, advice, chain, file, step.line)

    def is_own(self, file: str) -> bool:
        return is_within(os.path.join(self.project, file), self.project) and not is_installed(file)

    def of_import(self, cause: str, imports: Sequence[Import], index: int) -> Problem:
        chain = chain_to(imports, index)
        own = [
            step for step in chain if step.file and step.file[0] != "<" and self.is_own(step.file)
        ]
        problem, row = self.problem(cause, "", chain), imports[index]
        if len(chain) == 1 and not own:
            problem.advice = (
                f"The target imports it itself. `importdiag {row.name} --tree` shows its parts."
            )
        elif row.function and own and own[-1] is chain[-1]:
            problem.advice = f"It is imported by {row.function}(): call that later, if at all."
        else:
            problem.module = row.name
        return problem

    def of_finding(self, finding: Finding, cause: str | None = None) -> Problem:
        cause = cause or f"{finding.title} ({finding.kind}, {duration(finding.ms)})"
        last = ImportStep("", finding.file, finding.line)
        if finding.own_file and not finding.import_chain:
            # Outside any import, that line only starts the program.
            last = ImportStep("", finding.own_file, finding.own_line)
        advice = UNJUDGED.sub("", finding.advice).strip()
        problem = self.problem(cause, advice, finding.import_chain, last)
        if advice != finding.advice and finding.import_chain:
            problem.module = finding.import_chain[-1].module
        return problem

    def put_changes_first(
        self, broken: Sequence[RuleResult], process: Process, is_new: Callable[[str], bool]
    ) -> None:
        """A budget that held before was broken by what is new, however large the rest is."""
        growth = next((rule.problems for rule in broken if rule.rule == "max_regression"), [])
        for rule in broken:
            if rule.rule == "max_modules":
                rule.problems = self.additions(process, is_new) or rule.problems
            elif rule.rule == "max_ms":
                least_ms = LEAST_SHARE * ((rule.measured or 0) - (rule.limit or 0))
                changes = growth or self.additions(process, is_new, least_ms)
                places = {(each.file, each.line) for each in changes}
                rest = [each for each in rule.problems if (each.file, each.line) not in places]
                rule.problems = [*changes, *rest][: max(MOST_CAUSES, len(changes))]
            elif rule.rule in ("forbid", "forbid_findings"):
                rule.problems.sort(
                    key=lambda each: not any(is_new(step.module) for step in each.import_chain)
                )

    def largest_packages(self, process: Process) -> list[Problem]:
        """The dependencies that bring in the most modules, or else the project's own packages."""
        first = programs_imports(process)
        counts: dict[int, int] = defaultdict(int)
        for index in first.values():
            counts[self._entry_to_dependency(process.imports, index)] += 1
        return [
            self.of_import(
                f"{process.imports[index].name} brings in {counted(count, 'module')}",
                process.imports,
                index,
            )
            for index, count in sorted(counts.items(), key=lambda item: -item[1])[:MOST_CAUSES]
        ]

    def largest_in_memory(self, process: Process) -> list[Problem]:
        """Each dependency with all that it brings in, and each own module by itself."""
        imports = process.imports
        sizes: dict[int, float] = defaultdict(float)
        for index, row in enumerate(imports):
            if row.memory_mb and not row.at_start_up:
                path = path_to(imports, index)
                outside = (at for at in path if not self.is_own(imports[at].origin or os.sep))
                sizes[next((at for at in outside if at != path[0]), index)] += row.memory_mb
        problems: list[Problem] = []
        for index, mb in sorted(sizes.items(), key=lambda item: -item[1])[:MOST_CAUSES]:
            if problems and mb < LEAST_SHARE * sum(sizes.values()):
                break
            row, cause = imports[index], f"{imports[index].name} adds {megabytes(mb)}"
            problems.append(self.of_import(cause, imports, index))
            if self.is_own(row.origin or os.sep):
                problems[-1].advice = "Load its data on first use."
        return problems

    def additions(
        self, process: Process, is_new: Callable[[str], bool], least_ms: float | None = None
    ) -> list[Problem]:
        """The outermost new imports: by their modules or, from `least_ms` up, by their time."""
        imports = process.imports
        brought: dict[int, list[Import]] = defaultdict(list)
        for name, index in programs_imports(process).items():
            if is_new(name):
                outermost = next(at for at in path_to(imports, index) if is_new(imports[at].name))
                brought[outermost].append(imports[index])
        ms = {index: sum(map(own_ms, rows)) for index, rows in brought.items()}
        if least_ms is None:
            largest = sorted(brought, key=lambda index: -len(brought[index]))
        else:
            largest = sorted((it for it in ms if ms[it] >= least_ms), key=lambda it: -ms[it])
        return [
            self.of_import(
                _newly_imported(imports[index].name, len(brought[index]), ms[index]), imports, index
            )
            for index in largest[:MOST_CAUSES]
        ]

    def _entry_to_dependency(self, imports: Sequence[Import], index: int) -> int:
        """The outermost import on the way to this one that is of another package."""
        path = path_to(imports, index)
        home = package_of(imports[path[0]].name)
        return next((each for each in path if package_of(imports[each].name) != home), path[0])

    def costliest(self, report: Report) -> list[Problem]:
        process = report.main
        first = programs_imports(process)
        least = LEAST_SHARE * sum(own_ms(process.imports[index]) for index in first.values())
        findings = [each for each in report.findings if kind_named(each.kind).explains_max_ms]
        if named := [each for each in findings if each.ms >= least]:
            return [self.of_finding(each) for each in named[:MOST_CAUSES]]
        rows = [row for row in process.breakdown if not row.aside and row.import_index is not None]
        rows = sorted(rows, key=lambda row: row.is_rest)[:MOST_CAUSES]
        return [
            self._of_module(f"takes {duration(row.ms)}", report, row.import_index or 0)
            for row in rows
            if row is rows[0] or (row.ms >= least and not row.is_rest)
        ]

    def _of_module(self, what: str, report: Report, index: int) -> Problem:
        row = report.main.imports[index]
        if row.parent_index is not None and not self.is_own(row.origin or os.sep):
            return self.of_import(f"{row.name} {what}", report.main.imports, index)
        advice = f"Move work out of its body. `importdiag {row.name} --all` shows where time goes."
        chain = chain_to(report.main.imports, index)
        return self.problem(f"{row.name} {what}", advice, chain, ImportStep("", row.origin))

    def growth(self, old: Report, new: Report, grown_ms: float) -> list[Problem]:
        """What accounts for a slowdown of about `grown_ms`, largest first."""
        comparison, first = compare(old, new), programs_imports(new.main)
        causes: list[tuple[float, Problem]] = []
        for group in comparison.new_imports:
            if group.name in first:
                cause = _newly_imported(group.name, len(group.modules), group.ms)
                problem = self.of_import(cause, new.main.imports, first[group.name])
                causes.append((group.ms, problem))
        for change in comparison.modules:
            if change.old_ms is not None and change.change_ms > 0 and change.name in first:
                what = f"takes {duration(change.change_ms)} longer"
                problem = self._of_module(what, new, first[change.name])
                if finding := _finding_in(new, change.name, change.change_ms):
                    cause = f"{finding.title} ({finding.kind}, {duration(change.change_ms)} more)"
                    problem = self.of_finding(finding, cause)
                causes.append((change.change_ms, problem))
        causes += [
            (each.ms, self.of_finding(each))
            for each in comparison.new_findings
            if each.module == "__main__"
        ]
        causes.sort(key=lambda cause: -cause[0])
        named = [problem for ms, problem in causes if ms >= LEAST_SHARE * grown_ms]
        return named[:MOST_CAUSES] or [problem for _, problem in causes[:1]]


def path_to(imports: Sequence[Import], index: int) -> list[int]:
    path = [index]
    while (parent := imports[path[0]].parent_index) is not None:
        path.insert(0, parent)
    return path


def _newly_imported(name: str, modules: int, ms: float) -> str:
    return f"{name} is newly imported ({counted(modules, 'module')}, {duration(ms)})"


def _finding_in(report: Report, module: str, grown_ms: float) -> Finding | None:
    """The finding in that module whose size is nearest to its growth."""
    findings = [
        each
        for each in (*report.findings, *report.main.minor_findings)
        if each.module == module
        and each.ms >= grown_ms / 2
        and kind_named(each.kind).explains_max_ms
        and each.kind != "heavy-import"
    ]
    return min(findings, key=lambda each: abs(each.ms - grown_ms), default=None)
