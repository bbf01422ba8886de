"""Masks what is private in a report. Every format is then made from the masked report."""

from __future__ import annotations

import dataclasses
import getpass
import os
import platform
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

from importdiag.model.codec import fields_of
from importdiag.model.imports import package_of
from importdiag.model.paths import is_installed, is_standard
from importdiag.model.report import Experiment, Report, SlowCall, TargetError
from importdiag.sharing import secret_patterns as patterns
from importdiag.sharing.secret_patterns import MASK

# Their values are our own words, which a user or a host may happen to be called.
VOCABULARY = (
    "status",
    "side",
    "cause",
    "kind",
    "verdict",
    "source",
    "mechanism",
    "child_kind",
    "role_kind",
    "fix_in",
    "basis",
)
# These name nobody, and masking them would spoil module names and advice.
COMMON_NAMES = ("root", "user", "admin", "app", "python", "test", "ubuntu", "runner", "localhost")
SHORTEST_SECRET, SHORTEST_NAME = 5, 2
USER_MASK = "USER"
HOME = re.compile(
    r"(?:(?<![\w.])/(?:var/|export/)?home|/Users|\b[A-Za-z]:[\\/]+Users)[\\/]+([\w.@-]+)"
)
# Masked after a name such as `--max-tokens`, but not wherever else they occur.
ORDINARY_VALUE = re.compile(rf"(?i)false|\d{{1,6}}|{MASK}")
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


def redact(report: Report, identity: Identity | None = None) -> tuple[Report, dict[str, int]]:
    """A masked copy, and how many different things of each kind were masked."""
    redactor = _Redactor(report, identity or local_identity())
    masked: Report = redactor.copy(report)
    return masked, {kind: len(things) for kind, things in sorted(redactor.masked.items())}


def masking_summary(masked: Mapping[str, int] | None) -> str:
    if masked is None:
        return "Not redacted: it may hold names, paths and secrets."
    listed = ", ".join(f"{kind} ({count:,})" for kind, count in masked.items())
    return f"Masked: {listed}." if listed else "Redacted, though nothing needed masking."


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)
    elif dataclasses.is_dataclass(value):
        yield from _texts_in(fields_of(value))


def _any_of(words: Mapping[str, object] | set[str], before: str = "", after: str = "") -> str:
    options = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return f"{before}(?:{options or '(?!)'}){after}"


class _Redactor:
    def __init__(self, report: Report, identity: Identity) -> None:
        self.masked: dict[str, set[str]] = defaultdict(set)
        # The error of a crash is the signal's own description, which holds nothing private.
        self._has_crashed = report.status == "crashed"
        self._done: dict[str, str] = {}
        self._secrets = {
            secret
            for each in _known_secrets(report, identity.variables)
            for secret in _spellings(each)
            if len(secret) >= SHORTEST_SECRET and not ORDINARY_VALUE.fullmatch(secret)
        }
        self._secret = re.compile(_any_of(self._secrets))
        homes = {home.rstrip("/") for home in identity.homes if len(home) > 1}
        self._home = re.compile(_any_of(homes, r"(?<![\w.])", r"(?![\w-])"))

        # A report from another machine names its user only in its paths.
        users = [user for text in set(_texts_in(report)) for user in HOME.findall(text)]
        self._names = {user.lower(): USER_MASK for user in (*identity.users, *users)}
        ranks = report.job.ranks if report.job else []
        hosts = dict.fromkeys(filter(None, [report.host, *(rank.host for rank in ranks)]))
        # Numbered, so that the ranks of one host can still be told.
        for number, host in enumerate([*hosts, identity.host], 1):
            for form in (host, host.partition(".")[0]):
                self._names.setdefault(form.lower(), f"HOST{number}" if ranks else "HOST")
        kept = {*COMMON_NAMES, *_public_packages(report)}
        names = {name for name in self._names if len(name) >= SHORTEST_NAME and name not in kept}
        self._name = re.compile(_any_of(names, r"(?<![^\W_])", r"(?![^\W_])"), re.I)

    def copy(self, value: Any, field: str = "") -> Any:
        if isinstance(value, str):
            if field in VOCABULARY:
                return value
            return self._text(self._code(value) if field == "code" else value)
        if isinstance(value, list):
            return self._command(value) if field == "command" else list(map(self.copy, value))
        if isinstance(value, dict):
            return {self.copy(key): self.copy(each) for key, each in value.items()}
        if value is None or isinstance(value, int | float):
            return value
        fields = fields_of(value)
        if isinstance(value, SlowCall):
            fields["text"] = self._without_buffers(value.text)
        elif isinstance(value, TargetError) and not self._has_crashed:
            fields["message"] = self._message(value.message)
        elif isinstance(value, Experiment) and value.error:
            raised = f"{value.error_type}: " if value.error_type else ""
            fields["error"] = raised + self._message(value.error)
        return type(value)(**{name: self.copy(each, name) for name, each in fields.items()})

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
            masked.append(self._text(self._code(word) if is_code else word))
        return masked

    def _without_buffers(self, call: str) -> str:
        """Of a call's strings, only a path is kept."""
        path = QUOTED.search(call) if PATH_CALL.match(call) else None
        kept = path.end() if path else 0

        def buffer(match: re.Match[str]) -> str:
            return match[0] if match[0] == '""' else f'"{self._mask("buffers", match[0])}"'

        return call[:kept] + QUOTED.sub(buffer, call[kept:])

    def _text(self, text: str) -> str:
        if text not in self._done:
            self._done[text] = self._without_names(self._without_secrets(text))
        return self._done[text]

    def _without_secrets(self, text: str) -> str:
        text = self._secret.sub(lambda match: self._mask("secret values", match[0]), text)
        if "…" in text:
            *cut, last = text.split("…")
            text = "…".join([*map(self._without_cut_secret, cut), last])
        text = INLINE_CODE.sub(lambda match: match[1] + self._code(match[2]), text)
        for kind, pattern in patterns.PATTERNS:
            for match in reversed(list(pattern.finditer(text))):
                start, end = match.span("secret")
                mark = match["secret"][0] if match["secret"].startswith(("'", '"')) else ""
                text = f"{text[:start]}{mark}{self._mask(kind, match['secret'])}{mark}{text[end:]}"

        def token(match: re.Match[str]) -> str:
            return self._mask("tokens", match[0]) if patterns.looks_random(match[0]) else match[0]

        return patterns.LONG_WORD.sub(token, patterns.BASE64.sub(token, text))

    def _without_cut_secret(self, text: str) -> str:
        """A title may end in the first part of a secret or a name."""
        for size in range(min(len(text), 500), 3, -1):
            if any(each.startswith(text[-size:]) for each in (*self._secrets, *self._names)):
                return text[:-size] + MASK
        return text

    def _without_names(self, text: str) -> str:
        def name(match: re.Match[str]) -> str:
            mask = self._names.get(match[0].lower(), USER_MASK)
            return self._mask("user names" if mask == USER_MASK else "host names", match[0], mask)

        for home in (self._home, HOME):
            text = home.sub(lambda match: self._mask("home folders", match[0], "~"), text)
        return self._name.sub(name, text)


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
