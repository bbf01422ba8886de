"""Masks what is private in a report. Every format is then made from the masked report."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

from importdiag.model.paths import basename, with_folder
from importdiag.model.recording import Recording
from importdiag.model.report import CHECK_FAILS, VERIFY_FAILS, Report, Workload
from importdiag.model.target import Settings, Target
from importdiag.sharing import commands, experiments
from importdiag.sharing import secret_patterns as patterns
from importdiag.sharing.arguments import ArgumentMasker
from importdiag.sharing.failures import masked_message
from importdiag.sharing.names import Identity, Names, local_identity
from importdiag.sharing.opened_paths import mask_opened_paths, opened_paths
from importdiag.sharing.text_masking import (
    CODE_OPTION,
    ORDINARY_WORDS,
    TextMasker,
    counted_mask,
    masked_code,
    spelled,
)
from importdiag.sharing.texts import Texts

PATH_CALL = re.compile(
    r"(?:open|\w*stat|\w*access|readlink|execve|chdir|connect|mkdir|unlink)\w*\("
)
QUOTED = re.compile(r'"(?:[^"\\]|\\.)*(?:"|\\?$)')
WHOSE_FAILURE = re.compile(f"{VERIFY_FAILS}|{CHECK_FAILS}|--also ")
RANK_LABEL = re.compile(r"(?:rank|default)?\d{1,6}")
# Linux keeps this much of a thread's name.
LONGEST_THREAD_NAME = 15


class Redaction:
    """Masks one report and, before that, any recording that it is made from."""

    def __init__(self, keeps_arguments: bool = False, pid: int | None = None) -> None:
        """`pid` is a running target, which may have ended by the time that its report is masked."""
        self._keeps_arguments, self._identity = keeps_arguments, local_identity(pid)
        self._maskers: list[ArgumentMasker] = []
        # For what the user gave us, as opposed to what a run was seen to do.
        self._given = ArgumentMasker()
        self._variables: set[tuple[str, str]] = set()
        # By kind, what has been masked.
        self._things: dict[str, set[str]] = defaultdict(set)

    def asking_for_variables(self, settings: Settings) -> Settings:
        """Only a run that will be masked tells of its variables, so no other writes them down."""
        return replace(settings, environment={**settings.environment, "IMPORTDIAG_VARIABLES": "1"})

    def note_variables(self, recording: Recording) -> None:
        self._variables.update(pair for it in recording.processes for pair in it.variables)

    def mask_recording(self, recording: Recording) -> None:
        self.note_variables(recording)
        if not self._keeps_arguments:
            self._maskers.append(commands.mask_recording(recording))
        mask_opened_paths(recording, self.masker_for(opened_paths(recording)))

    def masked_target(self, target: Target) -> Target:
        self._given.secrets.update(patterns.secrets_in(target.code or ""))
        code = target.code and masked_code(target.code, self._things)
        return replace(target, code=code, command=self._given.command(target.command))

    def masked_line(self, line: str) -> str:
        """Of a shell."""
        return self._given.shell_line(line)

    def masked_title(self, title: str, variables: Iterable[tuple[str, str]]) -> str:
        """Of an experiment that may set those."""
        return experiments.without_values(title, variables, self._given)

    def mask_error(self, report: Report) -> None:
        # The error of a crash is the signal's own description, which holds nothing private.
        if report.error and report.status != "crashed":
            report.error.message = self._message(report.error.message)

    def mask_report(self, report: Report, identity: Identity | None = None) -> dict[str, int]:
        """Changes the report itself, and gives how many different things of each kind it masked."""
        self._identity = identity or self._identity
        experiments.mask_experiments(report, self._given, self._things)
        for workload in () if self._keeps_arguments else _workloads_of(report):
            workload.command = self._given.command(workload.command)
        if report.until_ok:
            self._given.secrets.update(patterns.secrets_in(report.until_ok))
            self._given.secrets.update(patterns.secret_arguments(report.until_ok.split()))
        if report.until_ok and not self._keeps_arguments:
            report.until_ok = self.masked_line(report.until_ok)
        if not (self._keeps_arguments or self._maskers):
            self._maskers.append(commands.mask_report(report))
        secrets = self._secrets(report)
        self._mask_typed_fields(report, secrets)

        texts, log = Texts(report), report.importtime_log
        every = texts.all() | set(map(_name_in_row, log))
        names, maskers = Names(report, self._identity, every), [self._given, *self._maskers]
        masker = _text_masker(secrets, maskers, report, every, names)
        masked = {text: masker.masked(text) for text in every}
        for finding in commands.findings_in(report):
            # Advice names only the end of a path, which does not match the argument that it was.
            for path in finding.data_files:
                for named in (with_folder, basename):
                    advice = masked[finding.advice]
                    masked[finding.advice] = advice.replace(named(path), named(masked[path]))
        texts.replace(masked)
        for position, row in enumerate(log):
            name = _name_in_row(row)
            log[position] = row.removesuffix(name) + masked[name]

        things = self._things
        things["arguments"].update(*(it.hidden | it.pieces_of_code for it in maskers))
        for kind, found in masker.things.items():
            things[kind] |= found
        return {kind: len(found) for kind, found in sorted(things.items()) if found}

    def secret_masker(self, report: Report | None = None, with_given: bool = True) -> TextMasker:
        """It leaves names, home folders and children's arguments, so a text is masked alike on
        every machine. `with_given` adds the arguments of `masked_target`."""
        return _text_masker(self._secrets(report), [self._given] * with_given, None, None)

    def masker_for(self, texts: Collection[str], report: Report | None = None) -> TextMasker:
        """For what is said about a run, or its report. It leaves only names and home folders."""
        return _text_masker(self._secrets(report), [self._given, *self._maskers], report, texts)

    def _secrets(self, report: Report | None) -> set[str]:
        """Values that are masked wherever else they turn up, such as in a path."""
        variables = [*self._identity.variables.items(), *self._variables]
        named = (secret for masker in (self._given, *self._maskers) for secret in masker.secrets)
        secrets = spelled([*_secrets_among(variables), *named])
        if report:
            secrets |= spelled(_secrets_in_commands(report))
            secrets |= spelled(_ends_of_thread_names(report, secrets))
        return secrets

    def _mask_typed_fields(self, report: Report, secrets: set[str]) -> None:
        syscalls = report.syscalls
        if target := report.target:
            code = target.code and masked_code(target.code, self._things)
            report.target = replace(
                target, code=code, command=self._command(target.command, secrets)
            )
        for number, process in enumerate(report.processes, 1):
            process.command = self._command(process.command, secrets)
            if process.label and not RANK_LABEL.fullmatch(process.label):
                # Nothing tells which of its words name a host or a user.
                self._things["log labels"].add(process.label)
                process.role, process.label = "main" if number == 1 else f"process {number}", None
        for workload in _workloads_of(report):
            workload.command = self._command(workload.command, secrets)
        for group in (*syscalls.by_module, *syscalls.by_library) if syscalls else ():
            for call in group.slowest:
                call.text = self._without_buffers(call.text)
        self.mask_error(report)
        for experiment in report.experiments:
            if experiment.error:
                lead = match[0] if (match := WHOSE_FAILURE.match(experiment.error)) else ""
                raised = f"{experiment.error_type}: " if experiment.error_type else ""
                experiment.error = lead + raised + self._message(experiment.error)

    def _message(self, message: str) -> str:
        masked = masked_message(message)
        if masked == patterns.MASK:
            counted_mask(self._things, "error messages", message)
        return masked

    def _command(self, words: list[str], secrets: set[str]) -> list[str]:
        masked = []
        short_options = {patterns.SHORT_OPTIONS.get(os.path.basename(each)) for each in words[:2]}
        for before, word in pairwise(["", *words]):
            is_value = patterns.is_secret_option(before) and not word.startswith("--")
            if is_value or before in short_options or word in secrets:
                word = counted_mask(self._things, "secret values", word)
            is_code = CODE_OPTION.fullmatch(before) or word.startswith("-c")
            masked.append(masked_code(word, self._things) if is_code else word)
        return masked

    def _without_buffers(self, call: str) -> str:
        """Of a call's strings, only a path is kept."""
        path = QUOTED.search(call) if PATH_CALL.match(call) else None
        kept = path.end() if path else 0

        def buffer(match: re.Match[str]) -> str:
            if match[0] == '""':
                return match[0]
            return f'"{counted_mask(self._things, "buffers", match[0])}"'

        return call[:kept] + QUOTED.sub(buffer, call[kept:])


