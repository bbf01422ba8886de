"""Sets a target up in a copy of a commit and of the working tree, each importing its own code."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from importdiag.capture.host.distributions import local_sources
from importdiag.capture.launch.workspace import plain_environment
from importdiag.check.against.git_trees import link_or_copy
from importdiag.check.against.repository import Repository
from importdiag.model.imports import package_of
from importdiag.model.json_forms.report_json import from_json, to_json
from importdiag.model.paths import below, is_installed, is_within, search_entry_of, top_level_of
from importdiag.model.report import Import, Report
from importdiag.model.target import Settings, Target


class OwnCode:
    """The part of a target's code that is the repository's, as a run in place showed it."""

    def __init__(self, repository: Repository, project: str, report: Report) -> None:
        self.repository, self.root = repository, repository.root
        here = os.path.relpath(project, self.root)
        self._usual = [here, os.path.normpath(os.path.join(here, "src"))]
        # Each module's entry on the search path, relative to the root.
        self.modules: dict[str, str] = {}
        # Packages whose folder has another name, as under setuptools' package_dir.
        self._renamed: dict[str, str] = {}
        installed_from = self._entries_of_installed(report)
        self.installed_packages = set(installed_from)
        for row in _with_files(report):
            if name := self.tracked(row.origin or ""):
                self.modules[row.name] = search_entry_of(row.name, name)
                folder = top_level_of(row.name, name)
                is_top_package = "." not in row.name and folder not in ("", name)
                if is_top_package and os.path.basename(folder) != row.name and not row.by_hand:
                    self._renamed[os.path.join(os.path.dirname(folder), row.name)] = folder
            elif is_installed(row.origin or ""):
                # After `pip install .`, the code that runs is a copy of the repository's.
                entries = [*installed_from.get(package_of(row.name), ()), *self._usual]
                homes = (it for it in entries if _has_module(self.root, it, row.name))
                if home := next(homes, None):
                    self.modules[row.name] = home
        words = report.target.command if report.target else []
        self.scripts = [word for word in words if self.tracked(os.path.join(project, word))]
        run = (process.script for process in report.processes if process.script)
        self.scripts += filter(self.tracked, run)
        # The ref may import a package of the repository that the working tree no longer does.
        on_path = (os.path.realpath(it) for it in report.main.search_path if os.path.isabs(it))
        folders = {str(folder) for file in repository.files for folder in Path(file).parents}
        self._on_path = [
            it
            for path in on_path
            if is_within(path, self.root) and (it := os.path.relpath(path, self.root)) in folders
        ]

    @property
    def homes(self) -> list[str]:
        """The folders whose settings may concern the target, the project's first."""
        return [self._usual[0], *sorted(set(map(os.path.normpath, self.modules.values())))]

    def _entries_of_installed(self, report: Report) -> dict[str, list[str]]:
        """Where each package that was installed from this repository may be, likeliest first."""
        search_path = {entry for process in report.processes for entry in process.search_path}
        entries = {}
        for package, source in local_sources(search_path).items():
            source = os.path.realpath(source)
            if not is_within(source, self.root):
                continue
            found = {
                os.path.join(".", *parts[: parts.index(name)])
                for parts in (file.split(os.sep) for file in self.repository.files)
                for name in {package, f"{package}.py"}.intersection(parts)
            }
            entries[package] = sorted(
                found,
                key=lambda it: (
                    not is_within(os.path.normpath(f"{self.root}/{it}"), source),
                    len(it),
                    it,
                ),
            )
        return entries

    def tracked(self, path: str) -> str | None:
        name = below(os.path.realpath(path), self.root)
        return name if name in self.repository.files else None

    def moved_to(self, tree: str, target: Target, settings: Settings) -> tuple[Target, Settings]:
        def moved(path: str) -> str:
            is_ours = os.path.isabs(path) and is_within(path, self.root) and not is_installed(path)
            return tree + path[len(self.root) :] if is_ours else path

        for link, folder in self._renamed.items():
            with suppress(OSError):
                link_or_copy(Path(os.path.basename(folder)), Path(tree, link))
        entries = [*self.modules.values(), *self._on_path]
        # The layout may have changed since the ref.
        for package, entry in {package_of(name): it for name, it in self.modules.items()}.items():
            if not _has_module(tree, entry, package):
                entries += [each for each in self._usual if _has_module(tree, each, package)]
        variables = plain_environment(settings.environment)
        given = variables.get("PYTHONPATH", "").split(os.pathsep)
        programs = variables.get("PATH", os.defpath).split(os.pathsep)
        homes = {os.path.dirname(script) for script in self.scripts}
        search_path = [os.path.normpath(os.path.join(tree, entry)) for entry in entries]
        environment = {
            **settings.environment,
            "PYTHONPATH": os.pathsep.join(
                dict.fromkeys([*search_path, *map(moved, filter(None, given))])
            ),
            "PATH": os.pathsep.join(moved(it) if it in homes else it for it in programs),
            # The first run of each copy writes its bytecode.
            "PYTHONDONTWRITEBYTECODE": None,
        }
        folder = moved(settings.folder or self.root)
        command = [moved(word) if word in self.scripts else word for word in target.command]
        return replace(target, command=command), replace(
            settings, folder=folder, environment=environment
        )

    def stray_code(self, tree: str, report: Report) -> tuple[str, str] | None:
        """The name and file of the first own module or script that came from outside that tree."""
        loaded = [(row.name, row.origin or "") for row in _with_files(report)]
        loaded += [("__main__", process.script) for process in report.processes if process.script]
        for name, file in loaded:
            is_ours = name in self.modules or self.tracked(file)
            if is_ours and not is_within(os.path.realpath(file), tree):
                return name, file
        return None

    def is_in(self, tree: str, module: str, file: str) -> bool:
        entries, tracked = {*self.modules.values(), *self._usual}, self.tracked(file)
        has_file = tracked is not None and os.path.exists(os.path.join(tree, tracked))
        return has_file or any(_has_module(tree, entry, module) for entry in entries)

    def shared_files(self, tree: str, report: Report) -> list[str]:
        """What was loaded through a link to a file that git ignores."""
        paths = [row.origin or "" for row in _with_files(report)]
        paths += [library.path for library in report.main.libraries]
        linked = (it for it in paths if is_within(it, tree) and not is_installed(it))
        shared = (it for it in linked if not is_within(os.path.realpath(it), tree))
        return sorted({os.path.relpath(path, tree) for path in shared})

    def as_if_in_place(self, tree: str, report: Report, others: Mapping[str, str]) -> Report:
        """The report with the user's own paths, as the copy will soon be gone. `others` are
        further folders, each with the one that it stands for."""
        text = to_json(report)
        links = [tuple(os.path.join(tree, it, "") for it in pair) for pair in self._renamed.items()]
        for paths in (*others.items(), *links, (tree, self.root)):
            copy, original = (json.dumps(path)[1:-1] for path in paths)
            text = text.replace(copy, original)
        return from_json(text)


def _with_files(report: Report) -> Iterator[Import]:
    for process in report.processes:
        yield from (row for row in process.imports if os.path.isabs(row.origin or ""))


def _has_module(tree: str, entry: str, module: str) -> bool:
    path = os.path.join(tree, entry, *module.split("."))
    return os.path.isfile(f"{path}.py") or os.path.isfile(os.path.join(path, "__init__.py"))
