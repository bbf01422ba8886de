"""fs-walk, whoever walks and however."""

import os

import pytest

ENTRIES = 49_640


def call_walker(stage, function, root, repeats=1):
    stage.write(
        "scan.py",
        f"""
        import ctypes
        walk = ctypes.CDLL("./libwalkers.so").{function}
        print([walk(b"{root}") for _ in range({repeats})][0])  # culprit
        """,
    )


@pytest.mark.parametrize(
    "function",
    [
        "with_nftw",
        "with_fts",
        "with_glob",
        "with_scandirat",
        "with_readdir_r",
        "with_syscall_function",
    ],
)
def test_a_walk_through_libc_is_counted_in_the_first_run(stage, tree, function):
    stage.compile("walkers.c")
    call_walker(stage, function, tree)
    result = stage.run("--syscalls", "off", "scan")
    finding = result.finding("fs-walk")
    assert result.out.startswith(f"{ENTRIES}\n")
    assert (finding.side, finding.subject, finding.count) == ("native", str(tree), ENTRIES)
    assert finding.library.endswith("libwalkers.so")
    assert function in finding.call_path
    stage.assert_blames(finding, "scan.py")
    stage.assert_planted(finding.ms, result)
    stage.assert_planted(result.ms("filesystem", "native"), result)


def test_raw_calls_in_a_stripped_library_are_counted_by_strace(stage, tree):
    stage.compile("walkers.c", "-s")
    call_walker(stage, "with_no_libc", tree)
    result = stage.run("--syscalls", "on", "scan")
    finding = result.finding("fs-walk")
    assert (finding.subject, finding.count) == (str(tree), ENTRIES)
    assert finding.symbol.startswith("libwalkers.so+0x")
    stage.assert_planted(finding.ms, result)
    syscalls = result.report.syscalls
    calls = {group.name: group.calls for group in (*syscalls.by_module, *syscalls.by_library)}
    assert syscalls.source == "rerun" and min(calls["scan"], calls[finding.library]) > ENTRIES
    assert any(group.failures for group in syscalls.by_module)
    assert result.out.count(f"{ENTRIES}\n") == 1


def test_auto_runs_once_and_suggests_tracing_for_what_is_unexplained(stage, tree):
    stage.compile("walkers.c")
    call_walker(stage, "with_no_libc", tree)
    with open(stage.folder / "scan.py", "a") as file:
        file.write("\nprint('ran', file=open('runs', 'a'))")
    assert "--syscalls on" in " ".join(stage.run("scan").report.notes)
    assert (stage.folder / "runs").read_text() == "ran\n"
    call_walker(stage, "with_nftw", tree)
    assert "--syscalls on" not in " ".join(stage.run("scan", bytecode=False).report.notes)


def test_without_strace_a_note_gives_the_fix(stage, tree):
    stage.compile("walkers.c")
    call_walker(stage, "with_no_libc", tree)
    stage.env["PATH"] = str(stage.folder)
    result = stage.run("scan")
    assert "apt install strace" in " ".join(result.report.notes)
    seen = [*result.report.findings, *result.report.main.minor_findings]
    assert str(stage.folder / "libwalkers.so") in [finding.library for finding in seen]


def test_a_long_walk_is_traced_in_a_burst_that_it_cannot_see(stage, tree):
    stage.compile("walkers.c")
    stage.write(
        "scan.py",
        f"""
        import ctypes, time
        def status():
            return dict(line.split(":", 1) for line in open("/proc/self/status"))
        print("ran", file=open("runs", "a"))
        walk = ctypes.CDLL("./libwalkers.so").with_no_libc
        deadline = time.monotonic() + 3.5
        while time.monotonic() < deadline:
            walk(b"{tree}/group0")
            before, after = status(), status()
            # strace attaches and stops us in two steps, and nothing can hide it between them.
            was_stopped = before["voluntary_ctxt_switches"] != after["voluntary_ctxt_switches"]
            assert not (was_stopped and int(after["TracerPid"]))
        """,
    )
    result = stage.run("--", stage.python, "scan.py")
    assert (stage.folder / "runs").read_text() == "ran\n"
    assert (result.code, result.report.syscalls.source) == (0, "burst")
    assert result.ms("observer") >= 140
    assert result.finding("fs-walk").subject.startswith(str(tree))


