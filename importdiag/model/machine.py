"""What the analysis needs to know of the machine. It is gathered when a run ends."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import NamedTuple

from importdiag.model.dataclass import dataclass
from importdiag.model.paths import basename, folders_above
from importdiag.model.shell import Shell
from importdiag.model.source_facts import SourceFacts
from importdiag.model.stack import GENERATED_CODE, Address

# The libdrm in PyTorch's ROCm wheels searches for this table of marketing names.
GPU_NAME_TABLE = "amdgpu.ids"
NAME_TABLE_VARIABLE = "AMDGPU_ASIC_ID_TABLE_PATHS"
REMOTE_TYPES = (
    "nfs", "lustre", "fuse", "cifs", "smb", "9p", "gpfs", "ceph", "beegfs", "wekafs", "virtiofs",
    "afs", "glusterfs", "panfs", "vboxsf", "drvfs", "fakeowner", "afpfs", "webdav", "macfuse",
)  # fmt: skip


class Mount(NamedTuple):
    point: str
    type: str

    @property
    def is_remote(self) -> bool:
        return self.type.startswith(REMOTE_TYPES)


@dataclass(frozen=True)
class BytecodeFacts:
    """A cache file, as it was after the run."""

    is_cached_now: bool = False
    is_writable: bool = False
    installer: str | None = None
    # The innermost of the folders above the source that is a symbolic link.
    linked_folder: str | None = None


@dataclass(frozen=True)
class NameTableFacts:
    """A library that lists folders, and that holds the name of the GPU table."""

    reads_variable: bool
    # Where the library's package or the system keeps the table.
    table_folder: str | None


class FileSizes(NamedTuple):
    """Of the files that a run read, once it had ended. One that has gone is left out."""

    by_path: dict[str, int]
    # False if a file system took too long to answer.
    has_all: bool


def mount_of(path: str, mounts: Mapping[str, str]) -> Mount | None:
    """Goes by the path's text: following its links could block on the very mount at fault."""
    for place in folders_above(path):
        if place in mounts:
            return Mount(place, mounts[place])
    return None


@dataclass
class Machine:
    # By library and offset. An address that lies in no named function is left out.
    symbols: dict[str, dict[int, str]] = field(default_factory=dict)
    # The filesystem's type, by mount point.
    mounts: dict[str, str] = field(default_factory=dict)
    # By the cache file of each module that was compiled.
    bytecode: dict[str, BytecodeFacts] = field(default_factory=dict)
    # By library.
    name_tables: dict[str, NameTableFacts] = field(default_factory=dict)
    sources: SourceFacts = field(default_factory=SourceFacts)
    # As in `sys.platform`.
    platform: str = "linux"
    # The one that commands in advice are written for.
    shell: Shell = "sh"
    # What to put before a path to reach the file, for a process in another container.
    root: str = ""
    # None where the paths that were used are not known.
    sizes: FileSizes | None = None

    def name_of(self, address: Address) -> str | None:
        if address.library == GENERATED_CODE:
            return GENERATED_CODE
        return self.symbols.get(address.library, {}).get(address.offset)

    def symbol(self, address: Address) -> str:
        """The function's name, or `library+0xoffset`."""
        return self.name_of(address) or f"{basename(address.library)}+{address.offset:#x}"

    def mount_of(self, path: str) -> Mount | None:
        return mount_of(path, self.mounts)