def masking_summary(masked: Mapping[str, int] | None) -> str:
    if masked is None:
        return "Not redacted: it may hold names, paths and secrets."
    listed = ", ".join(f"{kind} ({count:,})" for kind, count in masked.items())
    return f"Masked: {listed}." if listed else "Redacted, though nothing needed masking."


def _text_masker(
    secrets: set[str],
    maskers: Iterable[ArgumentMasker],
    report: Report | None,
    texts: Collection[str] | None,
    names: Names | None = None,
) -> TextMasker:
    hidden = {value for masker in maskers for value in masker.hidden}
    cut_short = {*secrets, *(it for it in hidden if not ORDINARY_WORDS.fullmatch(it))}
    elsewhere = spelled([*hidden, *map(os.path.normpath, hidden)])
    if texts is not None:
        # Few of them are anywhere, and each one that is left slows every search.
        everything = "\0".join(texts)
        secrets = {it for it in secrets if it in everything}
        elsewhere = {it for it in elsewhere if it in everything}
    elsewhere -= _names_of_code(report, elsewhere) if report else set()
    return TextMasker(secrets, elsewhere, cut_short, names)


def _name_in_row(row: str) -> str:
    return row.rpartition("|")[2].lstrip()


def _names_of_code(report: Report, values: set[str]) -> set[str]:
    """Those that are part of the name of a module, a source file or a library."""
    if not values:
        return set()
    names = [report.python.path]
    for process in report.processes:
        names += [process.script, *process.search_path, *(it.path for it in process.libraries)]
        names += [text for row in process.imports for text in (row.name, row.origin, row.file)]
    code = "\0".join(filter(None, set(names)))
    return {value for value in values if value in code}


