"""Notes what an import does that leaves nothing to compare: its files, connections and children,
and the variables that it reads. Follows effects.py; never timed."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ACTS = {
    "os.mkdir": "file", "os.remove": "file", "os.rename": "file", "os.rmdir": "file",
    "os.symlink": "file", "os.chmod": "file", "open": "file", "sqlite3.connect": "database",
    "socket.connect": "connection", "socket.bind": "connection", "subprocess.Popen": "program",
    "os.system": "program",
}  # fmt: skip
WRITING = os.O_WRONLY | os.O_RDWR


def start(home: str, plan: "dict[str, Any]") -> None:
    observer = plan["observer"]

    def on_act(event: str, arguments: "Any") -> None:
        if not ((body := observer.importing()) and body.is_own):
            return
        subject = arguments[0]
        is_reading = event == "open" and not (arguments[2] or 0) & WRITING
        if type(subject) is int or subject == os.devnull or (is_reading and os.path.isabs(subject)):
            return
        frame: Any = sys._getframe(2)
        while observer.is_standard(file := frame.f_code.co_filename) and "tempfile" not in file:
            frame = frame.f_back
        # A function opens a database in memory only to try something out.
        is_a_trial = subject == ":memory:" and frame.f_code.co_name != "<module>"
        # A dependency's files are its own affair, and nobody else sees a temporary one.
        if observer.is_own(file) and not is_a_trial:
            body.note(body.line, "relative path" if is_reading else ACTS[event])

    def get_variable(variables: "Any", name: "Any") -> "Any":
        if (body := observer.importing()) and not body.is_standard:
            body.note(body.line, "variable read", str(name))
        return get(variables, name)

    def list_variables(variables: "Any") -> "Any":
        if (body := observer.importing()) and body.is_own:
            body.note(body.line, "variable read")
        return listing(variables)

    # A second audit hook would slow down every traced call.
    plan["on_event"].update(dict.fromkeys(ACTS, on_act))
    environment: Any = type(os.environ)
    get, environment.__getitem__ = environment.__getitem__, get_variable
    listing, environment.__iter__ = environment.__iter__, list_variables
