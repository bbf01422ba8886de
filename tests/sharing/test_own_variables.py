"""A secret that comes into the environment after the launch is masked too."""

import gzip
import zipfile

import pytest

from importdiag.model.report import Process, Report
from importdiag.sharing.redaction import Redaction

APP = """
import os, sys, threading
os.environ["SERVICE_TOKEN"] = "madeup-One"
os.putenv("DB_URL", "postgres://app:madeup-two@db/app")
del os.environ["SERVICE_TOKEN"]
sys.path.append(f"/cache/madeup-One/madeup-two/{os.environ['WRAPPER_KEY']}")
import colorsys
thread = threading.Thread(target=__import__, args=["decimal"], name="madeup-one")
thread.start()
thread.join()
"""


@pytest.mark.parametrize("options", [[], ["--no-native"]])
def test_a_bundle_lacks_what_the_target_or_its_wrapper_set(stage, options):
    stage.write("app.py", APP)
    stage.write("start.sh", f"WRAPPER_KEY=madeup-three exec {stage.python} app.py")
    result = stage.tool("bundle", *options, "-o", "bug.zip", "--", "sh", "start.sh")
    with zipfile.ZipFile(stage.folder / "bug.zip") as bundle:
        text = "".join(bundle.read(name).decode() for name in bundle.namelist())
    assert "/cache/REDACTED/REDACTED/REDACTED" in text and "madeup" not in text + result.out


def test_variables_are_never_saved(stage):
    stage.env |= {"IMPORTDIAG_VARIABLES": "1", "API_KEY": "madeup"}
    stage.run("-c", "pass")
    saved = gzip.decompress((stage.folder.parent / "recording").read_bytes())
    assert b"madeup" not in saved + (stage.folder.parent / "report.json").read_bytes()


def test_a_secret_that_the_kernel_cut_short_in_a_threads_name(monkeypatch):
    monkeypatch.setenv("API_KEY", "madeup-and-rather-long")
    report = Report("ok", 1, [], [], [Process(1, "main", 1, thread_names={2: "io-madeup-and-r"})])
    Redaction().mask_report(report)
    assert report.main.thread_names == {2: "io-REDACTED"}
