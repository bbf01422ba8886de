"""Masks one text at a time: the secrets and arguments that are known, and what looks secret."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from urllib.parse import quote, quote_plus

from importdiag.sharing import secret_patterns as patterns
from importdiag.sharing.failures import without_last_words
from importdiag.sharing.names import Names
from importdiag.sharing.secret_patterns import MASK, any_of

SHORTEST_SECRET = 5
# Masked after a name such as `--max-tokens`, but not wherever else they occur.
ORDINARY_VALUE = re.compile(rf"(?i)false|\d{{1,6}}|{MASK}")
ORDINARY_WORDS = re.compile(r"[A-Za-z][a-z]{0,11}(?:[ -][a-z]{1,12})*")
CODE_OPTION = re.compile(r"-[A-Za-z]{0,4}c")
INLINE_CODE = re.compile(rf"(?s)( {CODE_OPTION.pattern} | -c(?=[^ ]*[ (]*['\"]|import |from ))(.*)")


class TextMasker:
    def __init__(
        self,
        secrets: set[str],
        arguments: set[str],
        cut_short: Collection[str] = (),
        names: Names | None = None,
    ) -> None:
        """`secrets` are masked anywhere, and `arguments` where they stand as a value. Of
        `cut_short`, the first part is masked where a text was cut."""
        self.things: dict[str, set[str]] = defaultdict(set)
        self._secret = re.compile(any_of(secrets))
        self._argument = re.compile(_as_a_value(arguments))
        self._cut_short, self._names = [*cut_short, *(names.masks if names else ())], names
        signs = {*secrets, *arguments, *(names.signs if names else ())}
        self._sign = re.compile(any_of({sign.lower() for sign in signs}))

    def masked(self, text: str) -> str:
        # A quick test, which spares most names of modules and files all the others.
        if not (patterns.MAY_HOLD_A_SECRET.search(text) or self._sign.search(text.lower())):
            return text
        text = self.without_known(text)
        if patterns.MAY_HOLD_A_SECRET.search(text):
            text = self._without_secrets(text)
        return self._names.masked_in(text, self._mask) if self._names else text

    def without_known(self, text: str) -> str:
        """For a sentence of our own, whose words the patterns could take for an assignment."""
        text = without_last_words(text)
        text = self._secret.sub(lambda match: self._mask("secret values", match[0]), text)
        return self._argument.sub(MASK, text)

    def _mask(self, kind: str, thing: str, mask: str = MASK) -> str:
        return counted_mask(self.things, kind, thing, mask)

    def _without_secrets(self, text: str) -> str:
        if "…" in text:
            *cut, last = text.split("…")
            text = "…".join([*map(self._without_cut_secret, cut), last])
        text = INLINE_CODE.sub(lambda match: match[1] + masked_code(match[2], self.things), text)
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
        begun = [each for each in self._cut_short if each[:4] in text]
        for size in range(min(len(text), 500), 3, -1):
            if any(each.startswith(text[-size:]) for each in begun):
                return text[:-size] + MASK
        return text


def counted_mask(things: dict[str, set[str]], kind: str, thing: str, mask: str = MASK) -> str:
    """Adds the thing to those of its kind that were masked."""
    if thing.strip("'\"") != mask:
        things[kind].add(thing)
    return mask


def masked_code(code: str, things: dict[str, set[str]]) -> str:
    def literal(match: re.Match[str]) -> str:
        mask = counted_mask(things, "strings in code", match[0])
        return f"{match[1] or '# '}{mask}{match[1] or ''}"

    return patterns.LITERAL.sub(literal, code)


def spelled(secrets: Iterable[str]) -> set[str]:
    spellings = {spelling for secret in secrets for spelling in _spellings(secret)}
    return {
        it for it in spellings if len(it) >= SHORTEST_SECRET and not ORDINARY_VALUE.fullmatch(it)
    }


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
    """As it is, in a title, in a URL, as a host's name, and in a quoted string."""
    data = secret.encode("utf-8", "replace")
    in_urls = (quote(data), quote(data, safe=""), quote_plus(data))
    quoted = re.sub(r'["\\]', r"\\\g<0>", secret)
    return {secret, " ".join(secret.split()), *in_urls, secret.lower(), quoted}
