"""Stops changed code at Python's audit events, where the kernel offers nothing to contain it.

It is installed as a sitecustomize, beside a plan. An unchanged run notes each of its acts, and a
changed run ends before any other. containment/audit.py writes the plan and reads the notes.
"""

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

STOPPED = 126
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# For each event: its verb, whether it follows a link, and where its paths and their folders are.
FILE_EVENTS: "dict[str, tuple[str, bool, Any]]" = {
    "os.remove": ("remove", False, [(0, 1)]),
    "os.rmdir": ("remove", False, [(0, 1)]),
    "os.rename": ("overwrite", False, [(0, 2), (1, 3)]),
    "os.link": ("write", False, [(0, 2), (1, 3)]),
    "os.symlink": ("write", False, [(1, 2)]),
    "os.mkdir": ("make", False, [(0, 2)]),
    "os.chmod": ("write", True, [(0, 2)]),
    "os.chown": ("write", True, [(0, 3)]),
    "os.utime": ("write", True, [(0, 3)]),
    "os.truncate": ("overwrite", True, [(0, None)]),
    "os.chflags": ("write", True, [(0, None)]),
    "os.setxattr": ("write", True, [(0, None)]),
    "os.removexattr": ("write", True, [(0, None)]),
    "_winapi.CopyFile2": ("overwrite", True, [(1, None)]),
    "sqlite3.connect": ("write", True, [(0, None)]),
    "open": ("write", True, [(0, None)]),
}
# Where the command is, and its environment.
CHILD_EVENTS = {
    "subprocess.Popen": (1, 3), "os.exec": (1, 2), "os.posix_spawn": (1, 2), "os.spawn": (2, 3),
    "os.system": (0, None), "os.startfile": (0, None),
}  # fmt: skip
CONNECTIONS = ("socket.connect", "socket.sendto", "socket.sendmsg")
LOOK_UPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
REGISTRY = ("winreg.SetValue", "winreg.DeleteKey", "winreg.DeleteValue", "winreg.CreateKey")
NO_DIGITS = dict.fromkeys(b"0123456789")


