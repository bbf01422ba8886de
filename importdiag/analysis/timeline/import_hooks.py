"""Tells the time of a third party's finder or loader from that of the modules that it imports."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from importdiag.analysis.module_names import ModuleNames, standard_module
from importdiag.analysis.timeline.import_tree import ImportTree
from importdiag.analysis.timeline.import_wrappers import Function, function_of
from importdiag.analysis.timeline.slices import FILE_CALLS, Slice, frames_in_phase
from importdiag.model.imports import package_of
from importdiag.model.paths import absolute_path, search_entry_of
from importdiag.model.recording import FindSpan, ImportSpan, ProcessRecording, Sample
from importdiag.model.stack import Frame, Stack, body_of

# Python's own loader calls these while it gets a module's code, so a hook's time in them lies
# within that phase.
CODE_METHODS = ("source_to_code", "get_data", "set_data", "path_stats")
LOADER_METHODS = ("exec_module", "create_module", "load_module", "get_code", *CODE_METHODS)
PATH_MODULES = ("genericpath", "posixpath", "ntpath", "pathlib", "glob", "os")


class Hooked(NamedTuple):
    package: str
    # The module that the hook was working on, if that is known.
    module: ImportSpan | None


def hooked_time(
    process: ProcessRecording,
    imports: ImportTree,
    modules: ModuleNames,
    timeline: Sequence[Slice],
    wrappers: set[Function],
) -> dict[Slice, Hooked]:
    def hook_in(
        frames: tuple[Frame, ...], span: ImportSpan | None, methods: tuple[str, ...]
    ) -> str | None:
        method = _method_in(frames, span, methods)
        if wrappers and methods is LOADER_METHODS and not method:
            inner = takewhile(lambda frame: not frame.is_body, frames)
            method = next((frame for frame in inner if function_of(frame) in wrappers), None)
        return package_of(modules.of(method.file)) if method else None

    # What a hook imports in order to patch a module is the hook's too.
    brought_in: dict[ImportSpan | None, Hooked] = {}
    for span, parent in imports.parents.items():
        package = hook_in(span.asked_by, parent, LOADER_METHODS)
        if parent in brought_in:
            brought_in[span] = brought_in[parent]
        elif package and parent and _has_a_body(parent):
            brought_in[span] = Hooked(package, parent)

    @cache
    def hook_in_stack(stack: Stack, span: ImportSpan | None) -> str | None:
        return hook_in(stack.python, span, LOADER_METHODS)

    hooked: dict[Slice, Hooked] = {}
    for piece in timeline:
        package, module = None, piece.stack_owner
        if piece.phase is None and piece.stack.python:
            package = hook_in_stack(piece.stack, module)
        elif piece.phase_kind in ("bytecode", "compile"):
            package = hook_in(frames_in_phase(process, piece), module, CODE_METHODS)
        if found := brought_in.get(piece.owner) or (package and Hooked(package, module)):
            hooked[piece] = found

    finding = [piece for piece in timeline if piece.phase_kind == "finder"]
    loaders = {hook.package for hook in hooked.values()}
    searchers = _searchers(process, finding, loaders) if finding else set()
    for piece in finding:
        if piece.phase and piece.phase.name not in searchers:
            hooked.setdefault(piece, Hooked(package_of(piece.phase.name), piece.owner))
    outside = ("observer", "scheduler")
    return {piece: hook for piece, hook in hooked.items() if piece.cause not in outside}


def _has_a_body(span: ImportSpan) -> bool:
    """An extension's imports, or an alias's, would look like those of a hook around it."""
    return (span.origin or "").endswith((".py", ".pyc"))


def _method_in(
    frames: Sequence[Frame], span: ImportSpan | None, methods: Sequence[str]
) -> Frame | None:
    """The innermost loader's method that is doing its own work, and not running a module."""
    if not any(frame.function in methods for frame in frames):
        return None
    asked_by = span.asked_by if span else ()
    is_around_a_body = bool(asked_by) and body_of(tuple(frames)) == body_of(asked_by)
    for frame in takewhile(lambda frame: not (frame.is_body or frame in asked_by), frames):
        # Outside an import only this name is telling. pytest can call it by itself.
        is_method = frame.function in methods and (
            is_around_a_body or frame.function == "exec_module"
        )
        if is_method and not standard_module(frame.file):
            return frame
    return None


def _searchers(process: ProcessRecording, pieces: Sequence[Slice], loaders: set[str]) -> set[str]:
    """The finders that only add places to look in, as an editable install's does. Their time is a
    matter of the search path. `loaders` are the packages that were seen loading modules."""
    searchers = set()
    for search in (span for span in process.spans if isinstance(span, FindSpan) and span.origin):
        if search.loader:
            loaders = loaders | {package_of(search.loader)}
        elif search.by_finder and search.search_path:
            home = absolute_path(search_entry_of(search.name, search.origin or ""), process.folder)
            if all(home != absolute_path(entry, process.folder) for entry in search.search_path):
                searchers.add(search.by_finder[-1][0])
    on_files: Counter[str] = Counter()
    samples = {sample.time: sample for sample in process.all_samples()}
    for piece in pieces:
        if piece.phase and (sample := samples.get(piece.end)):
            on_files[piece.phase.name] += 1 if _is_on_files(sample) else -1
    searchers.update(name for name, balance in on_files.items() if balance > 0)
    names = {piece.phase.name for piece in pieces if piece.phase}
    editable = {name for name in names if "editable" in name.lower()}
    return editable | {name for name in searchers if package_of(name) not in loaders}


def _is_on_files(sample: Sample) -> bool:
    packages = (package_of(standard_module(frame.file) or "") for frame in sample.stack.python)
    return sample.system_call in FILE_CALLS or any(name in PATH_MODULES for name in packages)
