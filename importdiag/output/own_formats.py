"""Each kind of file that importdiag writes, and how to know one from any release."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import IO, NamedTuple

from importdiag.output.ci_commands import inert_json, inert_markup, inert_text

# In bytes. A long command line can come before the sign that we look for.
HEAD = 2**20
BUNDLE_MEMBERS = {"summary.md", "report.html", "report.json", "importtime.log", "syscalls.txt"}
# `git apply` and `patch` pass over what follows the last hunk.
PATCH_MARK = "# Written by importdiag whatif.\n"
DURATION = r"(?:-?[\d.]+ m?s|\d+m \d\ds|time unknown)"
JSON_TEXT = r'"(?:[^"\\]|\\.)*"'


class OwnFormat(NamedTuple):
    noun: str
    recognises: Callable[[IO[bytes]], bool]
    # How its text is kept from being read as a command to a CI system.
    inert: Callable[[str], str] = str


def _text_of(head: bytes) -> str:
    """A shell of Windows saves what is redirected as UTF-16, and git may change its line ends."""
    return head.decode(json.detect_encoding(head), "replace").replace("\r\n", "\n")


def _beginning_with(pattern: str) -> Callable[[IO[bytes]], bool]:
    return lambda file: bool(re.match(pattern, _text_of(file.read(HEAD))))


def _json_beginning_with(*tokens: str) -> Callable[[IO[bytes]], bool]:
    """A formatter may have indented it since."""
    return _beginning_with(r"\s*".join(["", r"\{", *tokens]))


def _is_recording(file: IO[bytes]) -> bool:
    import gzip
    import zlib

    try:
        head = gzip.GzipFile(fileobj=file).read(100)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        file.seek(0)
        head = file.read(100)
    return bool(re.match(rb'\s*\{\s*"importdiag_recording":', head))


def _is_bundle(file: IO[bytes]) -> bool:
    import zipfile

    try:
        return set(zipfile.ZipFile(file).namelist()) == BUNDLE_MEMBERS
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False


def _is_patch(file: IO[bytes]) -> bool:
    text = _text_of(file.read(16 * HEAD))
    return text.endswith(f"\n{PATCH_MARK}") or _is_patch_without_mark(text)


def _is_patch_without_mark(text: str) -> bool:
    """As version 0.1 wrote it: only Python files, none of the dates, `diff` lines or names of
    functions that git and diff add, and a change to the imports of every file."""
    before, *files = re.split(r'(?m)^--- "?a/(.*\.pyw?"?)\n\+\+\+ "?b/\1\n(?=@@)', text)
    hunks = r"(?:@@ [-+\d, ]+ @@\n|[-+ \\].*\n)+"
    changed_import = r"(?m)^[-+]\s*(?:(?:lazy )?(?:from \S+ )?import |__lazy_modules__)"
    is_ours = (re.fullmatch(hunks, it) and re.search(changed_import, it) for it in files[1::2])
    return bool(files) and not before and all(is_ours)


def _is_configuration(file: IO[bytes]) -> bool:
    """A budget is only appended to it, but some Python is valid TOML too."""
    return file.name.lower().endswith(".toml") or "tool.importdiag" in _text_of(file.read(HEAD))


OWN_FORMATS = {
    "json": OwnFormat(
        "a report",
        _json_beginning_with(
            '"schema":', r"\d+,", '"status":', r'"\w+",', '"wall_ms":', r"[^,]+,", '"ledger":'
        ),
        inert_json,
    ),
    "html": OwnFormat(
        "a page",
        _beginning_with(r"<!doctype html>\n(?:<.*\n){,9}<title>[^<]* · importdiag</title>"),
        inert_markup,
    ),
    "markdown": OwnFormat(
        "a summary",
        _beginning_with(
            rf"### (?:`.*`)?: (?:watched for )?{DURATION}(?: to start, {DURATION} to exit)?"
            r"(?:, [a-z ]+)?\n\n"
        ),
        inert_text,
    ),
    "trace": OwnFormat(
        "a timeline",
        _beginning_with(
            r'\{"traceEvents":\[\{"ph":"M","pid":\d+,"name":"process_name","args":\{"name":'
            rf'{JSON_TEXT}\}}\}}(?:,\{{"ph":"M","pid":\d+,|\],"displayTimeUnit":"ms")'
        ),
        inert_json,
    ),
    "speedscope": OwnFormat(
        "a profile",
        _json_beginning_with(
            r'"\$schema":',
            f"{JSON_TEXT},",
            '"name":',
            f"{JSON_TEXT},",
            '"exporter":',
            '"importdiag@',
        ),
        inert_json,
    ),
    "recording": OwnFormat("a recording", _is_recording),
    "bundle": OwnFormat("a bundle", _is_bundle),
    "patch": OwnFormat("a patch", _is_patch),
    "check json": OwnFormat(
        "a result of check",
        _json_beginning_with('"verdict":', r'"\w+",', '"budgets":', r"\[", r"\{", '"name":'),
        inert_json,
    ),
    "check markdown": OwnFormat(
        "a summary of check",
        _beginning_with(r"\n?### Import time, [\d,]+ budgets?: .*\n\n\| Budget \| Rule \|"),
        inert_text,
    ),
    "check junit": OwnFormat(
        "a JUnit file",
        _beginning_with(r'<\?xml [^>]*>\s*<testsuites [^>]*name="importdiag"'),
        inert_markup,
    ),
    "diff json": OwnFormat(
        "a comparison",
        _json_beginning_with('"verdict":', '"(?:slower|faster|noise)",', '"total":', r"\{"),
        inert_json,
    ),
    "diff markdown": OwnFormat(
        "a comparison",
        _beginning_with(
            rf"### (?:Slower|Faster|Within noise|Not comparable): .*{DURATION} → {DURATION}.*\)\n"
        ),
        inert_text,
    ),
    "kit json": OwnFormat(
        "a result of kit", _json_beginning_with('"kit":', r"\d+,", '"status":'), inert_json
    ),
    # The reader of locks goes on to refuse one that has any key which is not ours.
    "lock": OwnFormat("a lock", _beginning_with(r"(?ms).*^(?:format *= *\d|\[\[locked\]\])")),
    "configuration": OwnFormat("a file of budgets", _is_configuration),
}
