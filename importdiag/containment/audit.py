"""Sets up the guard of probe/variant/guard.py for one run, and reads its notes."""

from __future__ import annotations

import filecmp
import marshal
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field
from pathlib import Path

from importdiag.capture.launch.workspace import PROBE_SOURCES
from importdiag.containment.upper import Write, content_of
from importdiag.model.dataclass import dataclass

# The newest that every target can read.
MARSHAL_VERSION = 4


@dataclass
class Notes:
    was_guarded: bool = False
    acts: set[str] = field(default_factory=set)
    refused: str | None = None
    # The files and folders that those acts need the right to change.
    needs: set[str] = field(default_factory=set)
    # For each database, the copy that was used in its place.
    diverted: dict[str, str] = field(default_factory=dict)
    # Each file that was written, and where its new part begins. That is -1 for a new file.
    written: dict[str, int] = field(default_factory=dict)
    # For each file that was overwritten, a copy of what it held.
    kept: dict[str, str] = field(default_factory=dict)

    def put_back(self) -> None:
        """The unchanged code overwrites these too, but maybe only to add to what they hold."""
        for path, copy in self.kept.items():
            with suppress(OSError):
                if not (os.path.exists(path) and filecmp.cmp(copy, path, shallow=False)):
                    shutil.copyfile(copy, path)

    def writes(self) -> dict[str, Write]:
        """Without the files that came and went within the run."""
        found = {
            path: content_of(path, max(0, start))._replace(is_new=start < 0)
            for path, start in self.written.items()
        }
        for path, copy in self.diverted.items():
            if (write := content_of(copy)).content != content_of(path).content:
                found[path] = write._replace(is_new=not os.path.exists(path))
        return {path: it for path, it in found.items() if not (it.is_new and it.kind == "removed")}


def with_guard(
    environment: Mapping[str, str], home: Path, plan: Mapping[str, object]
) -> dict[str, str]:
    if not (site := home / "site").exists():
        site.mkdir(parents=True)
        shutil.copyfile(PROBE_SOURCES / "variant" / "guard.py", site / "sitecustomize.py")
    for copy in home.glob("*.kept"):
        copy.unlink()
    # A daemon of an earlier run may be starting a child just now.
    (home / "next").write_bytes(marshal.dumps(dict(plan), MARSHAL_VERSION))
    (home / "next").replace(home / "plan")
    folders = [str(site), environment.get("PYTHONPATH", "")]
    return {**environment, "PYTHONPATH": os.pathsep.join(filter(None, folders))}


def take_notes(home: Path) -> Notes:
    notes = Notes()
    for file in sorted(home.glob("*.notes"), key=lambda it: int(it.stem)):
        *rows, _ = file.read_bytes().decode("utf-8", "surrogateescape").split("\x1e")
        file.unlink()
        notes.was_guarded = True
        for kind, *fields in (row.split("\x1f") for row in rows):
            if kind == "allow":
                notes.acts.update(fields)
            elif kind == "needs":
                notes.needs.update(fields)
            elif kind == "diverted":
                notes.diverted[fields[0]] = fields[-1]
            elif kind == "refused":
                notes.refused = notes.refused or fields[0].partition("\n")[0]
            elif kind == "kept":
                notes.kept.setdefault(fields[0], fields[-1])
            elif kind == "wrote":
                notes.written.setdefault(fields[0], int(fields[-1]))
    return notes
