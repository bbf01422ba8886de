"""What is within the limits fits in memory, and what is past them is refused cheaply.

The limits are turned down, so that small inputs reach them. benchmarks/limits.py has the full size.
"""

import gzip
import io
import json
import sys
import tracemalloc
import zipfile
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from stage import FIXTURES, SAMPLE_RECORDING

import importdiag
from importdiag.model.imports import HEADER, ImporttimeRow

# Loaded now, so that their limits can be set, and loading them is not measured.
from importdiag.readers import importtime_report, loading, replay  # noqa: F401
from importdiag.readers.strace import sources  # noqa: F401

MIB = 2**20
REPORT = FIXTURES / "reports" / "schema-1.json"


@pytest.fixture
def limit(monkeypatch):
    """Sets a constant in each module that has it."""

    def turn_down(**values):
        for name, module in list(sys.modules.items()):
            for constant in values.keys() & vars(module).keys() if "importdiag." in name else ():
                monkeypatch.setattr(module, constant, values[constant])

    turn_down(BLOCK=4096, MOST_IN_MEMORY=4096, SAMPLE_LINES=50, MOST_PREFIXES=20)
    return turn_down


@pytest.fixture
def saved(tmp_path):
    def save(content):
        if not isinstance(content, bytes):
            content = "".join(f"{line}\n" for line in content).encode()
        (tmp_path / "input").write_bytes(content)
        return tmp_path / "input"

    return save


@contextmanager
def memory():
    used = SimpleNamespace()
    tracemalloc.start()
    try:
        yield used
        used.peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def peak_of(path):
    with memory() as used:
        importdiag.load(path)
    return used.peak


def growth_per_item(saved, lines_of, count):
    """In bytes, from `count` items to twice as many."""
    paths = (
        saved(line for n in range(2, size) for line in lines_of(n))
        for size in (30, count, 2 * count)
    )
    _, few, many = map(peak_of, paths)  # The first fills caches.
    return (many - few) / count


def row(name, depth=0, own=100, total=None):
    return str(ImporttimeRow(name, depth, own, own if total is None else total))


IMPORTTIME_SHAPES = {
    "rows": lambda n: [row(f"module{n}")],
    "rows that wait for their parent": lambda n: [row(f"module{n}", 1)],
    "long names": lambda n: [row(f"module{n}" * 40)],
    "a process a row": lambda n: [HEADER, row(f"module{n}")],
    "unfinished processes": lambda n: [HEADER, row(f"module{n}", 1)],
    "labels": lambda n: [f"[rank{n}]:{HEADER}", f"[rank{n}]:{row('a')}"],
    "other lines": lambda n: [row("a") if n < 20 else f"warning {n} " * 40],
}


@pytest.mark.parametrize("shape", IMPORTTIME_SHAPES)
def test_a_long_importtime_log_takes_a_few_bytes_a_row(saved, limit, shape):
    limit(MOST_IMPORTS=50, MOST_PROCESSES=10)
    assert growth_per_item(saved, IMPORTTIME_SHAPES[shape], 500) < 60


def test_a_giant_log_keeps_its_slowest_imports_its_totals_and_its_findings(saved, limit):
    leaves = [row(f"big.m{n}", 2, 1000 + n) for n in range(300)]
    big = sum(range(1000, 1300)) + 7
    lines = [HEADER, row("early", 0, 5), *leaves, row("big", 1, 7, big)]
    path = saved([*lines, row("app.slow", 1, 150_000), row("app", 0, 3, big + 150_003)])
    whole = importdiag.load(path)
    limit(MOST_IMPORTS=5)
    report = importdiag.load(path)
    names = [each.name for each in report.main.imports]
    assert names == ["app", "big", "big.m298", "big.m299", "app.slow"]
    for finding in (*report.findings, *whole.findings):
        finding.import_index = None  # The two lists of imports differ.
    assert (report.status, report.wall_ms, report.findings) == ("ok", whole.wall_ms, whole.findings)
    assert len(report.findings) == 2
    assert sum(each.self_ms for each in report.main.imports) == pytest.approx(whole.wall_ms - 0.005)
    assert "at most 5 imports, so these are the slowest 5 of 304" in report.notes[0]


