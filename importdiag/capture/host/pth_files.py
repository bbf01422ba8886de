"""Finds the .pth file behind a start-up import that only `-X importtime` saw."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from importdiag.model.imports import package_of
from importdiag.model.recording import ImportSpan, ProcessRecording, Span


def mark_site_hooks(process: ProcessRecording) -> None:
    """Without the native hooks the probe arrives after the .pth files have run."""
    under_site = {row.name for row in process.importtime if row.depth == 1} - {"os"}
    unseen = [
        span
        for span in process.spans
        if isinstance(span, ImportSpan) and not span.seen_by_probe and span.name in under_site
    ]
    site = next((span for span in process.spans if span.name == "site"), None)
    if process.has_hooks or site is None:
        return
    files = _files_by_word(process.search_path)
    for span in unseen:
        if span.start >= site.start and (file := files.get(package_of(span.name))):
            process.spans.append(Span("site-hook", file, span.thread, span.start, span.end))


def _files_by_word(search_path: tuple[str, ...]) -> dict[str, str]:
    """The first .pth file whose import lines hold each word."""
    files: dict[str, str] = {}
    for entry in (entry for entry in search_path if entry.endswith("-packages")):
        with suppress(OSError):
            for path in sorted(Path(entry).glob("*.pth")):
                lines = re.findall(
                    r"^import[ \t].*", path.read_text(errors="replace"), re.MULTILINE
                )
                for word in re.findall(r"\w+", " ".join(lines)):
                    files.setdefault(word, str(path))
    return files
