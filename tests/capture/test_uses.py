"""Which paths are recorded as used, and what the probe makes of a kit."""

from pathlib import Path

import pytest

from importdiag.model.file_uses import uses_of

both_ways = pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])


@both_ways
def test_the_programs_own_uses_are_recorded_and_the_import_systems_are_not(edge_stage, hooks):
    stage = edge_stage
    stage.env["PYTHONDONTWRITEBYTECODE"] = "1"
    for name in ("pack/__init__.py", "pack/read.py", "pack/seen.py", "data/table"):
        stage.write(name, "pass")
    stage.write(
        "app.py",
        """
        import os, pack
        for _ in range(2):
            open("pack/read.py").close(), open("data/table").close(), os.listdir("data")
            os.stat("pack/seen.py")
            try:
                open("absent")
            except OSError:
                pass
        open(__file__).close(), open("written", "w").close()
        """,
    )
    result = stage.run(*hooks, "app", bytecode=False)
    inside = (it for it in uses_of(result.recording) if it.path.startswith(f"{stage.folder}/"))
    assert [(it.how, str(Path(it.path).relative_to(stage.folder))) for it in inside] == [
        ("module", "app.py"),
        ("module", "pack/__init__.py"),
        ("read", "pack/read.py"),
        ("read", "data/table"),
        ("list", "data"),
        *[("look", "pack/seen.py")] * (not hooks),
        ("look", "absent"),
        ("read", "app.py"),
    ]
    assert [it.path for it in result.observed.paths_used].count(f"{stage.folder}/data/table") == 1
    assert not [it for it in result.observed.opens if it.path.endswith(".py")]
    assert result.recording.machine.sizes.by_path[f"{stage.folder}/data/table"] == 4


@both_ways
def test_a_kit_is_counted_and_its_forks_are_no_workers(stage, hooks):
    stage.write(
        "kit/sitecustomize.py",
        """
        import os, sys, time
        tell = vars(sys.modules["_frozen_importlib_external"].SourceLoader)["get_code"].on_kit
        tell("start", os.path.dirname(__file__))
        tell("reading-ahead", "")
        if not os.fork():
            os.fork()
            time.sleep(0.1)
            os._exit(0)
        os.wait()
        tell("read-ahead", "")
        for what, name in [("packed", "a"), ("packed", "b"), ("stale", "c"), ("absent", "d")]:
            tell(what, name)
        """,
    )
    # A variable of the command's own, so that importdiag itself does not start with it.
    line = f"PYTHONPATH=$PYTHONPATH:kit exec {stage.python} -c pass"
    result = stage.run(*hooks, "--", "sh", "-c", line)
    report, kit = result.report, result.report.kit
    assert (Path(kit.folder).name, kit.packed, kit.stale, kit.absent) == ("kit", 2, 1, 1)
    assert len(report.processes) == 1
    findings = [*report.main.findings, *report.main.minor_findings]
    assert not [it for it in findings if it.kind == "subprocess" or "sitecustomize" in it.title]
    assert result.ms("filesystem") > 0 == result.ms("subprocess")
    assert any(it.title.startswith("the kit reads ahead") for it in findings)
