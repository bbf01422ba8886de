"""--against and --bisect, on real repositories."""

from pathlib import Path

import pytest
from budget_project import add_package, check, commit, configure, git, site_packages, snapshot
from stage import TOOL

SLOW = "import time\ntime.sleep(0.06)\n"
BUDGET = 'module = "app"\nmax_regression = "10%"'
# A busy machine then takes longer, and still gets an answer.
AGAINST = ("--against", "main", "--max-seconds", "100")
FINDER = """
import sys
from importlib.machinery import PathFinder
class Finder:
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [{folder!r}]) if name == "app" else None
sys.meta_path.insert({position}, Finder)
"""


def install_finder(stage, folder, position):
    Path(site_packages(stage), "finder.py").write_text(
        FINDER.format(folder=str(stage.folder / folder), position=position)
    )
    Path(site_packages(stage), "app.pth").write_text("import finder\n")


@pytest.mark.parametrize("layout", ["flat", "pth", "finder", "installed"])
def test_each_side_imports_its_own_code_and_the_repository_is_untouched(own_stage, layout):
    stage, home = own_stage, {"flat": ".", "finder": "lib/python"}.get(layout, "src")
    stage.write(f"{home}/app/__init__.py", "from . import core")
    stage.write(f"{home}/app/core.py")
    configure(stage, BUDGET)
    commit(stage)
    stage.write(f"{home}/app/core.py", "from . import untracked")
    stage.write(f"{home}/app/untracked.py", SLOW)
    if layout == "pth":
        Path(site_packages(stage), "app.pth").write_text(f"{stage.folder / home}\n")
    elif layout == "finder":
        install_finder(stage, home, 99)
    elif layout == "installed":
        Path(site_packages(stage), "app.py").touch()
    before = snapshot(stage.folder)

    result = check(stage, *AGAINST)
    assert result.code == 1, result.text
    assert "own code: 2 modules at" in result.text and "3 in the working tree" in result.text
    problem = result.rules["max_regression"]["problems"][0]
    assert "app.untracked" in problem["cause"]
    assert (problem["file"], problem["line"]) == (str(stage.folder / home / "app/core.py"), 1)
    assert snapshot(stage.folder) == before


def test_a_script_of_the_repository_is_moved_or_refused(stage):
    script = stage.write("bin/tool", f"#!{stage.python}\nimport app\n")
    wrapper = stage.write("wrapper", f"#!/bin/sh\nexec {script}\n")
    for program in (script, wrapper):
        program.chmod(0o755)
    stage.write("bin/app.py")
    commit(stage)
    script.write_text(script.read_text() + SLOW)
    stage.env["PATH"] += f":{script.parent}"
    assert check(stage, *AGAINST, "--max-regression", "10%", "--", "tool").code == 1
    refused = check(stage, *AGAINST, "--max-regression", "10%", "--", "./wrapper")
    assert refused.code == 2 and "cannot compare" in refused.err


def test_a_package_in_a_folder_of_another_name(own_stage):
    source = own_stage.write("lib/__init__.py")
    site = Path(site_packages(own_stage))
    (site / "finder.py").write_text(
        "import sys, importlib.util as util\n"
        "class Finder:\n"
        " def find_spec(name, *_):\n"
        f"  return util.spec_from_file_location(name, {str(source)!r}) if name == 'app' else None\n"
        "sys.meta_path.append(Finder)"
    )
    (site / "app.pth").write_text("import finder\n")
    configure(own_stage, BUDGET)
    commit(own_stage)
    source.write_text(SLOW)
    result = check(own_stage, *AGAINST)
    assert result.code == 1, result.text
    assert result.rules["max_regression"]["problems"][0]["file"] == str(source)


def test_the_ref_may_import_a_sibling_that_is_no_longer_needed(own_stage):
    own_stage.write("libs/sibling.py", SLOW)
    own_stage.write("app.py", "import sibling")
    Path(site_packages(own_stage), "libs.pth").write_text(f"{own_stage.folder / 'libs'}\n")
    configure(own_stage, BUDGET)
    commit(own_stage)
    own_stage.write("app.py")
    assert check(own_stage, *AGAINST).rules["max_regression"]["verdict"] == "pass"


def test_a_package_installed_from_another_folder_of_the_repository_is_compared(own_stage):
    stage, installed = own_stage, Path(site_packages(own_stage))
    stage.write("app.py", "import core")
    stage.write("a/core.py", "raise SystemExit('a namesake')")
    stage.write("libs/base/lib/core/__init__.py")
    configure(stage, BUDGET)
    commit(stage)
    stage.write("libs/base/lib/core/__init__.py", SLOW)
    stage.write(installed / "core/__init__.py", SLOW)
    stage.write(installed / "base-1.dist-info/top_level.txt", "core")
    url = (stage.folder / "libs/base").as_uri()
    stage.write(installed / "base-1.dist-info/direct_url.json", f'{{"url": "{url}"}}')
    result = check(stage, *AGAINST)
    assert result.code == 1 and "own code: 2 modules at" in result.text


def test_both_sides_have_bytecode_and_ignored_files(stage):
    stage.env["PYTHONDONTWRITEBYTECODE"] = "1"
    stage.write(".gitignore", "version.py")
    stage.write("version.py")
    is_copy = f"os.getcwd() != {str(stage.folder)!r}"
    source = f"import os, version\nassert os.path.exists(__spec__.cached) == ({is_copy})\n"
    stage.write("app.py", source + SLOW)
    configure(stage, f"{BUDGET}\nmax_ms = 60000")
    commit(stage)
    stage.write("app.py", source)
    result = check(stage, *AGAINST)
    assert [rule["verdict"] for rule in result.rules.values()] == ["pass", "pass"]
    assert "Both sides use the working tree's version.py" in result.text


