"""check --init."""

import pytest
from budget_project import add_package, check, configure
from made_up_runs import MadeUpRun

from importdiag.check.files import budgets_in, read_budgets, read_lock
from importdiag.check.first_budget import _with_budget, limits_with_room

PROJECT = "# Ours.\n[project]\nname   =  'café'  # Odd spaces.\n\n[tool.other]\nx = [1,\n 2]"


def test_the_budget_holds_has_room_and_is_locked(stage):
    path = stage.write("pyproject.toml", PROJECT)
    path.chmod(0o640)
    add_package(stage, "first"), add_package(stage, "second")
    stage.write("app.py", "import colorsys, first, os\nos.system('true')")
    made = check(stage, "--init", "app", "--forbid", "csv")
    assert made.code == 0 and "Added to pyproject.toml" in made.out
    assert path.read_text().startswith(PROJECT) and path.stat().st_mode & 0o777 == 0o640
    (budget,) = read_budgets(path)
    assert (budget.forbid, budget.forbid_findings) == (["csv"], ["fs-walk", "network"])
    assert budget.max_modules >= made.rules["max_modules"]["measured"] + 10
    (locked,) = read_lock(stage.folder / "importdiag.lock")
    assert (locked.packages, locked.children) == (["first"], ["true"])
    assert check(stage).code == 0
    stage.write("app.py", "import second")
    assert check(stage).rules["lock"]["verdict"] == "fail"
    assert "has a budget for that already" in check(stage, "--init", "app").err


def test_the_other_budgets_still_pass_strictly(stage):
    configure(stage, 'module = "csv"\nmax_modules = 500')
    code = 'print("a \\\\ b")\nimport colorsys'
    assert check(stage, "--init", "-c", code, "--max-ms", "60000").code == 0
    assert read_budgets(stage.folder / "pyproject.toml")[1].target.code == code
    assert check(stage).code == 0


@pytest.mark.parametrize(
    ("words", "code"), [(["absent"], 3), (["csv", "--forbid", "csv", "--max-ms", "60000"], 1)]
)
def test_nothing_is_written_for_a_budget_that_does_not_hold(stage, words, code):
    assert check(stage, "--init", *words).code == code
    assert not [*stage.folder.glob("pyproject.toml"), *stage.folder.glob("*.lock")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("text", ["", PROJECT, PROJECT.replace("\n", "\r\n") + "\r\n"])
def test_the_rest_of_the_file_keeps_its_bytes(tmp_path, encoding, text):
    path = tmp_path / "pyproject.toml"
    path.write_bytes(text.encode(encoding))
    data = _with_budget(path, {"module": ["app"], "max_ms": 70.0})
    assert data.startswith(path.read_bytes()) and budgets_in(path, data)[0].max_ms == 70
    if "\r" in text:
        assert "\n" not in data.decode(encoding).replace("\r\n", "")


@pytest.mark.parametrize(
    ("text", "words", "complaint"),
    [
        ("[tool.importdiag]\nbudgets = [{module = 'a'}]", ["csv"], "inline"),
        ("[project", ["csv"], "not valid TOML"),
        ("", [], "--init needs a target"),
    ],
)
def test_what_cannot_be_added_is_refused_before_anything_runs(
    tool, tmp_path, text, words, complaint
):
    (tmp_path / "pyproject.toml").write_text(text)
    result = tool("check", "--init", *words)
    assert result.code == 2 and complaint in result.err
    assert (tmp_path / "pyproject.toml").read_text() == text


@pytest.mark.parametrize(("ms", "limit"), [(0.3, 60), (45, 120), (2400, 6000), (2401, 6100)])
def test_the_limit_on_time_is_a_round_figure_with_room(ms, limit):
    assert limits_with_room(MadeUpRun().analysed().report, ms)["max_ms"] == limit
