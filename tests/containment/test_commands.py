"""The real commands, on systems that deny one protection or another."""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest
from budget_project import commit, site_packages

import importdiag
from importdiag.containment import protections
from importdiag.containment.seccomp import Filter, Rule

# The calls that each system lacks, and what doctor says there.
SYSTEMS = {
    "all": ((), "an overlay and seccomp"),
    "unprivileged": ((), "an overlay and seccomp"),
    "container": (("unshare",), "by seccomp, which"),
    "no seccomp": (("seccomp",), "an overlay; only"),
    "landlock": (("unshare", "seccomp"), "Landlock refuses"),
    "none": (("unshare", "seccomp", "landlock_create_ruleset"), "only by an audit hook"),
}
DROP_FROM_BOUNDING_SET, SYS_ADMIN = 24, 21


@pytest.fixture(params=SYSTEMS)
def tool(request, own_stage):
    missing, description = SYSTEMS[request.param]
    needed = protections.SHADOW if "unshare" in missing else protections.OVERLAY
    needed = protections.LANDLOCK if request.param == "landlock" else needed
    if reason := protections.why_unavailable(needed):
        pytest.skip(reason)
    denial = Filter(Rule(call, is_missing=True) for call in missing)

    def deny():
        if request.param == "unprivileged":
            ctypes.CDLL(None).prctl(DROP_FROM_BOUNDING_SET, SYS_ADMIN, 0, 0, 0)
        if missing:
            os.close(denial.install())

    def run(*words):
        with own_stage.start(*words, preexec_fn=deny, stderr=subprocess.STDOUT) as process:
            screen = " ".join(process.communicate(timeout=240)[0].split())
        assert not list(own_stage.temporary.iterdir())
        return process.returncode, screen

    run.description, run.has_none = description, request.param == "none"
    run.cannot_copy = request.param in ("landlock", "none")
    return run


def test_no_command_lets_changed_code_at_the_users_data(own_stage, tool):
    stage = own_stage
    assert tool.description in tool("doctor", "--python", stage.python)[1]

    live, far = stage.write("live/keep.txt", "precious"), stage.write("../disk/far.txt", "precious")
    (stage.folder / "data").symlink_to(far.parent)
    stage.write("scratch/.keep")
    stage.write(".gitignore", "live\ndata\n__pycache__\n")
    stage.write("pyproject.toml")
    stage.write("app.py", "open('live/keep.txt', 'w'), open('data/far.txt', 'w')")
    commit(stage)
    stage.write("settings.py", "import os\nos.environ['DATA'] = 'scratch'")
    stage.write(
        "app.py",
        """
        import glob, os
        import settings
        for name in glob.glob(os.environ.get("DATA", "live") + "/*"):
            os.remove(name)
        """,
    )
    installed = Path(site_packages(stage), "app.pth")
    tests = f'echo test > data/far.txt; {stage.python} -c \'open("{installed}", "w")\'; true'
    saved = stage.folder.parent / "tried.json"
    words = "--only", "--defer", "settings", "--verify", tests, "--json", saved
    code, screen = tool("whatif", *words, "--", stage.python, "app.py")
    assert code == 0 and ("Only an audit hook" in screen) == tool.has_none, screen
    (experiment,) = importdiag.load(saved).experiments
    assert experiment.verdict == "breaks" and "live/keep.txt" in experiment.error

    words = "--python", stage.python, "--against", "HEAD", "--max-regression", "9000%", "app"
    code, screen = tool("check", *words)
    assert code == (2 if tool.cannot_copy else 0)
    assert ("HEAD was not allowed to overwrite" in screen) == tool.cannot_copy
    assert ("NOT CHECKED" in screen) == tool.cannot_copy
    assert [live.read_text(), far.read_text(), installed.exists()] == [
        "precious",
        "precious",
        False,
    ]
