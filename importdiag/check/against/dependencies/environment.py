"""A temporary environment that is the user's, but for some distributions.

The installer sees only stand-ins for what the user has, so it cannot touch their files. Links to
those are added once it is done.
"""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path, PurePosixPath

from importdiag.capture.host.distributions import files_of
from importdiag.capture.launch.scratch import remove_tree
from importdiag.capture.launch.workspace import plain_environment
from importdiag.check.against.dependencies.installed import Installed
from importdiag.check.against.dependencies.installers import run_tool
from importdiag.check.against.git_trees import link_or_copy
from importdiag.check.runs import TargetInTree
from importdiag.model.paths import below, environment_of, is_python_program

STAND_IN = "importdiag-stand-in"
PROGRAMS = "Scripts" if sys.platform == "win32" else "bin"
KEPT_BY_STAND_INS = ("METADATA", "WHEEL", "direct_url.json")


class Environment:
    def __init__(self, prefix: Path, users_python: str, users: Installed) -> None:
        self.prefix, self._users = prefix, users
        self._users_prefix = environment_of(users_python)
        run_tool([users_python, "-I", "-m", "venv", "--without-pip", str(prefix)], prefix.parent)
        self.python = prefix / PROGRAMS / ("python.exe" if sys.platform == "win32" else "python")
        self.site = next(it for it in prefix.rglob("site-packages")).resolve()

    def installed(self) -> Installed:
        return Installed([str(self.site)], self._users.markers)

    def add_stand_ins(self, left_out: Collection[str]) -> None:
        for name in self._users.metadata.keys() - left_out:
            version, real = self._users.versions[name], Path(self._users.metadata[name])
            folder = self.site / f"{name.replace('-', '_')}-{version}.dist-info"
            folder.mkdir()
            least = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            (folder / "METADATA").write_text(least, encoding="utf-8")
            for file in filter(Path.is_file, map(real.joinpath, KEPT_BY_STAND_INS)):
                shutil.copyfile(file, folder / file.name)
            (folder / STAND_IN).touch()
            files = (*KEPT_BY_STAND_INS, STAND_IN, "RECORD")
            (folder / "RECORD").write_text("".join(f"{folder.name}/{it},,\n" for it in files))

    def drop_stand_ins(self) -> set[str]:
        """Returns what the installer has put here."""
        for mark in self.site.glob(f"*/{STAND_IN}"):
            shutil.rmtree(mark.parent)
        return set(self.installed().metadata)

    def take_the_rest(self, left_out: Collection[str], copied: Collection[str]) -> None:
        """What the other side installs is copied, so that both are on one filesystem."""
        hidden = set()
        for name in self._users.metadata.keys() & {*left_out, *copied}:
            metadata = Path(self._users.metadata[name])
            files = [it for it in files_of(str(metadata)) if not it.startswith(("..", "/"))]
            hidden.update([metadata.name, *files])
            for file in () if name in left_out else [*files, metadata.name]:
                _copy(metadata.parent / file, self.site / file)
        parents = {str(it) for file in hidden for it in PurePosixPath(file).parents}
        for site in self._users.sites:
            _link(Path(site), self.site, "", hidden, parents)
        self._take_programs()

    def _take_programs(self) -> None:
        theirs, ours = Path(self._users_prefix, PROGRAMS), self.python.parent
        for program in filter(Path.is_file, theirs.glob("*")):
            if os.path.lexists(copy := ours / program.name) or not os.access(program, os.R_OK):
                continue
            with program.open("rb") as file:
                script = file.read() if file.read(2) == b"#!" else b""
            if (python := os.fsencode(theirs / "python")) in script[:1024]:
                copy.write_bytes(b"#!" + script.replace(python, os.fsencode(ours / "python"), 1))
                shutil.copymode(program, copy)
            else:
                link_or_copy(self.python if is_python_program(copy.name) else program, copy)
        for name in ("share", "etc"):
            if (data := Path(self._users_prefix, name)).is_dir():
                _link(data, self.prefix / name, "", (), ())

    def entered(self, side: TargetInTree, root: str) -> TargetInTree:
        """The side, with this in place of the user's environment wherever it names that."""
        if inside := below(self._users_prefix, root):
            link = Path(side.tree, inside)
            # Never through a link, which leads to the user's own folders.
            if link.parent.resolve() == link.parent and link.parent.is_dir():
                link.unlink() if link.is_symlink() else remove_tree(link)
                link_or_copy(self.prefix, link)

        def moved(word: str) -> str:
            return word.replace(os.path.join(self._users_prefix, PROGRAMS, ""), f"{ours}{os.sep}")

        ours, variables = str(self.python.parent), plain_environment(side.settings.environment)
        search_path = variables.get("PYTHONPATH", "").split(os.pathsep)
        programs = variables.get("PATH", os.defpath).split(os.pathsep)
        own_first = [it for it in programs if below(it, side.tree) is not None]
        environment = {
            **side.settings.environment,
            "PATH": os.pathsep.join(dict.fromkeys([*own_first, ours, *programs])),
            "PYTHONPATH": os.pathsep.join(it for it in search_path if it not in self._users.sites),
            **dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(self.prefix)),
        }
        python = side.settings.python and str(self.python)
        return TargetInTree(
            replace(side.target, command=list(map(moved, side.target.command))),
            replace(side.settings, environment=environment, python=python),
            side.tree,
        )


def _copy(original: Path, copy: Path) -> None:
    """Dates are kept, so that bytecode stays valid."""
    if original.is_dir():
        shutil.copytree(original, copy, dirs_exist_ok=True)
    elif original.is_file():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(original, copy)


def _link(
    folder: Path, copy: Path, place: str, hidden: Collection[str], parents: Collection[str]
) -> None:
    """A folder that several distributions share, as `google`, is linked entry by entry."""
    for original in folder.iterdir():
        name, link = f"{place}{original.name}", copy / original.name
        if name in hidden or original.name == "__pycache__" or link.is_symlink():
            continue
        is_ours = link.is_dir() and link.resolve() == link
        if original.is_dir() and (is_ours or (name in parents and not link.exists())):
            _link(original, link, f"{name}/", hidden, parents)
        elif not link.exists():
            copy.mkdir(parents=True, exist_ok=True)
            link_or_copy(original, link)
