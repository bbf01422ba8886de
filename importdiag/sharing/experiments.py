"""Masks what the experiments of `whatif` quote: code, output and the values of `--env`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from importdiag.capture.source.parsing import parse
from importdiag.model.report import AS_IT_STANDS, CHECK_FAILS, LOST_LINES, TOOL_SAYS, Report
from importdiag.model.shell import Shell, comment, setting_variable
from importdiag.sharing.arguments import IMPORTED, MODULE, ArgumentMasker
from importdiag.sharing.secret_patterns import MASK
from importdiag.sharing.text_masking import counted_mask, masked_code

# A here-document or, for the shells of Windows, comments.
PATCH = re.compile(
    r"(?m)^(?:.* apply <<'EOF'\n(?P<document>(?s:.*?))(?:^EOF$|\Z)"
    r"|(?:#|rem) Save this with --patch .*(?P<comments>(?:\n(?:#|rem) .*)*))"
)
FILE_HEAD = re.compile(r'(?m)^--- "?a/.*\n(\+\+\+ "?b/.*)\n(?=@@ )')
HUNK_HEAD = re.compile(r"@@ [-+\d, ]+ @@")
NAMES = rf"{IMPORTED}(?:, ?{IMPORTED})*"
# A hunk may begin inside a string, so no line's strings can be told from its code. These have none.
PLAIN_CHANGE = re.compile(
    rf"[-+]\s*(?:(?:lazy )?(?:from (?:\.*{MODULE}|\.+) )?import {NAMES}|_?gc\.[a-z]+\(\)"
    r"|if TYPE_CHECKING:|)\s*"
)
QUOTATION = re.compile(
    rf"(?s)(^{AS_IT_STANDS}(?:{CHECK_FAILS})?|^{LOST_LINES}|: {TOOL_SAYS})(.+?)(?=\.?\Z)"
)
NOT_TO_APPLY = "All but its imports is masked. --patch FILE writes the whole patch."


def mask_experiments(report: Report, masker: ArgumentMasker, things: dict[str, set[str]]) -> None:
    variables = _variables_given(report)
    report.notes = [_without_quotation(note, things) for note in report.notes]
    for experiment in report.experiments:
        experiment.warnings = [_without_quotation(it, things) for it in experiment.warnings]
        experiment.change = without_values(experiment.change, variables, masker)
        text = experiment.apply
        for name, value in variables:
            old, new = (
                setting_variable(name, it, report.shell)
                for it in (value, masker.variable(name, value))
            )
            text = text.replace(old, new)
        pieces, done = [], 0
        for patch in PATCH.finditer(text):
            pieces += [text[done : patch.start()], _masked_patch(patch, report.shell, things)]
            done = patch.end()
        rest = text[done:]
        has_code = report.target and report.target.code
        experiment.apply = "".join([*pieces, _without_code(rest, things) if has_code else rest])


def _without_quotation(text: str, things: dict[str, set[str]]) -> str:
    return QUOTATION.sub(lambda it: it[1] + counted_mask(things, "error messages", it[2]), text)


def without_values(title: str, variables: Iterable[tuple[str, str]], masker: ArgumentMasker) -> str:
    for name, value in _longest_first(variables):
        title = title.replace(f"{name}={value}", f"{name}={masker.variable(name, value)}")
    return title


def _longest_first(variables: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """One value may be the start of another."""
    return sorted(variables, key=lambda pair: -len(pair[1]))


def _variables_given(report: Report) -> list[tuple[str, str]]:
    """A saved report has them only in its titles. Those that a finding suggests are our own."""
    findings = [*report.findings, *report.main.minor_findings]
    suggested = {f"{name}={value}" for it in findings for name, value in it.switches.items()}
    settings = (it.change[4:] for it in report.experiments if re.match(r"set \w+=", it.change))
    given = (it for it in settings if not suggested.issuperset(it.split(" ")))
    return _longest_first(setting.partition("=")[::2] for setting in given)


def _masked_patch(patch: re.Match[str], shell: Shell, things: dict[str, set[str]]) -> str:
    """As comments, since it no longer applies."""
    text = patch["document"] or re.sub(r"(?m)^(?:#|rem) ", "", patch["comments"] or "")
    _, *files = FILE_HEAD.split(text)
    rows = [NOT_TO_APPLY]
    for head, hunks in zip(files[::2], files[1::2], strict=True):
        rows += [head, *_changed_rows(hunks, things)]
    return "\n".join(comment(row.rstrip(), shell) for row in rows)


def _changed_rows(hunks: str, things: dict[str, set[str]]) -> Iterator[str]:
    for row in hunks.split("\n"):
        code = row.partition("#")[0]
        is_plain = HUNK_HEAD.fullmatch(row) or PLAIN_CHANGE.fullmatch(code)
        if row.strip() and not (is_plain and code == row):
            counted_mask(things, "lines of source", row)
        if is_plain:
            yield code
        elif row.startswith(("-", "+")):
            yield row[0] + MASK


def _without_code(text: str, things: dict[str, set[str]]) -> str:
    """It is the changed statement itself, or commands of which the last may give it to Python."""
    before, option, code = text.partition(" -c ")
    # A saved report's statement may be for a later Python than this one.
    if parse(text) or re.search(r"(?m)^\w*gc\w*\.disable\(\)$", before):
        return masked_code(text, things)
    return before + option + (code and counted_mask(things, "strings in code", code))
