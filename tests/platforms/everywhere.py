"""Runs this folder's tests on each platform that Linux can stand in for. It installs them first.

    python tests/platforms/everywhere.py [PLATFORM...] [--save FOLDER] [-k EXPRESSION]

`--save` writes the recordings that test_replays.py reads. Use an idle machine.
"""

import argparse
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import old_glibc
import wine

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "importdiag-platforms")
AS_ROOT = ["sudo", "--preserve-env"] * bool(os.geteuid())
DEBIAN_PACKAGES = {"wine": ["wine", "wine64"], "runsc": ["runsc"], "patchelf": ["patchelf"]}


def require(program):
    if not shutil.which(program):
        apt = [*AS_ROOT, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        subprocess.run([*apt, "update"], check=True)
        install = ["install", "-y", "--no-install-recommends", *DEBIAN_PACKAGES[program]]
        subprocess.run([*apt, *install], check=True)


def with_what_the_tests_need(python):
    pip = [python, "-m", "pip", "install", "-q", "--root-user-action=ignore", *wine.PACKAGES]
    subprocess.run(pip, check=True)
    code = "import sysconfig; print(sysconfig.get_path('purelib'))"
    packages = subprocess.check_output([python, "-c", code], text=True).strip()
    Path(packages, "checkout.pth").write_text(str(ROOT))
    return python


@contextmanager
def here(scratch):
    yield [sys.executable], os.environ


@contextmanager
def windows(scratch):
    require("wine")
    with wine.windows_python(CACHE, scratch) as started:
        yield started


@contextmanager
def gvisor(scratch):
    require("runsc")
    # Its writes stay in an overlay unless that is turned off, and a recording must come out.
    sandbox = ["runsc", "--network=none", "--ignore-cgroups", "do", "--force-overlay=false"]
    yield [*AS_ROOT, *sandbox, sys.executable], os.environ


@contextmanager
def glibc(version, scratch):
    require("patchelf")
    yield [with_what_the_tests_need(old_glibc.prepare(version, CACHE))], os.environ


@contextmanager
def free_threaded(scratch):
    prefix = CACHE / "free-threaded"
    if not (prefix / "bin" / "pip").exists():
        create = ["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, "python-freethreading=3.14", "pip"], check=True)
    yield [with_what_the_tests_need(prefix / "bin" / "python")], os.environ


PLATFORMS = {
    "here": here,
    "windows": windows,
    "gvisor": gvisor,
    "glibc-2.17": partial(glibc, "2.17"),
    "glibc-2.28": partial(glibc, "2.28"),
    "free-threaded": free_threaded,
}
# By platform, the variable that makes a test keep its recording, and the name to save that under.
SAVED = {
    "here": {"IMPORTDIAG_TEST_KEEP_PORTABLE": "no-native"},
    "windows": {"IMPORTDIAG_TEST_KEEP": "windows-venv", "IMPORTDIAG_TEST_KEEP_PORTABLE": "windows"},
    "gvisor": {"IMPORTDIAG_TEST_KEEP": "gvisor"},
    "glibc-2.17": {"IMPORTDIAG_TEST_KEEP": "glibc-2.17"},
}


def save(recording, scratch, path):
    """Without this machine's paths and name."""
    document = json.loads(gzip.decompress(recording.read_bytes()))
    document["host"], document["environment"] = "example", None
    mounts = document["described"]["machine"]["mounts"]
    document["described"]["machine"]["mounts"] = {it: mounts[it] for it in mounts if len(it) <= 3}
    text = json.dumps(document, separators=(",", ":"))
    places = {scratch: "/srv", CACHE: "/opt", sys.base_prefix: "/opt/python", ROOT: "/opt"}
    for place, neutral in places.items():
        for sign in ("/", "\\\\"):
            text = text.replace(str(place).replace("/", sign), neutral.replace("/", sign))
    text = re.sub(r"(?i)users\\\\\w+", r"Users\\\\example", text)
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def passes_on(name, options):
    with tempfile.TemporaryDirectory() as folder, PLATFORMS[name](Path(folder)) as started:
        (python, environment), scratch = started, Path(folder)
        spelled = wine.on_drive if name == "windows" else str
        kept = {variable: scratch / it for variable, it in SAVED.get(name, {}).items()}
        environment = {**environment, **{variable: spelled(it) for variable, it in kept.items()}}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        pytest = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", options.k]
        command = [*python, *pytest, "--basetemp", spelled(scratch / "t"), "tests/platforms"]
        # Python under Wine needs pipes for its standard streams.
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        with subprocess.Popen(command, cwd=ROOT, env=environment, **streams) as tests:
            sys.stdout.buffer.writelines(tests.stdout)
        for recording in kept.values() if options.save else ():
            save(recording, scratch, options.save / f"{recording.name}.gz")
        return tests.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="*", default=list(PLATFORMS))
    parser.add_argument("--save", type=Path)
    parser.add_argument("-k", default="")
    options = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in options.platforms:
        print(f"== {name}", flush=True)
        failed += [] if passes_on(name, options) else [name]
        sys.stdout.flush()
    sys.exit(f"failed on {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
