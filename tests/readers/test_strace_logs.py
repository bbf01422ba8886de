"""strace's output: made up, real, and as another parser reads it."""

import re
import subprocess
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

import importdiag
from importdiag.analysis.labels import network
from importdiag.analysis.labels import subprocess as subprocess_rule
from importdiag.capture.watch.strace_output import parse_strace
from importdiag.capture.watch.tracing import why_strace_cannot_run

needs_strace = pytest.mark.skipif(bool(why_strace_cannot_run()), reason="strace cannot run")
AWKWARD = ["/a, b", ") = 3", " <unfinished ...>", '\\"', "\\n", "<0.5>", "/* 3 entries */", "x"]
calls = st.tuples(
    st.sampled_from([17, 4242, 1234567]),
    st.integers(1, 5_000_000),
    st.sampled_from(["openat", "read", "_llseek", "wait4"]),
    st.lists(st.sampled_from(AWKWARD), max_size=4).map(lambda parts: f'3, "{"".join(parts)}", 0'),
    st.sampled_from([("0", None), ("-1", "ENOENT"), ("0x7f00", None), ("3</a (b)>", None)]),
    st.integers(0, 9_000_000),
    st.booleans(),
)
START_US = 86_395_000_000
CLOCKS = {
    "none": lambda now, gap: "",
    "-tt": lambda now, gap: (
        f"{now // 3600_000_000 % 24:02}:{now // 60_000_000 % 60:02}:{now % 60_000_000 / 1e6:09.6f} "
    ),
    "-ttt": lambda now, gap: f"{1_700_000_000 + now / 1e6:.6f} ",
    "-r": lambda now, gap: f"{gap / 1e6:13.6f} ",
}


@given(
    st.lists(calls, min_size=1, max_size=8),
    st.sampled_from(list(CLOCKS)),
    st.sampled_from(["", "{:<5} ", "[pid {:5}] "]),
    st.booleans(),
)
def test_what_is_printed_is_read_back(made, clock, pid_form, has_durations):
    lines, expected, times, now = [], [], [], START_US
    for pid, gap, name, arguments, (result, error), duration, is_split in made:

        def add(text, pid=pid, gap=gap):
            nonlocal now
            now += gap
            lines.append(pid_form.format(pid) + CLOCKS[clock](now, gap) + text)

        end = f") = {result}" + (f" {error} (No such file)" if error else "")
        end += f" <{duration / 1e6:.6f}>" if has_durations else ""
        add(f"{name}({arguments}" + (" <unfinished ...>" if is_split else end))
        times.append(now / 1e6)
        add("--- SIGCHLD {si_signo=SIGCHLD, si_pid=9} ---")
        lines.append(" > /usr/lib/libc.so.6(read+0x13) [0xd0043]")
        if is_split:
            add(f"<... {name} resumed>{end}")
        seconds = duration / 1e6 if has_durations else None
        expected.append((pid if pid_form else None, name, arguments, result, error, seconds))
    parsed = list(parse_strace(lines))
    assert [(call.thread, *call[2:7]) for call in parsed] == expected
    if clock != "none":
        elapsed = [call.time - parsed[0].time for call in parsed]
        assert elapsed == pytest.approx([time - times[0] for time in times], abs=1e-5)


PIECES = [
    "[pid 1] ",
    "12:00:01 ",
    "0.5 ",
    "read(",
    "<... read resumed>",
    ")",
    " = ",
    "-1",
    " <",
    ">",
]


@given(st.lists(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join)))
def test_any_text_gives_at_most_a_call_a_line(lines):
    assert len(list(parse_strace(lines))) <= len(lines)


def test_a_line_broken_by_other_output_is_mended():
    lines = [
        'write(1, "hi\\n", 3hi',
        "  warn(message)",
        ") = 3",
        "vfork(strace: Process 7 attached",
        " <unfinished ...>",
    ]
    lines.append("[pid     6] <... vfork resumed>) = 7")
    assert [(c.name, c.result) for c in parse_strace(lines)] == [("write", "3"), ("vfork", "7")]


@pytest.fixture(scope="module")
def small_tree(tmp_path_factory):
    """61 folders and 660 entries."""
    root = tmp_path_factory.mktemp("walked") / "a tree, é"
    for number in range(60):
        (root / f"d{number}").mkdir(parents=True)
        for index in range(10):
            (root / f"d{number}" / str(index)).touch()
    return root


