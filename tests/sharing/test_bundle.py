"""Bundles: what they hold, and what they must not."""

import json
import platform
import zipfile

import pytest
from stage import FIXTURES, Result
from tuna._import_profile import read_import_profile

import importdiag

MEMBERS = {"summary.md", "report.json", "report.html", "importtime.log", "syscalls.txt"}
SECRETS = {
    "variable": "plum-in-a-variable",
    "argument": "pear-in-an-argument",
    "spaced": "damson with spaces",
    "child": "quince-for-a-child",
    "password": "medlar-in-a-url",
    "query": "sloe-in-a-query",
    "source": "apricot-in-the-source",
    "inline": "cherry-in-inline-code",
    "output": "lychee-in-the-output",
    "raised": "guava-in-an-exception",
    "buffer": "mango-in-a-buffer",
    "token": "ghp_" + "aB3x" * 9,
    "user": "wilhelmina",
}


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def plant(stage):
    s = SECRETS
    home = stage.folder / "people" / s["user"]
    url = f"https://bot:{s['password']}@example.invalid/x?id={s['query']}"
    script = stage.write(f"people/{s['user']}/{s['variable']}/{s['token']}/main.py", "import leaky")
    stage.write(
        script.parent / "leaky.py",
        f"""
        import os, subprocess, sys, time
        KEY = "{s["source"]}"; time.sleep(0.1)
        print("{s["output"]}")
        os.write(os.open(os.devnull, os.O_WRONLY), b"{s["buffer"]}")
        subprocess.run(["sh", "-c", "sleep 0.1", "{url}"])
        subprocess.run("sleep 0.1; true --api-key {s["child"]}", shell=True)
        subprocess.run([sys.executable, "-c", "x = '{s["inline"]}'; import time; time.sleep(0.1)"])
        raise RuntimeError("{s["raised"]}")
        """,
    )
    stage.env |= {
        "HOME": str(home),
        "USER": s["user"],
        "SERVICE_TOKEN": s["variable"],
        "PYTHONPATH": f"{home}/lib:/srv/{s['user']}-env",
    }
    arguments = [f"--password={s['argument']}", "--secret", s["spaced"]]
    return ["--syscalls", "on", "--", stage.python, script, *arguments]


def leaks(text):
    return {name for name, secret in SECRETS.items() if secret[:6] in text or secret[-11:] in text}


def test_no_planted_secret_is_in_any_file(stage):
    result = stage.tool("bundle", "-o", "bug.zip", *plant(stage))
    files = contents(stage.folder / "bug.zip")
    assert (result.code, files.keys()) == (3, MEMBERS)
    assert {name: leaks(text) for name, text in files.items()} == {n: set() for n in MEMBERS}
    report = importdiag.load(stage.folder / "bug.zip")
    assert report.host in ("HOST", "localhost", "ubuntu")
    assert (report.error.type, report.error.module) == ("RuntimeError", "leaky")
    assert Result(report).seen("subprocess")
    assert report.environment.variables["PYTHONPATH"] == "~/lib:/srv/USER-env"
    for said in (*MEMBERS, "home folders", "arguments", "secret values"):
        assert said in " ".join(result.out.split())


def test_no_redact_keeps_them_and_show_can_still_mask_them(stage):
    words = ("--no-redact", "-o", "raw.zip", "--save-recording", "run")
    result = stage.tool("bundle", *words, *plant(stage))
    raw = contents(stage.folder / "raw.zip")
    assert raw.keys() == MEMBERS
    assert leaks("".join(raw.values())) == SECRETS.keys() - {"source", "output", "buffer"}
    assert "Not redacted" in result.out
    assert json.loads(raw["report.json"])["host"] == platform.node()
    formats = ("json", "html", "markdown", "trace", "speedscope")
    options = [word for name in formats for word in (f"--{name}", f"out.{name}")]
    for saved in ("raw.zip", "run"):
        shown = stage.tool("show", saved, "--redact", "--all", *options)
        written = [(stage.folder / f"out.{name}").read_text() for name in formats]
        assert (shown.code, leaks(shown.out + "".join(written))) == (0, set())


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ("", "ok", "Environment"),
        ("import absent", "failed", "No module named 'absent'"),
        ("import ctypes; ctypes.string_at(0)", "crashed", "SIGSEGV"),
        ("import time; time.sleep(600)", "timeout", "Threads of main"),
    ],
)
def test_a_bundle_is_made_however_the_target_ends(stage, body, status, said):
    stage.write("subject.py", f"import json\n{body}")
    limit = "2" if status == "timeout" else "200"
    made = stage.tool("bundle", "--python", stage.python, "--timeout", limit, "subject")
    bundle = stage.folder / "importdiag-bundle.zip"
    assert (made.code, importdiag.load(bundle).status) == (0 if status == "ok" else 3, status)
    files = contents(bundle)
    assert said in files["summary.md"]
    log = stage.write("importtime.log", files["importtime.log"])
    assert "subject" in json.dumps(read_import_profile(log))
    parents = {row.name: row.parent for row in importdiag.load(log).main.imports}
    assert parents["json"] == "subject"


def test_an_unwritable_path_is_refused_before_the_target_runs(tool, tmp_path):
    result = tool("bundle", "-o", "missing/bug.zip", "-c", "open('ran', 'w')")
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert not (tmp_path / "ran").exists()


def test_the_sample_bundle_opens(tool):
    result = tool("show", FIXTURES / "reports" / "bundle-schema-1.zip", "--all")
    assert result.code == 0
    assert "libregistry.so runs" in result.out
    assert "fill_registry" in result.out