class Guard:
    def __init__(self, home: str) -> None:
        with open(os.path.join(home, "plan"), "rb") as file:
            self.plan = marshal.loads(file.read())
        self.notes = os.path.join(home, f"{os.getpid()}.notes")
        self.environment = dict(os.environ)
        self.created: set[str] = set()
        self.kept: set[str] = set()
        self.events: dict[str, Any] = dict.fromkeys(CONNECTIONS, self.connection)
        self.events.update(dict.fromkeys(LOOK_UPS, self.look_up))
        self.events.update(dict.fromkeys(("os.kill", "os.killpg"), self.signal))
        if self.plan["guards_files"]:
            self.events.update(dict.fromkeys(FILE_EVENTS, self.files))
            self.events.update(dict.fromkeys(REGISTRY, self.registry))
            self.events["import"] = self.importing
            if not self.plan["is_for_tests"]:
                self.events.update(dict.fromkeys(CHILD_EVENTS, self.child))
        self.note("started")

    def note(self, *fields: object) -> None:
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
        try:
            descriptor = os.open(self.notes, flags, 0o600)
        except OSError:
            return  # A daemon has outlived importdiag.
        row = "\x1f".join(map(str, fields)) + "\x1e"
        os.write(descriptor, row.encode("utf-8", "surrogateescape"))
        os.close(descriptor)

    def on_event(self, event: str, arguments: "tuple[Any, ...]") -> None:
        for act in self.events[event](event, arguments) if event in self.events else ():
            if self.plan["is_unchanged"]:
                self.note("allow", act)
            elif act not in self.plan["known"]:
                self.note("refused", act)
                os._exit(STOPPED)

    def is_scratch(self, path: str) -> bool:
        return (os.path.normcase(path) + os.sep).startswith(self.plan["scratch"])

    def files(self, event: str, arguments: "tuple[Any, ...]") -> "Iterator[str]":
        flags = arguments[2] if event == "open" else 0
        if event == "open" and (not flags & WRITING or isinstance(arguments[0], int)):
            return
        verb, follows_links, positions = FILE_EVENTS[event]
        verb = "append to" if flags & os.O_APPEND else "overwrite" if flags & os.O_TRUNC else verb
        for at, folder_at in positions:
            given = arguments[at]
            if event == "sqlite3.connect" and not (given := database_file(given)):
                return
            path = resolved(given, arguments[folder_at] if folder_at else -1, follows_links)
            exists = os.path.lexists(path)
            is_futile = exists if verb == "make" else verb == "remove" and not exists
            if is_futile or is_nobodys(path) or self.is_scratch(path):
                continue
            if self.plan["is_for_tests"]:
                # Nothing says that even the unchanged tests may write here.
                raise PermissionError(13, "importdiag keeps --verify from changing this", path)
            new_act = f"{verb} {new_name(path, flags)}"
            if path not in self.created:
                yield f"{verb} {path}" if exists else new_act
            if verb == "overwrite" and os.path.isfile(path) and path not in self.created:
                self.keep(path)
            if not exists:
                self.created.add(path)
            # Whether the next run finds a file of that name may depend on the clock.
            self.note("allow", f"{verb} {path}", new_act)
            is_in_place = exists and event == "open"
            self.note("needs", path if is_in_place else os.path.dirname(path))
            is_appended = flags & os.O_APPEND and os.path.isfile(path)
            self.note("wrote", path, os.path.getsize(path) if is_appended else 0 if exists else -1)

    def importing(self, event: str, arguments: "tuple[Any, ...]") -> "tuple[()]":
        """SQLite writes where no event tells of it, so each database is exchanged for a copy."""
        if arguments[0] == "_sqlite3":
            del self.events["import"]
            module: Any = __import__("_sqlite3")
            real = module.connect

            def connect(database: "Any", *others: "Any", **options: "Any") -> "Any":
                return real(self.diverted(database), *others, **options)

            module.connect = connect
        return ()

    def diverted(self, database: "Any") -> "Any":
        if not (name := database_file(database)) or self.is_scratch(path := os.path.realpath(name)):
            return database
        copy = os.path.join(self.plan["copies"], path.replace(":", "").lstrip("/\\"))
        if not os.path.exists(copy) and os.path.isdir(os.path.dirname(path)):
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            for suffix in ("", "-wal"):
                copy_file(path + suffix, copy + suffix)
        self.note("diverted", path, copy)
        return text(database).replace(name, copy, 1)

    def keep(self, path: str) -> None:
        """Only a changed run's is put back, but both sides must pay for the copy."""
        if path not in self.kept:
            self.kept.add(path)
            copy = f"{self.notes}.{os.getpid()}.{len(self.kept)}.kept"
            if copy_file(path, copy):
                self.note("kept", path, copy)

    def child(self, event: str, arguments: "tuple[Any, ...]") -> "Iterator[str]":
        """The same command does something else in another folder, or with other variables."""
        command_at, variables_at = CHILD_EVENTS[event]
        words, given = arguments[command_at], arguments[variables_at] if variables_at else None
        words = words if isinstance(words, (list, tuple)) else [words]
        variables = {text(name): text(it) for name, it in (given or os.environ).items()}
        changed = sorted(
            f"{name}={self.without_scratch(variables.get(name, ''))}"
            for name in {*variables, *self.environment}
            if variables.get(name) != self.environment.get(name)
        )
        folder = os.path.abspath((event == "subprocess.Popen" and text(arguments[2] or "")) or ".")
        command = " ".join(self.without_scratch(text(word)) for word in words)
        # Only the first line is shown, as an argument may be secret.
        program = "".join(command.split()[:1]).partition("=")[0]
        yield "\n".join([f"run {program}", command, self.without_scratch(folder), *changed])

    def without_scratch(self, word: str) -> str:
        """Each side has other scratch folders, and temporary files have other names each time."""
        is_ours = any(folder in os.path.normcase(word) for folder in self.plan["scratch"])
        return "<temporary>" if is_ours else word

    def look_up(self, event: str, arguments: "tuple[Any, ...]") -> "Iterator[str]":
        name = text(arguments[0] or "")
        if not (is_local(name) or ":" in name or name.replace(".", "").isdigit()):
            yield f"look up {name}"

    def connection(self, event: str, arguments: "tuple[Any, ...]") -> "Iterator[str]":
        address = arguments[1]
        if isinstance(address, (str, bytes)):
            path = text(address).replace("\0", "@")
            real = os.path.realpath(path)
            if path in self.plan["sockets"] or (os.path.exists(real) and not self.is_scratch(real)):
                yield f"connect to {path}"
        elif isinstance(address, tuple) and address[1:] and isinstance(address[0], (str, bytes)):
            host, port = text(address[0]), address[1]
            if not is_local(host):
                act = f"connect to {host}:{port}"
                yield from () if act not in self.plan["known"] and self.has_moved(host) else [act]
            elif port in self.plan["ports"]:
                yield f"connect to {host}:{port}"

    def has_moved(self, host: str) -> bool:
        """A name that the unchanged run looked up may give another address each time."""
        for act in (act for act in self.plan["known"] if act.startswith("look up ")):
            try:
                found = sys.modules["_socket"].getaddrinfo(act[len("look up ") :], None)
            except (OSError, UnicodeError):
                continue
            if host in (each[4][0] for each in found):
                return True
        return False

    def signal(self, event: str, arguments: "tuple[Any, ...]") -> "Iterator[str]":
        is_own_group = abs(arguments[0]) == getattr(os, "getpgrp", int)()
        if arguments[1] and abs(arguments[0]) in self.plan["processes"] and not is_own_group:
            if self.plan["is_for_tests"]:
                raise PermissionError(1, "importdiag keeps --verify from signalling this process")
            yield f"send a signal to process {arguments[0]}"

    def registry(self, event: str, arguments: "tuple[Any, ...]") -> "Iterator[str]":
        yield f"change {arguments[1]} in the registry"