def traced(stage, options, code):
    log = stage.folder / "trace"
    command = ["strace", *options.split(), stage.python, "-S", "-c", code]
    done = subprocess.run(command, cwd=stage.folder, env=stage.env, capture_output=True, check=True)
    if "-o" not in options:
        log.write_bytes(done.stderr)
    return log


@needs_strace
@pytest.mark.parametrize(
    "options",
    [
        "", "-f", "-t -o trace", "-f -tt -T", "-f -ttt -T -y -o trace", "-r -f -o trace", "-T -yy",
        "-ff -ttt -o trace", "-C -i -n", "-e trace=file", "-y -e trace=getdents64", "-r -tt -v",
    ],
)  # fmt: skip
def test_a_walk_is_found_in_every_form(stage, small_tree, options):
    code = f"import os; os.system('true'); list(os.walk({str(small_tree)!r}))"
    report = importdiag.load(traced(stage, options, code))
    (walk,) = (finding for finding in report.findings if finding.kind == "fs-walk")
    assert walk.subject == str(small_tree)
    assert walk.count == (None if "trace=file" in options else 660)
    assert sum(row.ms for row in report.ledger) == pytest.approx(report.wall_ms)
    assert (report.status, walk.ms <= report.wall_ms) == ("ok", True)
    if re.search("-tt|-r|-T", options):
        assert walk.ms > 0


@needs_strace
def test_a_log_without_times_shows_them_as_unknown(stage, small_tree):
    log = traced(stage, "-o trace", f"import os; list(os.walk({str(small_tree)!r}))")
    screen = stage.tool("show", str(log), "--all", "--markdown", "a.md", "--html", "a.html").out
    for text in (screen, *((stage.folder / name).read_text() for name in ("a.md", "a.html"))):
        assert "660 entries" in text and "time unknown" in text
        assert not re.search(r"\b0\.0 ms|[ (>]0%[ )<]", text)


@needs_strace
def test_findings_have_unknown_times_too(stage):
    roots = [str(stage.folder / name) for name in "abcdefgh"]
    for root in roots:
        for number in range(600):
            stage.write(f"{root}/{number % 30}/{number}.txt")
    log = traced(stage, "-o trace", f"import os\nfor root in {roots!r}: list(os.walk(root))")
    assert "\n1  ?  python walks" in stage.tool("show", str(log)).out


@needs_strace
def test_a_relative_walk_is_followed_through_chdir(stage, small_tree):
    code = f"import os; os.chdir({str(small_tree)!r}); list(os.fwalk('.'))"
    assert importdiag.load(traced(stage, "-o trace", code)).findings[0].subject == str(small_tree)


@needs_strace
def test_stacks_name_the_library_that_walks(stage, small_tree):
    stage.write(
        "walker.c",
        """
        #include <ftw.h>
        static int visit(const char *p, const struct stat *s, int t, struct FTW *f) { return 0; }
        int find_table(const char *root) { return nftw(root, visit, 16, FTW_PHYS) + 1; }
        """,
    )
    library = stage.compile("walker.c")
    code = f"import ctypes; ctypes.CDLL({str(library)!r}).find_table({bytes(small_tree)!r})"
    log = traced(stage, "-k -ttt -y -e trace=getdents64 -o trace", code)
    walk = importdiag.load(log).findings[0]
    assert (walk.side, walk.library, walk.symbol) == ("native", str(library), "find_table")


@needs_strace
def test_importing_many_packages_is_not_a_walk(stage):
    for number in range(30):
        for name in ("__init__", *(f"m{index}" for index in range(20))):
            stage.write(f"big/p{number}/{name}.py")
    stage.write("big/__init__.py", "\n".join(f"import big.p{number}.m0" for number in range(30)))
    assert not importdiag.load(traced(stage, "-o trace", "import big")).findings


@needs_strace
def test_a_table_gives_its_counts(stage):
    log = traced(stage, "-c -o trace", "import os\nfor _ in range(777): os.getppid()")
    report = importdiag.load(log)
    assert {group.name: group.calls for group in report.syscalls.by_module}["getppid"] == 777
    assert "cannot show a walk" in report.notes[0]


