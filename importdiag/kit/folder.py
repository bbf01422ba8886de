"""A kit's folder: knows an earlier kit, and puts a new one in its place."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from importdiag.model.errors import UsageError

HOOK, PACK = "sitecustomize.py", "modules.pack"
# Every version's files begin like this.
HOOK_MARK, PACK_MARK = b"# A kit that importdiag made.", b"importdiag kit "
FORMAT = 1


def _begins_with(path: Path, mark: bytes) -> bool:
    with suppress(OSError):
        if path.is_file():
            with open(path, "rb") as file:
                return file.read(len(mark)) == mark
    return False


def is_kit(folder: Path) -> bool:
    """One file may be missing or damaged, but another's sitecustomize is never ours."""
    if os.path.lexists(folder / HOOK):
        return _begins_with(folder / HOOK, HOOK_MARK)
    return _begins_with(folder / PACK, PACK_MARK)


def without_kits(environment: Mapping[str, str]) -> dict[str, str | None]:
    """The change to these variables that takes every kit off PYTHONPATH, if one is there."""
    entries = environment.get("PYTHONPATH", "").split(os.pathsep)
    others = [entry for entry in entries if not is_kit(Path(entry))]
    return {} if others == entries else {"PYTHONPATH": os.pathsep.join(others) or None}


def require_replaceable(given: str, outputs: Iterable[str]) -> Path:
    """Called before the target runs, with the command's other outputs. Raises UsageError."""
    if given in ("", "-"):
        raise UsageError("-o needs the name of a folder")
    folder = Path(os.path.abspath(os.path.expanduser(given)))
    ours = {os.path.realpath(folder / name) for name in ("", HOOK, PACK)}
    for path in (path for path in outputs if os.path.realpath(path) in ours):
        raise UsageError(f"will not write {path}: the kit goes there")
    if os.pathsep in str(folder):
        raise UsageError(f"cannot make a kit in {folder}: PYTHONPATH cannot hold a {os.pathsep}")
    try:
        if os.path.lexists(folder) and not folder.is_dir():
            raise UsageError(f"will not replace {given}: it is not a folder. Give another name")
        if folder.is_dir() and not is_kit(folder) and any(folder.iterdir()):
            raise UsageError(f"will not write into {given}: it is not a kit. Give another name")
        trial = _temporary_for(folder / PACK if folder.is_dir() else folder)
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise UsageError(f"cannot write {given}: {error.strerror}") from None
    return folder


def _temporary_for(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{os.getpid()}.tmp")


def install(made: Path, folder: Path, is_private: bool = False) -> None:
    """All that differs between kits is in the pack, which one rename replaces. The hook comes last,
    so a job that starts meanwhile finds a whole kit or none."""
    try:
        folder.mkdir(exist_ok=True)
        _replace(made / PACK, folder / PACK, 0o600 if is_private else 0o666)
        _replace(made / HOOK, folder / HOOK, 0o666)
    except OSError as error:
        raise UsageError(f"cannot write {folder}: {error.strerror}") from None


def _replace(source: Path, path: Path, mode: int) -> None:
    temporary = _temporary_for(path)
    try:
        with (
            open(source, "rb") as content,
            open(temporary, "wb", opener=lambda it, flags: os.open(it, flags, mode)) as file,
        ):
            shutil.copyfileobj(content, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