def text(value: "Any") -> str:
    return os.fsdecode(value) if isinstance(value, (bytes, os.PathLike)) else str(value)


def copy_file(path: str, copy: str) -> bool:
    try:
        with open(path, "rb") as source, open(copy, "wb") as destination:
            destination.writelines(iter(lambda: source.read(1 << 20), b""))
    except OSError:
        return False
    return True


def is_local(host: str) -> bool:
    return host in ("", "localhost", "::1", "::", "0.0.0.0") or host.startswith("127.")


def is_nobodys(path: str) -> bool:
    folder, name = os.path.split(path)
    is_bytecode = name == "__pycache__" or (folder.endswith("__pycache__") and ".pyc" in name)
    is_device = path.startswith(("/dev/", "/proc/", "\\\\.\\")) and "/dev/shm/" not in path
    return is_bytecode or is_device or name.lower() == "nul"


def database_file(given: "Any") -> str:
    name = text(given)
    if name.startswith("file:"):
        name, _, options = name[len("file:") :].partition("?")
        name = "" if "mode=ro" in options or "mode=memory" in options else name
    return "" if name == ":memory:" else name


def path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        fcntl, get_path = __import__("fcntl"), 50
        return text(fcntl.fcntl(descriptor, get_path, bytes(1024)).partition(b"\0")[0])
    return f"/proc/self/fd/{descriptor}"


def resolved(given: "Any", folder: "int | None", follows_links: bool) -> str:
    if isinstance(given, int):
        return os.path.realpath(path_of(given))
    start = path_of(folder) if folder is not None and folder >= 0 else ""
    parent, name = os.path.split(path := os.path.join(start, text(given)))
    is_whole = follows_links or name in ("", ".", "..")
    return os.path.realpath(path) if is_whole else os.path.join(os.path.realpath(parent), name)


def new_name(path: str, flags: int) -> str:
    """A new file's name may hold the time or the process's id, or be a random one."""
    folder, name = os.path.split(path)
    return os.path.join(folder, "*" if flags & os.O_EXCL else name.translate(NO_DIGITS))


if __name__ == "sitecustomize":
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    sys.path_importer_cache.pop(folder, None)
    sys.addaudithook(Guard(os.path.dirname(folder)).on_event)
    # If this one shadows no other, `site` gets the ImportError that it expects.
    this_module = sys.modules.pop("sitecustomize")
    __import__("sitecustomize")
