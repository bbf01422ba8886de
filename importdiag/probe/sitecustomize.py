"""The way into a target without native hooks. Any Python may run this file, 2.7 included.

It is installed as `encodings`, the only module that Python looks for on PYTHONPATH before `site`
runs .pth files. As `sitecustomize`, it serves where that or the hooks did not start the probe.
"""

import sys

folder = __file__[: max(__file__.rfind("/"), __file__.rfind("\\"))]
journal = folder[: -len("/site")]
# A module that is no longer in sys.modules may lose its globals.
this_module = sys.modules.pop(__name__)
whole_path = sys.path[:]
sys.path[:] = [entry for entry in sys.path if entry != folder]
sys.path_importer_cache.pop(folder, None)


def start():  # type: () -> None
    try:
        boot = {}  # type: ignore[var-annotated]
        with open(journal + "/probe/boot.py", "rb") as file:
            exec(compile(file.read(), "<frozen importlib._bootstrap>", "exec"), boot)
        boot["start"](journal)
    except Exception:
        pass  # The process is then listed as not instrumented.


def start_with_site(manager):  # type: (type) -> None
    """The interpreter is ready by then, and the probe is in time to see `site` itself."""
    original = vars(manager)["__init__"]

    def initialise(self, name):  # type: (object, str) -> None
        if name == "site":
            manager.__init__ = original  # type: ignore[misc]
            start()
        original(self, name)

    manager.__init__ = initialise  # type: ignore[misc]


is_supported = sys.version_info[:2] >= (3, 8)
if is_supported and __name__ == "sitecustomize":
    start()
# Hands over to the module that this one shadows. If there is no sitecustomize, `site` gets the
# ImportError that it expects.
__import__(__name__)
if is_supported and __name__ == "encodings" and not sys.flags.no_site:
    if hasattr(sys.modules["_frozen_importlib"], "_ModuleLockManager"):
        start_with_site(sys.modules["_frozen_importlib"]._ModuleLockManager)
    else:
        sys.path[:] = whole_path
