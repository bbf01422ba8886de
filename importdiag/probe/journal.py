"""Appends records to this process's journal as they happen.

capture/journal/records.py lists their kinds and fields.
With the native hooks, their own `add`, `write`, `write_with_stack` and `cpu_clock` take over.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import FrameType
    from typing import Any, Union

    from .boot import builtin

    Field = Union[str, int, Sequence["Field"]]

system = builtin("nt" if sys.platform == "win32" else "posix")
cpu_clock = getattr(builtin("time"), "thread_time_ns", builtin("time").process_time_ns)
thread_id = getattr(builtin("_thread"), "get_native_id", builtin("_thread").get_ident)
thread_key = builtin("_thread").get_ident
current_frame, file_status = sys._getframe, system.stat
SEPARATORS = dict.fromkeys(range(0x1C, 0x20), "?")
# Further out than this, only module bodies and each file's innermost line are kept, with callees.
INNER_FRAMES = 24
IMPORT_SYSTEM = (
    "importdiag.probe", "importlib._bootstrap", "importlib._bootstrap_external",
    "_frozen_importlib", "_frozen_importlib_external",
)  # fmt: skip
# The probe's own work raises these, and a target's audit hook may refuse them.
OWN_EVENTS = ("sys._getframe", "object.__getattr__", "open", "os.remove")
# Before 3.10, a program that goes on deeper after a RecursionError is aborted.
SURVIVES_RECURSION_ERROR = sys.version_info >= (3, 10)
FROM_HERE, FROM_THE_END = 1, 2
RUN_A_BODY = ("_load_unlocked", "_call_with_frames_removed")

# Records that are not written yet. Threads and the collector's callback add to it without a lock.
pending: "list[str]" = []
# The sampler's, whose number tells it when to write.
looks: "list[str]" = []
before_writing: "list[Callable[[], None]]" = []


def pass_on_unless_ours(error: Exception) -> None:
    """A signal handler can run in the middle of our code, and its exception is the target's. That
    is often a TimeoutError, which is an OSError."""
    if not is_own_failure(error) or (
        type(error) is RecursionError and not SURVIVES_RECURSION_ERROR
    ):
        raise error


def is_own_failure(error: Exception) -> bool:
    try:
        traceback = error.__traceback__
        while traceback and traceback.tb_frame.f_code.co_filename.startswith("<frozen importlib"):
            traceback = traceback.tb_next
        if traceback is None:
            return type(error).__module__ == "builtins"  # Any other was sent by a thread.
        name, values = traceback.tb_frame.f_code.co_name, traceback.tb_frame.f_locals.values()
        was_asked_by_us = name.startswith("__") and name != "__call__"
        return was_asked_by_us or any(type(it) is str and it in OWN_EVENTS for it in values)
    except Exception:
        return True


def excuse(error: Exception) -> None:
    """A failure of the probe's costs a record, and never reaches the target."""
    try:
        pass_on_unless_ours(error)
        journal.break_seal()
    except Exception as raised:
        if raised is error:
            raise


def variable(name: str) -> str:
    value = system.environ.get(name if sys.platform == "win32" else name.encode(), "")
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def shared_clock() -> "Callable[[], int]":
    """What importdiag's own `perf_counter_ns` reads. On Linux the native hooks read it too."""
    time = builtin("time")
    own: Callable[[], int] = time.perf_counter_ns
    if sys.version_info >= (3, 10) or sys.platform not in ("win32", "darwin"):
        return own
    # Here each process counts from its own start.
    if sys.platform == "darwin":
        read, uptime = time.clock_gettime_ns, time.CLOCK_UPTIME_RAW
        return lambda: read(uptime)
    # The time of day is shared, but is exact only at the moment when it ticks.
    before = time.time_ns()
    while (date := time.time_ns()) == before:
        pass
    offset = date - int(variable("IMPORTDIAG_EPOCH")) - own()
    return lambda: own() + offset


wall_clock = shared_clock()


