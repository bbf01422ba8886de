"""Saving a run, opening it elsewhere, and what a stranger's recording cannot do."""

import gzip
import json
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_reports import assert_holds, damage
from made_up_runs import screen_of
from sample_program import write_sample_program
from stage import SAMPLE_RECORDING, TOOL

import importdiag
from importdiag import measuring
from importdiag.analysis.runs import report_of
from importdiag.model.json_forms.recording_json import DEEPEST_STACK, from_document, to_document

PACKED = SAMPLE_RECORDING.read_bytes()
TEXT = gzip.decompress(PACKED).decode()


def test_a_run_is_replayed_once_its_sources_and_libraries_are_gone(stage, tree, tmp_path):
    result = stage.run(*write_sample_program(stage, tree))
    assert result.finding("native-constructor").symbol in ("fill_registry", "build_tables")
    assert result.finding("subprocess").child_kind and len(result.report.processes) == 2
    shutil.rmtree(stage.folder)
    stage.folder.mkdir()
    # Sets are ordered differently under each seed.
    for stage.env["PYTHONHASHSEED"] in "12":
        replayed = stage.tool("show", tmp_path / "recording", "--json", "-")
        assert json.loads(replayed.out) == json.loads((tmp_path / "report.json").read_text())


@pytest.mark.skipif(not shutil.which("strace"), reason="no strace")
def test_no_file_that_a_recording_names_is_touched(tmp_path):
    log = tmp_path / "calls"
    command = ["strace", "-f", "-e", "trace=file", "-o", log, *TOOL, "show", SAMPLE_RECORDING]
    shown = subprocess.run([*command, "--all"], capture_output=True, text=True, check=True)
    assert "/srv/data" in shown.stdout and SAMPLE_RECORDING.name in log.read_text()
    assert "/srv/" not in log.read_text()


def test_a_recording_goes_through_a_pipe(stage):
    words = ("--save-recording", "-", "--python", stage.python, "-c", "print('own'); 1 / 0")
    with stage.start(*words, text=False) as tool:
        saved, screen = tool.communicate()
    assert tool.returncode == 3 and b"own\n" in screen
    shown = subprocess.run([*TOOL, "show", "-"], input=saved, capture_output=True, check=True)
    assert b"ZeroDivisionError" in shown.stdout


def test_a_recording_is_saved_when_the_analysis_fails(stage, tool, monkeypatch):
    monkeypatch.delenv("IMPORTDIAG_TRACEBACK")
    monkeypatch.setattr(measuring, "analyse", lambda recording: 1 / 0)
    assert tool("--save-recording", "run", "--python", stage.python, "keyword").code == 4
    assert "keyword" in [row.name for row in importdiag.load("run").main.imports]


def test_the_first_formats_sample_opens_whole():
    assert_holds(to_document(from_document(json.loads(TEXT))), json.loads(TEXT))


FORMS = {
    "unpacked": TEXT.encode(),
    "indented by PowerShell": json.dumps(json.loads(TEXT), indent=2).encode("utf-16"),
    "keys sorted": json.dumps(json.loads(TEXT), sort_keys=True).encode("utf-8-sig"),
    "a later release's field": json.dumps(json.loads(TEXT) | {"new": 1}).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_its_form_does_not_matter(tmp_path, form):
    (tmp_path / "run").write_bytes(FORMS[form])
    assert importdiag.load(tmp_path / "run") == importdiag.load(SAMPLE_RECORDING)


def test_a_folder_of_recordings_is_a_job(tmp_path):
    for name in ("a.gz", "b.gz"):
        (tmp_path / name).write_bytes(PACKED)
    assert len(importdiag.load(tmp_path).job.ranks) == 2


def test_it_is_unmasked_and_gives_a_masked_report(tool):
    assert "hunter2" in tool("show", SAMPLE_RECORDING, "--json", "-").out
    masked = tool("show", SAMPLE_RECORDING, "--json", "-", "--redact", "--all")
    assert masked.code == 0 and "hunter2" not in masked.out + masked.err


def changed(path, value):
    holder = document = json.loads(TEXT)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        holder = holder[step]
    holder[last] = value
    return json.dumps(document).encode()


def test_a_note_names_another_version_that_recorded_it(tmp_path):
    (tmp_path / "run").write_bytes(changed("tool_version", "0.0.1"))
    assert "importdiag 0.0.1 recorded this run" in importdiag.load(tmp_path / "run").notes[-1]


MAIN = "described.processes.0"
DAMAGED = {
    "damaged gzip": lambda: PACKED[:-100],
    "damaged JSON": lambda: gzip.compress(TEXT[:5000].encode()),
    "format 2, and this importdiag reads up to 1: upgrade": lambda: changed(
        "importdiag_recording", 2
    ),
    "a format's number": lambda: changed("importdiag_recording", "1"),
    "lacks the field 'described'": lambda: b'{"importdiag_recording": 1}',
    "lists no process": lambda: changed("described.processes", []),
    "spans[3].start should be a whole number": lambda: changed(f"{MAIN}.spans.3.start", 10**30),
    "the end comes before the start": lambda: changed(f"{MAIN}.end", 0),
    "a child of process": lambda: changed(f"{MAIN}.python_children", [0]),
    "an earlier row of frames": lambda: changed("stacks.0.0", [-1]),
    "an earlier row of blocked_calls": lambda: changed(
        "blocked_calls.0.other_threads", [{"thread": 1, "name": "", "stack": None, "blocked": 0}]
    ),
    "deeper than the limit": lambda: changed("stacks.0.0", [0] * (DEEPEST_STACK + 1)),
}


@pytest.mark.parametrize("reason", DAMAGED)
def test_a_damaged_recording_is_refused_in_one_line(tool, tmp_path, reason):
    (tmp_path / "run").write_bytes(DAMAGED[reason]())
    result = tool("show", "run")
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert reason in result.err


def shortened(document):
    """With a tenth of the longest lists, so that a hundred analyses are quick."""
    for process in document["described"]["processes"]:
        for name in ("polls", "samples", "memory", "importtime"):
            process[name] = process[name][::10]
        process["spans"] = [it for it in process["spans"] if it["end"] - it["start"] > 5_000_000]
    return json.dumps(document)


SHORT = shortened(json.loads(TEXT))


@given(st.data(), st.sampled_from([None, -1, 0, 1, 2**63, 1.5, "", "\x1b[2J", [], {}, True]))
def test_any_damage_is_refused_or_analysed(data, value):
    document = json.loads(SHORT)
    damage(document, data, value)
    try:
        measurement = from_document(document)
    except importdiag.InputError as error:
        assert "\n" not in str(error)
    else:
        assert "\x1b" not in screen_of(report_of(measurement), everything=True)
