"""The way into a target without native hooks. Any Python may run this file, 2.7 included."""

import os
import sys

folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if entry != folder]
sys.path_importer_cache.pop(folder, None)

if sys.version_info[:2] >= (3, 8):  # noqa: UP036
    try:
        journal = os.path.dirname(folder)
        boot = {}  # type: ignore[var-annotated]
        with open(os.path.join(journal, "probe", "boot.py"), "rb") as file:
            exec(compile(file.read(), "<frozen importlib._bootstrap>", "exec"), boot)
        boot["start"](journal)
    except Exception:
        pass  # The process is then listed as not instrumented.

# Hands over to the sitecustomize that this one shadows. If there is none, `site` gets the
# ImportError that it expects.
this_module = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