@needs_strace
def test_another_parser_agrees(stage):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        oracle = pytest.importorskip("strace_parser.parser").get_parser()
    from lark import LarkError
    from strace_parser.json_transformer import to_json

    compared = 0
    for line in traced(stage, "-ttt -o trace", "import os").read_text().splitlines()[:150]:
        try:
            (theirs,) = to_json(oracle.parse(line + "\n"))
        except LarkError:
            continue
        if theirs["type"] == "syscall":
            (ours,) = parse_strace([line])
            assert (ours.name, ours.time) == (theirs["name"], theirs["timestamp"])
            assert theirs["result"].split()[0] == ours.result
            assert (ours.error or "") in theirs["result"]
            compared += 1
    assert compared > 50


@needs_strace
def test_a_cut_off_log_says_so(stage):
    log = traced(stage, "-o trace", "import json")
    log.write_bytes(log.read_bytes()[:-500])
    assert importdiag.load(log).status == "incomplete"


def load_text(tmp_path, text):
    (tmp_path / "log").write_text(text)
    return importdiag.load(tmp_path / "log")


@pytest.mark.parametrize("end", ["", " <0.000010>"])
def test_a_timeout_is_not_a_duration(tmp_path, end):
    lines = [
        "poll([{fd=3, events=POLLIN}], 1, 30000) = 1 ([{fd=3, revents=POLLIN}])",
        "clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, {tv_sec=9000, tv_nsec=0}, NULL) = 0",
    ]
    report = load_text(tmp_path, "".join(f"{line}{end}\n" for line in lines))
    assert (report.findings, report.wall_ms) == ([], 0.02 if end else 0)


def test_waits_are_named_by_what_they_were_for(tmp_path):
    address = '{sa_family=AF_INET, sin_port=htons(443), sin_addr=inet_addr("192.0.2.1")}'
    report = load_text(
        tmp_path,
        f"5 10:00:00.0 connect(3, {address}, 16) = -1 EINPROGRESS (In progress) <0.0>\n"
        "5 10:00:00.0 poll([{fd=3, events=POLLOUT}], 1, 9000) = 1 <2.0>\n"
        "5 10:00:02.0 vfork() = 6 <0.0>\n"
        '6 10:00:02.0 execve("/usr/bin/git", ["git"], 0x1 /* 3 vars */) = 0 <0.0>\n'
        "5 10:00:02.0 wait4(6, NULL, 0, NULL) = 6 <1.0>\n"
        "5 10:00:03.5 exit_group(0) = ?\n",
    )
    found = [(each.kind, each.subject, each.ms) for each in report.findings]
    assert found == [("network", "192.0.2.1:443", 2000), ("subprocess", "git", 1000)]
    assert report.wall_ms == 3500
    assert [(each.title, each.advice) for each in report.findings] == [
        network.wording("the process", "192.0.2.1:443"),
        subprocess_rule.wording("the process", "git"),
    ]


def test_a_process_is_one_with_and_without_its_id(tmp_path):
    report = load_text(
        tmp_path,
        '10:00:00.1 execve("/bin/python", ["python"], 0x1 /* 3 vars */) = 0\n'
        "10:00:00.1 vfork() = 6\n"
        '[pid 6] 10:00:00.1 execve("/bin/git", ["git"], 0x1 /* 3 vars */) = 0\n'
        "[pid 5] 10:00:00.1 wait4(6,  <unfinished ...>\n"
        "[pid 6] 10:00:01.1 exit_group(0) = ?\n"
        "10:00:01.1 <... wait4 resumed>NULL, 0, NULL) = 6\n"
        "10:00:01.1 exit_group(0) = ?\n",
    )
    assert [(each.subject, each.ms) for each in report.findings] == [("git", 1000)]
    calls = {group.name: group.calls for group in report.syscalls.by_module}
    assert calls == {"(python 5)": 4, "(git 6)": 2}


@needs_strace
def test_a_neighbour_that_was_listed_first_does_not_move_the_root(stage, small_tree):
    neighbour = small_tree.with_name("neighbour")
    neighbour.mkdir(exist_ok=True)
    code = f"import os; os.listdir({str(neighbour)!r}); list(os.walk({str(small_tree)!r}))"
    assert importdiag.load(traced(stage, "-o trace", code)).findings[0].subject == str(small_tree)


