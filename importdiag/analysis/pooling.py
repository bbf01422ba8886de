"""Joins causes of one kind that are each too small to show, but large together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from importdiag.analysis.advice.fix_lines import fix_of
from importdiag.analysis.case import Case, Claim, Key
from importdiag.analysis.timeline.slices import Slice, total_ms
from importdiag.model.kinds import kind_named
from importdiag.model.units import duration

# The least time, and share of the whole, for a pool. It has no one fix, so it must be larger than
# a single finding; and larger still where it is only what is left of any import.
FOR_A_MECHANISM, FOR_PLAIN_IMPORTS = (50, 0.1), (100, 0.25)
MOST_LISTED, MOST_SUBJECTS = 5, 50


def adds_up(case: Case, kind: str, ms: float) -> bool:
    least_ms, least_share = FOR_PLAIN_IMPORTS if kind_named(kind).is_plain else FOR_A_MECHANISM
    return ms >= max(least_ms, least_share * case.wall_ms)


def worth_describing(
    case: Case, kind: str, groups: Mapping[Key, list[Slice]]
) -> Mapping[Key, list[Slice]]:
    """The groups that will be shown, alone or in a pool. Describing one means finding symbols."""
    large = {key: slices for key, slices in groups.items() if case.is_worth_showing(slices)}
    rest_ms = sum(total_ms(slices) for key, slices in groups.items() if key not in large)
    return groups if adds_up(case, kind, rest_ms) else large


def pooled(case: Case, small: Sequence[Claim]) -> Claim | None:
    """`small` are the claims of one rule."""
    parts = [each for each in small if each.slices]
    whole = _joined(parts) if len(parts) > 1 else None
    return whole if whole and adds_up(case, whole.finding.kind, whole.finding.ms) else None


def joined_by_line(case: Case, claims: Sequence[Claim]) -> tuple[list[Claim], list[Claim]]:
    """A helper that several modules call is one finding. Also gives the parts that were joined."""
    by_line: dict[object, list[Claim]] = defaultdict(list)
    for position, each in enumerate(claims):
        may_join = len(claims) > 1 and kind_named(each.finding.kind).joins_by_line
        fix = fix_of(case, each.slices) if may_join else None
        by_line[fix.spot.place if fix else position].append(each)
    result: list[Claim] = []
    joined_parts: list[Claim] = []
    for parts in by_line.values():
        is_shared = len({each.finding.file for each in parts}) > 1
        whole = _joined(parts) if is_shared else None
        if whole and case.is_worth_showing(whole.slices):
            result.append(whole)
            joined_parts += parts
        else:
            result += parts
    return result, joined_parts


def _joined(claims: Sequence[Claim]) -> Claim:
    """The costliest speaks for the rest."""
    parts = sorted(claims, key=lambda each: -each.finding.ms)
    slices = list(dict.fromkeys(each for part in parts for each in part.slices))
    findings = [part.finding for part in parts]
    subjects = dict.fromkeys(finding.subject for finding in findings if finding.subject)
    modules = len({finding.module for finding in findings})
    whole = replace(
        findings[0],
        ms=round(total_ms(slices), 3),
        title=f"{findings[0].title}, and {len(findings) - 1:,} more like it",
        count=len(findings),
        child_kind=None,
        spread_over=modules if modules > 1 else None,
        subjects=list(subjects)[:MOST_SUBJECTS],
        evidence=[f"{duration(each.ms)}: {each.title}" for each in findings[:MOST_LISTED]],
    )
    return parts[0]._replace(finding=whole, slices=slices)
