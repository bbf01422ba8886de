"""speedscope's evented format, with a profile for each track."""

from __future__ import annotations

import json

from importdiag.model.report import Report
from importdiag.output.text import headline_of
from importdiag.output.tracks import Track, tracks_of

SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def render(report: Report) -> str:
    frames: dict[tuple[str, str | None], int] = {}
    profiles = [
        _profile(f"{process.role} ({process.pid}), {track.name}", track, frames)
        for process in report.processes
        for track in tracks_of(process)
    ]
    document = {
        "$schema": SCHEMA,
        "name": headline_of(report),
        "exporter": f"importdiag@{report.tool_version}",
        "activeProfileIndex": 0,
        "shared": {
            "frames": [{"name": name} | ({"file": file} if file else {}) for name, file in frames]
        },
        "profiles": profiles,
    }
    return json.dumps(document, separators=(",", ":")) + "\n"


def _profile(
    name: str, track: Track, frames: dict[tuple[str, str | None], int]
) -> dict[str, object]:
    events: list[dict[str, object]] = []
    closings: list[dict[str, object]] = []
    for bar in track.bars:
        while len(closings) > bar.depth:
            events.append(closings.pop())
        frame = frames.setdefault((bar.name, bar.file), len(frames))
        events.append({"type": "O", "frame": frame, "at": bar.start_us})
        closings.append({"type": "C", "frame": frame, "at": bar.end_us})
    events += reversed(closings)
    return {
        "type": "evented",
        "name": name,
        "unit": "microseconds",
        "startValue": events[0]["at"],
        "endValue": events[-1]["at"],
        "events": events,
    }
