"""What the C code assumes of CPython and of the compilers, and its conduct under sanitizers."""

import os
import shutil
import subprocess
import sys

import pytest
from stage import FIXTURES, ROOT

COMPILE = [sys.executable, ROOT / "native_hooks" / "compile_libraries.py"]


def test_the_layout_table_matches_each_interpreters_headers(any_stage):
    include = any_stage.plain("-c", "import sysconfig; print(sysconfig.get_path('include'))")
    headers = include.stdout.strip()
    if not os.path.exists(f"{headers}/Python.h"):
        pytest.skip("this interpreter has no headers")
    program, source = any_stage.folder / "check", FIXTURES / "libraries" / "check_layout.c"
    subprocess.run(
        ["cc", f"-I{headers}", f"-I{ROOT}/native_hooks", source, "-o", program], check=True
    )
    assert subprocess.run([program], capture_output=True, text=True).stdout == "checked\n"


def test_no_undefined_behaviour_on_a_real_import(stage, tree):
    copy = stage.folder.parent / "sanitized" / "importdiag"
    shutil.copytree(ROOT / "importdiag", copy, ignore=shutil.ignore_patterns("lib"))
    # Trapping needs no runtime library, which the auditor could not have.
    sanitize = ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
    subprocess.run([*COMPILE, copy / "lib", *sanitize], check=True)
    stage.env["PYTHONPATH"] = str(copy.parent)
    code = (
        "import numpy, os, ssl, subprocess, time; ssl.create_default_context(); time.sleep(0.1);"
        f"list(os.walk('{tree}')); subprocess.run('true'); print(os.environ['LD_PRELOAD'])"
    )
    result = stage.run("--python", sys.executable, "-c", code)
    assert (result.code, result.report.collectors.stacks) == (0, True)
    assert result.out.startswith(str(copy))
