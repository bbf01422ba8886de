"""Acts before `site` does. It is installed as `encodings`, the only module that Python looks for on
PYTHONPATH that early. Any Python may run this file, 2.7 included."""

import _io
import marshal
import sys

folder = __file__[: -len("/encodings.py")]
home = folder[: -len("/early")]
sys.path[:] = [entry for entry in sys.path if entry != folder]
sys.path_importer_cache.pop(folder, None)


def hide_pth_files(paths):  # type: (list[str]) -> None
    """sitecustomize puts `open_code` back."""
    original = _io.open_code

    def open_code(path):  # type: (str) -> object
        if path in paths:
            _io.FileIO(home + "/skipped", "w").close()
            return _io.BytesIO()
        return original(path)

    vars(open_code)["original"] = original
    vars(_io)["open_code"] = open_code


if sys.version_info[:2] >= (3, 8):  # noqa: UP036
    with _io.FileIO(home + "/plan") as file:
        plan = marshal.loads(file.read())
    # A wrapper such as ddtrace-run puts a sitecustomize of its own first. Ours hand over to it.
    sys.path.sort(key=lambda entry: not entry.startswith(plan["workspace"]))
    if plan["skipped_hooks"]:
        hide_pth_files(plan["skipped_hooks"])

this_module = sys.modules.pop("encodings")
__import__("encodings")
