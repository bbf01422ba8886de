"""Time and peak memory of `show`, on made-up inputs at the limits and past them. Writes JSON.

It needs GNU time, 5 GB in the temporary folder, and about half an hour.
"""

from __future__ import annotations

import argparse
import fnmatch
import gzip
import json
import os
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, count, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

from interleaving import TOOL

import importdiag
from importdiag.model.imports import HEADER, ImporttimeRow
from importdiag.model.json_forms.report_json import to_json
from importdiag.readers.importtime_log import MOST_LINES
from importdiag.readers.input_files import LARGEST_FILE, LARGEST_UNPACKED, MIB

RECORDING = Path(__file__).parents[1] / "fixtures" / "recordings" / "torch.gz"
EVERY_OUTPUT = [
    *(f"--{name}=out.{name}" for name in ("json", "html", "markdown", "trace", "speedscope")),
    *("--all", "--tree", "--min-ms=0"),
]
SHOW = ["show", "input"]
REPORT = '{"schema":1,"status":"ok","wall_ms":1,"ledger":[],"findings":[],"processes":[{"pid":1,'
REPORT += '"role":"main","wall_ms":1}],'
NEARLY_ALL = LARGEST_UNPACKED - 4 * MIB
STRACE_LINES = 1_000_000


class Case(NamedTuple):
    write: Callable[[Path], object]
    arguments: list[str] = SHOW


def text(make: Callable[[], Iterable[str]], end: str = "\n") -> Callable[[Path], None]:
    def write(path: Path) -> None:
        with path.open("w") as file:
            file.writelines(piece + end for piece in make())

    return write


def gzipped(write: Callable[[Path], object]) -> Callable[[Path], None]:
    def write_packed(path: Path) -> None:
        write(plain := path.with_name("plain"))
        with plain.open("rb") as source, gzip.open(path, "wb", 1) as packed:
            shutil.copyfileobj(source, packed)

    return write_packed


def zipped(write: Callable[[Path], object]) -> Callable[[Path], None]:
    def write_packed(path: Path) -> None:
        write(plain := path.with_name("plain"))
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write(plain, "report.json")

    return write_packed


