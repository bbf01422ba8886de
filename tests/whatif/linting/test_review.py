"""The real tools go over edits like those that deferring makes."""

import sys
from pathlib import Path

import pytest

from importdiag.whatif.linting import light_copy
from importdiag.whatif.runs import Stopped

pytestmark = pytest.mark.live

ORIGINAL = """\
import json
import os
import sys


def load(text: str) -> object:
    return json.loads(text), os.sep, sys.argv
"""
MOVED = """\
import sys


def load(text: str) -> object:
    import os
    import json
    return json.loads(text), os.sep, sys.argv
"""
TIDY = MOVED.replace("import os\n    import json\n", "import json\n    import os\n\n")


def ruff(*rules, more=""):
    return f"[tool.ruff]\n{more}\n[tool.ruff.lint]\nselect = {list(rules)}\n"


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_all_the_tools_agree_on_an_edit_and_write_nothing_of_the_users(desk):
    settings = ruff("F", "PLC0415", more="fix = true") + "[tool.isort]\n[tool.black]\n[tool.mypy]\n"
    desk.write({"pyproject.toml": settings, ".flake8": "[flake8]\n", "pkg/a.py": ORIGINAL})
    before = files_in(desk.root)
    expected = TIDY.replace("json\n", "json  # noqa: PLC0415\n")
    assert desk.review(MOVED) == (expected.replace("os\n", "os  # noqa: PLC0415\n"), None)
    assert desk.reviewer.checked_by() == ["ruff", "isort", "black", "flake8", "mypy"]
    assert desk.reviewer.notes() == []
    assert files_in(desk.root) == before


@pytest.mark.parametrize("settings", [ruff("I"), "[tool.isort]\n[tool.black]\n"])
def test_what_was_untidy_before_stays_so(desk, settings):
    def untidy(text):
        return text + "\n\ndef other( a ):\n    import re, abc\n    return re,abc\n"

    desk.write({"pyproject.toml": settings + "[tool.ruff.format]\n" * ("ruff" in settings)})
    desk.write({"pkg/a.py": untidy(ORIGINAL)})
    assert desk.review(untidy(MOVED)) == (untidy(TIDY), None)


def test_an_edit_among_unsorted_imports_is_kept_as_it_was(desk):
    original = "import sys\nimport os\nimport abc\nimport json\n"
    desk.write({"pyproject.toml": ruff("I"), "pkg/a.py": original})
    edited = original.replace("import abc", "import zlib")
    assert desk.review(edited) == (edited, None)


def test_a_sorter_may_not_lift_imports_above_the_list_that_makes_them_lazy(desk):
    desk.write({".isort.cfg": "[settings]\nfloat_to_top = true\n", "pkg/a.py": "import json\n"})
    edited = '__lazy_modules__ = ["json"]\n\nimport json\n'
    assert desk.review(edited) == (edited, "isort would change what the edited pkg/a.py does")


def test_ruffs_formatter_is_used_only_on_a_file_that_it_would_pass(desk):
    desk.write({"pyproject.toml": ruff("F"), "pkg/a.py": "A = 1\n"})
    desk.write({"pkg/b.py": "B = 'b'\nA = 1\n"})
    a, b = (str(desk.root / f"pkg/{name}.py") for name in "ab")
    review = desk.reviewer.review({a: b"A = 1\nC = 'c'\n", b: b"B = 'b'\nA = 1\nC = 'c'\n"})
    assert review == ({a: b'A = 1\nC = "c"\n', b: b"B = 'b'\nA = 1\nC = 'c'\n"}, None)


@pytest.mark.parametrize(
    ("settings", "first_line", "encoding"),
    [
        (ruff("I") + '[tool.ruff.format]\nline-ending = "lf"\n', "# é\n", "utf-8-sig"),
        ("[tool.isort]\n", "# coding: latin-1\n# é\n", "latin-1"),
    ],
)
def test_line_ends_and_the_encoding_survive(desk, settings, first_line, encoding):
    def saved(text):
        return (first_line + text).replace("\n", "\r\n").encode(encoding)

    desk.write({"pyproject.toml": settings, "pkg/a.py": saved(ORIGINAL)})
    assert desk.review(saved(MOVED.replace("json\n", "json\n\n"))) == (saved(TIDY), None)


