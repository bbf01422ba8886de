"""Where a magic's options end and its code begins."""

import os
import sys

import pytest

from importdiag.cli.magic.magic_line import options_from
from importdiag.cli.magic.not_python import refuse_what_is_not_python
from importdiag.model.errors import UsageError


@pytest.mark.parametrize(
    "code",
    [
        "import torch; torch.cuda.is_available()",
        "print('a  b', \"it's\", '\\\\', '{x} $x')  # --tree isn't an option here",
        "x = 1 --runs",
        "torch.cuda.init()",
        "pass",
        "-1",
    ],
)
def test_code_stays_as_it_was_typed(code):
    assert options_from(code, None).code == code
    options = options_from(f"--runs 3 --all --until 'a  b' --why=json {code}", None)
    assert (options.code, options.modules, options.tree) == (code, [], False)
    assert (options.runs, options.all, options.until, options.why) == (3, True, "a  b", ["json"])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("torch os.path", {"modules": ["torch", "os.path"], "code": None}),
        ("torch --runs 2 os  # why?", {"modules": ["torch", "os"], "runs": 2, "code": None}),
        ("-c 'import a; b' --tree", {"code": "import a; b", "tree": True}),
        ("--all -- python -c 'a b' --tree", {"command": ["python", "-c", "a b", "--tree"]}),
        ("-- python app.py", {"python": None}),
        ("torch", {"python": sys.executable}),
        ("--python other torch", {"python": "other"}),
        ("--json ~/a --html - torch", {"json": os.path.expanduser("~/a"), "html": "-"}),
        ("--timeout 2", {"modules": [], "code": None, "command": [], "python": None}),
    ],
)
def test_the_command_lines_forms_mean_the_same(line, expected):
    options = vars(options_from(line, None))
    assert {name: options[name] for name in expected} == expected


def test_the_magics_line_is_the_first_of_a_cell():
    assert options_from("--tree", "import a\n").code == "\nimport a\n"
    assert options_from("--tree import a", "import b\n").code == "import a\nimport b\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--rnus 3 import a", "did you mean --runs"),
        ("--runs", "expected one argument"),
        ("--until 'ready import a", "no closing quotation in 'ready"),
        ("-c import a.b()", "quote the code"),
        ("--tree --", "no command follows"),
    ],
)
def test_a_wrong_line_is_refused(line, message):
    with pytest.raises(UsageError, match=message):
        options_from(line, None)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\nimport a\n!pip install b\n", "line 3 is not plain Python"),
        ("\nif a:\n    files = %ls\n", "line 3 is not plain Python"),
        ("import a --runs 3", "--runs must come before the code"),
    ],
)
def test_what_only_a_magic_invites_is_explained(code, message):
    with pytest.raises(UsageError, match=message):
        refuse_what_is_not_python(code)


@pytest.mark.parametrize("code", ["a = '''\n!b\n'''", "a = (1\n% 2)", "print(' --all'", "'\\d'"])
def test_other_code_is_left_to_the_target(code, recwarn):
    refuse_what_is_not_python(code)
    assert not recwarn.list
