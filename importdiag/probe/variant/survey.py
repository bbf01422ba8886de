"""Lists every import that runs, also those of modules that are loaded already. Never timed.

Each row opens with its kind. fixes/survey.py reads them.
"""

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def import_unnoticed(name: str) -> "Any":
    """From the standard library alone. The target must still import whatever it would have."""
    before, path = set(sys.modules), sys.path
    standard = os.path.dirname(os.__file__)
    extensions = ("lib-dynload", "DLLs")
    sys.path = [standard, *(entry for entry in path if os.path.basename(entry) in extensions)]
    try:
        return __import__(name)
    finally:
        sys.path = path
        for added in set(sys.modules) - before:
            del sys.modules[added]


def has_names(module: "Any", names: "Any") -> bool:
    """Without waking a lazy module, or one whose attributes are watched."""
    try:
        return all(it in object.__getattribute__(module, "__dict__") for it in names or ())
    except Exception:
        return False


def start(home: str, plan: "dict[str, Any]") -> None:
    builtins, bootstrap = vars(sys.modules["builtins"]), vars(sys.modules["_frozen_importlib"])
    by_statement, by_name = builtins["__import__"], bootstrap["_gcd_import"]
    opcodes = import_unnoticed("opcode").opmap
    importing = (opcodes["IMPORT_NAME"], opcodes["IMPORT_FROM"])
    pid, notes_failures = os.getpid(), plan.get("notes_failures")
    path = f"{home}/{time.time_ns():020}-{pid}.survey"
    seen, flags = set(), os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)

    def write(*fields: object) -> None:
        row = "\x1f".join(map(str, fields)) + "\x1e"
        if row not in seen:
            seen.add(row)
            # Opened each time, as the target may close descriptors or never exit.
            descriptor = os.open(path, flags, 0o600)
            os.write(descriptor, row.encode("utf-8", "surrogateescape"))
            os.close(descriptor)

    def origin(frame: "Any") -> "tuple[Any, ...]":
        """The module being imported, the line that asks, and the import statement under way."""
        asker = body = None
        while frame is not None and frame.f_code.co_name != "_load_unlocked":
            code = frame.f_code
            if not (code.co_filename.startswith("<frozen imp") or code.co_name == "import_module"):
                asker = asker or frame
            if body is None and code.co_name == "<module>":
                body = frame
            frame = frame.f_back
        owner = frame.f_locals["spec"].name if frame else "__main__"
        place = (asker.f_code.co_filename, asker.f_lineno or 0) if asker else ("", 0)
        if body and body.f_code.co_code[body.f_lasti] in importing:
            return (owner, *place, body.f_code.co_filename, body.f_lineno or 0)
        return (owner, *place, "", 0)

    def note(name: str, package: "Any", level: int, names: "Any") -> None:
        frame = sys._getframe(2)
        if level:
            name = ".".join(filter(None, [package.rsplit(".", level - 1)[0], name]))
        if os.getpid() == pid:
            code = frame.f_code
            is_statement = (
                code.co_name == "<module>" and code.co_code[frame.f_lasti] == importing[0]
            )
            write("import", *origin(frame), "1" * is_statement, name, *(names or ()))

    def noted_statement(
        name: str, globals: "Any" = None, locals: "Any" = None, fromlist: "Any" = (), level: int = 0
    ) -> "Any":
        try:  # noqa: SIM105
            note(name, level and globals["__package__"], level, fromlist)
        except Exception:
            pass  # Wrong arguments are for the real function to refuse.
        if not notes_failures:
            return by_statement(name, globals, locals, fromlist, level)
        is_sure = False
        try:
            module = by_statement(name, globals, locals, fromlist, level)
            is_sure = has_names(module, fromlist)
            return module
        finally:
            if not is_sure:
                frame = sys._getframe(1)
                write("unsure", frame.f_code.co_filename, frame.f_lineno or 0)

    def noted_name(name: str, package: "Any" = None, level: int = 0) -> "Any":
        try:  # noqa: SIM105
            note(name, package, level, ())
        except Exception:
            pass
        return by_name(name, package, level)

    write("start")
    plan.update(write=write, origin=origin, import_unnoticed=import_unnoticed)
    builtins["__import__"], bootstrap["_gcd_import"] = noted_statement, noted_name
