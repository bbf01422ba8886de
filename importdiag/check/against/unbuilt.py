"""Finds what a run used that the old copy cannot have in its own version."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from importdiag.check.against.git_trees import Trees
from importdiag.check.against.own_code import OwnCode
from importdiag.check.runs import Observed
from importdiag.model.imports import package_of
from importdiag.model.paths import below, is_installed, is_within

NATIVE = re.compile(r"\.(so(\.[\d.]+)?|pyd|dylib|dll)$")
NATIVE_SOURCE = re.compile(
    r"(?i)(\.([ch](c|h|pp|xx)?|cuh?|hip|mm?|pyx|px[di]|rs|go|zig|f(or|\d\d)?|pyf|i|s|cmake)"
    r"|setup\.py|meson\.build|CMakeLists\.txt|Cargo\.(toml|lock))(\.in)?$"
)
# These become a file whose name holds theirs, as api.proto becomes api_pb2.py.
GENERATING = (".proto", ".ui", ".qrc", ".g4", ".in")
BUILD_KEYWORDS = ("ext_modules", "cmdclass", "rust_extensions", "cffi_modules")


def what_is_lacking(trees: Trees, tree: str, run: Observed) -> str | None:
    for path in run.files:
        for name, reason in trees.lacking.items():
            if is_within(path, os.path.join(tree, name)):
                return f"{name} at {trees.ref} {reason}"
    return None


def what_is_unbuilt(trees: Trees, own: OwnCode, in_place: Observed) -> str | None:
    sources = [
        it
        for it in trees.changed_in_the_product
        if it.name != "setup.py" or _build_in(Path(trees.old, it)) != _build_in(Path(trees.new, it))
    ]
    for built in map(PurePath, _built_files(own, in_place)):
        if source := next((it for it in sources if _goes_into(it, built)), None):
            return f"{source} has changed, and {built.name} cannot be rebuilt for {trees.ref}"
    return None


def _build_in(setup: Path) -> str:
    """A setup.py without its metadata, so that a release or a new requirement changes nothing."""
    try:
        module = ast.parse(setup.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return ""
    module.body = [
        it for it in module.body if not re.match(r"(?i)\w*version\w* =", ast.unparse(it))
    ]
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup"):
            node.keywords = [it for it in node.keywords if it.arg in BUILD_KEYWORDS]
    return ast.dump(module)


def _built_files(own: OwnCode, run: Observed) -> Iterator[str]:
    """Those that are the repository's, but in no commit."""
    packages = {*map(package_of, own.modules), *own.installed_packages}
    for process in run.report.processes:
        for row in process.imports:
            if package_of(row.name) in packages and NATIVE.search(row.origin or ""):
                yield from [row.origin or ""] * (not own.tracked(row.origin or ""))
    for path in sorted(run.files):
        is_inside = below(os.path.realpath(path), own.root) and not is_installed(path)
        is_ours = is_inside and not is_within(path, run.prefix)
        if is_ours and not own.tracked(path):
            yield path


def _goes_into(source: PurePath, built: PurePath) -> bool:
    stem, own_stem = (it.name.partition(".")[0] for it in (source, built))
    if NATIVE.search(built.name):
        # Cython and mypyc compile a module where it stands.
        is_twin = (stem, source.suffix, source.parent.name) == (own_stem, ".py", built.parent.name)
        return is_twin or bool(NATIVE_SOURCE.search(source.name))
    return source.suffix in GENERATING and f"_{stem}_" in f"_{own_stem}_"
