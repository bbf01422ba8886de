# A kit that importdiag made. With this folder on PYTHONPATH, modules come from modules.pack.
# Any Python may run this file, 2.7 included.

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401


def start(folder):  # type: (str) -> None
    external = sys.modules.get("_frozen_importlib_external")
    watcher = external and vars(external.SourceLoader).get("get_code")
    # importdiag's probe has this, and counts what it is told.
    tell = getattr(watcher, "on_kit", None)

    def give_up(why):  # type: (str) -> None
        if tell:
            tell("off", why)
        try:  # noqa: SIM105
            sys.stderr.write(
                "importdiag: starting without the kit in " + folder + ": " + why + "\n"
            )
        except (AttributeError, OSError, ValueError):
            pass

    path = os.path.join(folder, "modules.pack")
    try:
        with open(path, "rb", 0) as pack:
            header = pack.read(128)
            words = header.decode("ascii").split()
            if words[:3] != ["importdiag", "kit", "1"]:
                raise ValueError
            version, magic, optimize, size, index_at, checksum = words[3:]
            if not external or int(magic) != int.from_bytes(external.MAGIC_NUMBER, "little"):
                return give_up(
                    "it is for Python " + version + ", and this is " + sys.version.split()[0]
                )
            if int(optimize) != sys.flags.optimize:
                return give_up("it was made with other -O options")
            if int(size) != os.fstat(pack.fileno()).st_size:
                return give_up("modules.pack is cut off or damaged")
            pack.seek(int(index_at))
            data = pack.read()
        if sys.modules["_imp"].source_hash(0, data).hex() != checksum:
            raise ValueError
    except ValueError:
        return give_up("modules.pack is damaged")
    except EnvironmentError as error:  # noqa: UP024
        return give_up("modules.pack cannot be read (" + str(error.strerror) + ")")
    parts, index = external.marshal.loads(data)
    names = {"__name__": "importdiag.kit"}  # type: dict[str, Any]
    for part in parts:
        exec(part, names)
    names["serve"](path, header, index, tell, give_up)


folder = os.path.dirname(os.path.abspath(__file__))
for entry in [it for it in sys.path if it and os.path.abspath(it) == folder]:
    sys.path.remove(entry)
    sys.path_importer_cache.pop(entry, None)
# A module that is no longer in sys.modules may lose its globals.
this_module = sys.modules.pop("sitecustomize")
# importdiag's own process would only warm the files of the start that it is about to measure.
words = [os.path.basename(word) for word in getattr(sys, "orig_argv", [])[1:3]]
if words != ["-m", "importdiag"] and words[:1] not in (["importdiag"], ["importdiag.exe"]):
    start(folder)
# If this one shadows no other, `site` gets the ImportError that it expects.
__import__("sitecustomize")