def test_only_the_import_that_moved_gets_a_noqa_and_fix_true_fixes_nothing_else(desk):
    old = "\n\ndef old():\n    import abc\n\n    return f'text'\n"
    settings = ruff("F", "E402", "PLC0415", "RUF100", "ICN", more="fix = true")
    original = "print()\nimport numpy  # noqa: E402, ICN001 (why)\n\n\ndef new():\n"
    desk.write({"pyproject.toml": settings, "pkg/a.py": f"{original}    return numpy\n{old}"})
    edited = (
        "print()\n\n\ndef new():\n    import numpy  # noqa: %s (why)\n\n    return numpy\n" + old
    )
    assert desk.review(edited % "E402, ICN001") == (edited % "ICN001, PLC0415", None)


@pytest.mark.parametrize("settings", [ruff("I", "PLC0415"), ruff("PLC0415") + "[tool.black]\n"])
def test_a_noqa_that_makes_an_import_wrap_is_there_once(desk, settings):
    statement = "from some_package.with_a_long_name.and_a_module import first_name, other"
    function = "def use():\n{}    return first_name, other\n"
    original = f"{statement}\n\n\n{function.format('')}"
    desk.write({"pyproject.toml": settings, "pkg/a.py": original})
    text, complaint = desk.review(function.format(f"    {statement}\n\n"))
    assert (text.count("noqa"), complaint) == (1, None), text


def test_a_generated_getattr_is_fixed_or_silenced_and_its_imports_stay(desk):
    desk.write({"pyproject.toml": ruff("F", "EM", "UP"), "pkg/a.py": "from os import sep as sep\n"})
    edited = """\
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os import sep{}
else:

    def __getattr__(name):
        raise {}(f"no {{name}}"){}
"""
    mended = edited.format("  # noqa: F401", "OSError", "  # noqa: EM102")
    assert desk.review(edited.format("", "IOError", "")) == (mended, None)


@pytest.mark.parametrize(
    ("added", "said"),
    [
        ("def __getattr__(name):\n    return lost\n", "2: Undefined name `lost` [F821]"),
        ("def f():\n    def os(): ...\n\n    import os\n\n    return os\n", "4: Redefinition"),
        ("def other():\n    print()\n", "2: `print` found [T201]"),
    ],
)
def test_a_fault_or_what_is_no_part_of_deferring_is_not_silenced(desk, added, said):
    desk.write({"pyproject.toml": ruff("F", "T20"), "pkg/a.py": "print(gone)\n"})
    edited = f"{added}\n\nprint(gone)\n"
    text, complaint = desk.review(edited)
    assert text == edited
    assert complaint.startswith(f"ruff has a new complaint: pkg/a.py:{said}")


def test_an_edit_that_does_not_parse_is_a_complaint(desk):
    desk.write({"pyproject.toml": ruff("F"), "pkg/a.py": ""})
    assert desk.review("def (\n") == ("def (\n", "pkg/a.py cannot be parsed after the edit")


def test_mypy_is_judged_by_what_each_edit_adds_in_any_file(desk):
    old = "\n\ndef twice() -> None: ...\ndef twice() -> None: ...\n"
    body = (
        "def one() -> object:\n{}    return absent\n\n\ndef two() -> object:\n{}    return absent\n"
    )
    ignoring = "import absent  # type: ignore[import-not-found]  # why\n"
    original = f"{ignoring}SIZE = 1\n{body.format('', '')}{old}"
    desk.write({"mypy.ini": "[mypy]\nstrict = True\npretty = True\n", "pkg/a.py": original})
    desk.write({"pkg/b.py": "from pkg.a import SIZE\n"})

    edited = (
        f"SIZE = 1\n{body.format('    import absent  # why' + chr(10), '    ' + ignoring)}{old}"
    )
    text, complaint = desk.review(edited)
    assert (text.count("type: ignore"), text.count("  # why"), complaint) == (1, 2, None), text

    # As long as the last, so that only its content tells them apart.
    complaint = desk.review(text.replace("SIZE", "SIDE"))[1]
    assert complaint.startswith('mypy has a new complaint: pkg/b.py:1: Module "pkg.a" has no')


