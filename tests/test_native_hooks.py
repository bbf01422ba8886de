"""What the C code assumes of CPython and of the compilers, and its conduct under sanitizers."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile
from stage import FIXTURES, ROOT

COMPILE = [sys.executable, ROOT / "native_hooks" / "compile_libraries.py"]
OLDEST_GLIBC = (2, 17)
# Under an auditor glibc 2.17 has one fixed reserve, for the hooks and the target's libraries alike.
MOST_THREAD_LOCAL_BYTES = 256


@pytest.fixture(params=["audit", "preload", "reader"])
def library(request):
    with open(ROOT / "importdiag" / "lib" / f"libimportdiag_{request.param}.so", "rb") as file:
        yield ELFFile(file)


def test_a_library_needs_nothing_that_the_oldest_glibc_lacks(library):
    for section in library.iter_sections("SHT_GNU_verneed"):
        for _, versions in section.iter_versions():
            for version in versions:
                numbers = version.name.removeprefix("GLIBC_").split(".")
                assert tuple(map(int, numbers)) <= OLDEST_GLIBC, version.name


def test_a_library_names_the_old_homes_of_the_functions_that_it_calls(library):
    needed = {tag.needed for tag in library.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")}
    symbols = library.get_section_by_name(".dynsym")
    assert "libdl.so.2" in needed or not symbols.get_symbol_by_name("dlsym")
    assert "libpthread.so.0" in needed or not symbols.get_symbol_by_name("pthread_key_create")


def test_a_library_takes_little_thread_local_storage(library):
    size = sum(segment["p_memsz"] for segment in library.iter_segments("PT_TLS"))
    assert size <= MOST_THREAD_LOCAL_BYTES


def test_a_filter_is_checked_for_every_system_call_that_the_hooks_make():
    hooks = ROOT / "native_hooks"
    sources = (path for path in hooks.glob("**/*.[ch]") if path.parent.name != "reader")
    text = "".join(path.read_text() for path in sources)
    made = set(re.findall(r"_call6?\((SYS_\w+)", text))
    checked = set(re.findall(r"SYS_\w+", (hooks / "preload/guards/filter_reading.c").read_text()))
    # The auditor makes this one only in a program that the same call has just started.
    assert len(made) > 30 and made - checked == {"SYS_execve"}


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
