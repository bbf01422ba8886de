"""The paths of opened files are masked before any sentence is made of them."""

from made_up_runs import MadeUpRun

from importdiag.model.recording import FileOpen
from importdiag.sharing.redaction import Redaction


def masked(paths, arguments=(), **options):
    run = MadeUpRun(command=["python", "app.py", *arguments])
    run.process.opens = [FileOpen(run.thread, run.now, path) for path in paths]
    recording = run.recording()
    Redaction(**options).mask_recording(recording)
    return [opened.path for opened in recording.processes[0].opens]


def test_files_that_arguments_name_are_masked_and_still_told_apart():
    paths = ["/srv/acme.json", "/srv/zenith.json", "/srv/acme.json", "/srv/in/q3.csv", "/srv/spec"]
    assert masked(paths, [*paths[:2], "--data=in/q3.csv"]) == [
        "/REDACTED",
        "/REDACTED (2)",
        "/REDACTED",
        "/srv/REDACTED",
        "/srv/spec",
    ]


def test_a_secret_is_masked_even_if_arguments_are_kept(monkeypatch):
    monkeypatch.setenv("API_KEY", "madeup-one")
    paths = ["/cache/madeup-one/index.json", "/srv/acme.json"]
    assert masked(paths, paths[1:], keeps_arguments=True) == [
        "/cache/REDACTED/index.json",
        "/srv/acme.json",
    ]
