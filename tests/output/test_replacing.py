"""An output replaces only an empty file or an earlier one of its format, and never an input."""

import os
import shutil
import subprocess
import zipfile

import pytest
from made_up_reports import full_report, job_report, large_report
from stage import FIXTURES, SAMPLE_RECORDING, TOOL

from importdiag.check.job import RENDERERS
from importdiag.check.result import BudgetResult, CheckResult, RuleResult
from importdiag.cli.report_options import FORMATS
from importdiag.model.errors import UsageError
from importdiag.model.json_forms.report_json import to_json
from importdiag.output.own_formats import OWN_FORMATS, PATCH_MARK
from importdiag.output.replacing import require_harmless

REPORT, BUNDLE = FIXTURES / "reports/schema-1.json", FIXTURES / "reports/bundle-schema-1.zip"
OLD_PATCH = (
    "--- a/app.py\n+++ b/app.py\n@@ -1,2 +1,2 @@\n-import slow\n def f():\n+    import slow\n"
)
USERS_FILES = {
    "app.py": "x = 1\n",
    "__init__.py": "",
    "package.json": '{"name": "site", "version": "1.0.0"}',
    "health.json": '{"schema": 1, "status": "ok"}',
    "viztracer.json": '{"traceEvents":[{"ph":"M","pid":1,"tid":1,"name":"process_name"}]}',
    "py-spy.json": '{"$schema":"x","name":"a","exporter":"py-spy@0.4"}',
    "README.md": "### `importdiag`: how we use it\n\nImport time matters.\n",
    "index.html": "<!doctype html>\n<html>\n<title>On importdiag</title>",
    "pytest.xml": '<?xml version="1.0"?><testsuites name="pytest tests"/>',
    "git.patch": f"diff --git a/app.py b/app.py\nindex 1..2 100644\n{OLD_PATCH}",
    "typed.patch": "--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n",
    "uv.lock": 'version = 1\n[[package]]\nname = "rich"\n',
    "cut.gz": "\x1f\x8b\x08",
}


def may_replace(kind, path):
    try:
        require_harmless({kind: str(path)})
    except UsageError as error:
        assert str(path) in str(error)
        return False
    return True


def kinds_that_replace(path):
    return [kind for kind in OWN_FORMATS if may_replace(kind, path)]


@pytest.mark.parametrize("name", USERS_FILES)
def test_no_output_replaces_a_file_of_the_users(tmp_path, name):
    (tmp_path / name).write_bytes(USERS_FILES[name].encode("latin-1"))
    assert kinds_that_replace(tmp_path / name) == []


def test_any_output_replaces_an_empty_file_and_none_another_zip(tmp_path):
    (tmp_path / "empty").touch()
    assert kinds_that_replace(tmp_path / "empty") == list(OWN_FORMATS)
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("report.json", "{}")
    assert kinds_that_replace(tmp_path / "other.zip") == []


@pytest.mark.parametrize("report", [full_report(), job_report(), large_report(0)])
def test_each_format_replaces_its_own_files_and_no_others(tool, tmp_path, report):
    (tmp_path / "saved").write_text(to_json(report))
    for name in FORMATS:
        assert tool("show", "saved", f"--{name}", name).code == 0
        assert kinds_that_replace(name) == [name]
    for name in ("json", "markdown"):
        assert tool("diff", "saved", REPORT, f"--{name}", f"diff {name}").code == 0
        assert kinds_that_replace(f"diff {name}") == [f"diff {name}"]
    budget = BudgetResult("app", "import app", "pass", [RuleResult("forbid", "pass", "")])
    for kind, render in RENDERERS.items():
        (tmp_path / kind).write_text(render(CheckResult("pass", [budget])))
        assert kinds_that_replace(kind) == [kind]


