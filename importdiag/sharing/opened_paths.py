"""Masks the paths of the files that a recorded run opened."""

from __future__ import annotations

from collections import Counter

from importdiag.model.paths import is_absolute
from importdiag.model.recording import Recording
from importdiag.sharing.text_masking import TextMasker


def opened_paths(recording: Recording) -> list[str]:
    return list(dict.fromkeys(it.path for process in recording.processes for it in process.opens))


def mask_opened_paths(recording: Recording, masker: TextMasker) -> None:
    """A report may name a file without its folder, and that would no longer match the argument
    that it came from. Different files keep different paths, or they would count as one."""
    masked: dict[str, str] = {}
    uses: Counter[str] = Counter()
    for path in opened_paths(recording):
        text = masker.masked(path)
        text = text if is_absolute(text) else f"/{text}"
        uses[text] += 1
        masked[path] = text if uses[text] == 1 else f"{text} ({uses[text]})"
    for process in recording.processes:
        for opened in process.opens:
            opened.path = masked[opened.path]
