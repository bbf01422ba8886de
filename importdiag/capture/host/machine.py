"""Gathers what the analysis of a run needs to know of this machine."""

from __future__ import annotations

import glob
import logging
import mmap
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from importdiag.capture.host.mounts import read_mounts
from importdiag.capture.host.shell import users_shell
from importdiag.capture.host.small_files import read_text
from importdiag.model.machine import (
    GPU_NAME_TABLE,
    NAME_TABLE_VARIABLE,
    BytecodeFacts,
    Machine,
    NameTableFacts,
)
from importdiag.model.paths import absolute_path, dirname, folders_above
from importdiag.model.recording import CompileSpan, ProcessRecording, TracedWalk
from importdiag.model.stack import GENERATED_CODE, Address, Stack
from importdiag.model.system_call import MAY_LIST_A_FOLDER

log = logging.getLogger(__name__)

# Searching a large library takes long, so one that listed fewer folders is left alone. No walk is
# recognised from fewer.
FEWEST_FOLDERS_OF_A_WALKER = 4


def describe_machine(
    processes: Sequence[ProcessRecording], addresses: Iterable[Address], root: str = ""
) -> Machine:
    return Machine(
        _symbols(addresses, root),
        {} if root else read_mounts(),
        _bytecode(processes),
        name_tables(processes, ()),
        platform=sys.platform,
        shell=users_shell(),
        root=root,
    )


def _symbols(addresses: Iterable[Address], root: str) -> dict[str, dict[int, str]]:
    offsets: dict[str, set[int]] = defaultdict(set)
    for address in addresses:
        if address.library != GENERATED_CODE:
            offsets[address.library].add(address.offset)
    if not offsets:
        return {}
    # This needs ctypes, which a run without the native hooks may lack.
    from importdiag.capture.host.symbols import function_names, readable

    symbols = {}
    for library in sorted(offsets):
        names = function_names(root + library, offsets[library])
        symbols[library] = {offset: readable(name) for offset, name in names.items()}
    named, wanted = sum(map(len, symbols.values())), sum(map(len, offsets.values()))
    log.info("named %d of %d addresses, in %d libraries", named, wanted, len(offsets))
    return symbols


def _bytecode(processes: Sequence[ProcessRecording]) -> dict[str, BytecodeFacts]:
    # Thousands of modules share a few folders and packages.
    is_writable, installer_of = cache(_is_writable), cache(_installer_of)
    linked_folder = cache(_linked_folder)
    return {
        span.cache: BytecodeFacts(
            os.path.exists(span.cache),
            is_writable(Path(span.cache).parent),
            installer_of(_installed_package(Path(span.name))),
            linked_folder(dirname(absolute_path(span.name, process.folder))),
        )
        for process in processes
        for span in process.spans
        if isinstance(span, CompileSpan) and span.cache
    }


def _linked_folder(folder: str) -> str | None:
    return next(filter(os.path.islink, folders_above(folder)), None)


def _is_writable(folder: Path) -> bool:
    """Python makes the folder if it is missing."""
    existing = next((place for place in (folder, *folder.parents) if os.path.exists(place)), None)
    return existing is not None and os.access(existing, os.W_OK)


def _installed_package(source: Path) -> Path | None:
    places = (source, *source.parents)
    return next((it for it in places if it.parent.name in ("site-packages", "dist-packages")), None)


def _installer_of(package: Path | None) -> str | None:
    if package is None:
        return None
    own = package.parent.glob(f"{glob.escape(package.stem)}-*.dist-info/INSTALLER")
    marker = next(own, None) or next(package.parent.glob("*.dist-info/INSTALLER"), None)
    return read_text(marker).strip() or None if marker else None


def name_tables(
    processes: Sequence[ProcessRecording], traced: Sequence[TracedWalk]
) -> dict[str, NameTableFacts]:
    """Looks into each library that may have walked. `traced` are the walks that strace saw."""
    folders: Counter[str] = Counter()
    for process in processes:
        for listing in process.listings:
            folders.update(dict.fromkeys(_libraries_in(listing.stack), listing.folders))
        for call, stack in _calls_seen(process):
            # strace may have seen a walk whose listings no sample caught.
            if call in MAY_LIST_A_FOLDER or traced:
                folders.update(_libraries_in(stack))
    least = 1 if traced else FEWEST_FOLDERS_OF_A_WALKER
    walkers = {library for library, count in folders.items() if count >= least}
    walkers.update(walk.library for walk in traced if walk.library)
    return {
        library: NameTableFacts(_holds(library, NAME_TABLE_VARIABLE), _table_folder(library))
        for library in sorted(walkers)
        if _holds(library, GPU_NAME_TABLE)
    }


def _libraries_in(stack: Stack) -> set[str]:
    return {address.library for address in stack.foreign}


def _calls_seen(process: ProcessRecording) -> Iterator[tuple[str, Stack]]:
    yield from ((it.system_call, it.stack) for it in process.all_samples() if it.system_call)
    waits = (poll.blocked for poll in process.all_polls() if poll.blocked)
    yield from ((wait.call, wait.stack) for wait in waits if wait.call)


def _holds(library: str, text: str) -> bool:
    try:
        with (
            open(library, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            return data.find(text.encode()) >= 0
    except (OSError, ValueError):
        return False


def _table_folder(library: str) -> str | None:
    home = Path(library).parent
    project = Path(library).name.partition(".")[0].partition("_")[0]
    folders = [home, *(Path(top, "share", project) for top in (home.parent, "/usr", "/opt/amdgpu"))]
    return next((str(it) for it in folders if os.path.exists(it / GPU_NAME_TABLE)), None)