def field(value: "Field") -> str:
    """A list holds a field's items, and a tuple an item's parts."""
    if isinstance(value, (list, tuple)):
        parts = [str(it) if type(it) is int else field(it) for it in value]
        return ("\x1d" if isinstance(value, list) else "\x1c").join(parts)
    text = str(value)
    return text if text.isprintable() else text.translate(SEPARATORS)


def add(kind: str, *fields: "Field") -> None:
    record = f"{kind}\x1f{wall_clock()}\x1f{cpu_clock()}\x1f{thread_id()}"
    for value in fields:
        # Most are plain, and a call for each would double the cost.
        is_plain = type(value) is int or (type(value) is str and value.isprintable())
        record += f"\x1f{value if is_plain else field(value)}"
    pending.append(record + "\x1e")


def add_for_thread(*head_and_fields: "Field") -> None:
    looks.append("\x1f".join(map(field, head_and_fields)) + "\x1e")


def python_stack(frame: "FrameType | None") -> "list[Field]":
    """The frames from `frame` out to the body of the module that is being imported."""
    frames: list[Field] = []
    passed_a_body, files = False, set()
    skipped: list[Field] = []
    while frame is not None:
        # Asking for a frame's code raises an audit event, and asking for its globals does not.
        if frame.f_globals.get("__name__") in IMPORT_SYSTEM:
            if passed_a_body and frame.f_code.co_name in RUN_A_BODY:
                break
        elif not (code := frame.f_code).co_filename.startswith("<frozen importlib._b"):
            is_body = code.co_name == "<module>"
            passed_a_body = passed_a_body or is_body
            place = (code.co_filename, frame.f_lineno or 0, code.co_name)
            if is_body or len(frames) < INNER_FRAMES or code.co_filename not in files:
                frames += (*skipped, place)
                skipped = []
            else:
                skipped = [place]
            files.add(code.co_filename)
        frame = frame.f_back
    return frames


