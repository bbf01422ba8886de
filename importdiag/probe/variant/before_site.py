"""Hides .pth files from `site`. It is installed as `encodings`, the only module that Python looks
for on PYTHONPATH before it reads them. sitecustomize puts `open_code` back."""

import _io
import marshal
import sys

folder = __file__[: -len("/encodings.py")]
with _io.FileIO(folder + "/../plan") as file:
    skipped = marshal.loads(file.read())["skipped_hooks"]
original = _io.open_code


def open_code(path: str) -> object:
    if path in skipped:
        _io.FileIO(folder + "/../skipped", "w").close()
        return _io.BytesIO()
    return original(path)


vars(open_code)["original"] = original
vars(_io)["open_code"] = open_code

sys.path.remove(folder)
this_module = sys.modules.pop("encodings")
__import__("encodings")
