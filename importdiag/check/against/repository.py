"""Questions to git. The index and the working tree are only read."""

from __future__ import annotations

import difflib
import os
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from importdiag.model.errors import UsageError

SUBMODULE = "160000"
# A hook's variables, which would point a submodule's git at its parent.
OF_THE_PARENT = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
SETTINGS = (
    "core.sparseCheckout=false", "core.splitIndex=false", "filter.lfs.required=false",
    "filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.clean=",
)  # fmt: skip


class Entry(NamedTuple):
    mode: str
    object: str
    name: str


class Repository:
    def __init__(self, folder: str, is_nested: bool = False) -> None:
        self.root, self._is_nested = folder, is_nested
        try:
            self.root = os.path.realpath(self.git("rev-parse", "--show-toplevel").rstrip("\n"))
        except UsageError as error:
            raise UsageError(f"--against needs a git repository ({error})") from None

    def commit_of(self, ref: str) -> str:
        if commit := self.object_of(f"{ref}^{{commit}}"):
            return commit
        names = ["HEAD", *self.git("for-each-ref", "--format=%(refname:short)").split()]
        near = [name for name in names if name.endswith(f"/{ref}")]
        # The nearest name to HEAD^ is HEAD, which is no substitute.
        if not set(ref) & set("^~"):
            near += difflib.get_close_matches(ref, names, 1, cutoff=0.5)
        hint = f"; did you mean {near[0]!r}?" if near else ""
        if self.git("rev-parse", "--is-shallow-repository").strip() == "true":
            hint = f"; this clone is shallow, so it may need a fetch{hint}"
        raise UsageError(f"--against {ref!r}: no such commit{hint}")

    def object_of(self, revision: str) -> str | None:
        with suppress(UsageError):
            return self.git("rev-parse", "--verify", "-q", "--end-of-options", revision).strip()
        return None

    @cached_property
    def _listed(self) -> list[str]:
        return self._list("--cached", "--others")

    @cached_property
    def nested(self) -> dict[str, Repository]:
        """The submodules that are checked out, and clones that are not ignored."""
        folders = {name: os.path.join(self.root, name) for name in self._listed}
        return {
            name: Repository(folder, is_nested=True)
            for name, folder in folders.items()
            if os.path.exists(os.path.join(folder, ".git")) and not os.path.islink(folder)
        }

    @cached_property
    def files(self) -> set[str]:
        """Tracked files, and new ones that are not ignored, relative to the root."""
        inner = (os.path.join(name, it) for name, sub in self.nested.items() for it in sub.files)
        return {*self._listed, *inner} - self.nested.keys()

    @cached_property
    def ignored(self) -> list[str]:
        inner = (os.path.join(name, it) for name, sub in self.nested.items() for it in sub.ignored)
        return [*self._list("--others", "--ignored", "--directory"), *inner]

    def entries_of(self, commit: str) -> list[Entry]:
        rows = (row.split("\t", 1) for row in self._split("ls-tree", "-z", "-r", commit))
        return [Entry(head[:6], head.split()[2], os.path.normpath(name)) for head, name in rows]

    def may_differ_from(self, commit: str) -> set[str]:
        """A file that was only touched is among them."""
        names = self._split("diff-index", "-z", "--name-only", "--ignore-submodules=none", commit)
        return {*map(os.path.normpath, names), *self._list("--others")}

    def check_out(self, entries: Iterable[Entry], destination: Path, index: Path) -> None:
        """Goes through an index of its own. `git archive` would drop export-ignore files."""
        entries, own = list(entries), {"GIT_INDEX_FILE": str(index)}
        if entries and ".promisor=" in self.git("config", "--list"):
            # This has a partial clone fetch what it lacks in one request.
            objects = "".join(f"{it.object}\n" for it in entries)
            self.git("pack-objects", "-q", "--stdout", "--window=0", given=objects)
        rows = (f"{it.mode} {it.object}\t{it.name.replace(os.sep, '/')}\0" for it in entries)
        self.git("update-index", "-z", "--index-info", given="".join(rows), environment=own)
        self.git("checkout-index", "--all", f"--prefix={destination}/", environment=own)
        index.unlink(missing_ok=True)

    def fetched_apart(self, commit: str, folder: Path) -> Repository:
        """A new repository with just that commit of this one's origin."""
        url = self.git("ls-remote", "--get-url").strip()
        self.git("init", "-q", str(folder))
        other = Repository(str(folder), is_nested=True)
        other.git("fetch", "-q", "--depth=1", "--end-of-options", url, commit)
        return other

    def _list(self, *options: str) -> list[str]:
        names = map(os.path.normpath, self._split("ls-files", "-z", "--exclude-standard", *options))
        return list(filter(is_source, names))

    def _split(self, *words: str) -> list[str]:
        return list(filter(None, self.git(*words).split("\0")))

    def git(
        self, *words: str, given: str = "", environment: Mapping[str, str] | None = None
    ) -> str:
        left_out = OF_THE_PARENT if self._is_nested else ()
        inherited = {name: value for name, value in os.environ.items() if name not in left_out}
        quiet = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        try:
            done = subprocess.run(
                ["git", *(word for it in SETTINGS for word in ("-c", it)), *words],
                cwd=self.root,
                env={**inherited, **quiet, **(environment or {})},
                input=os.fsencode(given),
                capture_output=True,
            )
        except OSError as error:
            raise UsageError(f"git: {error.strerror}") from None
        if done.returncode:
            complaint = os.fsdecode(done.stderr).strip().partition("\n")[0]
            raise UsageError(f"git: {complaint.removeprefix('fatal: ')}")
        return done.stdout.decode(errors="surrogateescape")


def is_in_git(path: Path, ref: str | None) -> bool:
    """Whether the index, the last two commits or the ref have that file."""
    with suppress(UsageError, ValueError):
        repository = Repository(str(path.absolute().parent))
        name = (path.parent.resolve().relative_to(repository.root) / path.name).as_posix()
        commits = ["", "HEAD", "HEAD^", *filter(None, [ref])]
        return any(repository.object_of(f"{commit}:{name}") for commit in commits)
    return False


def is_source(name: str) -> bool:
    """Bytecode is left behind, so that both copies start with none. So are stray environments."""
    return not {"__pycache__", "site-packages"} & set(name.split(os.sep))
