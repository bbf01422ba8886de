"""Decides what each side must have in place of what the user has installed, and builds that."""

from __future__ import annotations

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import unquote

from packaging.markers import default_environment
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from importdiag.capture.host.distributions import metadata_in, normal_name
from importdiag.check.against.dependencies.declarations import Declarations, Label, Wanted
from importdiag.check.against.dependencies.environment import Environment
from importdiag.check.against.dependencies.installed import Installed
from importdiag.check.against.dependencies.installers import CannotBuild, Installer
from importdiag.check.against.dependencies.mentions import changed_mentions
from importdiag.check.against.git_trees import Trees
from importdiag.check.against.own_code import OwnCode
from importdiag.check.runs import Observed
from importdiag.model.paths import below_site_packages, is_installed, is_standard, with_slashes

CONDA_FILE = re.compile(r"environment.*\.ya?ml|conda-lock\.yml|pixi\.(toml|lock)")
NO_CEILING: tuple[int, ...] = (1 << 30,)

Wants = dict[str, Wanted]


class Environments(NamedTuple):
    old: Environment
    new: Environment
    # The distributions that are not the user's on both sides.
    changed: set[str]


class Dependencies:
    def __init__(self, trees: Trees, own: OwnCode, in_place: Observed) -> None:
        self._trees, self._own, self._run = trees, own, in_place
        version = re.match(r"(\d+\.\d+)\.\d+", in_place.report.python.version or "")
        self._markers = {name: str(value) for name, value in default_environment().items()}
        if version:
            self._markers |= {"python_version": version[1], "python_full_version": version[0]}
        homes = map(PurePath, own.homes)
        self._folders = sorted({str(it) for home in homes for it in (home, *home.parents)})[::-1]
        # Only what the target is seen to need is installed: a bump of torch is nothing to a tool
        # that does not import it.
        self._also: set[str] = set()
        self._has_failed = False

    @cached_property
    def users(self) -> Installed:
        entries = self._run.report.main.search_path
        sites = [it for it in entries if below_site_packages(it) == "" and os.path.isdir(it)]
        return Installed(list({os.path.realpath(it): it for it in sites}.values()), self._markers)

    @cached_property
    def _declared(self) -> list[Declarations]:
        trees, ignored = (self._trees.old, self._trees.new), self._trees.repository.ignored
        return [Declarations(tree, self._folders, self._markers, ignored) for tree in trees]

    @cached_property
    def _own_names(self) -> set[str]:
        home = with_slashes(self._own.root).rstrip("/")
        origins = {name: unquote(self.users.origin_of(name)) for name in self.users.metadata}
        is_inside = re.compile(rf'"file:///?{re.escape(home)}[/"]').search
        return {name for name, text in origins.items() if is_inside(text) and "dir_info" in text}

    @cached_property
    def _unused_groups(self) -> set[Label]:
        groups = [it for declared in self._declared for it in declared.groups.items()]
        return {label for label, _ in groups} - {
            label
            for label, group in groups
            if not group.is_optional
            or 2 * sum(self.users.has(it.requirement) for it in group.wanted) > len(group.wanted)
        }

    @cached_property
    def wants(self) -> tuple[Wants, Wants]:
        """The old side's and the new side's."""
        has = self.users.has
        listed = [
            [
                ((label, _name(it)), it)
                for label, group in declared.groups.items()
                for it in group.wanted
                if label not in self._unused_groups
            ]
            for declared in self._declared
        ]
        before, today = map(dict, listed)

        def doubt(entry: tuple[tuple[Label, str], Wanted]) -> tuple[bool, bool]:
            """Of files that disagree, one that the environment keeps to counts, and then one that
            has changed its mind."""
            was, now = before.get(entry[0]), today.get(entry[0])
            is_stale = now is not None and not has(now.requirement)
            return is_stale, not (was and now) or _key(was) == _key(now)

        def wants_of(entries: Iterable[tuple[tuple[Label, str], Wanted]]) -> Wants:
            found: dict[str, list[Wanted]] = defaultdict(list)
            for (_, name), wanted in sorted(entries, key=doubt):
                found[name].append(wanted)
            return {name: _merged(it) for name, it in found.items() if name not in self._own_names}

        old, new = map(wants_of, listed)
        for was, now in changed_mentions(self._trees):
            known = new.get(name := _name(now))
            is_open = _key(old.get(name)) == _key(known) and not (known and _is_pin(known))
            is_followed = has(now.requirement) and not has(was.requirement)
            if is_open and is_followed and name not in self._own_names:
                old[name], new[name] = was, now
        return old, new

    @cached_property
    def _used(self) -> set[str]:
        hooks = (str(it) for site in self.users.sites for it in Path(site).glob("*.pth"))
        return self.users.owners_of([*self._run.loaded, *hooks])

    def are_the_target(self) -> bool:
        """Whether the target imports only them. Anything else may be own code, installed in a way
        that was not recognised."""
        report, roots = self._run.report, (it.requirement for it in self.wants[1].values())
        asked = (it for it in report.main.imports if it.parent is None and not it.at_start_up)
        files = [it.origin or "" for it in asked if os.path.isabs(it.origin or "")]
        owners = {self.users.owner_of(it) for it in files if not is_standard(it)}
        if report.target and report.target.command:
            owners.add(self.users.owner_of_script(report.main.script or ""))
        declared = self.users.needed_by(roots) - self._own_names
        return bool(owners) and owners <= declared

    @cached_property
    def _differing(self) -> set[str]:
        is_read = any(it.files & self._trees.changed for it in self._declared)
        if not (is_read or any(changed_mentions(self._trees))):
            return set()
        old, new = self.wants
        return {name for name in old | new if _key(old.get(name)) != _key(new.get(name))}

    def _unmet(self, wants: Wants) -> set[str]:
        def is_met(name: str) -> bool:
            requirement, today = wants[name].requirement, self.wants[1].get(name)
            # A new cap holds the user's version below what the old side would have got.
            is_capped = today and not (today.is_locked or _is_pin(wants[name]))
            if today and is_capped and _ceiling(requirement) > _ceiling(today.requirement):
                return False
            needs = self.users.needed_by([requirement]) if requirement.extras else set()
            return self.users.has(requirement) and needs <= self.users.metadata.keys()

        return {name for name in self._differing & wants.keys() if not is_met(name)}

    def _to_install(self, wants: Wants) -> set[str]:
        def matters(name: str) -> bool:
            wanted = wants[name]
            if name not in self.users.metadata:
                return name not in self.wants[1] and (wanted.is_direct or self._has_failed)
            # One that is never imported may still set the version of one that is.
            reach = [name] if wanted.is_locked else self.users.needed_by([wanted.requirement])
            return self._has_failed or not (self._used | self._also).isdisjoint(reach)

        return set(filter(matters, self._unmet(wants)))

    def _only_for_today(self, at_ref: Installed) -> set[str]:
        """A package may import whatever it finds, so the old side must not find these."""
        if self._has_failed:
            return set()
        old, new = ([it.requirement for it in wants.values()] for wants in self.wants)
        today = self.users.needed_by(new) & self.users.metadata.keys()
        others = self.users.metadata.keys() - today - self._own_names
        kept = at_ref.needed_by([*old, *map(Requirement, others)])
        return today - kept - self._own_names

    def build(self) -> Environments | None:
        """None if the user's environment serves both sides. Raises CannotBuild."""
        for obstacle in self._obstacles():
            raise CannotBuild(obstacle)
        if not self._differing:
            return None
        needs = [self._to_install(wants) for wants in self.wants]
        if not any(needs) and self._used.isdisjoint(self._only_for_today(self.users)):
            return None
        try:
            return self._built(needs)
        except OSError as error:
            raise CannotBuild(f"an environment cannot be made: {error}") from None

    def needs_more(self, at_ref: Observed) -> bool:
        """Whether the old side's run shows that `build` must be called again."""
        if not self._differing or self._has_failed:
            return False
        before, self._has_failed = self._to_install(self.wants[0]), at_ref.report.status != "ok"
        self._also |= self.users.owners_of(at_ref.loaded)
        return self._has_failed or self._to_install(self.wants[0]) != before

    def _obstacles(self) -> Iterator[str]:
        trees, (old, new) = self._trees, (it.unread for it in self._declared)
        for key in sorted(old.keys() ^ new.keys()):
            if key[0] not in self._unused_groups:
                where = "in the working tree" if key in new else f"at {trees.ref}"
                yield f"the dependencies {where} cannot be read: {(old | new)[key]}"
        is_conda = os.path.isdir(os.path.join(self._run.prefix, "conda-meta"))
        for path in trees.changed_in_the_product:
            if is_conda and CONDA_FILE.fullmatch(path.name) and str(path.parent) in self._folders:
                yield f"{path} has changed, and conda's packages cannot be installed"
            is_replaced = all(Path(it, path).exists() for it in (trees.old, trees.new))
            name = normal_name(path.name.partition("-")[0])
            if path.suffix == ".whl" and is_replaced and name in self._used:
                yield f"{path} has changed, but its version has not"
        apart = (it for it in self._run.report.main.search_path if not is_installed(it))
        for name, _, metadata in metadata_in(apart) if self._differing else ():
            if name in self._differing and metadata.endswith(".dist-info"):
                yield f"{name} has changed, and is installed outside the environment"

    def _built(self, needs: Sequence[set[str]]) -> Environments:
        trees, python = self._trees, self._run.report.python.path or ""
        folder, installer = Path(tempfile.mkdtemp(dir=trees.folder)), Installer(python, self.users)
        old, new = (Environment(folder / name, python, self.users) for name in ("old", "new"))
        sides = (old, trees.old, trees.ref), (new, trees.new, "the working tree")
        for (environment, tree, label), wants, names in zip(sides, self.wants, needs, strict=True):
            environment.add_stand_ins(left_out=names)
            try:
                project = os.path.join(tree, self._own.homes[0])
                self._install(installer, environment, project, wants, names)
            except CannotBuild as error:
                what = ", ".join(_shown(wants[name]) for name in sorted(names)[:3])
                raise CannotBuild(
                    f"{installer.name} cannot install {what} for {label}: {error}"
                ) from None
        unwanted = self._only_for_today(old.installed())
        at_ref, today = old.drop_stand_ins(), new.drop_stand_ins()
        old.take_the_rest(left_out=at_ref | unwanted, copied=today)
        new.take_the_rest(left_out=today, copied=at_ref)
        return Environments(old, new, at_ref | today | unwanted)

    def _install(
        self,
        installer: Installer,
        environment: Environment,
        project: str,
        wants: Wants,
        names: Collection[str],
    ) -> None:
        folder = project if os.path.isdir(project) else str(environment.prefix)
        roots = [wants[name].requirement for name in names]
        locked, done = {name for name in names if wants[name].is_locked}, set[str]()
        while locked:
            # pip takes hashes for all of a file or for none of it.
            batches = defaultdict(list)
            for wanted in map(wants.__getitem__, sorted(locked)):
                batches[wanted.options, bool(wanted.hashes)].append(wanted)
            for batch in batches.values():
                installer.install(environment.python, folder, _lines(batch), None)
            done, now = done | locked, environment.installed()
            missing = now.needed_by(roots) - now.metadata.keys() - done
            locked = {name for name in missing if name in wants and wants[name].is_locked}
        if free := {*names} - done:
            # What else the target imports must still fit.
            has = self.users.has
            kept = {it for it in self._used & wants.keys() if has(wants[it].requirement)}
            asked = [wants[name] for name in sorted(free | kept) if not wants[name].is_locked]
            bounds = [
                f"{name}{wanted.requirement.specifier}"
                for name, wanted in wants.items()
                if name not in free and (name in self._differing or has(wanted.requirement))
            ]
            installer.install(environment.python, folder, _lines(asked), bounds)

    def stray_name(self, environment: Environment, changed: set[str], run: Observed) -> str | None:
        """A distribution that the run should have had from that environment, and did not."""
        for path in sorted(run.loaded):
            if (name := self.users.owner_of(path)) in changed:
                site = path.removesuffix(below_site_packages(path) or "")
                if Path(site).resolve() != environment.site:
                    return name
        return None


