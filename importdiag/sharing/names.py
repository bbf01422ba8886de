"""Masks home folders, and the names of users and hosts."""

from __future__ import annotations

import getpass
import os
import platform
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from importdiag.model.imports import package_of
from importdiag.model.paths import basename, is_installed, is_standard, is_windows_path
from importdiag.model.report import Report
from importdiag.sharing.secret_patterns import any_of

# These name nobody, and masking them would spoil module names and advice.
COMMON_NAMES = {"root", "user", "admin", "app", "python", "test", "ubuntu", "runner", "localhost"}
SHORTEST_NAME = 2
USER_MASK = "USER"
USER_VARIABLES = ("USER", "LOGNAME", "USERNAME", "SUDO_USER")
HOME = re.compile(
    # On Windows case does not count, and a name may have spaces.
    r"(?:(?<![\w.])/(?:var/|export/)?home|/Users|(?P<drive>\b[A-Za-z]:[\\/]+(?i:Users)))[\\/]+"
    r"(?P<user>(?(drive)(?:[\w.@'~-]+(?: [\w.@'~-]+){1,3}(?=[\\/])|[\w.@~-]+(?:'\w+)?)|[\w.@-]+))"
)


class Identity(NamedTuple):
    """Who and where the user is."""

    homes: list[str]
    users: list[str]
    host: str
    variables: Mapping[str, str]


def local_identity(pid: int | None = None) -> Identity:
    """With that of a running process, which root may be watching for another user."""
    its_variables, its_facts = {}, None
    if pid:
        # These load psutil, which masking a saved report does not need.
        from importdiag.capture.running.proc_facts import facts_of, variables_of

        its_variables, its_facts = variables_of(pid), facts_of(pid)
    homes = [os.path.expanduser("~"), *filter(None, [its_variables.get("HOME")])]
    users = [it.get(name, "") for it in (os.environ, its_variables) for name in USER_VARIABLES]
    with suppress(KeyError, OSError, ImportError):
        users.append(getpass.getuser())
        import pwd

        for account in map(pwd.getpwuid, [os.getuid(), *([its_facts.user] if its_facts else [])]):
            homes.append(account.pw_dir)
            users.append(account.pw_name)
    homes += list(map(os.path.realpath, homes))
    return Identity(homes, users, platform.node(), {**os.environ, **its_variables})


class Names:
    def __init__(self, report: Report, identity: Identity, texts: Collection[str]) -> None:
        """`texts` is all the text in the report."""
        homes = {home.rstrip("/") for home in identity.homes if len(home) > 1}
        spellings = [any_of(homes, r"(?<![\w.])", r"(?![\w-])")]
        for home in filter(is_windows_path, homes):
            # Case does not count there, and one path may have both kinds of slash.
            parts = map(re.escape, re.split(r"[\\/]+", home))
            spellings.append("(?i:{})".format(r"[\\/]+".join(parts)) + r"(?![\w-])")
        self._home = re.compile("|".join(spellings))

        # A report from another machine names its user only in its paths.
        paths = (text for text in texts if "home" in text or "users" in text.lower())
        users = {found["user"] for path in paths for found in HOME.finditer(path)}
        self.masks = {user.lower(): USER_MASK for user in (*identity.users, *users)}
        ranks = report.job.ranks if report.job else []
        hosts = dict.fromkeys(filter(None, [report.host, *(rank.host for rank in ranks)]))
        # Numbered, so that the ranks of one host can still be told.
        for number, host in enumerate([*hosts, identity.host], 1):
            for form in (host, host.partition(".")[0]):
                self.masks.setdefault(form.lower(), f"HOST{number}" if ranks else "HOST")

        everything = "\0".join(texts).lower()
        names = {name for name in self.masks if len(name) >= SHORTEST_NAME and name in everything}
        names -= COMMON_NAMES
        names -= _public_packages(report) if names else set()
        self._name = re.compile(any_of(names, r"(?<![^\W_])", r"(?![^\W_])"), re.I)
        # A text with none of these has nothing to mask.
        self.signs = {*map(basename, homes), *names, "home", "users"}

    def masked_in(self, text: str, count: Callable[[str, str, str], str]) -> str:
        """`count` is given the kind of each thing, the thing and its mask, and gives the mask."""

        def name(match: re.Match[str]) -> str:
            mask = self.masks.get(match[0].lower(), USER_MASK)
            return count("user names" if mask == USER_MASK else "host names", match[0], mask)

        for home in (self._home, HOME):
            text = home.sub(lambda match: count("home folders", match[0], "~"), text)
        return self._name.sub(name, text)


def _public_packages(report: Report) -> set[str]:
    """A service's account is often named after its package, such as `airflow`."""
    rows = (row for process in report.processes for row in process.imports if row.origin)
    public = (
        row for row in rows if is_installed(row.origin or "") or is_standard(row.origin or "")
    )
    return {package_of(row.name).lower() for row in public}
