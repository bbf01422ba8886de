"""Says what may have been meant by a module that is not there."""

from __future__ import annotations

import difflib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path

from importdiag.capture.host.distributions import (
    MODULE_PATH,
    listing,
    metadata_in,
    modules_of,
    normal_name,
)
from importdiag.capture.host.small_files import with_patience
from importdiag.capture.launch.interpreter import site_packages_in
from importdiag.model.imports import package_of
from importdiag.model.paths import absolute_path, environment_of
from importdiag.model.recording import ImportSpan, ProcessRecording, Recording
from importdiag.model.report import TargetError
from importdiag.model.target import module_in_command

MISSING = re.compile(r"No module named '([\w.]+)'")
NEAR_ENOUGH, MOST_NAMED = 0.7, 3


def explain_missing_module(recording: Recording, path: str | None) -> None:
    """`path` is where the target's commands are looked up."""
    main, words = recording.processes[0], recording.target.modules
    folders = [absolute_path(entry, main.folder) for entry in main.search_path]

    def explain() -> None:
        error = main.error or _error_of_runpy(main, folders)
        if error and error.type == "ModuleNotFoundError" and (name := MISSING.match(error.message)):
            programs = [os.path.dirname(main.executable or ""), path or ""]
            is_command = name[1] in words and shutil.which(words[0], path=os.pathsep.join(programs))
            hints = [f"For the command, write `-- {shlex.join(words)}`."] if is_command else []
            # A command's argument is no misspelt module.
            if not is_command or name[1] == words[0]:
                near = _in_another_environment(name[1], main) or hint_for(name[1], folders)
                hints.insert(0, near)
            main.error = replace(error, hint=" ".join(filter(None, hints)) or None)

    with_patience(explain)


def _error_of_runpy(process: ProcessRecording, folders: list[str]) -> TargetError | None:
    """`python -m` prints that a module is missing, and raises nothing."""
    module = module_in_command(process.command)
    imported = {span.name for span in process.spans if isinstance(span, ImportSpan)}
    # An editable install can serve a module from anywhere.
    if not (module and folders) or any("editable" in name for name in imported):
        return None
    package = package_of(module)
    if package in imported or package in sys.stdlib_module_names:
        return None
    is_there = PathFinder.find_spec(package, folders)
    return None if is_there else TargetError("ModuleNotFoundError", f"No module named {package!r}")


def hint_for(name: str, folders: Sequence[str], programs: str | None = None) -> str:
    """`folders` is the search path, and `programs` the environment's folder of commands."""
    if programs and shutil.which(name, path=programs):
        return f"For the command, write `-- {name}`."
    *parents, last = name.split(".")
    places = [os.path.join(folder or os.curdir, *parents) for folder in folders]
    entries = (entry for place in places for entry in listing(place))
    stems = (file[1] if (file := MODULE_PATH.fullmatch(it)) else it for it in entries)
    names = {stem: ".".join([*parents, stem]) for stem in stems if stem.isidentifier()}
    if not parents:
        names |= {module: module for module in sys.stdlib_module_names}
    for distribution, _, metadata in metadata_in(folders):
        if distribution == normal_name(name) and (modules := modules_of(metadata)):
            return f"That distribution installs {', '.join(modules[:MOST_NAMED])}."
        if not (parents or distribution.replace("-", "_") in map(str.lower, names)):
            names[distribution] = distribution
    return did_you_mean(last, names)


def did_you_mean(typed: str, choices: Mapping[str, str]) -> str:
    """`choices` has what to compare, and how to show each."""
    shown = {
        name.lower(): text
        for name, text in choices.items()
        if name != typed and name.startswith("_") == typed.startswith("_")
    }
    near = difflib.get_close_matches(typed.lower(), shown, MOST_NAMED, NEAR_ENOUGH)
    return f"Did you mean {' or '.join(shown[name] for name in near)}?" if near else ""


def _in_another_environment(name: str, process: ProcessRecording) -> str:
    """Only `.venv` is found by itself, and a project may call its environment anything."""
    used = environment_of(process.executable or "")
    for mark in sorted(Path(process.folder or os.curdir).glob("*/pyvenv.cfg")):
        sites = site_packages_in(str(mark.parent))
        if str(mark.parent) != used and PathFinder.find_spec(package_of(name), sites):
            return f"It is in {mark.parent.name}: give --python {shlex.quote(mark.parent.name)}."
    return ""