def _name(wanted: Wanted) -> str:
    return normal_name(wanted.requirement.name)


def _is_pin(wanted: Wanted) -> bool:
    exact = (it.operator in ("==", "===") and "*" not in it.version for it in _bounds(wanted))
    return bool(wanted.requirement.url) or any(exact)


def _bounds(wanted: Wanted) -> SpecifierSet:
    return wanted.requirement.specifier


def _merged(found: Sequence[Wanted]) -> Wanted:
    """The first pin, or else every bound."""
    pin = next(filter(_is_pin, found), None)
    merged = Requirement(str((first := pin or found[0]).requirement))
    merged.marker, merged.extras = None, {it for each in found for it in each.requirement.extras}
    for other in () if pin else found:
        merged.specifier &= _bounds(other)
    return first._replace(requirement=merged, is_direct=any(it.is_direct for it in found))


def _key(wanted: Wanted | None) -> object:
    return wanted and (_bounds(wanted), wanted.requirement.url, wanted.requirement.extras)


def _ceiling(requirement: Requirement) -> tuple[int, ...]:
    ceilings = [NO_CEILING]
    for bound in requirement.specifier:
        if bound.operator in ("<", "<=", "==", "~="):
            release = Version(bound.version.removesuffix(".*")).release
            release = release[:-1] if bound.operator == "~=" else release
            is_open = bound.operator == "~=" or "*" in bound.version
            ceilings.append(release + NO_CEILING if is_open else release)
    return min(ceilings)


def _lines(wanted: Sequence[Wanted]) -> list[str]:
    options = dict.fromkeys(line for it in wanted for line in it.options)
    pins = (" --hash=sha256:".join([str(it.requirement), *it.hashes]) for it in wanted)
    return [*options, *pins]


def _shown(wanted: Wanted) -> str:
    """A URL may hold a password."""
    return f"{wanted.requirement.name}{_bounds(wanted)}"
