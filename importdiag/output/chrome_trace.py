"""The Chrome trace format, which Perfetto opens."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import count

from importdiag.model.report import Process, Report
from importdiag.output.text import printable
from importdiag.output.tracks import tracks_of

# Above any real process id, so that the id of a track is never taken for one.
FIRST_TRACK_ID = 1 << 23


def render(report: Report) -> str:
    track_ids = count(FIRST_TRACK_ID)
    events: list[dict[str, object]] = []
    pids: set[int] = set()
    for number, process in enumerate(report.processes, 1):
        # The processes of a log may have no ids, or the same.
        pid = process.pid or number
        pid = next(track_ids) if pid in pids else pid
        pids.add(pid)
        events += _events(process, pid, track_ids)
    return (
        json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}, separators=(",", ":")) + "\n"
    )


def _events(process: Process, pid: int, track_ids: Iterator[int]) -> Iterator[dict[str, object]]:
    yield {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": printable(process.role)}}
    for number, track in enumerate(tracks_of(process)):
        place = {"pid": pid, "tid": next(track_ids) if number else pid}
        yield {"ph": "M", **place, "name": "thread_name", "args": {"name": track.name}}
        for bar in track.bars:
            evidence = {
                key: printable(value) if isinstance(value, str) else value
                for key, value in bar.evidence.items()
            }
            yield {
                "ph": "X", **place, "name": printable(bar.name), "cat": bar.cause,
                "ts": bar.start_us, "dur": bar.end_us - bar.start_us, "args": evidence,
            }  # fmt: skip
    for reading in process.memory:
        yield {
            "ph": "C", "pid": pid, "name": "memory", "ts": max(0, round(1000 * reading.at_ms)),
            "args": {"resident MB": reading.resident_mb},
        }  # fmt: skip
