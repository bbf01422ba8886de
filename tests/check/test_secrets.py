"""Nothing that `check` prints or writes holds a secret, and it still says what to mend."""

import re

import pytest
from budget_project import configure

from importdiag.check.budget import budget_from
from importdiag.check.formats.masking import named_for_lock, public_names
from importdiag.check.lock import LockEntry
from importdiag.check.shell_lines import commands_in

USES_SECRETS = """
import os, subprocess, sys
os.environ["VAULT_TOKEN"] = "madeup-own"
subprocess.run(["true", "madeup-argument"])
os.system("true madeup-in-a-line; X=madeup-value uname > /dev/null")
for word in ("madeup-own", os.environ["API_KEY"]):
    for number in range(600):
        os.makedirs(f"cache/{word}/{number}", exist_ok=True)
    list(os.walk(f"cache/{word}"))
"""
FAILS_WHEN_TIMED = """
import os
if "IMPORTDIAG_JOURNAL" not in os.environ:
    raise KeyError("madeup-last-line")
"""


def published(stage, *words):
    stage.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "out.summary"}
    formats = ("--json", "out.json", "--junit", "out.xml", "--markdown", "out.md")
    result = stage.tool("check", "-v", "--python", stage.python, *formats, *words)
    files = [*stage.folder.glob("out.*"), *stage.folder.glob("*.lock")]
    return result.code, "\n".join([result.out, result.err, *(it.read_text() for it in files)])


def test_arguments_and_variables_are_masked_everywhere(stage):
    stage.write("app.py", USES_SECRETS)
    stage.env["API_KEY"] = "madeup-given"
    target = ("--", "python", "app.py", "madeup-word")
    code, text = published(stage, "--update", "--forbid-findings", "subprocess,fs-walk", *target)
    assert code == 1 and "madeup" not in text
    for kept in ("true REDACTED", "::error file=app.py,line=", '"uname"', '"cache/REDACTED"'):
        assert kept in text
    code, text = published(stage, *target)
    assert code == 0 and "nothing new" in text

    # An earlier release wrote them as they were.
    lock = stage.folder / "importdiag.lock"
    as_it_was = re.sub(r"REDACTED #\w+", "madeup-word", lock.read_text())
    lock.write_text(as_it_was.replace("REDACTED", "madeup-given"))
    result = stage.tool("check", "--python", stage.python, *target)
    assert result.code == 0 and "nothing new" in result.out and "madeup" not in result.out


def test_of_a_failure_only_the_class_and_the_place_are_kept(stage):
    stage.write("boom.py", "raise ValueError('madeup-message')")
    stage.write("later.py", FAILS_WHEN_TIMED)
    configure(
        stage,
        "code = \"import boom; go('madeup-string')\"\nmax_modules = 900",
        'module = "later"\nmax_ms = 60000',
    )
    code, text = published(stage)
    assert code == 3 and "madeup" not in text
    assert "ValueError: REDACTED (while importing boom, at boom.py:1)" in text
    assert "failed in a timed run: KeyError: REDACTED (exit code 1)" in text


def test_budgets_that_differ_only_in_a_secret_are_told_apart():
    first, second = (budget_from({"command": ["tool", word]}) for word in ("one", "two"))
    plain, named = budget_from({"module": "app"}), budget_from({"name": "cli", "code": "f('x')"})
    names = public_names([first, second, plain, named])
    assert names == ["tool REDACTED", "tool REDACTED #2", "app", "cli"]
    locked = named_for_lock(first, [], is_updated=True).name
    lock = [LockEntry(locked, "3.12", "linux")]
    assert [named_for_lock(it, lock, False).name for it in (first, second)] == [locked, "tool two"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["env", "PASSWORD=open sesame", "psql"], ["psql"]),
        (["sh", "-c", 'psql "$1"', "_", "open;sesame"], ["psql $1"]),
        (["sh", "-c", "case 1 in 1) a;; open|sesame) b;; esac; c"], ["case 1 in 1", "a", "b", "c"]),
        (["sh", "-c", "PASSWORD=sesame"], ["sh -c PASSWORD"]),
    ],
)
def test_no_part_of_an_argument_is_locked_as_a_program(words, expected):
    assert commands_in(" ".join(words), words, is_shell_line=False) == expected
