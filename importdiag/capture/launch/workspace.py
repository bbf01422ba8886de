"""The temporary folder of one run, and the environment that makes a target record into it."""

from __future__ import annotations

import errno
import logging
import marshal
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

from importdiag.capture.host.capabilities import native_library
from importdiag.capture.journal.memory_files import memory_files
from importdiag.capture.launch.scratch import scratch_folder
from importdiag.model.errors import UsageError
from importdiag.probe import boot

log = logging.getLogger(__name__)

PROBE_SOURCES = Path(__file__).parents[2] / "probe"
SEAL = b"whole"
# In bytes. Removing the seal frees a block.
NEARLY_FULL = 2**17
SPARE_FOLDERS = ("/tmp", "/dev/shm", "/var/tmp")
LIST_SEPARATORS = re.compile(r"[:\s]")

# Compiling the probe costs a target some 15 ms. For our own version of Python the installed
# bytecode serves, and for any other it is kept from one run to the next.
_compiled_probes: dict[str, bytes] = {}
# Those of each workspace that is open.
_memory_files: dict[Path, list[int]] = {}


@contextmanager
def workspace() -> Iterator[Path]:
    with ExitStack() as cleanup:
        folder = _make_folder(cleanup)
        _memory_files[folder] = cleanup.enter_context(memory_files(folder.name))
        cleanup.callback(_memory_files.pop, folder)
        yield folder
        with suppress(OSError):
            _compiled_probes.update(
                {path.name: path.read_bytes() for path in folder.glob("probe/*.code")}
            )


def is_full(folder: Path) -> bool:
    try:
        return shutil.disk_usage(folder).free < NEARLY_FULL
    except OSError:
        return False


def is_sealed(folder: Path) -> bool:
    """A collector that fails to write a record removes the seal or writes over it. One that must
    not even try, under a seccomp filter that it cannot see, reads the file `unread`."""
    try:
        unread = (folder / "unread").stat()
        was_read = sys.platform == "linux" and unread.st_atime_ns > unread.st_mtime_ns
        return not was_read and (folder / "seal").read_bytes() == SEAL
    except OSError:
        return False


def _make_folder(cleanup: ExitStack) -> Path:
    problem = "its path has a space or a colon"
    for parent in (None, *(SPARE_FOLDERS if os.name == "posix" else ())):
        try:
            # PYTHONPATH and LD_PRELOAD have no way to quote their separators.
            if os.name == "posix" and LIST_SEPARATORS.search(parent or tempfile.gettempdir()):
                log.info("not using %s: %s", parent or tempfile.gettempdir(), problem)
                continue
            folder = cleanup.enter_context(scratch_folder(parent))
            _install_probe(folder)
            return folder
        except OSError as error:
            problem = error.strerror or str(error)
            log.info("not using %s: %s", parent or "the default temporary folder", problem)
            cleanup.close()
    raise UsageError(f"no usable temporary folder ({problem}); set TMPDIR to one")


def _install_probe(folder: Path) -> None:
    (folder / "seal").write_bytes(SEAL)
    (folder / "unread").touch()
    (folder / "probe").mkdir()
    (folder / "site").mkdir()
    for source in PROBE_SOURCES.glob("*.py"):
        place = "site" if source.stem == "sitecustomize" else "probe"
        shutil.copyfile(source, folder / place / source.name)
    own = f"{sys.hexversion}.code"
    if own not in _compiled_probes:
        _compiled_probes[own] = marshal.dumps(list(map(_cached_code, boot.PARTS)))
    for name, code in _compiled_probes.items():
        try:
            (folder / "probe" / name).write_bytes(code)
        except OSError as error:
            # Under a limit on the size of files, the target can still compile the probe itself.
            if error.errno != errno.EFBIG:
                raise


def _cached_code(part: str) -> CodeType:
    code = SourceFileLoader(part, str(PROBE_SOURCES / f"{part}.py")).get_code(part)
    assert code, "a source file has code"
    return _as_import_system(code)


def _as_import_system(code: CodeType) -> CodeType:
    inner = (_as_import_system(it) if isinstance(it, CodeType) else it for it in code.co_consts)
    return code.replace(co_filename=boot.FILE_NAME, co_consts=tuple(inner))


def plain_environment(changes: Mapping[str, str | None]) -> dict[str, str]:
    merged = {**os.environ, **changes}
    return {name: value for name, value in merged.items() if value is not None}


def observing_environment(plain: Mapping[str, str], folder: Path, native: bool) -> dict[str, str]:
    environment = {**plain, "IMPORTDIAG_JOURNAL": str(folder)}

    def extend(name: str, value: str, *, first: bool = False) -> None:
        parts = [value, plain.get(name, "")]
        environment[name] = os.pathsep.join(filter(None, parts if first else parts[::-1]))

    extend("PYTHONPATH", str(folder / "site"), first=True)
    if sys.platform == "win32":
        environment["IMPORTDIAG_EPOCH"] = str(_epoch())
    if sys.platform == "darwin":
        # Objective-C may kill the fork of a process that has ever had a thread like our sampler.
        environment.setdefault("OBJC_DISABLE_INITIALIZE_FORK_SAFETY", "YES")
    if not native:
        shutil.copyfile(folder / "site" / "sitecustomize.py", folder / "site" / "encodings.py")
    if native:
        # After the user's own: an allocator or a sanitizer must stay first.
        extend("LD_PRELOAD", _loadable_hooks(folder))
        offered = [os.getpid(), *_memory_files.get(folder, [])]
        environment["IMPORTDIAG_MEMORY_FILES"] = " ".join(map(str, offered))
    return environment


def _epoch() -> int:
    """The time of day at which our `perf_counter` was 0. That clock is exact only as it ticks."""
    before = time.time_ns()
    while (date := time.time_ns()) == before:
        pass
    return date - time.perf_counter_ns()


def _loadable_hooks(folder: Path) -> str:
    """The installed path is preferred, as it outlives the run: a daemon may still hand it on.
    The hooks look for the auditor beside themselves."""
    hooks = native_library("preload")
    if not LIST_SEPARATORS.search(str(hooks)):
        return str(hooks)
    for library in (hooks, native_library("audit")):
        if not (folder / library.name).is_symlink():
            (folder / library.name).symlink_to(library)
    return str(folder / hooks.name)
