"""Records what the target does besides importing, from audit events."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from .journal import (
        IMPORT_SYSTEM,
        SURVIVES_RECURSION_ERROR,
        Cap,
        Field,
        add,
        current_frame,
        file_status,
        journal,
        pass_on_unless_ours,
        python_stack,
        system,
        write,
    )

    Fields = tuple[Field, ...]
    Handler = Callable[[tuple[Any, ...]], None]

LONGEST_COMMAND = 2000

# By the name of the audit event. The native hooks read this too.
handlers: "dict[str, Handler]" = {}


def record_calls(
    event: str, kind: str, describe: "Callable[..., Fields]", cap: "Cap | None" = None
) -> None:
    """`describe` takes the event's arguments and gives the record's fields before its stacks.
    Without a cap only the first few are recorded, which is enough to know that there were any."""
    first_few = iter(range(64))

    def handler(arguments: "tuple[Any, ...]") -> None:
        if cap.allows_another() if cap else next(first_few, None) is not None:
            write(kind, *describe(*arguments), python_stack(current_frame(1)), "")
        else:
            handlers.pop(event, None)

    handlers[event] = handler


def decoded(value: "Any") -> str:
    if hasattr(value, "__fspath__"):
        value = value.__fspath__()
    return value.decode("utf-8", "surrogateescape") if isinstance(value, bytes) else str(value)


def describe_command(program: "Any", words: "Any" = None, *rest: "Any") -> "Fields":
    words = words if isinstance(words, (list, tuple)) else [words or program]
    return (" ".join([decoded(word).replace(" ", "\x1a") for word in words])[:LONGEST_COMMAND],)


def describe_peer(socket: "Any", address: "Any") -> "Fields":
    if isinstance(address, tuple):
        host = decoded(address[0])
        peer = f"[{host}]:{address[1]}" if ":" in host else f"{host}:{address[1]}"
    else:
        peer = "unix:" + decoded(address)
    try:
        return peer, system.fstat(socket.fileno()).st_ino
    except OSError:
        return peer, 0


def describe_first(subject: "Any", *rest: "Any") -> "Fields":
    return (decoded(subject or ""),)


def describe_folder(path: "Any") -> "tuple[str]":
    folder = "" if isinstance(path, int) else decoded(path or ".")
    is_absolute = folder[:1] in ("", "/", "\\") or folder[1:2] == ":"
    return (folder if is_absolute else f"{system.getcwd()}/{folder}",)


# A span may have been left in a training loop.
phases_cap = Cap("phases", 40_000)


def record_own_phase(arguments: "tuple[Any, ...]") -> None:
    starts, name = arguments
    if not phases_cap.allows_another() and starts:
        del handlers["importdiag.span"]
        return
    write("begin" if starts else "end", "phase", str(name))


signals_cap = Cap("calls", 20_000)


def record_signal(arguments: "tuple[Any, ...]") -> None:
    """A child that its own job ends has not died."""
    if arguments[1] and signals_cap.allows_another():
        write("signal", int(arguments[0]), int(arguments[1]))


def watch_activity(has_native_hooks: bool) -> None:
    calls = Cap("calls", 20_000)
    if has_native_hooks:  # They call each handler through it.
        handlers["guard"] = guarded  # type: ignore[assignment]
    handlers["importdiag.span"] = record_own_phase
    handlers["os.kill"] = handlers["os.killpg"] = record_signal
    record_calls("subprocess.Popen", "spawn", describe_command, calls)
    for name in ("settrace", "setprofile", "monitoring.register_callback"):
        record_calls(f"sys.{name}", "hook", lambda *_, name=name: (f"sys.{name}",))
    if not has_native_hooks:  # They see these in libc, whoever calls it.
        record_calls_to_libc(calls)
    for event in ("subprocess.Popen", "os.posix_spawn", "os.exec"):
        handlers[event] = checking_environment(handlers.get(event))


def checking_environment(then: "Handler | None") -> "Handler":
    """A child that does not inherit our variables leaves no record, so its parent tells of it."""
    cap = Cap("calls", 20_000)

    def handler(arguments: "tuple[Any, ...]") -> None:
        if then:
            then(arguments)
        program, words, *folder, given = arguments
        variables = system.environ if given is None else given

        def holds(name: str, text: str) -> bool:
            values = (value for key, value in variables.items() if decoded(key) == name)
            return text in decoded(next(values, ""))

        is_preloaded = holds("LD_PRELOAD", "importdiag")
        has_hooks = is_preloaded and holds("IMPORTDIAG_JOURNAL", journal.folder)
        if not has_hooks and cap.allows_another():
            rest = words[1:] if isinstance(words, (list, tuple)) else []
            (command,) = describe_command(None, [program or words, *rest])
            start = describe_folder(folder[0] if folder else None)[0]
            write("without-hooks", command, start, int(holds("PYTHONPATH", journal.folder)))

    return handler


def record_calls_to_libc(calls: "Cap") -> None:
    record_calls("os.system", "shell", lambda line: (decoded(line)[:LONGEST_COMMAND],), calls)
    record_calls("os.posix_spawn", "spawn", describe_command, calls)
    record_calls("socket.connect", "connect", describe_peer, calls)
    for name in ("getaddrinfo", "gethostbyname", "gethostbyaddr"):
        record_calls(f"socket.{name}", "resolve", describe_first, calls)
    record_calls("socket.bind", "listen", lambda *given: describe_peer(*given)[:1], calls)
    record_calls("ctypes.dlopen", "dlopen", describe_first, calls)
    record_calls("time.sleep", "sleep", lambda *_: ("",), Cap("sleeps", 1000))
    record_calls("os.scandir", "list", describe_folder, Cap("listings", 20_000))
    uses = UseRecorder()
    handlers["open"] = OpenRecorder(uses).on_open
    for event in ("os.listdir", "os.scandir"):
        handlers[event] = uses.noting_listings(handlers.get(event))


class UseRecorder:
    """Records each path once, by the rules of native_hooks/preload/hooks/uses.c. No event tells of
    a `stat`, so the only looks are opens that fail."""

    def __init__(self) -> None:
        own = (journal.folder + "/", journal.folder + "\\")
        self.left_out = ("/proc/", "/sys/", "/dev/", "\\\\.\\", *own)
        self.left = {"look": 20_000, "read": 15_000, "list": 5000}
        self.seen: set[int] = set()

    def note(self, how: str, path: str) -> None:
        key = hash((how, path))
        if key in self.seen or self.left[how] < 0 or not path or path.startswith(self.left_out):
            return
        self.seen.add(key)
        self.left[how] -= 1
        fields = ("used", how, path) if self.left[how] >= 0 else ("uses-capped", how)
        (add if journal.is_tended else write)(*fields)

    def noting_listings(self, then: "Handler | None") -> "Handler":
        def handler(arguments: "tuple[Any, ...]") -> None:
            self.note("list", *describe_folder(arguments[0]))
            if then:
                then(arguments)

        return handler


class OpenRecorder:
    """Records the opens of data files, by the rules of native_hooks/preload/hooks/opens.c."""

    CODE_SUFFIXES = (".py", ".pyc", ".pyw", ".pyd", ".so", ".dylib", ".dll")
    STACKS_FOR_A_PATH, STACKS_OF_A_KIND = 8, 500
    TYPE_BITS, REGULAR, FOLDER = 0o170000, 0o100000, 0o040000

    def __init__(self, uses: "UseRecorder") -> None:
        self.cap = Cap("opens", 20_000)
        self.uses, self.left_out = uses, uses.left_out
        self.times_opened = bytearray(1 << 16)
        # For first reads, and for the rest.
        self.stacks_left = [self.STACKS_OF_A_KIND] * 2
        self.last_call: object = None

    def on_open(self, arguments: "tuple[Any, ...]") -> None:
        given, mode, flags = arguments
        if type(given) not in (str, bytes):
            return  # A descriptor, or an object whose methods are the target's code.
        name = decoded(given)
        if name.endswith(".pyc") or name.startswith(self.left_out):
            return
        stem = name.rstrip(".0123456789")
        is_code = stem.endswith(self.CODE_SUFFIXES) and name[len(stem) :][:1] in ("", ".")
        is_write = bool(flags & (system.O_WRONLY | system.O_RDWR))
        caller = current_frame(2).f_back  # Beyond `guarded` and `dispatch`.
        if is_code and (is_write or (caller and caller.f_globals.get("__name__") in IMPORT_SYSTEM)):
            return
        (path,) = describe_folder(name)
        # Only `os.open` has no mode. Its event omits `dir_fd`, so a new file's place is unknown.
        if mode is None and path != name:
            flags &= ~system.O_CREAT
        if path.startswith(self.left_out):
            return
        should_succeed = self.should_succeed(path, flags)
        if not is_write:
            self.uses.note("read" if should_succeed else "look", path)
        if is_code or not should_succeed or caller is None:
            return
        if mode is not None:
            self.last_call = (path, id(caller), caller.f_lasti)
        elif self.is_an_openers(path, caller):
            return
        if not self.cap.allows_another():
            handlers.pop("open", None)
            return
        stack = python_stack(caller) if self.deserves_stack(path, is_write) else ""
        (add if journal.is_tended else write)("open", path, int(is_write), stack)

    def should_succeed(self, path: str, flags: int) -> bool:
        """The event comes before the call, and does not say how that ends."""
        kind = self.type_of(path)
        if kind is None and flags & system.O_CREAT:
            folder = path[: max(path.rfind("/"), path.rfind("\\")) + 1]
            return self.type_of(folder) == self.FOLDER
        return kind == self.REGULAR and not flags & system.O_EXCL

    def type_of(self, path: str) -> "int | None":
        try:
            return int(file_status(path).st_mode & self.TYPE_BITS)
        except OSError as error:
            pass_on_unless_ours(error)
            return None

    def is_an_openers(self, path: str, caller: "FrameType") -> bool:
        """`open` has told of the file already if its `opener` calls `os.open`, as pathlib's did."""
        frames = filter(None, (caller, caller.f_back))
        return any(self.last_call == (path, id(frame), frame.f_lasti) for frame in frames)

    def deserves_stack(self, path: str, is_write: bool) -> bool:
        slot = hash(path) % len(self.times_opened)
        times = self.times_opened[slot]
        if times >= self.STACKS_FOR_A_PATH:
            return False
        self.times_opened[slot] = times + 1
        kind = bool(times or is_write)
        self.stacks_left[kind] -= 1
        return self.stacks_left[kind] >= 0


def guarded(handler: "Handler", arguments: "tuple[Any, ...]") -> None:
    try:
        handler(arguments)
    except Exception as error:
        pass_on_unless_ours(error)  # Ours would make the audited call fail.


def dispatch(event: str, arguments: "tuple[Any, ...]") -> None:
    """The audit hook of a process without native hooks."""
    if event in handlers and (handler := handlers.get(event)):
        try:
            guarded(handler, arguments)
        except RecursionError:
            # So near the limit, `guarded` has no room to tell that the failure is ours.
            if not SURVIVES_RECURSION_ERROR:
                raise
