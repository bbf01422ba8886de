"""Copies a commit and the working tree into temporary folders. The repository is only read."""

from __future__ import annotations

import difflib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from importdiag.capture.launch.scratch import scratch_folder
from importdiag.model.dataclass import dataclass
from importdiag.model.errors import UsageError


class Repository:
    def __init__(self, folder: str) -> None:
        self.root = folder
        try:
            self.root = os.path.realpath(self._git("rev-parse", "--show-toplevel").rstrip("\n"))
        except UsageError as error:
            raise UsageError(f"--against needs a git repository ({error})") from None

    def commit_of(self, ref: str) -> str:
        try:
            words = ("--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
            return self._git("rev-parse", *words).strip()
        except UsageError:
            names = ["HEAD", *self._git("for-each-ref", "--format=%(refname:short)").split()]
        near = [name for name in names if name.endswith(f"/{ref}")]
        # The nearest name to HEAD^ is HEAD, which is no substitute.
        if not set(ref) & set("^~"):
            near += difflib.get_close_matches(ref, names, 1, cutoff=0.5)
        hint = f"; did you mean {near[0]!r}?" if near else ""
        if self._git("rev-parse", "--is-shallow-repository").strip() == "true":
            hint = f"; this clone is shallow, so it may need a fetch{hint}"
        raise UsageError(f"--against {ref!r}: no such commit{hint}")

    @cached_property
    def files(self) -> set[str]:
        """Tracked files, and new ones that are not ignored, relative to the root."""
        return set(filter(_is_source, self._list("--cached", "--others")))

    @cached_property
    def ignored(self) -> list[str]:
        return list(filter(_is_source, self._list("--others", "--ignored", "--directory")))

    def copy_commit(self, commit: str, destination: Path) -> None:
        """Goes through an index of its own. `git archive` would drop export-ignore files."""
        destination.mkdir()
        own = {"GIT_INDEX_FILE": f"{destination}.index"}
        plain = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
        self._git(*plain, "read-tree", commit, environment=own)
        self._git(*plain, "checkout-index", "--all", f"--prefix={destination}/", environment=own)
        for name in self.files:
            source, copy = Path(self.root, name), destination / name
            # A submodule is checked out as an empty folder.
            if _is_folder(source) and _is_folder(copy) and not any(copy.iterdir()):
                _copy_folder(source, copy)
        self._link_ignored(destination)

    def copy_working_tree(self, destination: Path) -> None:
        destination.mkdir()
        for name in sorted(self.files):
            source, copy = Path(self.root, name), destination / name
            if _is_folder(source):
                _copy_folder(source, copy)
            elif source.is_symlink() or source.is_file():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, copy, follow_symlinks=False)
        self._link_ignored(destination)

    def _link_ignored(self, destination: Path) -> None:
        """Built extensions and generated files are needed to import, but are in no commit."""
        for name in self.ignored:
            link = destination / name
            is_in_copy = link.parent.resolve().is_relative_to(destination)
            if is_in_copy and link.parent.is_dir() and not os.path.lexists(link):
                link_or_copy(Path(self.root, name), link)

    def _list(self, *options: str) -> list[str]:
        listed = self._git("ls-files", "-z", "--exclude-standard", *options)
        return [os.path.normpath(name) for name in listed.split("\0") if name]

    def _git(self, *words: str, environment: dict[str, str] | None = None) -> str:
        try:
            done = subprocess.run(
                ["git", *words],
                cwd=self.root,
                env={**os.environ, "GIT_OPTIONAL_LOCKS": "0", **(environment or {})},
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except OSError as error:
            raise UsageError(f"git: {error.strerror}") from None
        if done.returncode:
            complaint = os.fsdecode(done.stderr).strip().partition("\n")[0]
            raise UsageError(f"git: {complaint.removeprefix('fatal: ')}")
        return os.fsdecode(done.stdout)


@dataclass(frozen=True)
class Trees:
    ref: str
    commit: str
    repository: Repository
    old: str
    new: str


@contextmanager
def copied_trees(folder: str, ref: str) -> Iterator[Trees]:
    """Both sides are copies, so that they have the same filesystem and length of path."""
    repository = Repository(folder)
    commit = repository.commit_of(ref)
    with scratch_folder() as parent:
        old, new = (parent.resolve() / name for name in ("old", "new"))
        try:
            repository.copy_commit(commit, old)
            repository.copy_working_tree(new)
        except OSError as error:
            raise UsageError(f"cannot copy the repository to {parent}: {error}") from None
        yield Trees(ref, commit, repository, str(old), str(new))


def link_or_copy(original: Path, link: Path) -> None:
    """Windows lets few users make a symbolic link."""
    if sys.platform != "win32":
        link.symlink_to(original)
    elif not (original := link.parent / original).is_dir():
        shutil.copy(original, link)
    else:
        import _winapi

        _winapi.CreateJunction(str(original), str(link))


def _is_source(name: str) -> bool:
    """Bytecode is left behind, so that both copies start with none. So are stray environments."""
    return not {"__pycache__", "site-packages"} & set(name.split(os.sep))


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _copy_folder(source: Path, copy: Path) -> None:
    left_out = shutil.ignore_patterns(".git", "__pycache__")
    shutil.copytree(source, copy, symlinks=True, ignore=left_out, dirs_exist_ok=True)
