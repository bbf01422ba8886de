"""A target must behave under the tool as it does without."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from stage import FIXTURES, ROOT, TOOL, Result

import importdiag

AWKWARD = {
    "loaded modules": """
        import sys
        print(sorted(sys.modules), sys.path, sys.meta_path, sys._xoptions)
    """,
    "traceback": "import raises",
    "traceback of import_module": "import importlib; importlib.import_module('raises')",
    "syntax error": "import misspelt",
    "warning": "import warnings; warnings.simplefilter('always'); import deprecated",
    "frames": "import callers",
    "first descriptor": "import os; print(os.open('.', os.O_RDONLY))",
    "reused descriptors": """
        import os
        os.closerange(3, 2048)
        mine = os.open("mine", os.O_RDWR | os.O_CREAT | os.O_TRUNC)
        for number in range(990, 1010):
            os.dup2(mine, number)
        import csv
        print(os.fstat(mine).st_size)
    """,
    "new folder and environment": """
        import os
        os.chdir("/"); os.environ.clear()
        import csv, decimal
    """,
    "fork from threads": """
        import os, threading, warnings
        warnings.simplefilter("ignore")
        def fork():
            if not (pid := os.fork()):
                import colorsys; os._exit(3)
            results.append(os.waitpid(pid, 0)[1])
        results = []
        threads = [threading.Thread(target=fork) for _ in range(4)]
        for thread in threads:
            thread.start(); thread.join()
        print(results)
    """,
    "exec": "import burner, os; burner.burn(0.02); os.execlp('echo', 'echo', 'replaced')",
    "daemon": "import os; os.fork() and os._exit(0); os.setsid(); os.closerange(0, 3); import csv",
    "signal handlers and timers": """
        import burner, signal
        print({signal.getsignal(number) for number in (signal.SIGURG, signal.SIGRTMAX - 5)})
        heard = []
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, lambda number, frame: heard.append(number))
            burner.burn(0.002)
        signal.setitimer(signal.ITIMER_PROF, 0.02)
        burner.burn(0.1)
        # That timer counts the kernel's ticks, and on a busy machine a short burn can miss them.
        any(heard for _ in range(10**8))
        print(heard)
    """,
    "blocked signals": """
        import burner, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        burner.burn(0.05)
        print(signal.sigpending(), signal.sigtimedwait(signal.valid_signals(), 0.01))
    """,
    "deep imports": """
        import sys
        sys.setrecursionlimit(400)
        try:
            import chain.m0
        except RecursionError:
            print(sum(name.startswith("chain.m") for name in sys.modules))
        import builtins; print(builtins.deepest // 2)
    """,
    "replaced meta_path": """
        import sys
        class Proxy:
            def __init__(self, real): self.find_spec = real.find_spec
        sys.meta_path = [Proxy(finder) for finder in sys.meta_path]
        import csv
        print(type(csv.__loader__).__name__, csv.__spec__.loader is csv.__loader__)
    """,
    "short waits": "import ctypes; print(ctypes.CDLL('./libblockers.so').count_interruptions())",
}


def write_supporting_files(stage):
    stage.write("raises.py", "import inner_raises")
    stage.write("inner_raises.py", "raise ValueError('broken')")
    stage.write("misspelt.py", "def f(:")
    stage.write("deprecated.py", "import warnings; warnings.warn('old', FutureWarning, 2)")
    stage.write(
        "callers.py", "import traceback; print([f.name for f in traceback.extract_stack()])"
    )
    for number in range(120):
        text = f"import builtins; builtins.deepest = {number}\nimport chain.m{number + 1}"
        stage.write(f"chain/m{number}.py", text)


def assert_unchanged(stage, name, *options):
    stage.write("case.py", AWKWARD[name])
    if "libblockers" in AWKWARD[name]:
        stage.compile("blockers.c")
    result = stage.run(*options, "case", bytecode=False)
    plain = stage.plain("-c", "import case")
    assert result.out.partition("import case  ")[0] == plain.stdout, name
    assert (result.err, result.report.exit_code) == (plain.stderr, plain.returncode), name


@pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_targets(stage, name, hooks):
    stage.env["PYTHONDONTWRITEBYTECODE"] = "1"
    write_supporting_files(stage)
    assert_unchanged(stage, name, *hooks)


def test_what_a_program_can_see_on_every_version(any_stage):
    any_stage.env["PYTHONDONTWRITEBYTECODE"] = "1"
    write_supporting_files(any_stage)
    for name in ("loaded modules", "traceback", "syntax error", "warning", "frames"):
        assert_unchanged(any_stage, name)
    assert_unchanged(any_stage, "loaded modules", "--no-native")


def test_a_signal_during_a_collection_still_raises(stage):
    stage.write(
        "app.py",
        """
        import gc, signal
        kept = [[n] for n in range(500_000)]
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.003)
            gc.collect()
            signal.pause()
        except KeyboardInterrupt:
            print("raised")
        """,
    )
    assert stage.run("--timeout", "20", "app").out.startswith("raised\n")


@pytest.mark.parametrize("broken", [["preload"], ["preload", "audit"]], ids=" and ".join)
def test_hooks_that_need_a_newer_glibc_are_left_out(stage, broken):
    copy = stage.folder.parent / "copy" / "importdiag"
    shutil.copytree(ROOT / "importdiag", copy, ignore=shutil.ignore_patterns("__pycache__"))
    preload = (copy / "lib" / "libimportdiag_preload.so").read_bytes()
    for name in broken:
        library = copy / "lib" / f"libimportdiag_{name}.so"
        library.write_bytes(preload.replace(b"GLIBC_2.17", b"GLIBC_9.99"))
    stage.env["PYTHONPATH"] = str(copy.parent)
    result = stage.run("-c", "import time; print('ran'); time.sleep(0.2)")
    assert (result.code, result.out.count("ran\n"), result.finding("wait").line) == (0, 1, 1)
    assert "could not start with the native hooks" in result.report.notes[0]
    doctor = stage.tool("doctor", "--python", stage.python).out
    assert f"Tried on {stage.python} 3." in doctor and "missing  native hooks" in doctor


def test_threads_that_load_and_unload_libraries(stage):
    stage.compile("blockers.c")
    result = stage.run(
        "--timeout",
        "120",
        "--",
        stage.python,
        FIXTURES / "planted" / "loading_threads.py",
    )
    assert (result.code, result.err) == (0, "")


def test_odd_bytes_in_paths(stage):
    odd = os.fsdecode(b"a b:\xff\x1f[bold]")
    stage.write(f"{odd}/nap.py", "import time\ntime.sleep(0.1)")
    stage.env["TMPDIR"] = str(stage.folder / odd)
    result = stage.run("-c", f"import sys; sys.path.insert(0, {odd!r}); import nap", bytecode=False)
    assert result.finding("wait").file.endswith(odd.replace("\x1f", "?") + "/nap.py")


def run_in_own_mounts(stage, script, first=""):
    if os.geteuid() or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("a mount namespace is needed")
    command = [
        "unshare",
        "-m",
        "sh",
        "-ec",
        script + ' && exec "$@"',
        "sh",
        *TOOL,
        "--json",
        "r.json",
    ]
    ran = subprocess.run(
        [
            *command,
            "--python",
            stage.python,
            "-c",
            f"{first}import asyncio, unittest; print('ran')",
        ],
        cwd=stage.folder,
        env=stage.env,
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, ran.stderr, ran.stdout[:4]) == (0, "", "ran\n")
    return importdiag.load(stage.folder / "r.json")


def test_a_noexec_temporary_folder_and_a_read_only_home(stage):
    stage.env["HOME"] = str(stage.write("home/keep").parent)
    script = 'mount -t tmpfs -o noexec none "$TMPDIR" && mount -t tmpfs -o ro none "$HOME"'
    assert run_in_own_mounts(stage, script).collectors.stacks


def test_a_temporary_folder_that_is_full(stage):
    assert run_in_own_mounts(stage, 'mount -t tmpfs -o size=4k none "$TMPDIR"').collectors.stacks


def test_a_temporary_folder_that_fills_up(stage):
    # That limit keeps the records out of memory.
    script = 'mount -t tmpfs -o size=1m none "$TMPDIR" && ulimit -n 200'
    fill = "import os; os.system('cat /dev/zero >$TMPDIR/zeros 2>&-'); "
    report = run_in_own_mounts(stage, script, fill)
    assert report.collectors.stacks
    assert "folder is full" in " ".join(report.notes)
    # The import that was running when the records stopped does not get the rest of the run.
    last = max(row.start_ms + row.total_ms for row in report.main.imports)
    assert last < report.wall_ms - 5 and Result(report).ms("unattributed") > 5


def test_with_ptrace_denied_the_rest_works(stage):
    stage.compile("deny_ptrace.c")
    stage.env["LD_PRELOAD"] = str(stage.folder / "libdeny_ptrace.so")
    result = stage.run("--syscalls", "on", "-c", "import decimal, time; time.sleep(0.2)")
    notes = " ".join(result.report.notes)
    assert (result.code, result.err) == (0, "")
    assert result.seen("wait")
    assert "ptrace was refused" in notes
    assert "process_vm_readv" in notes


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("setpriv"), reason="needs root to leave")
def test_without_any_privilege(stage):
    """The files stay root's, but no capability is left, as for any other user."""
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", sys.executable, "-m", "importdiag"]
    code = "import time; time.sleep(0.2)"
    subprocess.run([*drop, "--json", "r.json", "-c", code], cwd=stage.folder, check=True)
    assert Result(importdiag.load(stage.folder / "r.json")).finding("wait").line == 1


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="musl-gcc is needed")
def test_a_child_built_for_musl_starts(stage):
    body = 'usleep(1); return !opendir(".") || fprintf(stdout, "%d\\n", 7) < 0;'
    headers = "".join(f"#include <{name}.h>\n" for name in ("dirent", "stdio", "unistd"))
    source = stage.write("child.c", f"{headers}int main(void) {{ {body} }}")
    subprocess.run(["musl-gcc", source, "-o", stage.folder / "child"], check=True)
    result = stage.run("-c", "import subprocess; subprocess.run(['./child'], check=True)")
    assert (result.code, result.out[:2], result.err) == (0, "7\n", "")


