"""python-hotspot, native-call, search-path and site-hook."""

import glob
import os
import platform
import zipfile

import pytest


def test_time_is_folded_by_the_package_that_burned_it(stage):
    stage.write("schemas/__init__.py", "".join(f"from . import m{n}\n" for n in range(150)))
    for number in range(150):
        stage.write(f"schemas/m{number}.py", "import burner\nburner.burn(0.002)")
    stage.write("app.py", "import stopwatch\nwith stopwatch.timed():\n    import schemas")
    result = stage.run("app")
    finding = result.finding("python-hotspot")
    assert finding.subject == "burner"
    assert finding.ms >= 0.75 * 300


def test_one_costly_sample_does_not_blind_the_sampler(stage):
    stage.env["LD_PRELOAD"] = str(stage.compile("stalling_clock.c"))
    stage.write("first.py", "def work():\n    for number in range(5000):\n        number *= 3")
    stage.write(
        "app.py",
        """
        import ctypes, burner, first
        clock = ctypes.CDLL(None)
        clock.stall_next_sample()
        while not clock.has_stalled():
            first.work()
        burner.burn(0.3)
        for _ in burner.turns(0.5):
            first.work()
        """,
    )
    found = {each.subject: each.ms for each in stage.run("app").seen("python-hotspot")[::-1]}
    assert found["burner"] >= 0.75 * 300


def test_the_line_is_right_on_every_version(any_stage):
    padding = "".join(f"x{n} = (\n{n},\n\n\n[])\n" for n in range(200)) + "\n" * 300
    patterns = "P = [re.compile('(a|b%d)+x' % n) for n in burner.turns(0.2)]  # culprit"
    any_stage.write("pâté_模块.py", f"import burner, re\n{padding}{patterns}")
    finding = any_stage.run("pâté_模块").finding("python-hotspot")
    assert finding.subject == "re" and "re.compile" in finding.call_path
    any_stage.assert_blames(finding, "pâté_模块.py")


def test_a_native_call_is_not_a_python_hotspot(edge_stage):
    edge_stage.compile("blockers.c")
    edge_stage.write(
        "tls.py", "import ctypes\nctypes.CDLL('./libblockers.so').parse_certificates()  # culprit"
    )
    result = edge_stage.run("tls")
    finding = result.finding("native-call")
    assert (finding.side, finding.symbol) == ("native", "parse_certificates")
    edge_stage.assert_blames(finding, "tls.py")
    edge_stage.assert_planted(result.ms("code", "native"), result)


def test_native_code_that_blocks_signals_is_still_named(stage):
    stage.compile("blockers.c")
    result = stage.run("-c", "import ctypes; ctypes.CDLL('./libblockers.so').work_undisturbed()")
    finding = result.finding("native-call")
    assert finding.symbol == "work_undisturbed" and finding.ms >= 0.8 * 300


def test_python_code_that_blocks_signals_is_not_blamed_on_the_line_that_lifts_the_mask(stage):
    mask = "signal.pthread_sigmask(signal.SIG_SETMASK, {})"
    lines = [mask.format("signal.valid_signals()"), "burner.burn(0.3)", mask.format("[]")]
    stage.write("app.py", "\n".join(["import burner, signal", *lines]))
    finding = stage.run("app").finding("python-hotspot")
    assert finding.ms >= 0.8 * 300 and finding.line != 4


@pytest.mark.skipif(platform.machine() == "aarch64", reason="the result overwrites the descriptor")
def test_reading_a_cached_file_names_the_file(stage):
    weights = stage.write("weights.bin", "x" * 20_000_000)
    read = "file = open('weights.bin', 'rb', 0)\nroom = bytearray(20_000_000)"
    stage.write("app.py", f"{read}\nfor _ in range(200): file.seek(0), file.readinto(room)")
    samples = stage.run("app").observed.samples
    assert ("read", str(weights)) in {(sample.system_call, sample.path) for sample in samples}


def test_a_slow_path_hook_is_the_search_path_and_not_the_module(stage):
    stage.write(
        "app.py",
        """
        import sys, burner
        class Finder:
            def find_spec(self, name, target=None):
                burner.burn(0.05)
        sys.path_importer_cache["plugins"] = Finder()
        sys.path.insert(0, "plugins")
        import colorsys, this
        """,
    )
    result = stage.run("app")
    finding = result.finding("search-path")
    assert finding.subject == "app.find_spec" and finding.ms >= 0.7 * 100


def test_a_huge_folder_or_archive_on_the_path_is_named(stage):
    with zipfile.ZipFile(stage.folder / "all.zip", "w") as archive:
        for number in range(40_000):
            archive.writestr(str(number), "")
    source = stage.write("tree/first")
    for number in range(20_000):
        os.link(source, source.with_name(f"{number}.jpg"))
    code = "import importlib, importlib.util, sys; sys.path.insert(0, {!r})\nfor _ in range({}):"
    code += " importlib.invalidate_caches(), importlib.util.find_spec('absent')"
    assert stage.run("-c", code.format("tree", 30)).finding("search-path").subject == str(
        source.parent
    )
    code = "import sys; sys.path.insert(0, 'all.zip'); import colorsys"
    assert stage.run("-c", code).finding("search-path").subject == "zipimport"