def test_a_cpp_walk_inside_a_constructor_is_a_walk(stage, tree):
    stage.compile("iterator.cpp", "-std=c++17", "-O0")
    stage.env["TREE"] = str(tree)
    stage.write("scan.py", "import ctypes\nctypes.CDLL('./libiterator.so')  # culprit")
    result = stage.run("scan")
    finding = result.finding("fs-walk")
    assert (finding.symbol, finding.subject, finding.count) == ("plugins::scan", str(tree), ENTRIES)
    stage.assert_blames(finding, "scan.py")
    stage.assert_planted(result.ms("filesystem", "native"), result)


@pytest.mark.parametrize("hooks", [(), ("--no-native",)], ids=["hooks", "no-native"])
@pytest.mark.parametrize(
    "walk",
    ["list(os.walk(ROOT))", "list(pathlib.Path(ROOT).rglob('*.x'))", "glob.glob(ROOT + '/*/*/*')"],
)
def test_a_python_walk(stage, tree, walk, hooks):
    stage.write(
        "scan.py",
        f"""
        import glob, os, pathlib, stopwatch
        ROOT = {os.path.relpath(tree, stage.folder)!r}
        os.listdir("/")
        with stopwatch.timed():
            for _ in range(3): {walk}  # culprit
        """,
    )
    result = stage.run("--syscalls", "off", *hooks, "scan")
    finding = result.finding("fs-walk")
    assert (finding.side, finding.subject) == ("python", str(tree))
    stage.assert_blames(finding, "scan.py")
    stage.assert_planted(finding.ms, result)


@pytest.mark.parametrize(
    ("generation", "looks_first", "reads_variable"),
    [(1, False, False), (2, True, False), (3, True, True)],
)
def test_the_builds_of_libdrm_are_told_apart(stage, tree, generation, looks_first, reads_variable):
    library = stage.compile("name_table.c", f"-DGENERATION={generation}")
    result = stage.run(
        "-c", f"import ctypes; ctypes.CDLL('./{library.name}').find_names(b'{tree}')"
    )
    assert result.finding("fs-walk").library == str(library)
    assert result.recording.machine.name_tables[str(library)].reads_variable == reads_variable
    missing = {listing.missing for listing in result.observed.listings}
    assert ("/nonexistent/share/libdrm/amdgpu.ids" in missing) == looks_first


def test_a_short_walk_is_kept_for_budgets(stage, tree):
    result = stage.run("-c", f"import os; list(os.walk('{tree}/group1'))")
    findings = result.report.findings + result.report.main.minor_findings
    assert [each.count for each in findings if each.kind == "fs-walk"] == [1240]


def test_importing_many_packages_or_listing_one_folder_often_is_no_walk(stage, tree):
    for number in range(60):
        for name in ("__init__", *(f"m{index}" for index in range(12))):
            stage.write(f"wide/p{number}/{name}.py")
    stage.write(
        "app.py",
        f"""
        import os
        for number in range(60):
            __import__(f"wide.p{{number}}.m1")
        for turn in range(3000):
            os.listdir("{tree}")
        """,
    )
    report = stage.run("app").report
    assert "fs-walk" not in [each.kind for each in report.findings + report.main.minor_findings]


def test_walks_of_neighbouring_folders_add_up(stage, tree):
    groups = [str(group) for group in tree.iterdir()]
    stage.write(
        "scan.py", f"import os\n[list(os.walk(group)) for group in {groups} * 3]  # culprit"
    )
    finding = stage.run("scan").finding("fs-walk")
    assert (finding.subject, finding.count) == (str(tree), 3 * (ENTRIES - len(groups)))
    stage.assert_blames(finding, "scan.py")


def test_a_walk_in_a_thread_of_no_own_code_is_blamed_on_the_line_that_waits_for_it(stage, tree):
    stage.compile("walkers.c")
    start = f"""
        import ctypes, threading
        walk = ctypes.CDLL("./libwalkers.so").with_nftw
        thread = threading.Thread(target=walk, args=[b"{tree}"])
        """
    stage.write("scan.py", start + "thread.start(), thread.join()  # culprit")
    result = stage.run("scan")
    finding = result.finding("fs-walk")
    assert (finding.subject, finding.count, finding.symbol) == (str(tree), ENTRIES, "with_nftw")
    stage.assert_blames(finding, "scan.py")
    stage.assert_planted(finding.ms, result)