def test_a_script_is_compared_too(stage):
    stage.write("tool.py")
    commit(stage)
    stage.write("tool.py", SLOW)
    result = check(stage, *AGAINST, "--max-regression", "10%", "--", "python", "tool.py")
    assert result.code == 1, result.text
    assert "tool.py:2" in result.text


def test_a_module_that_m_runs_is_compared_too(stage):
    stage.write("tool.py")
    commit(stage)
    stage.write("tool.py", SLOW)
    result = check(stage, "--max-regression", "10%", *AGAINST, "--", "python", "-m", "tool")
    assert result.code == 1 and "own code: 1 module at" in result.text


def test_a_hook_that_defeats_the_copies_is_an_error(own_stage):
    own_stage.write("src/app.py")
    configure(own_stage, BUDGET)
    commit(own_stage)
    install_finder(own_stage, "src", 0)
    result = check(own_stage, *AGAINST)
    assert result.code == 2 and f"imported app from {own_stage.folder}/src/app.py" in result.err


def test_a_module_that_the_ref_lacks_is_not_compared_with_itself(own_stage):
    commit(own_stage)
    own_stage.write("src/app.py")
    Path(site_packages(own_stage), "app.pth").write_text(f"{own_stage.folder / 'src'}\n")
    result = check(own_stage, "app", "--max-regression", "10%", *AGAINST)
    assert (result.code, result.rules["max_regression"]["verdict"]) == (2, "unchecked")
    assert "no module app" in result.text


def test_a_broken_ref_is_no_baseline(stage):
    stage.write("app.py", "raise KeyError")
    commit(stage)
    stage.write("app.py")
    result = check(stage, "app", "--max-regression", "10%", *AGAINST)
    assert (result.code, result.rules["max_regression"]["verdict"]) == (2, "unchecked")
    assert "KeyError" in result.text


def test_what_cannot_be_compared_is_refused(stage):
    def complaint(*words):
        result = check(stage, "json", *words)
        assert result.code == 2 and result.err.count("\n") == 1
        return result.err

    allowance = ("--max-regression", "10%")
    stage.env["GIT_CEILING_DIRECTORIES"] = str(stage.folder.parent)
    assert "needs a git repository" in complaint(*allowance, *AGAINST)
    commit(stage)
    assert "did you mean 'main'?" in complaint(*allowance, "--against", "mian")
    assert "imports nothing from" in complaint(*allowance, *AGAINST)
    assert "needs --against" in complaint(*allowance)
    assert "needs max_regression" in complaint("--max-ms", "5", *AGAINST)


def test_a_shallow_clone_is_told_to_fetch(stage):
    stage.write("app.py")
    commit(stage)
    commit(stage)
    git(stage, "clone", "-q", "--depth", "1", stage.folder.as_uri(), "../clone")
    stage.folder = stage.folder.parent / "clone"
    result = check(stage, "app", "--max-regression", "10%", "--against", "HEAD^")
    assert result.code == 2 and "shallow" in result.err and "did you mean" not in result.err


def test_bisect_finds_the_slow_commit_past_one_that_is_broken(stage):
    commits = []
    for source in ("", "broken(", "", SLOW.replace("06", "15"), SLOW.replace("06", "16")):
        stage.write("app.py", source)
        commits.append(commit(stage))
    git(stage, "bisect", "start", commits[-1], commits[0])
    git(stage, "checkout", "-q", commits[1])
    words = ("--python", stage.python, "app", "--max-ms", "50", "--max-seconds", "100")
    output = git(stage, "bisect", "run", *TOOL, "check", "--bisect", *words)
    assert f"{commits[3]} is the first bad commit" in output
    assert f"git bisect skip {commits[1]}" in git(stage, "bisect", "log")


def test_bisect_skips_a_commit_without_budgets(stage):
    stage.write("pyproject.toml")
    assert check(stage, "--bisect").code == 125


def test_bisect_skips_a_commit_from_before_the_budget_or_the_command(stage):
    configure(stage, 'module = "json"\nmax_modules = 500')
    assert check(stage, "--bisect", "--only", "cli").code == 125
    assert check(stage, "--bisect", "--forbid", "json", "--", "./tool").code == 125
    assert check(stage, "--bisect", "json", "--forbid-findings", "netwrok").code == 2


@pytest.mark.parametrize("baseline", ["lock", "ref"])
def test_a_failure_opens_with_what_changed_and_gives_its_chain_once(stage, baseline):
    stage.write("app/__init__.py", "import unittest\nfrom . import plots")
    stage.write("app/plots.py")
    stage.write("other.py")
    add_package(stage, "chart")
    modules = check(stage, "app", "--max-modules", "900").rules["max_modules"]["measured"]
    app = f'module = "app"\nmax_modules = {modules}\nforbid = ["chart"]'
    configure(stage, app, 'module = "other"\nmax_regression = "900%"')
    commit(stage) if baseline == "ref" else check(stage, "--update")
    stage.write("app/plots.py", "import chart")
    result = check(stage, "--markdown", "c.md", *(AGAINST if baseline == "ref" else ()))
    first = "new package: chart" if baseline == "lock" else "chart is newly imported (1 module"
    assert result.code == 1 and result.out.splitlines()[2].strip().startswith(first)
    for text in (result.out, (stage.folder / "c.md").read_text()):
        assert text.count("imports app.plots") == 1 and "unittest" not in text
