"""No file of the user's takes the place of a library in importdiag's own processes."""

import os
import subprocess
import sys
import sysconfig

import pytest
from stage import ROOT

from importdiag.cli.magic.supervising import START_WORKER

# `org` and `attr` are tried by the standard library and by rich, though neither needs them.
COMMON_NAMES = ("json", "token", "signal", "argparse", "random", "rich", "psutil", "org", "attr")
NOTE_IMPORTER = "import sys\nopen('importers', 'a').write(f'{__name__} {sys.argv[0]}\\n')\nMINE = 1"
AS_OLD_PIP_WRITES_IT = """\
import re
import sys
from importdiag.__main__ import main
sys.argv[0] = re.sub(r'(-script\\.pyw|\\.exe)?$', '', sys.argv[0])
sys.exit(main())
"""


def start(stage, *command):
    return subprocess.run(command, cwd=stage.folder, env=stage.env, capture_output=True, text=True)


@pytest.mark.parametrize("way", ["script", "module"])
def test_only_the_target_imports_the_users_files(stage, way):
    for name in COMMON_NAMES:
        stage.write(f"{name}.py", NOTE_IMPORTER)
    stage.write("lib/app.py", "import os, json; print(json.MINE, os.environ['PYTHONPATH'])")
    stage.env["PYTHONPATH"] = "lib"
    tool = ["-m", "importdiag"]
    if way == "script":
        stage.write("re.py", "MINE = 1")
        stage.env["PYTHONPATH"] = os.pathsep.join([".", "lib"])
        tool = [stage.write("bin/importdiag", AS_OLD_PIP_WRITES_IT)]
    ran = start(stage, sys.executable, *tool, "-v", "--html", "report.html", "app")
    assert ran.returncode == 0, ran.stderr
    assert "importdiag's own, which finds the target's modules" in ran.stderr
    printed = ran.stdout.splitlines()[0]
    assert printed.startswith("1 ") and printed.endswith(stage.env["PYTHONPATH"])
    assert (stage.folder / "importers").read_text() == "json -c\n"


def test_it_may_be_installed_on_pythonpath_with_its_dependencies_elsewhere_on_it(stage):
    stage.write("rich.py", "raise SystemExit('the wrong rich')")
    stage.write("target/token.py", "raise SystemExit('the wrong token')")
    (stage.folder / "target/importdiag-1.dist-info").mkdir()
    (stage.folder / "target/importdiag").symlink_to(ROOT / "importdiag")
    stage.env["PYTHONPATH"] = os.pathsep.join([".", "target", sysconfig.get_path("purelib")])
    ran = stage.plain("-m", "importdiag", "show", ROOT / "fixtures/reports/schema-1.json")
    assert ran.returncode == 0, ran.stderr


def test_the_magics_worker_finds_importdiag_by_the_kernels_path_and_nothing_else(stage):
    for name in (*COMMON_NAMES, "pickle"):
        stage.write(f"lib/{name}.py", NOTE_IMPORTER)
    stage.env["PYTHONPATH"] = "lib"
    kernels_path = ["", str(stage.folder / "lib"), sysconfig.get_path("purelib"), str(ROOT)]
    ran = stage.plain("-c", START_WORKER, "no-folder", *kernels_path)
    # It gets as far as reading its request.
    assert "request.pickle" in ran.stderr.splitlines()[-1]
    assert not (stage.folder / "importers").exists()


def test_the_api_leaves_a_programs_path_alone(stage):
    stage.env["PYTHONPATH"] = "lib"
    code = "import sys, importdiag; old = [*sys.path]; importdiag.profile; assert sys.path == old"
    assert start(stage, sys.executable, "-c", code).returncode == 0