def test_the_main_process_is_whole_after_more_children_than_are_described(saved, limit):
    limit(MOST_PROCESSES=3)
    children = [line for n in range(9) for line in (HEADER, row(f"child{n}", 0, 7))]
    report = importdiag.load(saved([HEADER, row("a.b", 1, 50), *children, row("a", 0, 20, 70)]))
    assert [(each.name, each.parent) for each in report.main.imports] == [("a", None), ("a.b", "a")]
    assert len(report.processes) == 3
    assert "Only the first 3 processes" in " ".join(report.notes)


def test_findings_stop_where_their_chains_would_fill_the_memory(saved, limit):
    limit(TEXT_OF_FINDINGS=2500)
    report = importdiag.load(saved([HEADER, row("slow", 0, 500_000)] * 5))
    assert [len(process.findings) for process in report.processes] == [1, 1, 1, 0, 0]
    assert "findings are left out from process 3 on" in " ".join(report.notes)


def call(thread, words, result=0):
    return f"{thread:<5} 1700000000.000001 {words} = {result} <0.000010>"


def listing(thread, folder):
    return [
        call(thread, f'openat(AT_FDCWD, "{folder}", O_RDONLY|O_DIRECTORY)', 3),
        call(thread, "getdents64(3, 0x1 /* 40 entries */, 32768)", 960),
    ]


STRACE_SHAPES = {
    "threads": lambda n: listing(n, f"/data/{n}/files"),
    "descriptors": lambda n: [call(1, f'open("/data/{n}/__init__.py", O_RDONLY)', n)],
    "folders": lambda n: listing(1, f"/data/{n}/files"),
    "walks": lambda n: listing(1, f"/data/{n // 25}/files/{n}"),
    "children": lambda n: [call(1, "vfork()", n), call(1, f"wait4({n})", n)],
    "names of calls": lambda n: [call(1, f"call{n}()")],
    "libraries": lambda n: [*listing(1, f"/{n}/a/b"), f" > /lib/library{n}.so(walk+0x1f) [0xfe1]"],
    "one stack": lambda n: [call(1, "getpid()") if n < 20 else f" > /lib/libc.so(f{n}) [0xfe1]"],
    "unfinished calls": lambda n: [f"{n:<5} read(3, <unfinished ...>"],
    "rows of a table": lambda n: [
        f" 1.00 0.000100 10 10 call{n}"
        if n > 2
        else "% time seconds usecs/call calls errors syscall"
    ],
}


# It takes more of these to stand out from what reading any log takes.
CHEAP_ITEMS = ("walks", "children", "one stack")


@pytest.mark.parametrize("shape", STRACE_SHAPES)
def test_an_strace_logs_memory_does_not_grow_with_its_length(saved, limit, shape):
    bounds = "THREADS CALL_NAMES LIBRARIES WAITS WALKERS DESCRIPTORS UNFINISHED TABLE_ROWS"
    limit(**{f"MOST_{name}": 10 for name in bounds.split()}, MOST_WALKS=1, DEEPEST_STACK=10)
    assert growth_per_item(saved, STRACE_SHAPES[shape], 2500 if shape in CHEAP_ITEMS else 300) < 30


def test_a_long_argument_is_not_matched_or_kept(saved):
    calls = [call(n, f'open("{"x" * MIB}", O_RDONLY)', 3) for n in range(20)]
    assert peak_of(saved([call(1, "getpid()"), *calls])) < 16 * MIB


def test_threads_beyond_the_limit_are_counted_together_but_for_the_first_python(saved, limit):
    limit(MOST_THREADS=3)
    shells = [call(n, 'execve("/bin/sh", ["sh"], 0x1)') for n in range(1, 9)]
    walk = [line for n in range(30) for line in listing(8, f"/data/{n}")]
    report = importdiag.load(saved([*shells, call(9, 'execve("/bin/python", [], 0x1)'), *walk]))
    calls = {group.name: group.calls for group in report.syscalls.by_module}
    assert (report.main.pid, calls["(other threads and processes)"]) == (9, 65)
    assert [finding.subject for finding in report.findings] == ["/data"]
    assert "after the first 3 are counted together" in " ".join(report.notes)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def with_list(item, count):
    return REPORT.read_bytes().rstrip()[:-1] + b',"more":[' + b",".join([item] * count) + b"]}"


