"""Any file or field of /proc may be missing, as in a sandbox."""

import subprocess

import pytest
from stage import TOOL, Result

import importdiag

# It spoils, for importdiag itself, each file that a process or a thread has in /proc.
SPOILER = """
    import builtins, io, os, re
    def spoiled(path):
        is_ours = os.environ.get("SPOIL") and "IMPORTDIAG_JOURNAL" not in os.environ
        pattern = rf"/proc/(\\d+|self)(/task/\\d+)?/({os.environ.get('SPOIL')})"
        if is_ours and isinstance(path, (str, os.PathLike)) and re.fullmatch(pattern, str(path)):
            return os.environ["IN_ITS_PLACE"]
        return path
    for module in (builtins, io, os):
        module.open = lambda path, *a, real=module.open, **k: real(spoiled(path), *a, **k)
"""
EXTRAS = "io|statm|status|schedstat|syscall|children|cgroup|mountinfo|mounts|comm|mem|maps"


@pytest.mark.parametrize("content", [None, "char: 1\n7\n"], ids=["missing", "other fields"])
@pytest.mark.parametrize("files", [EXTRAS, f"{EXTRAS}|stat|cmdline"], ids=["extras", "all"])
def test_the_verdict_is_right_with_less_detail(stage, files, content):
    stage.write("spoil/sitecustomize.py", SPOILER)
    stage.write("app.py", "import os, time\ntime.sleep(0.3)\nos.system('sleep 0.3')")
    stand_in = stage.write("stand-in", content) if content else stage.folder / "absent"
    stage.env |= {"PYTHONPATH": "spoil", "SPOIL": files, "IN_ITS_PLACE": str(stand_in)}
    command = [*TOOL, "--python", stage.python, "--syscalls", "off", "--json", "r.json", "app"]
    ran = subprocess.run(command, cwd=stage.folder, env=stage.env, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    result = Result(importdiag.load(stage.folder / "r.json"))
    assert (result.finding("wait").line, result.finding("subprocess").line) == (2, 3)
    assert result.finding("wait").ms > 200 and result.finding("subprocess").ms > 200
    assert "/proc/PID/syscall" in " ".join(result.report.notes)
