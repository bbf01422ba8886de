"""Tells a module's name from a distribution's, before the target runs and without running Python's
site hooks. A name that is neither is left for the run to find or to miss."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from importdiag.capture.launch.interpreter import ask, choose_interpreter, site_packages_in
from importdiag.model.errors import InputError, UsageError
from importdiag.model.imports import package_of
from importdiag.model.paths import environment_of
from importdiag.model.target import Target, is_module_name

SITE_FOLDERS = "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')"


def modules_named(names: Sequence[str], given: str | None) -> list[str]:
    python = choose_interpreter(Target(list(filter(is_module_name, names))), given)
    own = site_packages_in(environment_of(python))
    return [
        name if _is_module_in(name, ["", *own]) else _module_for(name, python, own)
        for name in names
    ]


def _is_module_in(name: str, folders: list[str]) -> bool:
    """A mere folder does not count: it may be a clone of the distribution's repository."""
    if not is_module_name(name):
        return False
    if package_of(name) in sys.stdlib_module_names:
        return True
    spec = PathFinder.find_spec(package_of(name), folders)
    return bool(spec and (spec.origin or "." in name))


def _module_for(name: str, python: str, own: list[str]) -> str:
    from importdiag.capture.host.distributions import metadata_in, modules_of, normal_name
    from importdiag.capture.host.missing_modules import hint_for
    from importdiag.capture.host.small_files import read_text

    configuration = read_text(Path(environment_of(python), "pyvenv.cfg"))
    is_isolated = "include-system-site-packages = false" in configuration
    folders = own if is_isolated else [*own, *ask(python, SITE_FOLDERS).splitlines()]
    listed = list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    # PYTHONPATH may be what is slow, and a look at it now would hide that from the run.
    is_plain = is_module_name(name) and name.islower()
    installed = metadata_in(folders if is_plain else [*listed, *folders])
    metadata = next((path for found, _, path in installed if found == normal_name(name)), None)
    if not metadata and not is_module_name(name):
        hint = hint_for(name, ["", *listed, *folders], os.path.dirname(python))
        raise InputError(
            f"no module or distribution named {name!r} in {python}. {hint}".strip(". ")
        )
    if not metadata or _is_module_in(name, [*listed, *folders]):
        return name
    modules = modules_of(metadata)
    alike = [it for it in modules if normal_name(it) == normal_name(name)]
    if len(alike or modules) == 1:
        return (alike or modules)[0]
    if modules:
        some = ", ".join(modules[:8]) + ", ..." * (len(modules) > 8)
        raise UsageError(f"{name} has {len(modules)} modules: {some}. Name those to import")
    if not is_module_name(name):
        raise UsageError(f"{name} is installed, but names no module of its own: give the module")
    return name