ROWS = f"{row('module')}\n".encode() * 60_000
PAST_A_LIMIT = {
    "lines": ("100,000 lines", lambda: ROWS * 2),
    "lines, gzipped": ("100,000 lines", lambda: gzip.compress(ROWS * 2, 1)),
    "rows on few lines": ("100,000 lines", lambda: (f"{row('a')} " * 1000 + "\n").encode() * 101),
    "depth": ("nested deeper", lambda: ROWS + row("a", 10_001).encode()),
    "a last line": ("a line is larger", lambda: ROWS + bytes(MIB)),
    "a gzip bomb": ("limit of 16 MiB", lambda: gzip.compress(bytes(17 * MIB), 1)),
    "JSON": ("limit of 16 MiB", lambda: b"{" + b" " * 17 * MIB),
    "members": ("1,000 members", lambda: zipped(dict.fromkeys(map(str, range(21_000)), ""))),
    "empty lists": ("limit of 50 MiB", lambda: with_list(b"[]", 2_000_000)),
    "empty objects, zipped": (
        "limit of 50 MiB", lambda: zipped({"report.json": with_list(b"{}", 2_000_000)}),
    ),
    "one long string": ("limit of 50 MiB", lambda: with_list(b'"' + b"x" * 5 * MIB + b'"', 1)),
}  # fmt: skip


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_what_is_past_a_limit_is_refused_before_it_is_held_or_parsed(saved, limit, case):
    reason, make = PAST_A_LIMIT[case]
    path = saved(make())
    limit(MOST_LINES=100_000, LARGEST_UNPACKED=16 * MIB, LONGEST_LINE=MIB, MOST_MEMORY=50 * MIB)
    limit(ImporttimeRow=None, MOST_SAMPLES=10)  # A row that is parsed is a TypeError.
    with memory() as used, pytest.raises(importdiag.InputError, match=reason):
        importdiag.load(path)
    assert used.peak < 5 * MIB


def test_an_strace_log_with_too_long_a_line_is_refused_before_it_is_parsed(saved, limit):
    limit(LONGEST_LINE=MIB, StraceParser=None)
    with pytest.raises(importdiag.InputError, match="a line is larger"):
        importdiag.load(saved([*[call(1, "getpid()")] * 1000, "x" * MIB]))


def test_standard_input_is_not_held_in_memory(limit, monkeypatch):
    limit(LARGEST_UNPACKED=16 * MIB)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(bytes(17 * MIB))))
    with memory() as used, pytest.raises(importdiag.InputError, match="limit of 16 MiB"):
        importdiag.load("-")
    assert used.peak < 5 * MIB


@pytest.mark.parametrize(
    "path", [REPORT, REPORT.with_name("bundle-schema-1.zip"), SAMPLE_RECORDING]
)
def test_a_large_file_gives_the_same_report_as_a_small_one(limit, path):
    plain = importdiag.load(path)
    limit(LARGE_FROM=0)
    assert importdiag.load(path) == plain


def test_a_wrong_field_of_a_large_file_is_named(saved, limit):
    limit(LARGE_FROM=0)
    document = json.loads(REPORT.read_text())
    document["processes"][0]["imports"] = {"a": 1}
    with pytest.raises(importdiag.InputError, match=r"processes\[0\].imports should be a list"):
        importdiag.load(saved(json.dumps(document).encode()))


def test_a_real_report_is_let_through_and_takes_under_four_times_its_size(saved, limit):
    document = json.loads(REPORT.read_text())
    document["processes"] *= 25
    path = saved(json.dumps(document, separators=(",", ":")).encode())
    size = path.stat().st_size
    importdiag.load(REPORT)  # This imports what an earlier release's report needs.
    limit(LARGE_FROM=0, MOST_MEMORY=4 * size)
    assert peak_of(path) < 4 * size


def test_a_screen_has_only_so_many_of_a_reports_notes(tool, saved):
    document = json.loads(REPORT.read_text()) | {"notes": ["a note"] * 1003}
    screen = tool("show", saved(json.dumps(document).encode())).out
    assert screen.count("Note: a note") == 1000 and "And 3 more notes." in screen
