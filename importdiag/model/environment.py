"""What about a machine and an installation can explain a slow start."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import field

from importdiag.model.dataclass import dataclass
from importdiag.model.paths import is_installed, is_standard

STANDARD_ARCHIVE = re.compile(r"/python3\d+t?\.zip$")


@dataclass
class Distribution:
    name: str
    version: str
    installer: str | None = None
    # Other installations of the same name, which a search could find instead or mix in.
    duplicates: list[str] = field(default_factory=list)
    # Its top-level packages that were imported, or its parts of a namespace that it shares.
    packages: list[str] = field(default_factory=list)


@dataclass
class TorchBuild:
    version: str
    # "CPU", or the toolkit and its version.
    build: str
    drivers: dict[str, str] = field(default_factory=dict)


@dataclass
class Environment:
    python: str | None = None
    # A virtual environment, a conda environment or neither.
    installation: str | None = None
    system: str | None = None
    kernel: str | None = None
    libc: str | None = None
    cpus: int | None = None
    cpu_quota: float | None = None
    container: str | None = None
    bytecode: str | None = None
    # The filesystem type under each entry of `sys.path`, in its order.
    filesystems: dict[str, str] = field(default_factory=dict)
    # Only those that were imported.
    distributions: list[Distribution] = field(default_factory=list)
    torch: TorchBuild | None = None
    variables: dict[str, str] = field(default_factory=dict)

    def facts(self) -> dict[str, str]:
        """Every fact under a readable name, for display and for comparison."""
        installers = sorted({each.installer for each in self.distributions if each.installer})
        quota = "none" if self.cpu_quota is None else f"{self.cpu_quota:g} CPUs"
        facts = {
            "Python": self.python,
            "Installation": self.installation,
            "System": self.system,
            "Kernel": self.kernel,
            "libc": self.libc,
            "CPUs": str(self.cpus) if self.cpus else None,
            "CPU quota": quota if self.cpus else None,
            "Container": self.container,
            "Bytecode": self.bytecode,
            "Installer": ", ".join(installers),
        }
        if self.torch:
            facts["torch build"] = f"{self.torch.build} ({self.torch.version})"
            facts |= self.torch.drivers
        for each in self.distributions:
            facts[f"{each.name} version"] = each.version
            if each.duplicates:
                facts[f"{each.name} is also installed as"] = "; ".join(each.duplicates)
        # By role, as the paths themselves differ between machines and checkouts.
        kinds: dict[str, set[str]] = defaultdict(set)
        for path, kind in self.filesystems.items():
            kinds[f"Filesystem of {_role_of(path)}"].add(kind)
        facts |= {name: ", ".join(sorted(each)) for name, each in kinds.items()}
        facts |= {f"${name}": value or "(empty)" for name, value in self.variables.items()}
        return {name: value for name, value in facts.items() if value}


def _role_of(path: str) -> str:
    if is_installed(path):
        return "site-packages"
    is_pythons_own = is_standard(path) or STANDARD_ARCHIVE.search(path)
    return "the standard library" if is_pythons_own else "other sys.path entries"
