import json
import os
import stat

import pytest

APP = "import sys, dep, settings, tools\nopen('runs', 'a').write('x')\nprint(dep.VALUE)"
SECRET = "hunter2-is-long"


def test_a_kit_is_made_timed_and_replaced_and_holds_no_secret(kits):
    stage = kits.stage
    # With no bytecode, each plain start compiles this.
    kits.install("dep.py", "VALUE = 1\n" + "def f(a):\n    return [a + 1]\n" * 1500).chmod(0o640)
    stage.write("settings.py", f"DB_PASSWORD = {SECRET!r}")
    stage.write("tools.py", "KIND = 'plain'")
    stage.write("app.py", APP + "\nimport os; os.path.exists(f'{dep.__file__}.{sys.argv[1]}')")
    kits.folder.mkdir()
    (kits.folder / "modules.pack").write_text("importdiag kit 1 cut off")
    stage.env |= {"API_TOKEN": f"{SECRET}-variable", "PYTHONPATH": str(kits.folder)}
    words = ["--python", stage.python, "--json", "kit.json", "app.py", f"{SECRET}-argument"]
    result = stage.tool("kit", "-o", kits.folder, *words)
    assert result.code == 0, result.out + result.err
    made = json.loads((stage.folder / "kit.json").read_text())
    assert made["folder"] == str(kits.folder) and made["private"] == ["settings"]
    assert made["storage"]["requests"] > 0 and made["proof"]["pairs"] >= 6
    assert f"PYTHONPATH={kits.folder}" in result.out and "interleaved pairs" in result.out
    # Only the recorded run was not contained.
    assert (stage.folder / "runs").read_text() == "x"
    files = [path for path in kits.folder.rglob("*") if path.is_file()]
    assert len(files) == 2 and not any(SECRET.encode() in path.read_bytes() for path in files)
    assert not kits.pack.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)
    assert any("Only you can read" in note and "dep.py" in note for note in made["notes"])
    del stage.env["PYTHONPATH"]
    assert kits.spied("import dep, settings, tools") == ("", ["settings.py"], "")

    stage.env["PYTHONPATH"] = str(kits.folder)
    stage.write("tools.py", "KIND = 'other'")
    used = stage.run("app.py", "argument", bytecode=False).report.kit
    assert (used.folder, used.stale, used.absent) == (str(kits.folder), 1, 0) and used.packed


@pytest.mark.parametrize(
    ("words", "reason"),
    [(["-c", "1 / 0"], "ZeroDivisionError"), (["--until", "up", "json"], "before it was ready")],
)
def test_a_target_that_fails_leaves_no_kit(stage, words, reason):
    result = stage.tool("kit", "-o", "kit", "--python", stage.python, *words)
    assert result.code == 3 and "No kit was made" in result.out
    assert reason in result.out and not (stage.folder / "kit").exists()


def test_a_kit_is_for_the_programs_python_and_not_for_a_helpers(kits):
    helper = "subprocess.run([sys.executable, '-O', '-c', 'import time; time.sleep(0.2)'])"
    kits.stage.write("app.py", f"import subprocess, sys\n{helper}")
    words = ["-o", kits.folder, "--budget", "0.001", "--python", kits.stage.python, "app.py"]
    said = " ".join(kits.stage.tool("kit", *words).out.split())
    assert "does not use the kit, and says so: it was made with other -O options" in said
    assert kits.start("-c", "pass").stderr == ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["json"], "-o FOLDER"),
        (["app.py", "-o", "kit"], "before the target"),
        (["json", "-o", "app.py"], "not a folder"),
        (["json", "-o", "."], "it is not a kit"),
        (["json", "-o", "hooks"], "it is not a kit"),
        (["json", "-o", "-"], "needs the name of a folder"),
        (["json", "-o", f"a{os.pathsep}b"], "PYTHONPATH cannot hold"),
        (["json", "-o", "missing/kit"], "cannot write missing/kit"),
        (["json", "-o", "k", "--lazy", "--verify", "PYTHONPATH=. pytest"], "not see the edits"),
        (["json", "-o", "kit", "--json", "kit"], "the kit goes there"),
        (["json", "-o", "kit", "--verify", "true"], "--verify is for --lazy"),
        (["json", "-o", "kit", "--json", "app.py"], "will not replace app.py"),
        (["-o", "kit", "--", "python", "-I", "app.py"], "no kit can reach"),
    ],
)
def test_wrong_usage_is_refused_before_anything_runs(tool, tmp_path, words, message):
    (tmp_path / "hooks").mkdir()
    files = [tmp_path / name for name in ("app.py", "hooks/sitecustomize.py", "hooks/modules.pack")]
    for file in files:
        file.write_text("importdiag kit 1")
    result = tool("kit", *words)
    assert result.code == 2 and message in result.err
    assert {*tmp_path.rglob("*")} == {*files, tmp_path / "hooks"}
    assert {file.read_text() for file in files} == {"importdiag kit 1"}


def test_a_lazy_kit_defers_inside_a_dependency_and_a_later_use_works(kits):
    kits.install("bulky.py", "import time\ntime.sleep(0.05)\nVALUE = 42")
    kits.install("sdk.py", "import bulky\ndef rarely():\n    return bulky.VALUE")
    printing = """print(f"{'bulky' in sys.modules}", sys.argv[1:] and sdk.rarely())"""
    kits.stage.write("app.py", f"import sys, sdk\n{printing}")
    words = ["--lazy", "-o", kits.folder, "--python", kits.stage.python, "--json", "-", "app.py"]
    result = kits.stage.tool("kit", *words)
    made = json.loads(result.out)
    assert [(it["module"], it["line"]) for it in made["deferred"]] == [("bulky", 1)], result.err
    assert "sdk.py:1" in result.err and "which will differ" in result.err
    assert kits.start().stdout == "False []\n" and kits.start("app.py", "x").stdout == "False 42\n"