def test_a_journal_that_a_limit_on_file_size_cuts_off_is_noted(stage):
    """With signals blocked, no sample is written between taking the size and setting the limit."""
    cut = "os.path.getsize(f\"{os.environ['IMPORTDIAG_JOURNAL']}/{os.getpid()}.journal\") + 3"
    stage.write(
        "limited.py",
        f"""
        import os, resource, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        resource.setrlimit(resource.RLIMIT_FSIZE, ({cut},) * 2)
        import colorsys
        """,
    )
    result = stage.tool("-v", "--python", stage.python, "--json", "-", "limited")
    assert "1 record of the collectors could not be read" in " ".join(
        json.loads(result.out)["notes"]
    )
    assert "the journal ends in the middle of it" in result.err


def test_a_debugging_allocator_finds_nothing_amiss(any_stage):
    result = any_stage.run("--", any_stage.python, "-X", "dev", "-c", "import json")
    # That option also sets faulthandler's alternate stack, which must have room for a sample.
    assert (result.code, result.err, result.report.gaps) == (0, "", [])


@pytest.mark.parametrize("options", [[], ["--no-native"]])
def test_a_sub_interpreter_is_quiet_and_its_imports_stay_in_the_tree(edge_stage, options):
    if edge_stage.plain("-c", "import _testcapi").returncode:
        pytest.skip("this build has no _testcapi")
    edge_stage.write(
        "app.py", "import _testcapi\n_testcapi.run_in_subinterp('import colorsys')\nimport csv"
    )
    result = edge_stage.run(*options, "app")
    assert (result.code, result.err) == (0, "")
    assert [result.imported(name).parent for name in ("colorsys", "csv")] == ["app", "app"]
    assert not result.imported("colorsys").at_start_up


def test_a_child_with_no_room_for_any_file_still_runs(stage):
    result = stage.run("-c", "import os; print(os.system('ulimit -f 0; /bin/true'))")
    assert result.out.startswith("0\n") and result.report.gaps == ["lost"]
