"""Writes a pack. The target's own Python runs this, as bytecode is of one version.

It is given the files of the order and of the pack, and prints the names of the modules that it left
out. docs/internals/kits.md describes the format.
"""

import ast
import json
import marshal
import os
import runpy
import sys
import time
import warnings
from importlib import machinery, util

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

HERE = os.path.dirname(os.path.abspath(__file__))
STAMPS = runpy.run_path(os.path.join(HERE, "stamps.py"))
stamp_of, source_hash = STAMPS["stamp_of"], STAMPS["source_hash"]
HEADER_BYTES, SECOND = 128, 10**9
# Warnings and profiles take frames with this file name for the import system's own.
FILE_NAME = "<frozen importlib._bootstrap>"
LOADERS = sys.modules["_frozen_importlib_external"]._get_supported_file_loaders()
SUFFIXES = [suffix for _, suffixes in LOADERS for suffix in suffixes]


class Stamps:
    def __init__(self, servers: "list[int]") -> None:
        """`servers` are the devices of the file systems that a server keeps."""
        self._servers = servers

    def trusted(self, path: str) -> "Any":
        """None for what has just changed, as another change could still get the same date. Dates
        in whole seconds are a server's, or an image's, which may get the same in every build."""
        status = os.stat(path)
        is_fine = bool(status.st_ctime_ns % SECOND)
        is_settled = time.time_ns() - status.st_ctime_ns > (SECOND // 20 if is_fine else 2 * SECOND)
        is_real = is_fine or status.st_dev in self._servers
        return stamp_of(status) if is_settled and is_real else None

    def source(self, path: str) -> "tuple[bytes, Any]":
        """The stamp comes first, so an edit in between makes it stale and not wrong."""
        stamp = self.trusted(path)
        with open(path, "rb") as file:
            content = file.read()
        return content, (stamp, len(content), source_hash(0, content))


def compiled(name: str, path: str, content: bytes) -> "Any":
    """None if Python by itself would do anything else than run this code."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        code = compile(content, path, "exec", dont_inherit=True)
        has_cache = os.path.exists(util.cache_from_source(path))
        cached = machinery.SourceFileLoader(name, path).get_code(name) if has_cache else code
    return code if cached == code and not warned else None


def compiled_edit(path: str, copy: str, lines: "list[int]") -> "Any":
    """With the line numbers of the real file, which tracebacks and `inspect` will read."""
    with open(copy, "rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree: Any = ast.parse(file.read(), path)
        nodes: list[Any] = [it for it in ast.walk(tree) if hasattr(it, "lineno")]
        for node in nodes:
            first, last = (lines[min(it, len(lines)) - 1] for it in (node.lineno, node.end_lineno))
            node.lineno, node.end_lineno = first, max(first, last)
            if first >= last:
                node.end_col_offset = max(node.col_offset, node.end_col_offset)
        return compile(tree, path, "exec", dont_inherit=True)


def place_of(name: str, path: str, stamps: Stamps, finders: "dict[str, Any]") -> "Any":
    """The stamps of a submodule's folder and of its package's, if a search leads to that file."""
    folder, file = os.path.split(path)
    package = folder if file.startswith("__init__.") else None
    folder = os.path.dirname(package) if package else folder
    if folder not in finders:
        finders[folder] = stamps.trusted(folder), machinery.FileFinder(folder, *LOADERS)
    (folder_stamp, finder), package_stamp = finders[folder], package and stamps.trusted(package)
    spec = finder.find_spec(name)
    if not (spec and spec.origin == path and folder_stamp and (package_stamp or not package)):
        return None
    return folder_stamp, package_stamp, "." + file.partition(".")[2]


def write_modules(pack: "IO[bytes]", order: "dict[str, Any]", stamps: Stamps) -> "dict[str, Any]":
    modules = {}
    for name, path in order["sources"].items():
        try:
            content, source = stamps.source(path)
            code = compiled(name, path, content)
        except (OSError, SyntaxError, ValueError, EOFError, ImportError, RecursionError):
            continue
        if code:
            data = marshal.dumps(code)
            modules[name] = source, pack.tell(), len(data), source_hash(0, data)
            pack.write(data)
    return modules


def places_of(order: "dict[str, Any]", stamps: Stamps) -> "dict[str, Any]":
    finders: dict[str, Any] = {}
    submodules = {name: path for name, path in order["origins"].items() if "." in name}
    places = {name: place_of(name, path, stamps, finders) for name, path in submodules.items()}
    return {name: place for name, place in places.items() if place and place[2] in SUFFIXES}


def jobs_of(order: "dict[str, Any]", stamps: Stamps, size: int) -> "list[Any]":
    def with_stamp(root: int, path: str, how: str, detail: "Any") -> "tuple[Any, ...]":
        if how in ("source", "folder"):
            whole = order["roots"][root] + path
            detail = stamps.trusted(whole) if os.path.exists(whole) else None
        return root, path, how, detail

    jobs = [[with_stamp(*step) for step in job] for job in order["jobs"]]
    # The pack may be on slow storage too. Its parts are needed at the pace of the other jobs.
    starts = range(0, size, order["most_read"])
    for at in reversed(starts):
        step = len(order["roots"]), "", "read", [(at, order["most_read"])]
        jobs.insert(at * len(order["jobs"]) // size, [step])
    return jobs


def runtime(parts: "list[str]") -> "list[Any]":
    codes = []
    for path in parts:
        with open(path, "rb") as file:
            codes.append(compile(file.read(), FILE_NAME, "exec", optimize=2))
    return codes


def write_pack(pack: "IO[bytes]", order: "dict[str, Any]") -> "list[str]":
    stamps, roots = Stamps(order["servers"]), order["roots"]
    pack.seek(HEADER_BYTES)
    modules = write_modules(pack, order, stamps)
    edited = {name: compiled_edit(*edit) for name, edit in order["edited"].items()}
    judged = [(root, path, stamps.source(roots[root] + path)[1]) for root, path in order["judged"]]
    index_at = pack.tell()
    index = {
        "modules": modules,
        "left_out": frozenset(order["origins"]).difference(modules),
        "places": places_of(order, stamps),
        "suffixes": SUFFIXES,
        "edited": {name: marshal.dumps(code) for name, code in edited.items()},
        "project": order["project"],
        "samples": order["samples"],
        # Most starts need neither of these, so they stay bytes.
        "judged": marshal.dumps(judged),
        "jobs": marshal.dumps(jobs_of(order, stamps, index_at)),
    }
    data = marshal.dumps((runtime(order["parts"]), index))
    pack.write(data)
    python = sys.version.split()[0], int.from_bytes(util.MAGIC_NUMBER, "little"), sys.flags.optimize
    words = order["mark"], *python, pack.tell(), index_at, source_hash(0, data).hex()
    pack.seek(0)
    pack.write(" ".join(map(str, words)).ljust(HEADER_BYTES - 1).encode() + b"\n")
    return [name for name in order["sources"] if name not in modules]


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        order = json.load(file)
    with open(order["pack"], "wb") as pack:
        left_out = write_pack(pack, order)
        pack.flush()
        os.fsync(pack.fileno())
    json.dump(left_out, sys.stdout)


if __name__ == "__main__":
    main()
