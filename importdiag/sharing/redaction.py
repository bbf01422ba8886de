"""Masks what is private in a report. Every format is then made from the masked report."""

from __future__ import annotations

import getpass
import os
import platform
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from importdiag.model.imports import package_of
from importdiag.model.paths import is_installed, is_standard
from importdiag.model.recording import Recording
from importdiag.model.report import Report
from importdiag.sharing import commands
from importdiag.sharing import secret_patterns as patterns
from importdiag.sharing.arguments import ArgumentMasker
from importdiag.sharing.secret_patterns import MASK
from importdiag.sharing.texts import Texts

# These name nobody, and masking them would spoil module names and advice.
COMMON_NAMES = ("root", "user", "admin", "app", "python", "test", "ubuntu", "runner", "localhost")
SHORTEST_SECRET, SHORTEST_NAME = 5, 2
USER_MASK = "USER"
HOME = re.compile(
    r"(?:(?<![\w.])/(?:var/|export/)?home|/Users|\b[A-Za-z]:[\\/]+Users)[\\/]+([\w.@-]+)"
)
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


class Identity(NamedTuple):
    """Who and where the user is."""

    homes: list[str]
    users: list[str]
    host: str
    variables: Mapping[str, str]


def local_identity() -> Identity:
    homes = [os.path.expanduser("~")]
    users = [os.environ.get(name, "") for name in ("USER", "LOGNAME", "USERNAME", "SUDO_USER")]
    with suppress(KeyError, OSError, ImportError):
        users.append(getpass.getuser())
        import pwd

        account = pwd.getpwuid(os.getuid())
        homes.append(account.pw_dir)
        users.append(account.pw_name)
    return Identity([*homes, *map(os.path.realpath, homes)], users, platform.node(), os.environ)


class Redaction:
    """Masks one report and, before that, any recording that it is made from."""

    def __init__(self, keeps_arguments: bool = False) -> None:
        self._keeps_arguments = keeps_arguments
        self._maskers: list[ArgumentMasker] = []

    def mask_recording(self, recording: Recording) -> None:
        if not self._keeps_arguments:
            self._maskers.append(commands.mask_recording(recording))

    def mask_report(self, report: Report, identity: Identity | None = None) -> dict[str, int]:
        """Changes the report itself, and gives how many different things of each kind it masked."""
        if not (self._keeps_arguments or self._maskers):
            self._maskers.append(commands.mask_report(report))
        redactor = _Redactor(report, identity or local_identity(), self._maskers)
        redactor.mask()
        return {kind: len(things) for kind, things in sorted(redactor.masked.items()) if things}


def masking_summary(masked: Mapping[str, int] | None) -> str:
    if masked is None:
        return "Not redacted: it may hold names, paths and secrets."
    listed = ", ".join(f"{kind} ({count:,})" for kind, count in masked.items())
    return f"Masked: {listed}." if listed else "Redacted, though nothing needed masking."


def _any_of(words: Mapping[str, object] | set[str], before: str = "", after: str = "") -> str:
    options = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return f"{before}(?:{options or '(?!)'}){after}"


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
        self._secret = re.compile(_any_of(present))
        elsewhere = {
            it for it in _spelled([*hidden, *map(os.path.normpath, hidden)]) if it in everything
        }
        elsewhere -= _names_of_code(report, elsewhere)
        self._argument = re.compile(_as_a_value(elsewhere))
        self._cut_short = {
            *self._secrets,
            *(it for it in hidden if not ORDINARY_WORDS.fullmatch(it)),
        }
        homes = {home.rstrip("/") for home in identity.homes if len(home) > 1}
        self._home = re.compile(_any_of(homes, r"(?<![\w.])", r"(?![\w-])"))

        # A report from another machine names its user only in its paths.
        users = [
            user
            for text in self._all
            if "home" in text or "Users" in text
            for user in HOME.findall(text)
        ]
        self._names = {user.lower(): USER_MASK for user in (*identity.users, *users)}
        ranks = report.job.ranks if report.job else []
        hosts = dict.fromkeys(filter(None, [report.host, *(rank.host for rank in ranks)]))
        # Numbered, so that the ranks of one host can still be told.
        for number, host in enumerate([*hosts, identity.host], 1):
            for form in (host, host.partition(".")[0]):
                self._names.setdefault(form.lower(), f"HOST{number}" if ranks else "HOST")
        in_lower_case = everything.lower()
        names = {name for name in self._names if name in in_lower_case} - set(COMMON_NAMES)
        names = {name for name in names if len(name) >= SHORTEST_NAME}
        names -= _public_packages(report) if names else set()
        self._name = re.compile(_any_of(names, r"(?<![^\W_])", r"(?![^\W_])"), re.I)

        signs = {*present, *elsewhere, *homes, *names, "home", "users"}
        self._sign = re.compile(_any_of({sign.lower() for sign in signs}))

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
        return self._without_names(text)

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
        begun = [each for each in (*self._cut_short, *self._names) if each[:4] in text]
        for size in range(min(len(text), 500), 3, -1):
            if any(each.startswith(text[-size:]) for each in begun):
                return text[:-size] + MASK
        return text

    def _without_names(self, text: str) -> str:
        def name(match: re.Match[str]) -> str:
            mask = self._names.get(match[0].lower(), USER_MASK)
            return self._mask("user names" if mask == USER_MASK else "host names", match[0], mask)

        for home in (self._home, HOME):
            text = home.sub(lambda match: self._mask("home folders", match[0], "~"), text)
        return self._name.sub(name, text)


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
            _any_of(values - ordinary, r"(?<![^\W_])", r"(?![^\W_])"),
            _any_of(ordinary, r"(?<=[^\s(`a-zA-Z])", r"(?![^\W_])"),
            _any_of(ordinary, r"(?<!\w)", r"(?=:\d|/)"),
            _any_of(ordinary, "^", "$"),
        ]
    )


def _spellings(secret: str) -> set[str]:
    """As it is, in a title, in a URL, and in a quoted string."""
    data = secret.encode("utf-8", "replace")
    in_urls = (quote(data), quote(data, safe=""), quote_plus(data))
    return {secret, " ".join(secret.split()), *in_urls, re.sub(r'["\\]', r"\\\g<0>", secret)}


def _public_packages(report: Report) -> set[str]:
    """A service's account is often named after its package, such as `airflow`."""
    rows = (row for process in report.processes for row in process.imports if row.origin)
    public = (
        row for row in rows if is_installed(row.origin or "") or is_standard(row.origin or "")
    )
    return {package_of(row.name).lower() for row in public}


def _known_secrets(report: Report, variables: Mapping[str, str]) -> Iterator[str]:
    """Values that are masked wherever else they turn up, such as in a path."""
    for name, value in variables.items():
        # A path to a key is not the key, and a desktop's session is called `ubuntu` or `wayland`.
        is_path = value.startswith("/") and os.path.exists(value)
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
