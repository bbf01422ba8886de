"""The rules that count, and so give the same answer on a busy machine as on an idle one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from importdiag.analysis.gaps import ALL_IMPORTS, MAIN_IMPORTS
from importdiag.capture.host.distributions import files_of, metadata_in, normal_name
from importdiag.check.blind_spots import gap_that_hides, why_unseen
from importdiag.check.budget import Budget
from importdiag.check.problems import Explainer, programs_imports
from importdiag.check.programs import programs_of
from importdiag.check.result import Problem, RuleResult
from importdiag.model.imports import programs_mb
from importdiag.model.kinds import SHOWN_FROM, Kind, kind_named
from importdiag.model.paths import below_site_packages, with_slashes
from importdiag.model.report import Finding, Process, Report
from importdiag.model.units import counted


def check_exact_rules(
    budget: Budget, report: Report, explainer: Explainer, run_modules: Sequence[str] = ()
) -> Iterator[RuleResult]:
    if budget.max_modules is not None:
        yield _max_modules(budget.max_modules, report, explainer)
    if budget.max_memory_mb is not None:
        yield _max_memory(budget.max_memory_mb, report, explainer)
    if budget.forbid:
        yield _forbid(budget.forbid, report, explainer, run_modules)
    if budget.forbid_findings:
        yield _forbid_findings(budget.forbid_findings, report, explainer)


def findings_of_any_length(report: Report) -> Iterator[Finding]:
    """What a site hook does is the installation's doing, so only the hook itself is given."""
    yield from (each for each in report.findings if kind_named(each.kind).scope == "all-processes")
    for process in report.processes:
        early = {row.name for row in process.imports if row.at_start_up}
        for finding in (*process.findings, *process.minor_findings):
            if finding.kind == "site-hook" or finding.module not in early:
                yield finding


def _max_modules(limit: int, report: Report, explainer: Explainer) -> RuleResult:
    count = len(programs_imports(report.main))
    summary = f"{counted(count, 'module')}, limit {limit:,}"
    result = RuleResult("max_modules", "pass", summary, limit=limit, measured=count)
    return _judged(
        result, report, explainer.largest_packages(report.main) if count > limit else None
    )


def _max_memory(limit: float, report: Report, explainer: Explainer) -> RuleResult:
    process = max(programs_of(report), key=lambda it: programs_mb(it.imports) or 0)
    if (mb := programs_mb(process.imports)) is None:
        summary = "the memory of imports could not be read: that needs Linux's /proc/self/statm"
        return RuleResult("max_memory_mb", "unchecked", summary, limit=limit)
    summary = f"{mb:,.1f} MB, limit {limit:,g} MB"
    result = RuleResult("max_memory_mb", "pass", summary, limit=limit, measured=mb)
    return _judged(result, report, explainer.largest_in_memory(process) if mb > limit else None)


def _judged(result: RuleResult, report: Report, why_broken: list[Problem] | None) -> RuleResult:
    """For a limit on one process's imports."""
    programs = len(programs_of(report))
    if programs > 1:
        result.summary += f"; the largest of {programs} Pythons"
    if children := len(report.processes) - programs:
        result.summary += f"; not counting {counted(children, 'child Python')}"
    if why_broken is not None:
        result.verdict, result.problems = "fail", why_broken
    elif reason := gap_that_hides(report, MAIN_IMPORTS):
        result.verdict, result.summary = "unchecked", f"{result.summary}, but {reason}"
    return result


def _forbid(
    patterns: Sequence[str], report: Report, explainer: Explainer, run_modules: Sequence[str]
) -> RuleResult:
    problems = {}
    for process in report.processes:
        by_file = _files_of_distributions(patterns, process)
        for index, row in enumerate(process.imports):
            # A package that raised has run all the same. One that is not installed has not.
            if row.error and not row.origin:
                continue
            file = with_slashes(below_site_packages(row.origin or "") or "")
            owner = by_file.get(file) or by_file.get(file.partition("/")[0])
            name = _forbidden_part(row.name, patterns) or owner
            if name and name not in problems:
                where = " by a child process" * (
                    process is not report.main and bool(process.parent_pid)
                )
                cause = f"{name} is imported{f' as {row.name}' * (name == owner)}{where}"
                problem = explainer.of_import(cause, process.imports, index)
                if row.at_start_up:
                    problem.module = None
                    problem.cause += ", before the program starts"
                    problem.advice = "A .pth file or sitecustomize imports it: make that lazy."
                problems[name] = problem
    for name in filter(None, (_forbidden_part(it, patterns) for it in run_modules)):
        problems.setdefault(name, Problem(f"{name} is run with -m", ""))
    if problems:
        more = f" and {len(problems) - 5} more" if len(problems) > 5 else ""
        summary = f"imports {', '.join(list(problems)[:5])}{more}"
        return RuleResult("forbid", "fail", summary, list(problems.values()))
    if reason := gap_that_hides(report, ALL_IMPORTS):
        return RuleResult("forbid", "unchecked", f"none seen, but {reason}")
    return RuleResult("forbid", "pass", f"does not import {', '.join(patterns)}")


def _forbidden_part(module: str, patterns: Sequence[str]) -> str | None:
    """The outermost package of a module that matches."""
    parts = module.split(".")
    packages = (".".join(parts[:count]) for count in range(1, len(parts) + 1))
    globs = [each.lower().replace("-", "_") for each in patterns]
    return next((it for it in packages if any(fnmatchcase(it.lower(), at) for at in globs)), None)


def _files_of_distributions(patterns: Sequence[str], process: Process) -> dict[str, str]:
    """A pattern may name a distribution, as PyYAML does. One that is also a package of that
    distribution means just that package: `setuptools` is not its site hook."""
    named, files = {normal_name(it): it for it in patterns}, {}
    for name, _, metadata in metadata_in(process.search_path):
        listed = files_of(metadata) if name in named else []
        if listed and not any(normal_name(re.split("[/.]", it)[0]) == name for it in listed):
            files.update(dict.fromkeys(listed, named[name]))
    return files


def _forbid_findings(kinds: Sequence[str], report: Report, explainer: Explainer) -> RuleResult:
    rule = "forbid_findings"
    if found := [each for each in findings_of_any_length(report) if each.kind in kinds]:
        summary = f"found {', '.join(dict.fromkeys(each.kind for each in found))}"
        return RuleResult(rule, "fail", summary, [explainer.of_finding(each) for each in found])
    if reasons := {kind: reason for kind in kinds if (reason := why_unseen(report, kind))}:
        why = "; ".join(dict.fromkeys(reasons.values()))
        summary = f"none seen, but {', '.join(reasons)} cannot be ruled out: {why}"
        return RuleResult(rule, "unchecked", summary)
    summary = f"no {', '.join(kinds)}"
    if timed := [kind for kind in kinds if _needs_time_to_be_seen(kind_named(kind))]:
        summary += f"; {', '.join(timed)} would be sure to show only from {SHOWN_FROM} of the run"
    return RuleResult(rule, "pass", summary)


def _needs_time_to_be_seen(kind: Kind) -> bool:
    return not kind.at_any_duration and kind.scope != "stuck"
