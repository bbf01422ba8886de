"""Copies a project, so that its tests or its linters can run on changed files."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from importdiag.fixes.project import is_environment
from importdiag.model.paths import is_within

NOT_COPIED = (".git", ".hg", ".tox", ".nox", "__pycache__", ".mypy_cache", ".ruff_cache")
MOST_BYTES, MOST_FILES = 2 * 2**30, 200_000


class CannotCopy(Exception):
    """Its text follows the name of what needed the copy."""


def copy_project(
    root: str, copy: Path, may_link: bool, only: Callable[[str], bool] | None = None
) -> list[str]:
    """Returns the environments in it, which are left out. Unless it `may_link`, what a link leads
    to outside the project is copied too. `only` picks files by name; git is left out then."""

    def in_copy(path: str) -> Path:
        return copy / os.path.relpath(path, root)

    def stays_a_link(link: str) -> bool:
        real, holder = os.path.realpath(link), os.path.realpath(os.path.dirname(link))
        return may_link or is_within(real, root) or is_within(holder, real)

    folders, files, links, environments, size = [root], [], [], [], 0
    try:
        for folder in folders:
            for entry in os.scandir(folder):
                if entry.name in NOT_COPIED or is_within(str(copy), entry.path):
                    continue
                if entry.is_dir() and is_environment(entry.path):
                    environments.append(entry.path)
                elif entry.is_symlink() and stays_a_link(entry.path):
                    links.append(entry.path)
                elif entry.is_dir():
                    folders.append(entry.path)
                elif entry.is_file() and (not only or only(entry.name)):
                    files.append(entry.path)
                    size += entry.stat().st_size
            if size > MOST_BYTES or len(files) > MOST_FILES:
                raise CannotCopy(
                    f"copies {root}, which has over {MOST_BYTES >> 30} GiB or "
                    f"{MOST_FILES:,} files: run whatif in a clean checkout"
                )
        if not only:
            _lend_history(root, copy)
        for folder in folders:
            in_copy(folder).mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copy2(file, in_copy(file))
        for link in links:
            real = os.path.realpath(link)
            if may_link or is_within(real, root):
                in_copy(link).symlink_to(in_copy(real) if is_within(real, root) else real)
    except OSError as error:
        raise CannotCopy(f"cannot copy {error.filename}: {error.strerror}") from None
    return environments


def _lend_history(root: str, copy: Path) -> None:
    """Tests may ask git for a version or a list of files. A shared clone copies no history."""
    if os.path.exists(os.path.join(root, ".git")) and shutil.which("git"):
        # A git hook's variables would point these commands at the user's own repository.
        environment = {name: it for name, it in os.environ.items() if not name.startswith("GIT_")}
        for command in (
            ["git", "clone", "--shared", "--no-checkout", root, str(copy)],
            ["git", f"--git-dir={copy / '.git'}", "read-tree", "HEAD"],
        ):
            subprocess.run(command, env=environment, capture_output=True, check=False)
