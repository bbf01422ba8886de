import subprocess
import sys

from budget_project import configure
from stage import ROOT

from importdiag.check.files import tomllib


def run_pytest(stage, *words):
    """Loads the plugin by the entry point's value, whether or not the project is installed."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    plugin = project["entry-points"]["pytest11"]["importdiag"]
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-p", plugin, "-rA", *words],
        cwd=stage.folder,
        env=stage.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )


def test_each_budget_is_a_test(stage):
    stage.write("app.py", "import json")
    configure(
        stage,
        'name = "light"\nmodule = "app"\nforbid = ["torch"]',
        'name = "heavy"\nmodule = "app"\nforbid = ["json"]',
        'name = "unwanted"\nmodule = "absent"\nmax_modules = 1',
    )
    done = run_pytest(stage, "--importdiag", "-k", "not unwanted")
    assert done.returncode == 1 and "1 failed, 1 passed, 1 deselected" in done.stdout
    assert "PASSED pyproject.toml::importdiag[light]" in done.stdout
    assert "app.py:1 imports json" in done.stdout


def test_a_budget_that_was_not_checked_fails(stage):
    stage.write("app.py")
    configure(stage, 'module = "app"\nlock = true')
    assert "1 failed" in run_pytest(stage, "--importdiag").stdout
    assert "1 skipped" in run_pytest(stage, "--importdiag", "--importdiag-no-strict").stdout


def test_no_secret_and_no_command_reaches_the_log(stage):
    stage.write("app.py", "raise type('Odd##[error]', (Exception,), {})('madeup-message')")
    configure(stage, 'command = ["python", "app.py", "madeup-word"]\nmax_modules = 900')
    stage.write(
        "test_app.py",
        """
        COMMAND = ["absent", "madeup-given"]
        def test_absent(import_budget):
            import_budget(command=COMMAND, max_modules=9)
        """,
    )
    done = run_pytest(stage, "--importdiag")
    assert "2 failed" in done.stdout and "importdiag[python app.py REDACTED]" in done.stdout
    assert "madeup" not in done.stdout and "##[" not in done.stdout


def test_bad_budgets_stop_pytest_with_one_line(stage):
    configure(stage, 'module = "app"\nmaxms = 5')
    done = run_pytest(stage, "--importdiag")
    assert done.returncode == 4 and "did you mean 'max_ms'?" in done.stderr


def test_the_fixture_checks_in_code_and_nothing_is_loaded_before(stage):
    stage.write("app.py", "import json")
    configure(stage, 'module = "app"\nmax_modules = 0')
    stage.write(
        "test_app.py",
        """
        import sys
        def test_unused():
            loaded = {name for name in sys.modules if name.startswith("importdiag")}
            assert loaded == {"importdiag", "importdiag.pytest_plugin"}
        def test_light(import_budget):
            assert import_budget("app", max_modules=900).rules[0].measured > 1
        def test_heavy(import_budget):
            import_budget(code="import app", forbid=["json"])
        """,
    )
    done = run_pytest(stage)
    assert "1 failed, 2 passed" in done.stdout and "FAILED test_app.py::test_heavy" in done.stdout


def test_pytests_search_path_reaches_the_target(stage):
    stage.write("src/app.py")
    configure(stage, 'module = "app"\nmax_modules = 5')
    assert "1 passed" in run_pytest(stage, "--importdiag", "-o", "pythonpath=src").stdout
