"""Switches a plugin off by its host's own means."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from importdiag.fixes.change import Change
from importdiag.fixes.optional.installed import EntryPoint, Installed


class Switch(NamedTuple):
    host: str
    # It holds a list, to which each plugin's name is added after that prefix.
    variable: str
    separator: str
    prefix: str = ""


# By the group of entry points.
SWITCHES = {
    "pytest11": Switch("pytest", "PYTEST_ADDOPTS", " ", "-p no:"),
    "pydantic": Switch("pydantic", "PYDANTIC_DISABLE_PLUGINS", ","),
}


def switching_off(
    installed: Installed, plugins: Sequence[EntryPoint], ms: float, environment: Mapping[str, str]
) -> Change:
    """The plugins are that distribution's, in one of the groups of `SWITCHES`."""
    host, variable, separator, prefix = SWITCHES[plugins[0].group]
    addition = "".join(f"{separator}{prefix}{plugin.name}" for plugin in plugins)
    return Change(
        f"switch off the {host} plugin of {installed.name}",
        ms,
        condition=f"Check that nothing that you run with {host} relies on that plugin.",
        environment={variable: (environment.get(variable, "") + addition).lstrip(separator)},
        additions={variable: addition},
        listings=[listing_of(installed, plugins)],
    )


def listing_of(installed: Installed, plugins: Sequence[EntryPoint]) -> str:
    """A pattern for a line that names it with its version, or that it heads with its name."""
    names = {installed.name, installed.name.removeprefix("pytest-"), *(it.name for it in plugins)}
    name = "|".join(re.escape(it).replace(r"\-", "[-_.]") for it in sorted(names))
    version = re.escape(installed.version) or r"\d"
    return rf"(?i)\b(?:{name})[-:= (v]+{version}|^(?:{name}): "
