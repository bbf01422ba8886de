"""Fuzzes what users hand to `show`, and journals. Any error but our own is a fault.

pip install atheris && python tests/long/fuzz.py -max_total_time=60
"""

import gzip
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["importdiag"]):
    from importdiag import ImportdiagError
    from importdiag.capture.journal.process_records import ProcessRecords
    from importdiag.output import chrome_trace, markdown, speedscope
    from importdiag.output.terminal.report import report_lines
    from importdiag.readers import importtime_report, replay  # noqa: F401
    from importdiag.readers.loading import load
    from importdiag.readers.strace import sources  # noqa: F401

RECORDING = Path(__file__).parents[2] / "fixtures" / "recordings" / "format-1.gz"
SEEDS = [
    gzip.decompress(RECORDING.read_bytes()),
    b"import time: self [us] | cumulative | imported package\n"
    b"import time:        10 |         10 |   a.b\nimport time:        20 |         30 | a\n"
    b"import time:    cached |     cached | a\n",
    b'7 1.000001 openat(AT_FDCWD</x>, "d", O_RDONLY|O_DIRECTORY) = 3</x/d> <0.000010>\n'
    b"7 1.000100 getdents64(3</x/d>,  <unfinished ...>\n"
    b"7 1.000200 <... getdents64 resumed>0x1 /* 9 entries */, 32768) = 96 <0.000020>\n"
    b" > /lib/libc.so.6(nftw+0x1f) [0xfe1]\n7 1.1 +++ exited with 0 +++\n",
    b"% time     seconds  usecs/call     calls    errors syscall\n------ ----------- -----------\n"
    b" 50.00    0.000100          10        10         2 openat\n",
    b'{"schema": 1, "status": "ok", "wall_ms": 1, "ledger": [], "findings": [],'
    b' "processes": [{"pid": 1, "role": "main", "wall_ms": 1}]}',
    b"import\x1f1\x1f1\x1f1\x1fa\x1ff.py\x1c1\x1c<module>\x1efind\x1f3\x1f3\x1f1\x1f2\x1f2\x1fa\x1fo\x1f2",
]


def read(data):
    records = data.decode("utf-8", "surrogateescape").split("\x1e")
    reader = ProcessRecords(1)
    for record in records:
        reader.take(record.split("\x1f"))
    INPUT.write_bytes(data)
    with suppress(ImportdiagError):
        report = load(INPUT)
        report_lines(report, 80, everything=True)
        for output in (chrome_trace, markdown, speedscope):
            output.render(report)


with tempfile.TemporaryDirectory() as scratch:
    INPUT, corpus = Path(scratch, "input"), Path(scratch, "corpus")
    corpus.mkdir()
    for number, seed in enumerate(SEEDS):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup([*sys.argv, str(corpus)], read)
    atheris.Fuzz()