def many_members(path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(1_300_000):
            archive.writestr(str(number), "")


def packages(lines: int, padding: str = "", prefix: str = "") -> Iterator[str]:
    """Packages of a hundred modules."""
    yield HEADER
    for number in range(lines - 1):
        name, own = f"package{number // 100}{padding}", 100 + number // 100 % 900
        if number % 100 < 99:
            yield prefix + str(ImporttimeRow(f"{name}.module{number}", 1, own, own))
        else:
            yield prefix + str(ImporttimeRow(name, 0, own, 100 * own))


def small_processes() -> Iterator[str]:
    for number in range(MOST_LINES // 2):
        yield from (HEADER, str(ImporttimeRow(f"module{number}", 0, 200_000, 200_000)))


def unfinished_processes() -> Iterator[str]:
    """Each row waits at a depth of its own."""
    rows = [str(ImporttimeRow(f"module{depth}", depth, 1, 1)) for depth in range(1, 250)]
    return chain.from_iterable(repeat([HEADER, *rows], MOST_LINES // 250))


def traced(make: Callable[[int], Iterable[str]], lines: int = STRACE_LINES) -> Case:
    return Case(text(lambda: islice(chain.from_iterable(map(make, count(2))), lines)))


def call(thread: int, words: str, result: object = 0) -> str:
    return f"{thread} 1700000000.000001 {words} = {result} <0.000010>"


def listing(thread: int, folder: str) -> list[str]:
    return [
        call(thread, f'openat(AT_FDCWD, "{folder}", O_RDONLY|O_DIRECTORY)', 3),
        call(thread, "getdents64(3, 0x1 /* 40 entries */, 32768)", 960),
    ]


def filled(key: str, item: Callable[[int], str], size: int = NEARLY_ALL) -> Callable[[Path], None]:
    """A report with one list of that many bytes."""
    items = size // len(f"{item(10**7)},")
    opening = f'{REPORT}"{key}":['
    return text(
        lambda: chain([opening], (f"{item(n)}," for n in range(items)), [f"{item(0)}]}}"]), ""
    )


def with_copies(document: dict[str, Any], holder: dict[str, Any], size: int, path: Path) -> None:
    """As a run of many processes that each import torch."""
    process = holder["processes"][0]
    copies = size // len(json.dumps(process, separators=(",", ":")))
    holder["processes"] += [process | {"pid": 10**6 + number} for number in range(copies)]
    path.write_text(json.dumps(document, separators=(",", ":")))


def large_report(size: int, path: Path) -> None:
    document = json.loads(to_json(importdiag.load(RECORDING)))
    with_copies(document, document, size, path)


def large_recording(size: int, path: Path) -> None:
    document = json.loads(gzip.decompress(RECORDING.read_bytes()))
    with_copies(document, document["described"], size, path)


def folder_of_two(path: Path) -> None:
    path.mkdir()
    large_report(NEARLY_ALL, path / "0.json")
    (path / "1.json").hardlink_to(path / "0.json")


AT_THE_LIMIT = text(partial(packages, MOST_LINES))
TOO_MANY_LINES = text(partial(packages, MOST_LINES + 1))
TOO_LARGE = text(lambda: repeat("0" * MIB, 600))
WIDEST = "x" * (LARGEST_FILE // MOST_LINES - 80)
FRAME = " > /usr/lib/library{0}.so(function{0}+0x1f) [0xfe1]"
CASES = {
    "importtime: the most lines": Case(AT_THE_LIMIT),
    "importtime: every output": Case(AT_THE_LIMIT, [*SHOW, *EVERY_OUTPUT]),
    "importtime: diff": Case(AT_THE_LIMIT, ["diff", "input", "input", "--all", "--json=out"]),
    "importtime: gzip on standard input": Case(gzipped(AT_THE_LIMIT), ["show", "-"]),
    "importtime: long names": Case(
        text(partial(packages, MOST_LINES, WIDEST)), [*SHOW, *EVERY_OUTPUT]
    ),
    "importtime: a process a row": Case(text(small_processes), [*SHOW, *EVERY_OUTPUT]),
    "importtime: unfinished processes": Case(text(unfinished_processes)),
    "importtime: long other lines": Case(
        text(lambda: chain(packages(101), repeat("text " * 3 * MIB, 270)))
    ),
    "strace: threads": traced(lambda n: listing(n, f"/data/{n}/files")),
    "strace: descriptors": traced(lambda n: [call(1, f'open("/data/{n}", O_RDONLY)', n)]),
    "strace: folders": traced(lambda n: listing(1, f"/data/{n}/files")),
    "strace: walks": traced(lambda n: listing(1, f"/data/{n // 25}/files/{n}")),
    "strace: children": traced(lambda n: [call(1, "vfork()", n), call(1, f"wait4({n})", n)]),
    "strace: frames": traced(lambda n: [*listing(1, f"/{n}/a/b"), *[FRAME.format(n)] * 8]),
    "strace: one stack": traced(lambda n: [call(1, "getpid()") if n < 20 else FRAME.format(n)]),
    "strace: unfinished calls": traced(lambda n: [f"{n} read(3, <unfinished ...>"]),
    "strace: long lines": traced(
        lambda n: [call(n, f'open("{"x" * 15 * MIB * (n > 20)}")', 3)], 220
    ),
    "json: a report": Case(partial(large_report, NEARLY_ALL)),
    "json: a report, every output": Case(partial(large_report, NEARLY_ALL), [*SHOW, *EVERY_OUTPUT]),
    "json: diff": Case(partial(large_report, NEARLY_ALL), ["diff", "input", "input"]),
    "json: a bundle": Case(zipped(partial(large_report, NEARLY_ALL))),
    "json: a folder": Case(folder_of_two),
    "json: a recording": Case(gzipped(partial(large_recording, 260 * MIB))),
    "json: empty lists": Case(filled("more", lambda n: "[]", 50 * MIB)),
    "json: empty objects": Case(filled("more", lambda n: "{}", 28 * MIB)),
    "json: distinct keys": Case(filled("more", lambda n: f'{{"{n:08}":0}}', 45 * MIB)),
    "json: short strings": Case(filled("more", lambda n: f'"{n:08}"', 200 * MIB)),
    "json: notes": Case(filled("notes", lambda n: f'"{n:08}"', 200 * MIB)),
    "refused: too many lines": Case(TOO_MANY_LINES),
    "refused: too many lines, gzipped": Case(gzipped(TOO_MANY_LINES)),
    "refused: too many long lines": Case(text(partial(packages, MOST_LINES + 1, "", WIDEST))),
    "refused: a long last line": Case(
        text(lambda: chain(repeat(call(1, "getpid()"), 90_000_000), ["x" * 17 * MIB]))
    ),
    "refused: no log": Case(text(lambda: repeat("Building (step 1) | " * 5, 1_100_000))),
    "refused: no log, long lines": Case(text(lambda: repeat("Building\t " * 400, 1_050_000))),
    "refused: gzip bomb": Case(gzipped(TOO_LARGE)),
    "refused: standard input": Case(TOO_LARGE, ["show", "-"]),
    "refused: zip bomb": Case(zipped(TOO_LARGE)),
    "refused: zip members": Case(many_members),
    "refused: large JSON": Case(filled("more", lambda n: f'"{n:01000}"', 600 * MIB)),
    "refused: empty lists": Case(filled("more", lambda n: "[]," * 999 + "[]")),
    "refused: empty objects, zipped": Case(zipped(filled("more", lambda n: "{}," * 999 + "{}"))),
}


def measure(tool: str, case: Case, folder: Path) -> dict[str, object]:
    case.write(source := folder / "input")
    os.sync()  # Otherwise the kernel is still writing the input during the measurement.
    command = ["/usr/bin/time", "-f", "%e %M", tool, *case.arguments]
    with source.open("rb") if "-" in case.arguments else tempfile.TemporaryFile() as given:
        done = subprocess.run(
            command, cwd=folder, stdin=given, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
    *said, figures = done.stderr.decode().splitlines()
    seconds, peak_kb = figures.split()
    return {
        "input_mib": source.stat().st_size // MIB,
        "exit_code": done.returncode,
        "seconds": float(seconds),
        "peak_mib": int(peak_kb) // 1024,
        "says": "".join(said[:1])[:160],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'refused*'")
    parser.add_argument("--tool", default=TOOL[0], help="another importdiag, to compare with")
    parser.add_argument("--output", type=Path, default=Path("limits.json"))
    options = parser.parse_args()
    figures = {}
    for name, case in CASES.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns):
            with tempfile.TemporaryDirectory() as scratch:
                figures[name] = measure(options.tool, case, Path(scratch))
            print(name, figures[name], flush=True)
    options.output.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
