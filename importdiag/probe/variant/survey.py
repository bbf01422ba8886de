"""Lists every import that runs, also those of modules that are loaded already. Never timed."""

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start(home: str, plan: "dict[str, Any]") -> None:
    builtins, bootstrap = vars(sys.modules["builtins"]), vars(sys.modules["_frozen_importlib"])
    by_statement, by_name = builtins["__import__"], bootstrap["_gcd_import"]
    pid = os.getpid()
    path = f"{home}/{time.time_ns():020}-{pid}.survey"
    seen = set()

    def write(text: str) -> None:
        # Opened each time, as the target may close descriptors or never exit.
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.write(descriptor, text.encode("utf-8", "surrogateescape"))
        os.close(descriptor)

    def note(name: str, package: "Any", level: int, names: "Any") -> None:
        frame: Any = sys._getframe(2)
        is_in_body = frame.f_code.co_name == "<module>"
        asker, owner = None, "__main__"
        while frame is not None:
            code = frame.f_code
            if code.co_name == "_load_unlocked":
                owner = frame.f_locals["spec"].name
                break
            if not (code.co_filename.startswith("<frozen imp") or code.co_name == "import_module"):
                asker = asker or frame
            frame = frame.f_back
        if level:
            name = ".".join(filter(None, [package.rsplit(".", level - 1)[0], name]))
        place = (asker.f_code.co_filename, str(asker.f_lineno or 0)) if asker else ("", "0")
        row = "\x1f".join([owner, *place, "1" * is_in_body, name, *(names or ())]) + "\x1e"
        if row not in seen and os.getpid() == pid:
            seen.add(row)
            write(row)

    def noted_statement(
        name: str, globals: "Any" = None, locals: "Any" = None, fromlist: "Any" = (), level: int = 0
    ) -> "Any":
        try:  # noqa: SIM105
            note(name, level and globals["__package__"], level, fromlist)
        except Exception:
            pass  # Wrong arguments are for the real function to refuse.
        return by_statement(name, globals, locals, fromlist, level)

    def noted_name(name: str, package: "Any" = None, level: int = 0) -> "Any":
        try:  # noqa: SIM105
            note(name, package, level, ())
        except Exception:
            pass
        return by_name(name, package, level)

    write("")
    builtins["__import__"], bootstrap["_gcd_import"] = noted_statement, noted_name