def _secrets_among(variables: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in variables:
        # A path to a key is not the key, and a desktop's session is called `ubuntu` or `wayland`.
        is_path = os.path.isabs(value) and os.path.exists(value)
        if patterns.SECRET_NAME.search(name) and not is_path:
            if not re.match("OLDPWD|XDG_|DESKTOP_|GIT_CONFIG_KEY|GDM", name):
                yield value
        elif "://" in value:
            yield from patterns.secrets_in(value)


def _workloads_of(report: Report) -> list[Workload]:
    return [workload for experiment in report.experiments for workload in experiment.workloads]


def _secrets_in_commands(report: Report) -> Iterator[str]:
    for process in report.processes:
        yield from patterns.secret_arguments(process.command)
        for finding in (*process.findings, *process.minor_findings):
            for subject in finding.subjects:
                yield from patterns.secrets_in(subject)
    for workload in _workloads_of(report):
        yield from patterns.secret_arguments(workload.command)
    if report.target:
        yield from patterns.secret_arguments(report.target.command)
        yield from patterns.secrets_in(report.target.code or "")


def _ends_of_thread_names(report: Report, secrets: set[str]) -> Iterator[str]:
    """Those that are the first part of a secret, as the rest was cut off."""
    for process in report.processes:
        for name in {*process.thread_names.values(), *(it.name for it in process.threads)}:
            ends = (name[at:] for at in range(len(name)) if len(name) == LONGEST_THREAD_NAME)
            yield from (end for end in ends if any(it.startswith(end) for it in secrets))
