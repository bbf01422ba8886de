"""Finds the costly distributions that a run could do without, and how to try that."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from functools import cached_property

from importdiag.fixes.change import Change
from importdiag.fixes.deferring.planning import Planner, some_of
from importdiag.fixes.optional.guards import Guards, is_of_an_entry_point
from importdiag.fixes.optional.installed import EntryPoint, Installed, installed_in
from importdiag.fixes.optional.plugins import SWITCHES, listing_of, switching_off
from importdiag.fixes.optional.requirements import required_by_project
from importdiag.model.imports import package_of
from importdiag.model.kinds import is_worth_showing
from importdiag.model.paths import absolute_path, below_site_packages, is_installed

MOST_TRIED = 4


def without_optional_packages(
    planner: Planner, python: str, environment: Mapping[str, str]
) -> list[Change]:
    """Costliest first. `environment` is the target's."""
    changes = OptionalPackages(planner).changes(python, environment)
    return sorted(changes, key=lambda change: -change.expected_ms)[:MOST_TRIED]


class OptionalPackages:
    def __init__(self, planner: Planner) -> None:
        self._planner, self._graph, self._project = planner, planner.graph, planner.project
        process = self._project.process
        folders = (absolute_path(entry, process.folder) for entry in process.search_path)
        self._installed = list(installed_in(filter(is_installed, folders)))
        self._as_plugins = {
            it.module for it in self._graph.survey.requests if is_of_an_entry_point(it)
        }
        by_file = {
            absolute_path(origin, process.folder): module
            for module, origin in self._graph.origins.items()
        }
        # The modules that the run loaded from each distribution.
        self._loaded = {
            each: modules
            for each in self._installed
            if (modules := {by_file[file] for file in each.files & by_file.keys()})
        }

    @cached_property
    def _guards(self) -> Guards:
        return Guards(self._graph.survey, self._planner.sources)

    def changes(self, python: str, environment: Mapping[str, str]) -> Iterator[Change]:
        project = self._project
        for installed, modules in self._loaded.items():
            is_target = not project.entry_packages.isdisjoint(map(package_of, modules))
            is_own = not installed.files.isdisjoint(project.files)
            if is_target or is_own or not self._ms_without(modules):
                continue
            plugins = [it for it in installed.plugins if it.module in self._as_plugins]
            if switched := list(self._switched_off(installed, plugins, environment)):
                yield from switched
            elif change := self._uninstalled(installed, plugins, python):
                yield change

    def _ms_without(self, modules: set[str]) -> float:
        """Zero if it is too little to try for. What a site hook imports has its own experiment."""
        if not self._graph.at_start_up.isdisjoint(modules):
            return 0
        ms = self._graph.ms_of(self._graph.avoided(without=modules))
        return ms if is_worth_showing(ms, self._project.process.wall_ms) else 0

    def _switched_off(
        self, installed: Installed, plugins: list[EntryPoint], environment: Mapping[str, str]
    ) -> Iterator[Change]:
        for group in SWITCHES:
            if its := [plugin for plugin in plugins if plugin.group == group]:
                ms = self._ms_without(self._loaded[installed])
                yield switching_off(installed, its, ms, environment)

    def _uninstalled(
        self, installed: Installed, plugins: list[EntryPoint], python: str
    ) -> Change | None:
        name, modules = installed.name, self._loaded[installed]
        avoided = self._graph.avoided(without=modules)
        needing = [each for each in self._installed if name in each.requires]
        is_required = any(not avoided.issuperset(self._loaded.get(it, ())) for it in needing)
        if is_required or name in required_by_project(self._project.root):
            return None
        command = installed.uninstalling(python)
        if not (command and (request := self._guards.around(modules, avoided))):
            return None
        if is_of_an_entry_point(request):
            condition = f"Check that nothing in this environment relies on {name} or its plugin."
        else:
            file, line = request.origin.place
            shown = below_site_packages(file) or os.path.basename(file)
            condition = (
                f"Check that nothing in this environment needs {name}. Without it, "
                f"{shown}:{line} falls back on something else, or on nothing."
            )
        if needing:
            condition += f" It is required by {some_of([each.name for each in needing])}."
        return Change(
            f"uninstall {name}",
            self._ms_without(modules),
            condition=condition,
            hidden=installed.paths(),
            uninstalling=[command],
            listings=[listing_of(installed, plugins)] if plugins else [],
        )
