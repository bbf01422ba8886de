"""Recognises secrets by their form, or by the name that they are given."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

MASK = "REDACTED"
# A short word counts only on its own: `--key` and `DB_PASS`, but not `monkey` or `bypass`.
SECRET_WORD = (
    r"(?:token(?!iz)|secret|passw(?:or)?d|passphrase|credential|cookie"
    r"|(?:api|access|private|auth|licen[sc]e|app|master|signing|encryption)-?key"
    r"|authorization|signature|(?:ssh|db|pg|key|store|user)pass|pass(?:in|out)(?![a-z])"
    r"|(?<![a-z])(?:key|pass|pw|auth|pat|dsn|sig|session|webhook|jwt|creds?|bearer)(?![a-z])"
    r"|(?-i:(?<=[a-z])(?:Key|Pass|Pw|Auth)(?![a-z])))"
)
SECRET_NAME = re.compile(SECRET_WORD + "|.pwd", re.I)
# An argument such as `my-secret-42`: not a file, an option or a module.
SELF_DESCRIBED = re.compile(rf"(?=.*\d)(?=.*{SECRET_WORD})\w[\w-]{{7,200}}", re.I)
NAME = rf"(?:{SECRET_WORD}|(?<=[\w;-])pwd)[\w.-]{{0,40}}"
VALUE = r"""(?P<secret>"[^"]*"?|'[^']*'?|[^\s`'"]+)"""
SCHEME = r"(?:bearer|basic|token) +"
# A child's command is known only as a line, so a value with spaces runs to the next option or URL.
PHRASE = r"""(?P<secret>(?!-)[^\s`'"](?:(?! -| \w+://)[^\n`'"]){0,2000})"""
KEY_LIKE = r"(?P<secret>(?=[a-z+/]*\d|(?-i:[a-z+/]*[A-Z]))[a-z\d+/=]{16,})(?![\w.])"
LITERAL = re.compile(r"""(?s)('''|\"\"\"|'|")(?:\\.|(?!\1)[^\\])*(?:\1|\\?$)|#[^\n]*""")
SHORT_OPTIONS = {
    **dict.fromkeys(
        ("mysql", "mysqldump", "mariadb", "mongo", "mongosh", "sshpass", "login"), "-p"
    ),
    "redis-cli": "-a",
    "curl": "-u",
}
KNOWN_TOKEN = (
    r"(?<![A-Za-z0-9])(?P<secret>(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk-|[sr]k_live_|AIza"
    r"|pypi-Ag)[\w-]{8,}|(?:hf|npm)_[A-Za-z0-9]{20,}|A[KS]IA[A-Z0-9]{12,}|eyJ[\w-]{8,}[\w.-]*"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY[\s\S]*)"
)
TOKEN_START = (
    "gh[pousr]_|github_pat_|glpat-|xox|sk-|k_live_|AIza|pypi-Ag|hf_|npm_|A[KS]IA|eyJ|-BEGIN"
)
URL_CREDENTIALS, EMAIL_ADDRESSES, VALUES = "URL credentials", "e-mail addresses", "secret values"
# Every pattern here needs one of these: a sign, a long word, or the start of a known token.
MAY_HOLD_A_SECRET = re.compile(
    rf"[^\w./-]|[A-Za-z0-9]{{16}}|^[A-Za-z0-9][A-Za-z0-9/]{{31}}|hooks[./]|(?:{TOKEN_START})"
)
NAMED = (
    "token|secret|p(?:ass|w|at(?!h))|c(?:red|ookie)|key|auth|dsn|s(?:ig|ession)|webhook|jwt|bearer"
)
# Each row has a kind, what any text that matches holds in lower case, and the pattern. What it
# masks is its group `secret`. Titles cut long commands short, with an ellipsis.
PATTERNS = [
    (
        URL_CREDENTIALS,
        "://",
        r"://(?P<secret>[^\s/:]*:(?!\d+/)\S*(?=@)|[^\s/]*(?=@)|[^\s/]*(?=…))",
    ),
    ("URL queries", "://", r"://[^\s?#]{0,2000}[?#](?P<secret>[^\s`'\"]+)"),
    (URL_CREDENTIALS, "hooks", r"(?:hooks\.slack\.com|/api/webhooks)/(?P<secret>[^\s`'\"]+)"),
    (VALUES, NAMED, rf"(?i){NAME}['\"]?(?: *= *|: +|(?<=['\"]):)(?:{SCHEME})?{VALUE}"),
    (VALUES, NAMED, rf"(?i)(?<![\w-])--?[\w-]{{0,40}}?{NAME} +(?!--)(?:{SCHEME})?{VALUE}"),
    (VALUES, NAMED, rf"(?i)(?:\bbearer +|authorization:(?! )|(?:api-key|token):(?! )){VALUE}"),
    (VALUES, NAMED, rf"(?i)(?:authorization|cookie): *(?:{SCHEME}|(?! |{SCHEME})){PHRASE}"),
    (VALUES, "pass", rf"(?i)(?<![\w-])--?[\w-]{{0,40}}?pass(?:word|phrase) +{PHRASE}"),
    # As in `aws configure set aws_secret_access_key VALUE`.
    (VALUES, NAMED, rf"(?i)[_.]{NAME} +{KEY_LIKE}"),
    (VALUES, "-u", r"(?<!\S)(?:-u|-U|--(?:proxy-)?user)[ =]?(?P<secret>[^\s:]+:[^\s`]+)"),
    (URL_CREDENTIALS, "@", r"(?<![^\s=`'\"])[\w.-]{1,64}:(?P<secret>[^\s/@]{1,200})@"),
    *(
        (VALUES, program, rf"\b{program}\b.{{0,200}}? {option} ?{VALUE}")
        for program, option in SHORT_OPTIONS.items()
    ),
    # As in `echo VALUE | docker login --password-stdin`.
    (
        VALUES,
        r"\|",
        rf"\b(?:echo(?: -n)?|printf(?: %s)?) +{VALUE}(?= *\|.{{0,200}}(?:{SECRET_WORD}|sudo))",
    ),
    ("tokens", r"\d:", r"(?<![\w:])(?:bot)?\d{6,12}:(?P<secret>[\w-]{30,})"),
    ("tokens", TOKEN_START.lower(), KNOWN_TOKEN),
    (EMAIL_ADDRESSES, "@", r"(?<![\w.+-])(?P<secret>[\w.+-]{1,64})@[\w-]+(?:\.[A-Za-z]\w+)+"),
]
_SIGNS = {sign: re.compile(sign) for _, sign, _ in PATTERNS}
LONG_WORD = re.compile(r"(?<![A-Za-z0-9+])(?<!_)[A-Za-z0-9+]{16,}|(?<=_)(?!Z)[A-Za-z0-9+]{20,}")
# A slash would split this into words that are each too short to tell.
BASE64 = re.compile(r"(?<![^\s=:`'\"])[A-Za-z0-9+][A-Za-z0-9+/]{31,}={0,2}(?![\w./-])")
# In a key, the kind of character changes at least this often. A long one may lack one kind.
LONGEST_RANDOM_RUN, LONG_KEY = 3, 24
HEXADECIMAL = re.compile(r"[0-9a-fA-F]{32,}")


def any_of(words: Collection[str], before: str = "", after: str = "") -> str:
    options = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return f"{before}(?:{options or '(?!)'}){after}"


def looks_random(word: str) -> bool:
    """A name changes between letters and digits, or between cases, far less often than a key."""
    if HEXADECIMAL.fullmatch(word):
        return True
    word = word.replace("/", "")
    kinds = [0 if each.isdigit() else 1 if each.islower() else 2 for each in word]
    changes = sum(
        first != second and (first, second) != (2, 1) for first, second in pairwise(kinds)
    )
    has_every_kind = set(kinds) == {0, 1, 2}
    return changes >= len(word) / LONGEST_RANDOM_RUN and (has_every_kind or len(word) >= LONG_KEY)


def patterns_for(text: str) -> Iterator[tuple[str, re.Pattern[str]]]:
    """Those that could match. Most are slow, to compile and to try, and are never needed."""
    in_lower_case = text.lower()
    signs = {sign for sign, pattern in _SIGNS.items() if pattern.search(in_lower_case)}
    return ((kind, re.compile(pattern)) for kind, sign, pattern in PATTERNS if sign in signs)


def secrets_in(text: str) -> Iterator[str]:
    for kind, pattern in patterns_for(text):
        for match in pattern.finditer(text):
            secret = match["secret"].strip("'\"")
            if kind == URL_CREDENTIALS:
                yield secret.rpartition(":")[2]
            elif kind != EMAIL_ADDRESSES:
                yield secret


def secret_arguments(command: Sequence[str]) -> Iterator[str]:
    """Whole arguments, which may hold spaces that the patterns would stop at."""
    for before, word in pairwise(["", *command]):
        name, equals, value = word.partition("=")
        if equals and " " not in name and SECRET_NAME.search(name):
            yield value
        elif (is_secret_option(before) and word[:2] != "--") or SELF_DESCRIBED.fullmatch(word):
            yield word
    yield from secrets_in(" ".join(command))


def is_secret_option(word: str) -> bool:
    return word.startswith("-") and "=" not in word and bool(SECRET_NAME.search(word))
