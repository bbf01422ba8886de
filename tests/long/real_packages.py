"""Compares popular packages' output, warnings, exit code and sys.modules with and without the tool.

    unshare -n python tests/long/real_packages.py PYTHON [MODULE...]

PYTHON is an interpreter with the packages of real_packages.txt installed.
"""

import difflib
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

MODULES = """
    aiohttp albumentations astropy.units babel.dates boto3 cffi cryptography.x509 cv2 debugpy
    django.db.models duckdb fastapi flask gevent.monkey google.protobuf.descriptor_pb2 grpc h5py
    httpx jax jsonschema lazy_loader lxml.etree matplotlib.pyplot networkx nltk numba numpy openai
    orjson pandas PIL.Image pint plotly.graph_objects polars psycopg2 pyarrow pydantic
    PySide6.QtCore pytest scipy.stats setuptools six.moves.urllib.request sklearn sqlalchemy.orm
    sympy tensorflow uvloop wrapt xarray yaml zmq
"""
SPECIAL = {
    "gevent patched": "import gevent.monkey; gevent.monkey.patch_all(); import ssl, requests",
    "wrapt hook": "import wrapt; wrapt.register_post_import_hook(print, 'csv'); import csv",
    "zip": "import sys; sys.path.insert(0, 'lib.zip'); import zipped; print(zipped.__loader__)",
    "namespace": "import sys; sys.path += ['a', 'b']; import space.one, space.two",
    "traceback": "import numpy; numpy.load('absent.npy')",
}
# Times, process ids and addresses differ between any two runs.
VARYING = re.compile(r"\b(?:0x)?[0-9a-f]*\d[0-9a-f]*\b")
LIST_MODULES = "import atexit, sys; atexit.register(lambda: print(*sorted(sys.modules), sep='\\n'))"


def observed(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.returncode, VARYING.sub("N", done.stdout + done.stderr).splitlines()


def differences(python, code, folder):
    code = f"import warnings; warnings.simplefilter('always'); {LIST_MODULES}; {code}"
    observed([python, "-c", code], folder)  # A first import may fill a cache, as matplotlib's does.
    plain_exit, plain = observed([python, "-c", code], folder)
    profile = (
        f"import importdiag, json; r = importdiag.profile(code={code!r}, python={python!r});"
        "json.dump([r.exit_code, r.collectors.stacks], open('result.json', 'w'))"
    )
    _, under_tool = observed([sys.executable, "-c", profile], folder)
    exit_code, had_stacks = json.loads((folder / "result.json").read_text())
    (folder / "result.json").unlink()
    found = list(difflib.unified_diff(plain, under_tool, "plain", "importdiag", n=0, lineterm=""))
    if (exit_code, had_stacks) != (plain_exit, True):
        found.append(f"exit {exit_code} instead of {plain_exit}; stacks read: {had_stacks}")
    return plain_exit, found


def main(python, *modules):
    cases = {name: f"import {name}" for name in modules or MODULES.split()}
    cases |= {} if modules else SPECIAL
    different = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with zipfile.ZipFile(folder / "lib.zip", "w") as archive:
            archive.writestr("zipped.py", "")
        for path in (folder / "a/space/one.py", folder / "b/space/two.py"):
            path.parent.mkdir(parents=True)
            path.touch()
        for name, code in cases.items():
            exit_code, found = differences(python, code, folder)
            print(f"{name:<32}exit {exit_code}", "DIFFERS" if found else "same", flush=True)
            print(*found[:20], sep="\n", end="\n" * bool(found))
            different += bool(found)
    print(f"{len(cases) - different} of {len(cases)} are the same")
    return bool(different)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
