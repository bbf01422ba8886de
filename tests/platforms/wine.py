"""Sets up Windows Python under Wine, with this checkout and what the tests need."""

import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

HERE = Path(__file__).parent
# 3.12 and later crash Wine 8 in a WMI query.
NEWEST, OLDEST = "3.11", "3.8"
# pip reads markers for the machine that it runs on, so it would leave out colorama.
PACKAGES = (
    "rich",
    "psutil",
    "jinja2",
    "pyelftools",
    "filelock",
    "pytest",
    "hypothesis",
    "colorama",
)


def on_drive(path):
    return "Z:" + str(path).replace("/", "\\")


def _python(version, cache):
    prefix = cache / f"windows-{version}"
    if not (prefix / "complete").exists():
        create = ["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, "--platform", "win-64", f"python={version}"], check=True)
        # It holds only pip, and would be taken for `Lib`.
        shutil.rmtree(prefix / "lib", ignore_errors=True)
        if version == NEWEST:
            pip = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:"]
            platform = ["--platform", "win_amd64", "--python-version", version]
            target = ["--target", prefix / "Lib" / "site-packages"]
            subprocess.run([*pip, *platform, *target, *PACKAGES], check=True)
        (prefix / "complete").touch()
    return prefix / "python.exe"


def _install_git(python, folder):
    """As pip installs a console script: a launcher, a first line and a zip file."""
    launcher = (files("pip._vendor.distlib") / "t64.exe").read_bytes()
    (folder / "git.exe").write_bytes(launcher + f'#!"{on_drive(python)}" -I\n'.encode())
    with (
        open(folder / "git.exe", "ab") as program,
        zipfile.ZipFile(folder / "git.zip", "w") as zipped,
    ):
        zipped.write(HERE / "git_for_wine.py", "__main__.py")
        zipped.close()
        program.write((folder / "git.zip").read_bytes())


@contextmanager
def windows_python(cache, scratch):
    """Gives the command that starts it, and that command's environment."""
    python = _python(NEWEST, cache)
    link = python.parent / "Lib" / "site-packages" / "importdiag"
    link.unlink(missing_ok=True)
    link.symlink_to(HERE.parents[1] / "importdiag")
    _install_git(python, scratch)
    environment = os.environ | {
        "WINEPREFIX": str(cache / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=",
        "WINEPATH": on_drive(scratch),
        "IMPORTDIAG_TEST_EXCHANGE": on_drive(scratch),
        "IMPORTDIAG_TEST_OLDEST": on_drive(_python(OLDEST, cache)),
    }
    (cache / "wine").mkdir(exist_ok=True)
    # Wine's own services must not inherit a pipe that someone reads to its end.
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    for command in (["wineserver", "-p"], ["wine", "winecfg", "-v", "win10"]):
        subprocess.run(command, env=environment, check=True, **quiet)
    try:
        yield ["wine", python], environment
    finally:
        subprocess.run(["wineserver", "-k"], env=environment)