def test_the_files_of_earlier_releases_are_ours(tmp_path):
    zipfile.ZipFile(BUNDLE).extractall(tmp_path)
    (tmp_path / "old.patch").write_text(OLD_PATCH)
    (tmp_path / "new.patch").write_text(USERS_FILES["typed.patch"] + PATCH_MARK)
    (tmp_path / "redirected").write_text(REPORT.read_text(), encoding="utf-16")
    for kind, path in [
        ("json", shutil.copy(REPORT, tmp_path)),
        ("json", tmp_path / "redirected"),
        ("bundle", shutil.copy(BUNDLE, tmp_path)),
        ("recording", shutil.copy(SAMPLE_RECORDING, tmp_path)),
        ("lock", shutil.copy(FIXTURES / "budgets/format-1.lock", tmp_path)),
        ("html", tmp_path / "report.html"),
        ("markdown", tmp_path / "summary.md"),
        ("patch", tmp_path / "old.patch"),
        ("patch", tmp_path / "new.patch"),
    ]:
        assert kinds_that_replace(path) == [kind]


@pytest.mark.parametrize(
    "words",
    [
        ("show", "job/r.json", "--json", "job/r.json"),
        ("show", "job/r.json", "--json", "symbolic"),
        ("show", "hard", "--json", "job/r.json"),
        ("show", "job", "--json", "job/../job/r.json"),
        ("--json", "job/r.json", "--", "python", "plot.py", "job/r.json"),
        ("--json", "job/r.json", "--", "python", "plot.py", "--input=symbolic"),
        ("--json", "job/r.json", "--", "sh", "-c", "python plot.py <job/r.json"),
        ("--json", "job/r.json", "-c", "open('job/r.json').read()"),
        ("--json", "new.json", "--", "python", "plot.py", "--output", "new.json"),
        ("--save-recording", "empty", "--", "python", "plot.py", "-iempty"),
        ("bundle", "-o", "empty", "--", "python", "empty"),
        ("whatif", "--patch", "empty", "--verify", "cat empty", "app"),
        ("diff", "job/r.json", "empty", "--markdown", "empty"),
        ("check", "--junit", "empty"),
        ("check", "--json", "importdiag.lock"),
        ("check", "--update", "--lock", "pyproject.toml"),
        ("check", "--init", "app", "--config", "app.py"),
        ("check", "--init", "app", "--config", "new.toml", "--markdown", "new.toml"),
    ],
)
def test_an_input_is_refused_before_anything_runs(tool, tmp_path, words):
    (tmp_path / "job").mkdir()
    shutil.copy(REPORT, "job/r.json")
    os.symlink("job/r.json", "symbolic")
    os.link("job/r.json", "hard")
    (tmp_path / "empty").touch()
    (tmp_path / "app.py").write_text("x = 1\n")
    budget = '[[tool.importdiag.budgets]]\ncommand = ["python", "empty"]\nmax_modules = 9\n'
    (tmp_path / "pyproject.toml").write_text(budget)

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before, result = contents(), tool(*words)
    assert (result.code, contents()) == (2, before)
    assert "will not" in result.err and any(f" {word}:" in result.err for word in words)


def test_standard_input_is_an_input_and_a_stream_is_never_emptied(tmp_path):
    report, log = shutil.copy(REPORT, tmp_path), tmp_path / "log"
    log.write_text("earlier\n")
    with open(report) as given, log.open("a") as appended:
        refused = subprocess.run([*TOOL, "show", "-", "--json", report], stdin=given)
        words = ["show", REPORT, "--markdown", "/dev/stdout", "--html", os.devnull]
        written = subprocess.run([*TOOL, *words], stdout=appended)
    assert (refused.returncode, written.returncode) == (2, 0)
    assert log.read_text().startswith("earlier\n### ")


def test_a_file_that_the_target_makes_is_kept_and_so_is_the_report(stage):
    stage.write("app.py", "open('out.json', 'w').write('[1]')")
    result = stage.tool("--python", stage.python, "--json", "out.json", "--html", "page", "app")
    assert result.code == 2 and "wrote out.1.json in place of out.json" in result.err
    assert (stage.folder / "out.json").read_text() == "[1]" and "import app" in result.out
    assert kinds_that_replace(stage.folder / "out.1.json") == ["json"]
    assert kinds_that_replace(stage.folder / "page") == ["html"]
