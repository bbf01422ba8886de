"""Masks what is private in a report. Every format is then made from the masked report."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from urllib.parse import quote, quote_plus

from importdiag.model.recording import Recording
from importdiag.model.report import Report
from importdiag.sharing import commands
from importdiag.sharing import secret_patterns as patterns
from importdiag.sharing.arguments import ArgumentMasker
from importdiag.sharing.names import Identity, Names, local_identity
from importdiag.sharing.secret_patterns import MASK, any_of
from importdiag.sharing.texts import Texts

SHORTEST_SECRET = 5
# Masked after a name such as `--max-tokens`, but not wherever else they occur.
ORDINARY_VALUE = re.compile(rf"(?i)false|\d{{1,6}}|{MASK}")
ORDINARY_WORDS = re.compile(r"[A-Za-z][a-z]{0,11}(?:[ -][a-z]{1,12})*")
CODE_OPTION = re.compile(r"-[A-Za-z]{0,4}c")
INLINE_CODE = re.compile(rf"(?s)( {CODE_OPTION.pattern} | -c(?=[^ ]*[ (]*['\"]|import |from ))(.*)")
PATH_CALL = re.compile(
    r"(?:open|\w*stat|\w*access|readlink|execve|chdir|connect|mkdir|unlink)\w*\("
)
QUOTED = re.compile(r'"(?:[^"\\]|\\.)*(?:"|\\?$)')
# Messages that the interpreter or the loader wrote, which say what is missing.
LOADER_MESSAGE = re.compile(
    r"No module named '[\w.]+'|cannot import name '\w+' from '[\w.]+'"
    r"|\S+: (?:cannot open shared object file|undefined symbol: \w+|version `[\w.]+' not found)"
)


class Redaction:
    """Masks one report and, before that, any recording that it is made from."""

    def __init__(self, keeps_arguments: bool = False, pid: int | None = None) -> None:
        """`pid` is a running target, which may have ended by the time that its report is masked."""
        self._keeps_arguments, self._identity = keeps_arguments, local_identity(pid)
        self._maskers: list[ArgumentMasker] = []

    def mask_recording(self, recording: Recording) -> None:
        if not self._keeps_arguments:
            self._maskers.append(commands.mask_recording(recording))

    def mask_report(self, report: Report, identity: Identity | None = None) -> dict[str, int]:
        """Changes the report itself, and gives how many different things of each kind it masked."""
        if not (self._keeps_arguments or self._maskers):
            self._maskers.append(commands.mask_report(report))
        redactor = _Redactor(report, identity or self._identity, self._maskers)
        redactor.mask()
        return {kind: len(things) for kind, things in sorted(redactor.masked.items()) if things}


def masking_summary(masked: Mapping[str, int] | None) -> str:
    if masked is None:
        return "Not redacted: it may hold names, paths and secrets."
    listed = ", ".join(f"{kind} ({count:,})" for kind, count in masked.items())
    return f"Masked: {listed}." if listed else "Redacted, though nothing needed masking."


class _Redactor:
    def __init__(
        self, report: Report, identity: Identity, maskers: Sequence[ArgumentMasker]
    ) -> None:
        self.masked: dict[str, set[str]] = defaultdict(set)
        self._report = report
        hidden = {value for masker in maskers for value in masker.hidden}
        self.masked["arguments"] = hidden.union(*(masker.pieces_of_code for masker in maskers))
        named = (secret for masker in maskers for secret in masker.secrets)
        self._secrets = _spelled([*_known_secrets(report, identity.variables), *named])
        self._mask_typed_fields()

        self._texts = Texts(report)
        self._all = self._texts.all() | set(map(_name_in_row, report.importtime_log))
        everything = "\0".join(self._all)
        # Few of them are anywhere, and each one that is left slows every search.
        present = {secret for secret in self._secrets if secret in everything}
        self._secret = re.compile(any_of(present))
        elsewhere = {
            it for it in _spelled([*hidden, *map(os.path.normpath, hidden)]) if it in everything
        }
        elsewhere -= _names_of_code(report, elsewhere)
        self._argument = re.compile(_as_a_value(elsewhere))
        self._cut_short = {
            *self._secrets,
            *(it for it in hidden if not ORDINARY_WORDS.fullmatch(it)),
        }
        self._names = Names(report, identity, self._all)
        signs = {*present, *elsewhere, *self._names.signs}
        self._sign = re.compile(any_of({sign.lower() for sign in signs}))

    def _mask_typed_fields(self) -> None:
        report, syscalls = self._report, self._report.syscalls
        if target := report.target:
            code = target.code and self._code(target.code)
            report.target = replace(target, code=code, command=self._command(target.command))
        for process in report.processes:
            process.command = self._command(process.command)
        for group in (*syscalls.by_module, *syscalls.by_library) if syscalls else ():
            for call in group.slowest:
                call.text = self._without_buffers(call.text)
        # The error of a crash is the signal's own description, which holds nothing private.
        if report.error and report.status != "crashed":
            report.error.message = self._message(report.error.message)
        for experiment in report.experiments:
            if experiment.error:
                raised = f"{experiment.error_type}: " if experiment.error_type else ""
                experiment.error = raised + self._message(experiment.error)

    def mask(self) -> None:
        masked = {text: self._text(text) for text in self._all if self._may_change(text)}
        self._texts.replace(masked)
        log = self._report.importtime_log
        for position, row in enumerate(log):
            if (name := _name_in_row(row)) in masked:
                log[position] = row.removesuffix(name) + masked[name]

    def _may_change(self, text: str) -> bool:
        """A quick test, which spares most names of modules and files all the others."""
        return bool(patterns.MAY_HOLD_A_SECRET.search(text) or self._sign.search(text.lower()))

    def _mask(self, kind: str, thing: str, mask: str = MASK) -> str:
        if thing.strip("'\"") != mask:
            self.masked[kind].add(thing)
        return mask

    def _message(self, message: str) -> str:
        known = LOADER_MESSAGE.search(message[:2000])
        return known[0] if known else message and self._mask("error messages", message)

    def _code(self, code: str) -> str:
        def literal(match: re.Match[str]) -> str:
            return f"{match[1] or '# '}{self._mask('strings in code', match[0])}{match[1] or ''}"

        return patterns.LITERAL.sub(literal, code)

    def _command(self, words: list[str]) -> list[str]:
        masked = []
        short_options = {patterns.SHORT_OPTIONS.get(os.path.basename(each)) for each in words[:2]}
        for before, word in pairwise(["", *words]):
            is_value = patterns.is_secret_option(before) and not word.startswith("--")
            if is_value or before in short_options or word in self._secrets:
                word = self._mask("secret values", word)
            is_code = CODE_OPTION.fullmatch(before) or word.startswith("-c")
            masked.append(self._code(word) if is_code else word)
        return masked

    def _without_buffers(self, call: str) -> str:
        """Of a call's strings, only a path is kept."""
        path = QUOTED.search(call) if PATH_CALL.match(call) else None
        kept = path.end() if path else 0

        def buffer(match: re.Match[str]) -> str:
            return match[0] if match[0] == '""' else f'"{self._mask("buffers", match[0])}"'

        return call[:kept] + QUOTED.sub(buffer, call[kept:])

    def _text(self, text: str) -> str:
        text = self._secret.sub(lambda match: self._mask("secret values", match[0]), text)
        text = self._argument.sub(MASK, text)
        if patterns.MAY_HOLD_A_SECRET.search(text):
            text = self._without_secrets(text)
        return self._names.masked_in(text, self._mask)

    def _without_secrets(self, text: str) -> str:
        if "…" in text:
            *cut, last = text.split("…")
            text = "…".join([*map(self._without_cut_secret, cut), last])
        text = INLINE_CODE.sub(lambda match: match[1] + self._code(match[2]), text)
        for kind, pattern in patterns.patterns_for(text):
            for match in reversed(list(pattern.finditer(text))):
                start, end = match.span("secret")
                mark = match["secret"][0] if match["secret"].startswith(("'", '"')) else ""
                text = f"{text[:start]}{mark}{self._mask(kind, match['secret'])}{mark}{text[end:]}"

        def token(match: re.Match[str]) -> str:
            return self._mask("tokens", match[0]) if patterns.looks_random(match[0]) else match[0]

        return patterns.LONG_WORD.sub(token, patterns.BASE64.sub(token, text))

    def _without_cut_secret(self, text: str) -> str:
        """A title may end in the first part of a secret or a name."""
        begun = [each for each in (*self._cut_short, *self._names.masks) if each[:4] in text]
        for size in range(min(len(text), 500), 3, -1):
            if any(each.startswith(text[-size:]) for each in begun):
                return text[:-size] + MASK
        return text


