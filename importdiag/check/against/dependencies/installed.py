"""The distributions of an environment, from their metadata files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path
from urllib.parse import urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from importdiag.capture.host.distributions import files_of, metadata_in, normal_name, version_in
from importdiag.capture.host.small_files import read_text
from importdiag.model.paths import below_site_packages, is_console_script, with_folder


class Installed:
    def __init__(self, sites: Sequence[str], markers: Mapping[str, str]) -> None:
        self.sites, self.markers = sites, markers
        self.metadata: dict[str, str] = {}
        self.versions: dict[str, str] = {}
        for name, version, folder in metadata_in(sites):
            version = version or version_in(folder)
            # An installer refuses what is malformed, as the ~umpy of an interrupted pip.
            with suppress(InvalidRequirement, InvalidVersion):
                self.versions.setdefault(Requirement(name).name, str(Version(version)))
                self.metadata.setdefault(name, folder)
        self._requires: dict[str, list[Requirement]] = {}

    def origin_of(self, name: str) -> str:
        """The text that tells of the URL that it came from, if it did."""
        return read_text(os.path.join(self.metadata[name], "direct_url.json"))

    def has(self, requirement: Requirement) -> bool:
        if (name := normal_name(requirement.name)) not in self.versions:
            return False
        if requirement.url:
            address = urlsplit(requirement.url)
            path, _, revision = address.path.partition("@")
            origin = self.origin_of(name)
            return all(it in origin for it in (address.hostname or "", f'{path}"', f'{revision}"'))
        return requirement.specifier.contains(self.versions[name], prereleases=True)

    def needed_by(self, roots: Iterable[Requirement]) -> set[str]:
        """Themselves too. What is not installed is listed, and followed no further."""
        queue, followed = list(roots), set()
        for requirement in queue:  # Grows as it is read.
            name = normal_name(requirement.name)
            for extra in ("", *requirement.extras):
                if name in self.metadata and (name, extra) not in followed:
                    followed.add((name, extra))
                    markers = {**self.markers, "extra": extra}
                    requires = self._requirements_of(name)
                    queue += [it for it in requires if not it.marker or it.marker.evaluate(markers)]
        return {normal_name(it.name) for it in queue}

    def _requirements_of(self, name: str) -> list[Requirement]:
        if name not in self._requires:
            self._requires[name] = []
            for text in PathDistribution(Path(self.metadata[name])).requires or ():
                with suppress(InvalidRequirement):
                    self._requires[name].append(Requirement(text))
        return self._requires[name]

    @cached_property
    def _owners(self) -> dict[str, str]:
        return {file: name for name, folder in self.metadata.items() for file in files_of(folder)}

    def owner_of(self, path: str | None) -> str | None:
        """The path may be in any environment."""
        file = (below_site_packages(path or "") or "").replace("\\", "/")
        return self._owners.get(file) or self._owners.get(file.partition("/")[0])

    def owner_of_script(self, path: str) -> str | None:
        ending = f"/{with_folder(path)}"
        scripts = (name for file, name in self._owners.items() if file.endswith(ending))
        return next(scripts, None) if is_console_script(path) else self.owner_of(path)

    def owners_of(self, paths: Iterable[str]) -> set[str]:
        return set(filter(None, map(self.owner_of, paths)))
