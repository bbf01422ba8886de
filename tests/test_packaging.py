"""Installs the project as a user would, and runs it outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from stage import ROOT


def build(kind, folder, **environment):
    command = [sys.executable, "-m", "build", "--no-isolation", kind, "-o", folder / "dist", ROOT]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return next((folder / "dist").iterdir())


def install_and_run(source, stage, place="installed", **environment):
    """The dependencies are this environment's, so that no network is needed."""
    site = stage.folder.parent / place
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, source], check=True, env=os.environ | environment)
    paths = [str(site), sysconfig.get_path("purelib")]
    launcher = (
        f"import sys; sys.path[:0] = {paths!r}; import importdiag.cli.main as cli;"
        f"assert cli.__file__.startswith({str(site)!r}); sys.exit(cli.main())"
    )
    ran = stage.plain("-c", launcher, "--json", "-", "decimal")
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_one_wheel_serves_every_python(stage, tmp_path):
    wheel = build("--wheel", tmp_path)
    assert "-py3-none-linux_" in wheel.name
    # LD_PRELOAD cannot hold this path.
    assert install_and_run(wheel, stage, "a folder: odd")["collectors"]["stacks"]


def test_the_sdist_builds_the_hooks(stage, tmp_path):
    assert install_and_run(build("--sdist", tmp_path), stage)["collectors"]["native_hooks"]


@pytest.mark.skipif(not (ROOT / ".git").exists() or not shutil.which("git"), reason="no checkout")
def test_a_git_url_builds_the_hooks(stage):
    assert install_and_run(f"git+file://{ROOT}", stage)["collectors"]["native_hooks"]


def test_with_no_compiler_it_answers_and_says_what_it_could_not_see(stage, tmp_path):
    wheel = build("--wheel", tmp_path, CC="/no/such/compiler")
    assert wheel.name.endswith("-py3-none-any.whl")
    report = install_and_run(wheel, stage)
    assert "decimal" in [row["name"] for row in report["processes"][0]["imports"]]
    assert "built without a C compiler" in report["notes"][0]
