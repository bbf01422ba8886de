"""A seccomp filter never ends a process for a call of ours, and what it hides is a gap."""

import ctypes.util
import os

import pytest
from budget_project import check
from comparing import build_program, run_unchanged

START = """
    import ctypes, os, subprocess, sys, threading, time
    library, libc = ctypes.CDLL("./libsandbox.so"), ctypes.CDLL("libc.so.6")
    def compute():
        return sum(range(1_500_000))
"""
WITH_LIBSECCOMP = """
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
    for name in NAMES:
        seccomp.seccomp_rule_add(rules, 0, seccomp.seccomp_syscall_resolve_name(name), 0)
    print(seccomp.seccomp_load(rules))
"""
WAYS = {
    "prctl": "print(library.enter(b'kills'))",
    "trap": "print(library.enter(b'traps'))",
    "libc's own prctl": "libc.prctl(38, 1, 0, 0, 0); print(libc.prctl(22, 2, library.kills))",
    "libseccomp": "NAMES = b'process_vm_readv', b'timer_settime'" + WITH_LIBSECCOMP,
    "all threads": (
        "[threading.Thread(target=lambda: [(compute(), os.listdir()) for _ in 'abc']).start()"
        " for _ in 'ab']; print(library.enter(b'all-threads'))"
    ),
}


@pytest.fixture
def boxed(stage):
    stage.compile("sandbox.c")
    return stage


@pytest.mark.parametrize("way", WAYS)
def test_a_target_goes_on_in_its_sandbox(boxed, way):
    if way == "libseccomp" and not ctypes.util.find_library("seccomp"):
        pytest.skip("libseccomp is needed")
    source = f"""{START}
    import warnings; warnings.simplefilter("ignore")
    {WAYS[way]}
    import decimal, ssl
    print(compute(), len(os.listdir("/")), time.sleep(0.01), flush=True)
    print(os.system("echo shell"), flush=True)
    os.fork() or os._exit(0)
    print(os.wait()[1], flush=True)
    print(subprocess.run([sys.executable, "-c", "print(sum(range(1_000_000)))"]).returncode)
    """
    result = run_unchanged(boxed, source)
    assert result.printed.startswith("0\n") and "sandbox" in result.report.gaps
    assert result.imported("subprocess")


@pytest.mark.parametrize("way", ["allows", "refuses"])
def test_a_target_with_an_allow_list(boxed, way):
    source = f"""{START}
    entered = library.enter(b"{way}")
    libc.usleep(1000)
    os.write(1, f"{{entered}} {{compute()}}\\n".encode())
    os._exit(0)
    """
    assert run_unchanged(boxed, source).report.gaps == ["sandbox"]


def test_check_passes_nothing_that_a_sandbox_hid(boxed):
    boxed.write("app.py", f"{START}\n    library.enter(b'kills')\n    import colorsys")
    result = check(boxed, "--strict", "app", "--forbid", "colorsys")
    assert result.code == 2 and "seccomp sandbox" in result.text


def test_a_child_that_sandboxes_itself_hides_nothing(stage):
    assert build_program(stage, "child", "sandbox.c")
    source = """
        import subprocess
        for way in ("strict", "allows", "refuses"):
            subprocess.run(["./child", way], check=True)
    """
    assert not run_unchanged(stage, source).report.gaps


@pytest.mark.parametrize("launcher", ["ordinary", "static", "past-libc"])
def test_a_filter_that_a_launcher_hands_on(stage, launcher):
    if launcher == "past-libc" and os.uname().machine != "x86_64":
        pytest.skip("the call is written for x86-64")
    assert build_program(stage, "launcher", "sandbox.c", *["-static"] * (launcher == "static"))
    way = launcher if launcher == "past-libc" else "kills"
    source = f"""
        import subprocess, sys
        for command in (["env", "echo"], [sys.executable, "-c", "print(sum(range(2_000_000)))"]):
            subprocess.run(["./launcher", "{way}", *command], check=True)
    """
    gaps = run_unchanged(stage, source).report.gaps
    keeps_no_access_times = os.statvfs(stage.temporary).f_flag & os.ST_NOATIME
    assert gaps == ["lost"] or (launcher != "ordinary" and keeps_no_access_times)


def test_a_filter_that_spares_our_calls_turns_nothing_off(boxed):
    assert build_program(boxed, "launcher", "sandbox.c")
    source = f"""{START}
    library.enter(b"spares")
    os.system(f"{{sys.executable}} -c 'import colorsys'")
    import decimal
    """
    boxed.write("app.py", source)
    result = boxed.run("--", "./launcher", "spares", boxed.python, "app.py")
    assert (result.code, result.report.gaps, result.report.collectors.stacks) == (0, [], True)
    assert result.imported("decimal") and result.imported("colorsys", process=1)
