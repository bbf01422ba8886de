"""What the screen and the Markdown open with."""

import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_projects import MadeUpProject
from made_up_runs import MadeUpRun, frame, screen_of

from importdiag.model.json_forms.report_json import to_json
from importdiag.model.target import Target
from importdiag.output import markdown
from importdiag.output.terminal.screen import arrows, command_rows

LONG = "a_rather_long_name_for_a_package"


@pytest.fixture
def crowded(tmp_path):
    run = MadeUpProject(tmp_path)
    text = "".join(f"import {LONG}{number}\n" for number in range(8))
    with run.own_module("app", text):
        for number in range(8):
            with run.importing(
                f"{LONG}{number}", number + 1, origin=run.install(f"{LONG}{number}")
            ):
                run.sleeps(900 if number == 7 else 100)
        for line, kind in enumerate(("pipe", "device", "lock"), 20):
            run.blocks(100, kind, "read", line=line)
    run.finishes()
    run.computes(1000)
    return run.analysed().report


def test_a_crowded_screen_fits_and_opens_with_the_largest_row(crowded):
    lines = screen_of(crowded).splitlines()
    assert len(lines) < 30 and max(map(len, lines)) <= 80
    assert lines[0].startswith("import app  1.90 s to start, 1.00 s to exit")
    assert lines[2].startswith(" 900 ms   47%") and "app.py:8" in lines[3]


def test_the_most_valuable_advice_comes_first(crowded):
    """The exit takes longer, but any program could tune that."""
    numbered = [line for line in screen_of(crowded).splitlines() if re.match(r"\d  ", line)]
    assert crowded.findings[0].kind == "shutdown" and numbered[0].startswith("1  900 ms")


def test_markdown_opens_with_the_rows_too(crowded):
    text = markdown.render(crowded)
    assert text.index("What takes the time") < text.index("app.py:8") < text.index("1. **")
    assert "**Fix at `" in text


def test_why_gives_the_own_line_and_its_cost_and_nothing_else(tool, tmp_path):
    run = MadeUpProject(tmp_path)
    init = [frame(run.install("sdk"), "init")]
    with run.own_module("app", "import sdk\nsdk.init()"):
        run.imports_heavy("a", 100, line=2, python=init)
        run.imports_heavy("b", 200, line=2, python=init)
        with run.importing("a.extra", 3, origin=f"{run.site}/a/extra.py"):
            run.computes(50)
    (tmp_path / "report.json").write_text(to_json(run.analysed().report))
    out = " ".join(tool("show", "report.json", "--why", "a").out.split())
    assert out.startswith("a took 100 ms:") and "What you can do" not in out
    assert "it took 150 ms" in out
    assert "Your line is project/app.py:2 (sdk.init). In all it brought 300 ms" in out


def test_the_tree_never_cuts_a_name(tool, tmp_path):
    run, names = MadeUpRun(), [f"{LONG}.{'sub' * size}" for size in (1, 5, 20)]
    with run.importing(names[0]), run.importing(names[1]), run.importing(names[2]):
        run.sleeps(50)
    (tmp_path / "report.json").write_text(to_json(run.analysed().report))
    words = tool("show", "report.json", "--tree").out.partition("mostly")[2].split()
    assert set(names) <= set(words)


def test_the_suggested_whatif_ends_where_this_run_did():
    run = MadeUpRun()
    run.sleeps(100)
    report = run.analysed(until_text="it's up", until_port=80).report
    report.candidates, report.target = 1, Target(command=["python", "serve.py"])
    command = screen_of(report).partition("importdiag whatif")[2].replace("\\\n", "")
    assert shlex.split(command) == [
        "--until",
        "it's up",
        "--until-port",
        "80",
        "--",
        "python",
        "serve.py",
    ]


@given(st.lists(st.text(" ab'\"$\\-", max_size=30), min_size=1, max_size=8))
def test_a_wrapped_command_is_the_same_command(words):
    rows = [row.plain for row in command_rows(shlex.join(words), "sh", 60, "   ")]
    joined = " ".join([*(row.removesuffix(" \\") for row in rows[:-1]), rows[-1]])
    assert shlex.split(joined) == words


@given(st.lists(st.text("abc", min_size=1, max_size=25), min_size=1, max_size=8), st.data())
def test_the_way_fits_and_keeps_the_line_to_change(steps, data):
    change = data.draw(st.sampled_from(steps))
    text = arrows(steps, 40, [change])
    assert len(text) <= 40 and change in text