class Journal:
    # Far above the descriptors that a program is given, so that it gets the same ones as ever.
    PREFERRED_DESCRIPTORS = (1000, 999, 998, 250, 249)
    HOOKS_DESCRIPTORS = (1001, 1002, 1024, 1025)

    def __init__(self) -> None:
        self.folder = ""
        self.descriptor = self.offset = -1
        self.identity: object = None
        # Whether the sampler would write the pending records, should their thread hang.
        self.is_tended = False
        # Kept, because targets replace functions of `os`: gevent and pyfakefs do.
        self.fstat, self.write, self.unlink = system.fstat, system.write, system.unlink
        self.seek, self.open, self.close_file = system.lseek, system.open, system.close
        # Under a low RLIMIT_NOFILE any descriptor is one that the target may need, so none is kept.
        self.is_cramped = False
        self.signals: Any = sys.modules.get("_signal") if hasattr(system, "fork") else None

    def open_file(self, suffix: str) -> int:
        flags = system.O_WRONLY | system.O_APPEND | system.O_CREAT | getattr(system, "O_BINARY", 0)
        path = f"{self.folder}/{system.getpid()}.{suffix}"
        return self.out_of_the_way(self.open(path, flags, 0o600))

    def out_of_the_way(self, low: int) -> int:
        for high in self.PREFERRED_DESCRIPTORS:
            if self.identity_of(high) is None:
                try:
                    system.dup2(low, high, False)
                except OSError:
                    continue
                self.close_file(low)
                return high
        return low

    def identity_of(self, descriptor: int) -> object:
        try:
            return self.fstat(descriptor)[1:3]
        except OSError as error:
            pass_on_unless_ours(error)
            return None

    def is_ours(self) -> bool:
        """The target may have closed the descriptor, and opened a file of its own on it."""
        return self.identity is not None and self.identity_of(self.descriptor) == self.identity

    def adopt_descriptor(self) -> bool:
        """True in a sub-interpreter: the journal is open already, which no exec would leave it."""
        try:
            identity = system.stat(f"{self.folder}/{system.getpid()}.journal")[1:3]
        except OSError:
            return False
        for descriptor in (*self.PREFERRED_DESCRIPTORS, *self.HOOKS_DESCRIPTORS):
            if self.identity_of(descriptor) == identity:
                self.descriptor, self.identity = descriptor, identity
        return self.identity is not None

    def break_seal(self) -> None:
        """Removing a file needs no room on the disk and no descriptor, as a write does."""
        try:  # noqa: SIM105 (contextlib is not loaded)
            self.unlink(f"{self.folder}/seal")
        except OSError:
            pass

    def close(self) -> None:
        if self.is_ours():
            system.close(self.descriptor)
        self.identity, self.descriptor = None, -1
        pending.clear()
        looks.clear()

    def write_now(self, record: str) -> None:
        pending.append(record + "\x1e")
        self.flush()

    def flush(self) -> None:
        if self.is_cramped:
            self.append_and_close()
        else:
            self.keep_open()
            (self.append_and_close if self.is_cramped else self.append)()

    def append_and_close(self) -> None:
        try:
            self.descriptor = self.open_file("journal")
        except OSError as error:
            pass_on_unless_ours(error)
            return  # The target has them all in use. The records wait.
        try:
            self.append()
        finally:
            self.close_file(self.descriptor)
            self.descriptor = -1

    def keep_open(self) -> None:
        try:
            # Ours is where our last write ended. That takes a fraction of the time of `is_ours`.
            if self.seek(self.descriptor, 0, FROM_HERE) == self.offset > 0:
                return
        except OSError as error:
            pass_on_unless_ours(error)
        try:
            if not self.is_ours():
                self.descriptor = self.open_file("journal")
                if self.descriptor not in self.PREFERRED_DESCRIPTORS:
                    self.close_file(self.descriptor)
                    self.is_cramped, self.is_tended, self.identity = True, False, None
                    self.descriptor = -1
                    return
                self.identity = self.identity_of(self.descriptor)
            self.offset = self.seek(self.descriptor, 0, FROM_THE_END)
        except OSError as error:
            pass_on_unless_ours(error)
            self.descriptor = -1

    def append(self) -> None:
        for action in before_writing:
            action()
        text = ""
        for queue in (pending, looks):
            try:
                while queue:
                    text += queue.pop(0)
            except IndexError:
                pass  # Another thread took the last one.
        try:
            data = text.encode("utf-8", "surrogateescape")
        except UnicodeError:
            data = text.encode("utf-8", "replace")
        self.offset += len(data)
        signals = self.signals
        is_safe = not signals or signals.getsignal(signals.SIGXFSZ) == signals.SIG_IGN
        try:
            if (self.write if is_safe else self.write_unsignalled)(self.descriptor, data) < len(
                data
            ):
                self.break_seal()
        except OSError as error:
            pass_on_unless_ours(error)
            self.break_seal()  # A full disk costs the records, not the target.

    def write_unsignalled(self, descriptor: int, data: bytes) -> int:
        """A write beyond RLIMIT_FSIZE raises SIGXFSZ, which this target no longer ignores."""
        signals, too_large = self.signals, self.signals.SIGXFSZ
        mask = signals.pthread_sigmask(signals.SIG_BLOCK, [too_large])
        try:
            return int(self.write(descriptor, data))
        except OSError:
            if too_large in signals.sigpending():
                signals.sigwait([too_large])
            raise
        finally:
            signals.pthread_sigmask(signals.SIG_SETMASK, mask)


journal = Journal()


def write(kind: str, *fields: "Field") -> None:
    add(kind, *fields)
    journal.flush()


def write_with_stack(kind: str, *fields: "Field") -> None:
    """An import's record may wait for the next, which is written before the module's code runs."""
    may_wait = journal.is_tended and kind == "import"
    (add if may_wait else write)(kind, *fields, python_stack(current_frame(1)))


class Cap:
    """Bounds the journal of a long run. Its name is one of those in analysis/gaps.py."""

    def __init__(self, name: str, most: int) -> None:
        self.name, self.left, self.is_reached = name, most, False

    def allows_another(self) -> bool:
        if self.left > 0:
            self.left -= 1
            return True
        if not self.is_reached:
            self.is_reached = True
            write("gap", self.name)
        return False