def test_a_stripped_function_gets_an_offset_and_not_a_neighbours_name(stage):
    stage.compile("blockers.c", "-s")
    code = "import ctypes; ctypes.CDLL('./libblockers.so').call_unnamed()"
    finding = stage.run("-c", code).finding("native-call")
    assert finding.symbol.startswith("libblockers.so+0x")
    assert "call_unnamed" in finding.call_path


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the libraries are in its assembly")
def test_a_library_that_takes_an_unloaded_ones_place_has_its_own_functions(stage):
    """The loop is at one address in both, but the function that holds it begins at another."""
    loop = "mov $400000000, %ecx; 1: dec %ecx; jnz 1b; ret"
    for name, bodies in {
        "first": {"unused": "ret", "spin": f".fill 63, 1, 0x90; {loop}"},
        "second": {"unused": ".fill 63, 1, 0x90; ret", "spin": loop},
    }.items():
        text = "".join(
            f".globl {it}; .type {it}, @function; {it}: .cfi_startproc; {body}; .cfi_endproc; "
            f".size {it}, .-{it}; "
            for it, body in bodies.items()
        )
        stage.compile(stage.write(f"{name}.c", f'__asm__(".text; {text}");').name)
    code = (
        "import ctypes, _ctypes; first = ctypes.CDLL('./libfirst.so'); first.spin()\n"
        "_ctypes.dlclose(first._handle); ctypes.CDLL('./libsecond.so').spin()"
    )
    titles = [finding.title for finding in stage.run("-c", code).seen("native-call")]
    assert "the program calls spin in libsecond.so" in titles


def test_the_standard_librarys_own_c_code_is_python(stage):
    result = stage.run("-c", "import math; math.factorial(150_000)")
    assert result.finding("python-hotspot").side == "python" and not result.seen("native-call")


def test_a_long_sys_path_lists_the_entries_that_never_matched(stage):
    idle = [str(stage.write(f"idle/{number}/keep").parent) for number in range(300)]
    for number in range(80):
        stage.write(f"lib/m{number}.py")
    stage.write("app.py", "import " + ", ".join(f"m{number}" for number in range(80)))
    stage.env["PYTHONPATH"] = os.pathsep.join([*idle, "lib"])
    finding = stage.run("app").finding("search-path")
    assert set(idle) <= set(finding.subjects)
    assert finding.count >= 300 * 80 and finding.mechanism == "sys-path"
    stage.env["PYTHONPATH"] = os.pathsep.join(["lib", *idle[:3]])
    assert not stage.run("app").findings("search-path")


def test_a_slow_finder_is_named(stage):
    stage.write(
        "mapped.py",
        """
        import sys, burner
        class Finder:
            def find_spec(self, *arguments):
                burner.burn(0.01)
        sys.meta_path.insert(0, Finder())
        import json, csv, decimal
        """,
    )
    result = stage.run("mapped")
    assert result.finding("import-hook").subject == "mapped"
    assert result.imported("csv").finder_ms["Finder"] >= 10


def test_a_long_library_path(stage):
    stage.write("empty.c", "int nothing;")
    library = stage.compile("empty.c")
    for number in range(60):
        stage.write(f"libs/libcopy{number}.so").write_bytes(library.read_bytes())
    idle = [os.path.relpath(stage.write(f"e/{n}/keep").parent, stage.folder) for n in range(1500)]
    stage.env["LD_LIBRARY_PATH"] = os.pathsep.join([*idle, "libs"])
    code = "import ctypes; [ctypes.CDLL(f'libcopy{n}.so') for n in range(60)]"
    finding = stage.run("-c", code).finding("search-path")
    assert (finding.subject, finding.side) == ("LD_LIBRARY_PATH", "native")
    assert finding.mechanism == "library-path"


def site_packages(stage):
    (folder,) = glob.glob(f"{stage.folder.parent}/venv/lib/python3*/site-packages")
    return os.path.relpath(folder, stage.folder)


def test_the_slow_pth_file_is_named_among_quick_ones(edge_stage):
    site = site_packages(edge_stage)
    for name in ("a", "z"):
        edge_stage.write(f"{site}/{name}.pth", "import sys")
    edge_stage.write(f"{site}/monitor.pth", "import time; time.sleep(0.2)")
    result = edge_stage.run("keyword")
    assert result.finding("site-hook").subject.endswith("/monitor.pth")


def test_a_pth_file_with_many_small_imports_is_itself_the_place(own_stage):
    site = site_packages(own_stage)
    for number in range(5):
        own_stage.write(f"{site}/part{number}.py", "import time; time.sleep(0.05)")
    hook = own_stage.write(f"{site}/monitor.pth", "import part0, part1, part2, part3, part4")
    assert own_stage.run("keyword").finding("site-hook").file == str(hook.resolve())


def test_a_pth_file_is_named_without_the_hooks_too(own_stage):
    site = site_packages(own_stage)
    own_stage.write(f"{site}/agent.py", "import time; time.sleep(0.2)")
    own_stage.write(f"{site}/monitor.pth", "import agent")
    assert (
        own_stage.run("--no-native", "keyword")
        .finding("site-hook")
        .subject.endswith("/monitor.pth")
    )


@pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])
def test_the_users_sitecustomize_still_runs_and_is_named(own_stage, hooks):
    own_stage.write(
        f"{site_packages(own_stage)}/sitecustomize.py", "import time; time.sleep(0.2); X = 7"
    )
    result = own_stage.run(*hooks, "-c", "import sitecustomize; print(sitecustomize.X)")
    assert result.out.startswith("7\n")
    assert result.finding("site-hook").subject.endswith("site-packages/sitecustomize.py")