def test_settings_come_from_above_in_a_monorepo_and_from_pre_commit(desk):
    hooks = """
        repos:
          - repo: local
            hooks:
              # - id: mypy
              - id: ruff-check
                args: [--fix, "--extend-select=PLC0415,T20"]
              - id: ruff-format
                args:
                  - --line-length=30
    """
    desk.write({"../.pre-commit-config.yaml": hooks, "../ruff.toml": 'extend = "common/base.toml"'})
    desk.write({"../common/base.toml": 'lint.select = []\nformat.quote-style = "single"'})
    desk.write({"pkg/a.py": "def f():\n    pass\n"})
    text, complaint = desk.review(
        'def f():\n    import os\n    return ["aaaaaaaaaa", "bbbbbbbbbb"]\n'
    )
    wrapped = "[\n        'aaaaaaaaaa',\n        'bbbbbbbbbb',\n    ]"
    expected = f"def f():\n    import os  # noqa: PLC0415\n\n    return {wrapped}\n"
    assert (text, complaint, desk.reviewer.tools) == (expected, None, ["ruff"])


def test_a_tool_that_is_missing_or_cannot_run_gets_a_note(desk, bare_python):
    desk.python, desk.environment = bare_python, {"PATH": ""}
    desk.write({"pyproject.toml": ruff("NO-SUCH-RULE") + "[tool.mypy]\n", "pkg/a.py": ORIGINAL})
    (desk.root / ".venv/bin").mkdir(parents=True)
    (desk.root / ".venv/bin/ruff").symlink_to(Path(sys.executable).with_name("ruff"))
    assert desk.review(MOVED) == (MOVED, None)
    assert (desk.reviewer.tools, desk.reviewer.checked_by()) == (["ruff"], [])
    missing, broken = desk.reviewer.notes()
    assert "mypy: the project uses it, but it is not installed" in missing
    assert "ruff" in broken and "NO-SUCH-RULE" in broken


def with_plugin(desk, code):
    """mypy runs the code before it checks anything."""
    desk.write({"mypy.ini": "[mypy]\nplugins = plugin.py\n", "pkg/a.py": ORIGINAL})
    desk.write({"plugin.py": f"import os, time\n{code}\n"})


def test_a_plugin_cannot_write_the_users_files(desk):
    mark = desk.root / "mark"
    with_plugin(desk, f"try: open({str(mark)!r}, 'w')\nfinally: raise SystemExit('it ran')")
    desk.review(MOVED)
    assert "it ran" in desk.reviewer.notes()[0]
    assert not mark.exists()


def test_ctrl_c_stops_a_review(desk):
    with_plugin(desk, "time.sleep(60)")
    desk.runs.caught.interrupts.append(0)
    with pytest.raises(Stopped):
        desk.review(MOVED)
    assert desk.runs.report.status == "interrupted"


def test_a_tool_has_a_time_limit(desk, monkeypatch):
    with_plugin(desk, "time.sleep(60)")
    monkeypatch.setattr(light_copy, "LIMIT_S", 0.2)
    assert desk.review(MOVED) == (MOVED, None)
    assert "mypy: it was still running after" in desk.reviewer.notes()[0]


@pytest.mark.parametrize("head", ["", '"""Tools."""\n'])
def test_a_file_that_gets_its_first_code_gets_the_required_imports(desk, head):
    future = "from __future__ import annotations"
    settings = ruff("I") + f'isort.required-imports = ["{future}"]\n'
    desk.write({"pyproject.toml": settings, "pkg/a.py": head})
    code = "from typing import TYPE_CHECKING\n"
    text, complaint = desk.review(head + code)
    assert (text.replace("\n\n", "\n"), complaint) == (f"{head}{future}\n{code}", None)
