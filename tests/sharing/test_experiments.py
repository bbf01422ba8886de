"""A redacted `whatif` quotes no string of the source, no output and no value of `--env`."""

import difflib
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from importdiag.fixes.applying import _applying_patch, _setting
from importdiag.fixes.change import Change
from importdiag.model.json_forms.report_json import to_json
from importdiag.model.report import Experiment, Finding, Process, Report
from importdiag.model.shell import command_line, setting_variable
from importdiag.model.target import Target
from importdiag.sharing.redaction import Redaction

SHELLS = ("sh", "powershell", "cmd")
ROWS = [
    'KEY = "madeup"\n', '"""\n', "madeup\n", "import madeup_in_a_docstring\n", "# madeup\n",
    "EOF\n", "\n", "-- a/madeup\n", "++ b/madeup\n", "x = 1\fmadeup\n", "f('madeup')\r\n",
]  # fmt: skip
sources = st.lists(st.sampled_from(ROWS), max_size=6)
values = st.text("'\"; \n=$\\-c", max_size=5).map(lambda text: f"madeup{text}madeup")


def masked(*experiments, findings=(), **fields):
    rows = [Experiment(change, 1, 1, 1, "helps", apply) for change, apply in experiments]
    report = Report("ok", 1, [], [*findings], [Process(1, "main", 1)], experiments=rows, **fields)
    Redaction().mask_report(report)
    assert "madeup" not in to_json(report)
    return report


@given(sources, st.sampled_from(SHELLS))
def test_a_patch_shows_only_the_imports_that_it_moves(source, shell):
    old = ["import slow  # madeup\n", "import os; A = 'madeup'\n", *source]
    new = ["A = 'madeup'\n", *source, "    from . import slow\n"]
    patch = "".join(difflib.unified_diff(old, new, "a/app.py", "b/app.py")).encode()
    apply = "\n".join(_applying_patch(patch, "git -C /src apply", shell))
    shown = masked(("defer slow", apply), shell=shell).experiments[0].apply
    assert all(it in shown for it in ("+++ b/app.py", "-import slow", "+    from . import slow"))


@given(values, st.sampled_from(SHELLS))
def test_a_value_that_the_user_gave_is_masked_and_ours_is_kept(value, shell):
    settings = {"MODE": value, "THREADS": "4", "LOADING": "LAZY"}
    rows = [(f"set {k}={v}", setting_variable(k, v, shell)) for k, v in settings.items()]
    together = "together: " + "; ".join(row[0] for row in rows), "\n".join(row[1] for row in rows)
    finding = Finding("link", "native", 1, "loads", switches={"LOADING": "LAZY"})
    report = masked(*rows, together, findings=[finding], shell=shell)
    expected = "together: set MODE=REDACTED; set THREADS=4; set LOADING=LAZY"
    assert report.experiments[-1].change == expected


@given(values, st.sampled_from(SHELLS))
def test_the_strings_of_a_changed_statement_are_masked(value, shell):
    code = f"import app\napp.go({value!r})"
    changed = f"import gc\ngc.disable()\n{code}"
    commands = f"{setting_variable('A', '1', shell)}\n{command_line(['py', '-c', changed], shell)}"
    report = masked(("pause", changed), ("both", commands), target=Target(code=code), shell=shell)
    assert report.experiments[0].apply.startswith("import gc\ngc.disable()\nimport app\napp.go(")


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("It failed: madeup: x (exit code 1).", "It failed: REDACTED (exit code 1)."),
        ("Said: madeup (exit code 1) (exit code 2)", "Said: REDACTED (exit code 2)"),
        (
            "a: in a timed run: os.MyError: madeup (ended by signal 6)",
            "a: in a timed run: os.MyError: REDACTED (ended by signal 6)",
        ),
        ("It failed: exit code 1.", "It failed: exit code 1."),
    ],
)
def test_the_last_line_of_a_plain_run_is_masked(note, expected):
    assert masked(notes=[note]).notes == [expected]


def test_the_screen_is_masked_and_the_written_patch_applies(stage):
    stage.write("slow.py", "import time\ntime.sleep(0.1)\nVALUE = 1")
    app = stage.write("app.py", 'import slow\nA = "madeup"\ndef later():\n    return slow.VALUE\n')
    options = ["--redact", "--all", "--only", "--defer", "slow", "--patch", "fix.patch"]
    result = stage.tool("whatif", "--python", stage.python, *options, "--json", "-", "app")
    assert "-import slow" in result.err and "madeup" not in result.out + result.err
    subprocess.run(["git", "apply", "fix.patch"], cwd=stage.folder, check=True)
    assert app.read_text().startswith('A = "madeup"')


@pytest.mark.parametrize(
    ("shell", "before", "expected"),
    [
        ("sh", "madeup", 'export X="$X -p no:\\$a"'),
        ("powershell", "madeup", "$env:X += ' -p no:$a'"),
        ("cmd", "madeup", 'set "X=%X% -p no:$a"'),
        ("cmd", "", 'set "X=-p no:$a"'),
    ],
)
def test_only_the_addition_to_a_list_is_printed(shell, before, expected):
    value = f"{before} -p no:$a".lstrip()
    text = _setting("X", Change(environment={"X": value}, additions={"X": " -p no:$a"}), shell)
    assert masked(("switch off", text), shell=shell).experiments[0].apply == expected


@pytest.mark.parametrize("name", ["PYTHONPATH", "LD_LIBRARY_PATH"])
def test_a_shortened_search_path_is_masked_as_any_path_is(name, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "madeup-token")
    value = os.pathsep.join(["/home/madeup/lib", "/opt/madeup-token/lib", "/opt/kept"])
    (experiment,) = masked(("drop", setting_variable(name, value, "sh"))).experiments
    assert "/opt/kept" in experiment.apply


@pytest.mark.parametrize(
    "lead",
    [
        "As it stands, the project's own checks fail: ",
        "As it stands, ",
        "Standard error then lacks ",
        "The patch was not checked by mypy: it says: ",
    ],
)
def test_what_a_warning_or_a_note_quotes_is_masked(lead):
    text = f'{lead}Literal["madeup"].'
    tried = Experiment("freeze", 1, 1, 1, "helps", "", warnings=[text])
    report = Report("ok", 1, [], [], [Process(1, "main", 1)], experiments=[tried], notes=[text])
    Redaction().mask_report(report)
    assert tried.warnings == report.notes == [f"{lead}REDACTED."]