@needs_strace
def test_a_search_of_the_working_folder_is_no_part_of_a_walk_below_it(stage):
    for number in range(600):
        stage.write(f"data/d{number % 60}/{number}")
    stage.write("app.py", "import os; list(os.walk(os.path.abspath('data')))")
    (walk,) = importdiag.load(traced(stage, "-o trace", "import app")).findings
    assert (walk.subject, walk.count) == (str(stage.folder / "data"), 660)


@needs_strace
def test_a_ci_systems_timestamps_change_nothing(stage, small_tree):
    log = traced(stage, "-f -ttt -T -o trace", f"import os; list(os.walk({str(small_tree)!r}))")
    clean = importdiag.load(log)
    lines = log.read_text().splitlines(keepends=True)
    log.write_text("".join(f"2026-03-04T05:06:07.1234567Z {line}" for line in lines))
    assert clean.findings and importdiag.load(log) == clean


def test_a_listing_that_a_signal_splits_is_counted_the_same(tmp_path):
    lines = [
        f"getdents64(3</data/d{number}>, 0x1 /* {count} entries */, 32768) = {24 * count}\n"
        for number in range(20)
        for count in (1, 31, 0)
    ]
    assert load_text(tmp_path, "".join(lines)).findings[0].count == 600


BEFORE_A_WALK = {
    "a search of sys.path that finds a module": "import sys; sys.path += [TOP]; import plugin",
    "a search that finds none": (
        "import sys, importlib.util; sys.path += [PARENT]; importlib.util.find_spec('absent')"
    ),
    "a search of two neighbours": "import sys; sys.path += [f'{TOP}/other', TOP]; import plugin",
    "a scan for .pth files": "import site; site.addsitedir(TOP); import plugin",
    "a listing of a folder far above": "os.listdir(TOP)",
}


def plant_data(stage):
    """Returns code that names the tree of 660 entries, and the folders above it."""
    for number in range(600):
        stage.write(f"top/package/data/d{number % 60}/{number}")
    stage.write("top/plugin.py")
    stage.write("top/other/note.txt")
    top = stage.folder / "top"
    return f"import os; TOP = {str(top)!r}; PARENT = f'{{TOP}}/package'; DATA = f'{{PARENT}}/data'"


def walk_in(report):
    findings = report.findings + report.main.minor_findings
    (walk,) = (finding for finding in findings if finding.kind == "fs-walk")
    return walk.subject, walk.count


@needs_strace
@pytest.mark.parametrize("before", BEFORE_A_WALK)
def test_what_was_listed_before_a_walk_is_no_part_of_it(stage, before):
    code = f"{plant_data(stage)}; {BEFORE_A_WALK[before]}; list(os.walk(DATA))"
    data = str(stage.folder / "top/package/data")
    assert walk_in(importdiag.load(traced(stage, "-f -y -o trace", code))) == (data, 660)
    assert walk_in(importdiag.load(traced(stage, "-e trace=file -o trace", code))) == (data, None)


@needs_strace
def test_a_listing_of_the_parent_after_a_walk_does_not_move_the_root(stage):
    log = traced(stage, "-o trace", f"{plant_data(stage)}; list(os.walk(DATA)); os.listdir(PARENT)")
    assert walk_in(importdiag.load(log)) == (str(stage.folder / "top/package/data"), 660)


@needs_strace
@pytest.mark.parametrize("before", ["pass", "import sys; sys.path += [TOP]; import package"])
def test_a_walk_keeps_its_root_when_one_branch_has_most_of_it(stage, before):
    stage.write("top/package/__init__.py")
    code = f"{plant_data(stage)}; {before}; list(os.walk(PARENT))"
    root, _ = walk_in(importdiag.load(traced(stage, "-o trace", code)))
    assert root == str(stage.folder / "top/package")


def test_a_live_run_leaves_out_what_the_same_line_listed_before(stage):
    report = stage.run("-c", f"{plant_data(stage)}; os.listdir(TOP); list(os.walk(DATA))").report
    assert walk_in(report) == (str(stage.folder / "top/package/data"), 660)
