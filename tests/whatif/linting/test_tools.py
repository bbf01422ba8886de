import sys

import pytest

from importdiag.whatif.linting.tools import Places, configured_tools, settings_folders


def tools_in(folder, places=None):
    return configured_tools([str(folder)], places or Places(sys.executable, [], ""))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("pyproject.toml", '[project]\nname = "blackbird"\ndescription = "Paints it black"', []),
        ("pyproject.toml", '# [tool.mypy]\n[tool.isort]\nprofile = "black"', ["isort"]),
        ("pyproject.toml", '[[tool.mypy.overrides]]\nmodule = "a"', ["mypy"]),
        ("pyproject.toml", 'dev = ["black>=24", "mypy-extensions", "flake8_x"]', ["black"]),
        ("pyproject.toml", "[tool.ruff.format]\n[tool.black]", ["ruff", "black"]),
        ("pyproject.toml", 'docs = ["black"]\n[tool.ruff.format]', ["ruff", "ruff format"]),
        ("pyproject.toml", 'a = ["black"]\n[tool.ruff]\nformat.x = 1', ["ruff", "ruff format"]),
        ("pyproject.toml", 'a = ["isort"]\n[tool.ruff]\nselect = ["I"]', ["ruff", "ruff format"]),
        ("pyproject.toml", 'dev = ["black"]\n[tool.ruff.lint]', ["ruff", "black"]),
        ("pyproject.toml", 'keywords = [\n  "black",\n  "mypy",\n]', []),
        ("setup.cfg", "\ufeff[tool:isort]\r\n[mypy-a.*]\r\n[flake8]", ["isort", "flake8", "mypy"]),
        ("tox.ini", "commands =\n    black --check .\n    python -m mypy a", ["black", "mypy"]),
        (".ruff.toml", "", ["ruff", "ruff format"]),
        (".pre-commit-config.yaml", "- id: black\n  args: ['x]\n- id: blacken-docs", ["black"]),
    ],
)
def test_which_tools_a_project_configures(tmp_path, name, text, expected):
    (tmp_path / name).write_bytes(text.encode())
    assert [tool.name for tool in tools_in(tmp_path)] == expected


def test_the_targets_environment_comes_first_then_the_projects_then_the_path(tmp_path):
    (tmp_path / "mypy.ini").touch()
    programs = [tmp_path / it / "bin/mypy" for it in ("target", ".venv", "elsewhere")]
    for program in programs:
        program.parent.mkdir(parents=True)
        program.touch(0o755)
    python = str(tmp_path / "target/bin/python")
    for program, more in zip(programs, ([], [], ["--python-executable", python]), strict=True):
        (tool,) = tools_in(tmp_path, Places(python, [], str(programs[2].parent)))
        assert tool.command == [str(program), *more]
        program.unlink()


def test_settings_above_the_repository_are_not_the_projects(tmp_path):
    (tmp_path / "repository/.git").mkdir(parents=True)
    folders = [str(tmp_path / it) for it in ("repository/part", "repository")]
    assert settings_folders(folders[0]) == folders
