"""The real tools go over edits like those that deferring makes."""

import pytest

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