def _name_in_row(row: str) -> str:
    return row.rpartition("|")[2].lstrip()


def _spelled(secrets: Iterable[str]) -> set[str]:
    spellings = {spelling for secret in secrets for spelling in _spellings(secret)}
    return {
        it for it in spellings if len(it) >= SHORTEST_SECRET and not ORDINARY_VALUE.fullmatch(it)
    }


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


def _as_a_value(values: set[str]) -> str:
    """An ordinary word may be one of our own, so it counts only in a path, a host or a name."""
    ordinary = set(filter(ORDINARY_WORDS.fullmatch, values))
    return "|".join(
        [
            any_of(values - ordinary, r"(?<![^\W_])", r"(?![^\W_])"),
            any_of(ordinary, r"(?<=[^\s(`a-zA-Z])(?<!--)", r"(?![^\W_])"),
            any_of(ordinary, r"(?<!\w)", r"(?=:\d|/)"),
            any_of(ordinary, "^", "$"),
        ]
    )


def _spellings(secret: str) -> set[str]:
    """As it is, in a title, in a URL, and in a quoted string."""
    data = secret.encode("utf-8", "replace")
    in_urls = (quote(data), quote(data, safe=""), quote_plus(data))
    return {secret, " ".join(secret.split()), *in_urls, re.sub(r'["\\]', r"\\\g<0>", secret)}


def _known_secrets(report: Report, variables: Mapping[str, str]) -> Iterator[str]:
    """Values that are masked wherever else they turn up, such as in a path."""
    for name, value in variables.items():
        # A path to a key is not the key, and a desktop's session is called `ubuntu` or `wayland`.
        is_path = os.path.isabs(value) and os.path.exists(value)
        if patterns.SECRET_NAME.search(name) and not is_path:
            if not re.match("OLDPWD|XDG_|DESKTOP_|GIT_CONFIG_KEY|GDM", name):
                yield value
        elif "://" in value:
            yield from patterns.secrets_in(value)
    for process in report.processes:
        yield from patterns.secret_arguments(process.command)
        for finding in (*process.findings, *process.minor_findings):
            for subject in finding.subjects:
                yield from patterns.secrets_in(subject)
    if report.target:
        yield from patterns.secret_arguments(report.target.command)
        yield from patterns.secrets_in(report.target.code or "")
