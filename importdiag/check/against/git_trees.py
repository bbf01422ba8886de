"""Copies a commit and the working tree into temporary folders."""

from __future__ import annotations

import filecmp
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import field
from pathlib import Path, PurePath

from importdiag.capture.host.small_files import read_text
from importdiag.capture.launch.scratch import scratch_folder
from importdiag.check.against.repository import SUBMODULE, Entry, Repository, is_source
from importdiag.model.dataclass import dataclass
from importdiag.model.errors import UsageError

ASIDE = {"test", "tests", "doc", "docs", "example", "examples", "benchmarks"}
LFS_POINTER = re.compile(r"version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n")


@dataclass(frozen=True)
class Trees:
    ref: str
    commit: str
    repository: Repository
    old: str
    new: str
    # The files that differ, relative to the root.
    changed: set[str] = field(default_factory=set)
    # The files and submodules that the old copy lacks, each with the reason.
    lacking: dict[str, str] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return Path(self.new).parent

    @property
    def changed_in_the_product(self) -> list[PurePath]:
        return [it for it in map(PurePath, sorted(self.changed)) if ASIDE.isdisjoint(it.parts)]


@contextmanager
def copied_trees(folder: str, ref: str) -> Iterator[Trees]:
    """Both sides are copies, so that they have the same filesystem and length of path."""
    repository = Repository(folder)
    commit = repository.commit_of(ref)
    with scratch_folder() as parent:
        old, new = (parent.resolve() / name for name in ("old", "new"))
        # A whole hash would be masked, as it looks like a secret.
        trees = Trees(ref[:10] if ref == commit else ref, commit, repository, str(old), str(new))
        try:
            new.mkdir()
            for name in sorted(repository.files):
                _copy(Path(repository.root, name), new / name)
            differing = _copy_commit(trees, repository, commit, "")
            trees.changed.update(it for it in differing if not _are_alike(old / it, new / it))
            for tree in (old, new):
                _link_ignored(repository, tree)
        except OSError as error:
            raise UsageError(f"cannot copy the repository to {parent}: {error}") from None
        yield trees


def _copy_commit(
    trees: Trees, repository: Repository, commit: str, place: str, store: Repository | None = None
) -> set[str]:
    """Git is asked only for what differs from the working tree, so a sparse, partial or LFS clone
    needs little else. Returns those names. `store` has the commit, if the repository lacks it."""
    destination, entries = Path(trees.old, place), (store or repository).entries_of(commit)
    destination.mkdir(parents=True, exist_ok=True)
    names = {it.name for it in entries}
    differing = names | repository.files if store else repository.may_differ_from(commit)
    found = {os.path.join(place, name) for name in differing}
    files = [it for it in entries if it.mode != SUBMODULE and is_source(it.name)]
    for name in {it.name for it in files} - differing:
        _copy(Path(repository.root, name), destination / name)
    asked = [it for it in files if it.name in differing]
    (store or repository).check_out(asked, destination, trees.folder / "index")
    for entry in asked:
        if not _fill_in_from_lfs(repository, entry.name, destination / entry.name):
            reason = "is an LFS object that this clone lacks, and those are not downloaded"
            trees.lacking[os.path.join(place, entry.name)] = reason
    for entry in entries:
        if entry.mode == SUBMODULE:
            found |= _copy_submodule(trees, repository, entry, place, entry.name in differing)
    return found


def _copy_submodule(
    trees: Trees, parent: Repository, entry: Entry, place: str, may_differ: bool
) -> set[str]:
    place, submodule = os.path.join(place, entry.name), parent.nested.get(entry.name)
    if not submodule:
        _copy(Path(parent.root, entry.name), Path(trees.old, place))
        if may_differ:
            trees.lacking[place] = "is a submodule that is not checked out here"
        return set()
    store = None
    if not submodule.object_of(f"{entry.object}^{{commit}}"):
        try:
            store = submodule.fetched_apart(entry.object, Path(tempfile.mkdtemp(dir=trees.folder)))
        except UsageError as error:
            trees.lacking[place] = f"is at {entry.object[:10]}, which cannot be fetched ({error})"
            return set()
    return _copy_commit(trees, submodule, entry.object, place, store)


def _fill_in_from_lfs(repository: Repository, name: str, copy: Path) -> bool:
    """False if the copy stays a pointer, where the working tree has the real thing."""
    current = Path(repository.root, name)
    if copy.is_symlink() or not (pointer := LFS_POINTER.match(read_text(copy, 1024))):
        return True
    if LFS_POINTER.match(read_text(current, 1024)):
        return True
    common, digest = repository.git("rev-parse", "--git-common-dir").rstrip("\n"), pointer[1]
    stored = Path(repository.root, common, "lfs", "objects", digest[:2], digest[2:4], digest)
    if not stored.is_file() and not (current.is_file() and _sha256_of(current) == digest):
        return False
    shutil.copyfile(stored if stored.is_file() else current, copy)
    return True


def _sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _copy(source: Path, copy: Path) -> None:
    if source.is_symlink() or source.is_file():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy, follow_symlinks=False)
    # A submodule that has no .git.
    elif source.is_dir():
        left_out = shutil.ignore_patterns(".git", "__pycache__")
        shutil.copytree(source, copy, symlinks=True, ignore=left_out, dirs_exist_ok=True)


def _are_alike(old: Path, new: Path) -> bool:
    if old.is_file() and new.is_file():
        return filecmp.cmp(old, new, shallow=False)
    return old.is_file() == new.is_file()


def _link_ignored(repository: Repository, destination: Path) -> None:
    """Built extensions and generated files are needed to import, but are in no commit."""
    for name in repository.ignored:
        link = destination / name
        is_in_copy = link.parent.resolve().is_relative_to(destination)
        if is_in_copy and link.parent.is_dir() and not os.path.lexists(link):
            link_or_copy(Path(repository.root, name), link)


def link_or_copy(original: Path, link: Path) -> None:
    """Windows lets few users make a symbolic link."""
    if sys.platform != "win32":
        link.symlink_to(original)
    elif not (original := link.parent / original).is_dir():
        shutil.copy(original, link)
    else:
        import _winapi

        _winapi.CreateJunction(str(original), str(link))
