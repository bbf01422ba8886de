"""CPU time in a native library that Python code called."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.advice.fix_lines import fix_of
from importdiag.analysis.advice.repetition import repetition_advice
from importdiag.analysis.blame import claim, innermost_own, site_of
from importdiag.analysis.case import Case, Claim, grouped
from importdiag.analysis.file_work import file_work
from importdiag.analysis.pooling import worth_describing
from importdiag.analysis.timeline.slices import MAJORITY, total_ms
from importdiag.model.paths import basename
from importdiag.model.stack import GENERATED_CODE
from importdiag.model.units import share


def find(case: Case) -> Iterator[Claim]:
    work = [each for each in case.with_cause("code", "filesystem") if each.state == "running"]
    by_library = grouped(work, lambda each: next((a.library for a in each.stack.foreign), None))
    machine = case.recording.machine
    for library, slices in worth_describing(case, "native-call", by_library).items():
        site, name = site_of(slices), basename(library)
        by_function = grouped(slices, lambda each: each.stack.foreign[0])
        by_entry = grouped(slices, lambda each: each.stack.foreign[-1])
        its_slices = next(iter(by_entry.values()))
        named = next(filter(None, map(machine.name_of, reversed(site.stack.foreign))), None)
        is_one_call = (
            total_ms(its_slices) > MAJORITY * total_ms(slices) and library != GENERATED_CODE
        )
        called = f"{named} in {name}" if is_one_call and named else f"into {name}"
        modules = grouped(slices, lambda each: (each.stack_owner,))
        is_one_module = total_ms(next(iter(modules.values()))) > MAJORITY * total_ms(slices)
        caller = site.module if site.owner else "the program"
        if work_on_files := file_work(slices):
            called += f", which {work_on_files}"
        result = claim(
            case,
            "native-call",
            slices,
            site,
            subject=library,
            title=f"{caller} calls {called}"
            if is_one_module
            else f"{len(modules)} modules call {called}",
            advice=repetition_advice(case, fix_of(case, slices)),
            evidence=[
                f"{share(total_ms(its), total_ms(slices))} in {machine.symbol(address)}"
                for address, its in list(by_function.items())[:3]
            ],
        )
        in_library = [address for address in site.stack.foreign if address.library == library]
        innermost = innermost_own(case, in_library or list(by_function))
        result.finding.library, result.finding.symbol = library, machine.symbol(innermost)
        if library == GENERATED_CODE:
            result.finding.library = result.finding.symbol = None
        yield result
