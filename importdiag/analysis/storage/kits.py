"""What a kit served in a run, and the advice to make one."""

from __future__ import annotations

from collections import Counter

from importdiag.model.recording import Recording
from importdiag.model.storage import KitUse
from importdiag.model.target import ignores_python_path


def kit_use_of(recording: Recording) -> KitUse | None:
    if not (kits := [process.kit for process in recording.processes if process.kit]):
        return None
    counts = Counter({name: it for kit in kits for name, it in kit.modules.items()}.values())
    return KitUse(
        next((kit.folder for kit in kits if kit.folder), None),
        counts["packed"],
        counts["stale"],
        counts["absent"],
        next((kit.off for kit in kits if kit.off), None),
    )


def kit_advice(recording: Recording, benefit: str) -> str:
    """Empty if this run has a good kit already, or is none that a kit could be made from."""
    use = kit_use_of(recording)
    is_possible = recording.status == "ok" and not ignores_python_path(recording.target.command)
    if not (is_possible and recording.machine.sizes) or (use and not use.needs_making):
        return ""
    return f"{'Make the kit again' if use else 'Make a kit'}: it {benefit}."
