"""Takes the report out of a bundle. No member is extracted under its name, and no other is read."""

from __future__ import annotations

import posixpath
import struct
import zipfile
import zlib
from functools import partial
from typing import IO

from importdiag.model.errors import InputError
from importdiag.readers.input_files import LARGEST_UNPACKED, MIB, spooled, too_large

ZIP_MARKS = (b"PK\x03\x04", b"PK\x05\x06")
LARGEST_BUNDLE, MOST_MEMBERS = 128 * MIB, 1000
# A member's own bytes can look like entries of the index too, if it is a zip itself.
INDEX_ENTRY, SURELY_TOO_MANY = b"PK\x01\x02", 20 * MOST_MEMBERS
DAMAGE = (
    zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError,
    NotImplementedError, OverflowError,
)  # fmt: skip


def report_in_bundle(file: IO[bytes]) -> IO[bytes]:
    if file.seek(0, 2) > LARGEST_BUNDLE:
        raise too_large("the zip", LARGEST_BUNDLE)
    if not zipfile.is_zipfile(file):
        raise InputError("damaged zip: its index is missing; was it cut off?")
    if _index_entries(file) > SURELY_TOO_MANY:
        raise _too_many_members()
    try:
        with zipfile.ZipFile(file) as archive, archive.open(_report_member(archive)) as member:
            return spooled(member, "its report.json")
    except DAMAGE as error:
        raise InputError(f"damaged zip: {error}") from None


def _index_entries(file: IO[bytes]) -> int:
    """zipfile reads the whole index before it can be counted, at 600 bytes an entry."""
    file.seek(0)
    return sum(chunk.count(INDEX_ENTRY) for chunk in iter(partial(file.read, MIB), b""))


def _too_many_members() -> InputError:
    return InputError(f"the zip has more than the limit of {MOST_MEMBERS:,} members")


def _report_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = archive.infolist()
    if len(members) > MOST_MEMBERS:
        raise _too_many_members()
    # Unpacking and zipping again often adds a folder.
    reports = (each for each in members if posixpath.basename(each.filename) == "report.json")
    member = min(reports, key=lambda each: len(each.filename), default=None)
    if member is None:
        raise InputError("the zip is not a bundle: it has no report.json")
    if member.flag_bits & 1:
        raise InputError("the zip is encrypted: unpack it, and show its report.json")
    # Python unpacks the other methods without a bound on each step.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("the zip is not deflated: unpack it, and show its report.json")
    if member.file_size > LARGEST_UNPACKED:
        raise too_large("its report.json", LARGEST_UNPACKED)
    return member
