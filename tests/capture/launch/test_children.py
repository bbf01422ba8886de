"""A child starts as it would alone, carries little of ours, and a Python behind it is observed."""

import os
import shutil
import subprocess
import sysconfig

import pytest
from comparing import build_program, run_unchanged

LAUNCHER = """
    #include <unistd.h>
    char *at(void);
    int main(int argc, char **argv) { return argc > 1 ? execvp(argv[1], argv + 1) : CODE; }
"""
STATIC_TLS = """
    __thread char room[SIZE] __attribute__((tls_model("initial-exec"), aligned(ALIGNMENT)));
    char *at(void) { return room; }
"""
RUN_ALL = """
    import os, subprocess, sys
    for command in {}:
        code = subprocess.run(command, shell=isinstance(command, str)).returncode
        print(command, code, flush=True)
"""


def static_tls(stage, size, alignment=16):
    stage.write("tls.c", STATIC_TLS)
    flags = f"-DSIZE={size}", f"-DALIGNMENT={alignment}"
    return stage.compile("tls.c", *flags, output=f"libtls{size}.so")


@pytest.fixture
def launchers(stage):
    assert build_program(stage, "static", LAUNCHER, "-DCODE=0", "-static")
    assert build_program(stage, "large", LAUNCHER, "-DCODE=*at()", static_tls(stage, 60000))
    return stage


def succeeded(result):
    return all(line.endswith(" 0") for line in result.printed.splitlines())


def test_a_child_with_much_static_tls_starts_however_it_is_started(launchers):
    commands = [["./large"], "./large", ["./static", "./large"], ["./large", "./static", "./large"]]
    source = f"""{RUN_ALL.format(commands)}
    print("system", os.system("./large"))
    print("spawn", os.waitpid(os.posix_spawn("./large", ["large"], os.environ), 0)[1])
    """
    assert succeeded(run_unchanged(launchers, source))


@pytest.mark.parametrize("sanitizer", ["leak", "address", "thread"])
def test_a_sanitized_child_starts(launchers, sanitizer):
    built = build_program(launchers, "child", LAUNCHER, "-DCODE=0", f"-fsanitize={sanitizer}")
    if not built or subprocess.run(launchers.folder / "child").returncode:
        pytest.skip("this sanitizer does not work here")
    python = ["./child", launchers.python, "-c", "import colorsys"]
    commands = [["./child"], ["./static", "./child"], "ASAN_OPTIONS=verbosity=0 ./child", python]
    result = run_unchanged(launchers, RUN_ALL.format(commands))
    assert succeeded(result) and result.imported("colorsys", process=1)
    launchers.write("again.py", "import os; print(os.system('./child'), file=open('codes', 'a'))")
    traced = launchers.run("--syscalls", "on", "again")
    runs = 2 if traced.report.syscalls else 1
    assert (launchers.folder / "codes").read_text().split() == ["0"] * runs


@pytest.mark.parametrize("wrapper", [["./large"], ["./static"], ["./static", "./large", "env"]])
def test_a_python_behind_such_a_wrapper_has_every_collector(launchers, wrapper):
    result = launchers.run("--", *wrapper, launchers.python, "-c", "import ssl")
    assert (result.code, result.err, result.report.gaps) == (0, "", [])
    assert result.report.collectors.stacks
    assert any("libssl" in library.path for library in result.observed.libraries)


def test_a_child_that_is_not_python_has_no_auditor_and_keeps_the_users_settings(stage):
    stage.env["GLIBC_TUNABLES"] = "glibc.malloc.arena_max=2"
    shown = "grep -c importdiag_audit /proc/self/maps; printenv LD_AUDIT GLIBC_TUNABLES"
    commands = [shown, ["sh", "-c", "ldd /bin/sh | wc -l"]]
    assert run_unchanged(stage, RUN_ALL.format(commands)).printed.startswith("0\nglibc.malloc")


@pytest.mark.parametrize("alignment", [16, 4096])
def test_a_python_that_starts_with_much_static_tls(stage, alignment):
    stage.env["LD_PRELOAD"] = str(static_tls(stage, 300000, alignment))
    result = run_unchanged(stage, "import ssl; print(open('/proc/self/comm').read())")
    assert result.report.collectors.stacks
    assert bool(result.observed.libraries) == ("loads" not in result.report.gaps)


def test_a_python_keeps_the_reserve_that_its_user_set_for_a_later_library(stage):
    stage.env["GLIBC_TUNABLES"] = "glibc.rtld.optional_static_tls=0x10000"
    run_unchanged(stage, f"import ctypes; ctypes.CDLL({str(static_tls(stage, 66500))!r})")


@pytest.mark.skipif(not sysconfig.get_config_var("Py_ENABLE_SHARED"), reason="no libpython")
def test_a_python_that_an_unlikely_program_loads_is_observed(stage):
    source = """
        #include <dlfcn.h>
        int main(int argc, char **argv) {
            int (*run)(int, char **) = dlsym(dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL), argv[2]);
            return run(argc - 3, argv + 3);
        }
    """
    assert build_program(stage, "host", source, "-ldl")
    library = os.path.join(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"))
    command = ("./host", library, "Py_BytesMain", stage.python, "-c", "import time; time.sleep(.2)")
    result = stage.run("--", *command)
    assert (result.code, result.report.gaps, result.finding("wait").line) == (0, ["loads"], 1)


def test_a_child_for_another_class_of_machine_is_given_no_library(stage):
    """It needs no 32-bit libc. Its exit code counts the loader's variables."""
    source = """
        __attribute__((used)) static void show(char **stack) {
            char **variable = stack + (long)stack[0] + 2;
            int found = 0;
            for (; *variable; variable++) found += **variable == 'L' && (*variable)[2] == '_';
            __asm__ volatile("int $0x80" : : "a"(1), "b"(found));
        }
        __asm__(".globl _start; _start: push %esp; call show");
    """
    built = build_program(stage, "child", source, "-m32", "-nostdlib", "-static", "-fno-pic")
    if not built or stage.plain("-c", "import os; os.execv('child', ['child'])").stderr:
        pytest.skip("32-bit programs do not run here")
    stage.write("script", "#!./child").chmod(0o755)
    run_unchanged(stage, RUN_ALL.format([["./child"], "./child", ["./script"]]))


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_child_that_cannot_reach_the_hooks_prints_no_complaint(stage):
    linked = subprocess.check_output(["ldd", "/bin/sh"], text=True).split()
    for path in ("/bin/sh", *filter(os.path.isabs, linked)):
        shutil.copy(path, stage.write(f"jail{path}"))
    commands = [["chroot", "jail", "/bin/sh", "-c", ":"], "chroot --userspec=65534 / sh -c :"]
    source = f"""{RUN_ALL.format(commands)}
    os.chroot("jail")
    print("system", os.system(":"))
    """
    assert succeeded(run_unchanged(stage, source))


def test_a_python_that_is_denied_the_hooks_keeps_the_probe(stage):
    command = ["env", "-u", "LD_PRELOAD", stage.python, "-c", "import colorsys"]
    result = stage.run("-c", f"import subprocess; subprocess.run({command})")
    assert result.imported("colorsys", process=1) and result.report.gaps == ["child-without-hooks"]


def test_a_daemon_hands_nothing_on_once_the_run_is_over(stage):
    source = """
        import os, subprocess
        os.environ["IMPORTDIAG_JOURNAL"] = "/gone"
        subprocess.run(["printenv", "LD_PRELOAD", "LD_AUDIT"])
        print("end")
    """
    run_unchanged(stage, source)
