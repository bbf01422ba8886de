"""Finds every command line in a recording or in a report, and has its arguments masked."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from importdiag.analysis.labels.subprocess import A_CHILD, A_FORK
from importdiag.analysis.waits.roles import WIDTH_AS_ROLE, short_command
from importdiag.model.recording import Blocked, ImportSpan, ProcessRecording, Recording
from importdiag.model.report import Finding, Mechanism, Report
from importdiag.model.shell import command_line
from importdiag.sharing.arguments import ArgumentMasker
from importdiag.sharing.texts import Texts

# A command can hold backticks itself, so it runs to the last one.
IN_A_SENTENCE = re.compile(r"(?s)((?:waits for|waiting for|starts) `)(.*)(?=`)")
IN_EVIDENCE = re.compile(r"(?s)^(\d[\d.m ]*s: )(.*)")
FOR_CHILDREN = (Mechanism.CHILDREN, Mechanism.ONE_AFTER_ANOTHER)


def mask_recording(recording: Recording) -> ArgumentMasker:
    """No sentence has been built yet, so none can hold a part of an argument."""
    processes = recording.processes
    firsts = (words[0] for it in processes for words in (it.command, it.first_command) if words)
    imports = {span.name for it in processes for span in it.spans if isinstance(span, ImportSpan)}
    masker = ArgumentMasker(_plain([*firsts, *(it.script for it in processes)]), imports)
    # The watcher saw a child's words only as one line.
    lines: dict[str, str] = {}

    def masked(words: list[str]) -> list[str]:
        kept = masker.command(words)
        lines[" ".join(words)] = " ".join(kept)
        return kept

    recording.target = replace(recording.target, command=masked(recording.target.command))
    for process in processes:
        process.command = masked(process.command)
        process.first_command = masked(process.first_command)
        for call in (call for call in process.calls if call.kind == "spawn"):
            mask = masker.shell_line if call.is_shell_line else masker.joined
            call.words = masked(call.words)
            call.subject = " ".join(call.words) or mask(call.subject)
    for blocked in {each for process in processes for each in _blocked_calls(process)}:
        if blocked.kind == "child" and blocked.subject:
            blocked.subject = lines.get(blocked.subject) or masker.joined(blocked.subject)
    return masker


def _plain(programs: Iterable[str | None]) -> set[str]:
    """A name with spaces may be one that the process made up from its arguments."""
    return {program for program in programs if program and " " not in program}


def _blocked_calls(process: ProcessRecording) -> Iterator[Blocked]:
    seen = {poll.blocked for poll in process.all_polls() if poll.blocked}
    seen |= {thread.blocked for thread in process.threads_at_stop if thread.blocked}
    yield from seen
    yield from (it.blocked for each in seen for it in each.other_threads if it.blocked)


def mask_report(report: Report) -> ArgumentMasker:
    """For a report that comes without its recording. Its sentences are searched for commands."""
    processes = report.processes
    names = (name for it in processes for name in (*it.command[:1], it.script))
    has_option = any("-m" in process.command for process in processes)
    imports = {row.name for it in processes for row in it.imports} if has_option else ()
    masker = ArgumentMasker(_plain(names), imports)
    # Each text that was made from a command, and what takes its place.
    renamed: dict[str, str] = {}
    labels = {A_CHILD, A_FORK}
    for process in processes:
        before, process.command = process.command, masker.command(process.command)
        old, new = (short_command(" ".join(it), WIDTH_AS_ROLE) for it in (before, process.command))
        if old and old in process.role:
            renamed[old] = new
        else:
            labels.update(re.split(r", | #\d+$", process.role))
    if target := report.target:
        report.target = replace(target, command=masker.command(target.command))
        old, new = (
            command_line(it.command[1:], report.shell).removeprefix("& ")
            for it in (target, report.target)
        )
        for experiment in report.experiments if old else ():
            experiment.apply = experiment.apply.replace(old, new)

    @cache
    def command(line: str) -> str:
        return line if line in labels else masker.joined(line)

    def after_lead(match: re.Match[str]) -> str:
        return match[1] + command(match[2])

    def sentence(text: str) -> str:
        text = IN_A_SENTENCE.sub(after_lead, text) if "`" in text else text
        for old in roles:
            text = text.replace(old, renamed[old])
        return text

    for finding in {id(each): each for each in findings_in(report)}.values():
        is_for_children = finding.kind == "subprocess" or finding.mechanism in FOR_CHILDREN
        if is_for_children or IN_A_SENTENCE.search(finding.title):
            finding.subject = finding.subject and command(finding.subject)
            finding.subjects = list(map(command, finding.subjects))
            finding.evidence = [IN_EVIDENCE.sub(after_lead, row) for row in finding.evidence]
    for event in (event for process in processes for event in process.events):
        if "subject" in event.evidence and IN_A_SENTENCE.search(event.name):
            event.evidence["subject"] = command(event.evidence["subject"])
    roles = sorted((old for old in renamed if old != renamed[old]), key=len, reverse=True)
    texts = Texts(report)
    texts.replace({text: sentence(text) for text in texts.all() if " " in text})
    return masker


def findings_in(report: Report) -> Iterator[Finding]:
    yield from report.findings
    yield from report.first_run.findings if report.first_run else ()
    yield from (it.finding for it in (report.job.stragglers if report.job else ()) if it.finding)
    for process in report.processes:
        yield from (*process.findings, *process.minor_findings)
