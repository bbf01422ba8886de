"""The user's project: which files are theirs, where its root is, and what it supports."""

from __future__ import annotations

import filecmp
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property

from importdiag.analysis.module_names import ModuleNames
from importdiag.analysis.own_code import STATEMENT, OwnCode
from importdiag.capture.host.distributions import local_sources, metadata_of
from importdiag.capture.host.small_files import read_text
from importdiag.capture.launch.interpreter import is_python_environment
from importdiag.capture.source.parsing import read_source
from importdiag.model.imports import package_of
from importdiag.model.paths import (
    absolute_path,
    below,
    below_site_packages,
    is_installed,
    is_standard,
    is_within,
    search_entry_of,
    with_slashes,
)
from importdiag.model.recording import Recording
from importdiag.model.report import Process, Report

Version = tuple[int, int]

OLDEST_TARGET: Version = (3, 8)
SETTINGS = ("pyproject.toml", "setup.py", "setup.cfg")
ROOT_MARKS = (*SETTINGS, ".git")
# As pyproject.toml, Poetry, setuptools and installed metadata spell it.
PYTHON_REQUIREMENT = re.compile(
    r"(?im)(?:^\s*(?:requires-python|python)|^[^#\n]*python_requires)\s*[:=](.*)"
)
LOWER_BOUND = re.compile(r"(?:>=?|~=?|\^|(?<![<!=])==|^\s*['\"])\s*(\d+)(?:\.(\d+))?")
SOURCE_FOLDERS = ("", "src", "lib")
TEST_FILE = re.compile(r"(^|/)(tests?|testing)/|(^|/)(test_[^/]*|[^/]*_test|conftest|tests)\.py$")
# A copy of another project is a dependency: nobody wants a patch to it.
VENDORED = re.compile(r"\.(_?vendor(ed)?|_?third_party|_?extern)\.")
MOST_FILES_SEARCHED = 20_000


def version_of(text: str | None) -> Version:
    major, minor, *_ = [*map(int, re.findall(r"\d+", text or "")), 0, 0]
    return major, minor


def is_environment(folder: str) -> bool:
    return is_python_environment(folder) or os.path.basename(folder) == "node_modules"


def _marked_root(folder: str) -> str | None:
    while not any(os.path.exists(os.path.join(folder, mark)) for mark in ROOT_MARKS):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def project_of(report: Report, recording: Recording) -> Project:
    recorded = next(
        (it for it in recording.processes if it.pid == report.focus), recording.processes[0]
    )
    own = OwnCode(recording, recorded, ModuleNames(recorded))
    files = {
        absolute_path(file, recorded.folder)
        for file in own.files_run()
        if file and not file.startswith("<") and own.has(file)
    }
    modules = {absolute_path(it.origin or "", recorded.folder): it for it in report.focused.imports}
    files -= {file for file, row in modules.items() if VENDORED.search(row.name)}
    has_statement = not recording.target.modules and own.has(STATEMENT)
    files.update([STATEMENT] if has_statement else [])
    by_script = [
        row.name
        for row in report.focused.imports
        if own.is_launcher(row.file or "") and not is_standard(row.origin or "")
    ]
    return Project(report.focused, files, own.launched + by_script, recording.target.modules)


class Project:
    def __init__(
        self,
        process: Process,
        files: Collection[str],
        launched: Collection[str],
        imported: Collection[str],
    ) -> None:
        """The target is a program in the `launched` packages, or the `imported` modules."""
        self.process, self.files = process, files
        self.entry_packages = set(map(package_of, [*launched, *imported]))
        self.folder = os.path.realpath(process.folder or ".")
        self._modules = {
            absolute_path(row.origin, process.folder): row.name
            for row in process.imports
            if row.origin
        }
        self._sources = {
            file: self._in_checkout(file) or os.path.realpath(file)
            for file in sorted(files)
            if os.path.isfile(file) and (file.endswith(".py") or file not in self._modules)
        }
        self.root = self._find_root()

    def owns(self, file: str) -> bool:
        """Whether a patch may change it."""
        return file in self._sources and is_within(self._sources[file], self.root)

    def is_a_module(self, file: str) -> bool:
        return file in self._modules

    def source_of(self, file: str) -> str:
        """The real file that an edit is for: in the checkout, if this is an installed copy."""
        return self._sources.get(file) or os.path.realpath(file)

    @cached_property
    def _checkouts(self) -> list[str]:
        folders = {*local_sources(self.process.search_path).values()}
        return [_marked_root(self.folder) or self.folder, *sorted(folders)]

    def _in_checkout(self, file: str) -> str | None:
        if relative := below_site_packages(file):
            for checkout in self._checkouts:
                for folder in SOURCE_FOLDERS:
                    twin = os.path.realpath(os.path.join(checkout, folder, relative))
                    if os.path.isfile(twin) and filecmp.cmp(file, twin, shallow=False):
                        return twin
        return None

    def _search_entry(self, file: str) -> str:
        return search_entry_of(self._modules.get(file, ""), self._sources[file])

    def search_entries(self) -> list[str]:
        """The folders that own code is imported from."""
        return sorted({self._search_entry(file) for file in self._modules if self.owns(file)})

    def _find_root(self) -> str:
        """Of code that ran from several projects, only one's can be patched."""
        roots, installed = Counter[str](), []
        for file, source in self._sources.items():
            if relative := below_site_packages(source):
                installed.append(os.path.dirname(source.removesuffix(relative)))
            else:
                is_here = is_within(source, self.folder)
                entry = self._search_entry(file) if file in self._modules else None
                fallback = self.folder if is_here else entry or os.path.dirname(source)
                roots[_marked_root(os.path.dirname(source)) or fallback] += 1
        if around := [root for root in roots if is_within(self.folder, root)]:
            return max(around, key=len)
        if roots:
            # Those in the working folder are parts of one repository.
            is_shared = len(roots) > 1 and all(is_within(root, self.folder) for root in roots)
            return self.folder if is_shared else roots.most_common(1)[0][0]
        return installed[0] if installed else _marked_root(self.folder) or self.folder

    def oldest_python(self, file: str) -> Version | None:
        """That the file's project says it runs on."""
        source = self.source_of(file)
        if is_installed(source):
            declaring = [os.path.join(metadata_of(source) or "", "METADATA")]
        else:
            root = _marked_root(os.path.dirname(source)) or self.root
            declaring = [os.path.join(root, name) for name in (*SETTINGS, "PKG-INFO")]
        texts = (read_text(path, 1 << 20).removeprefix("\ufeff") for path in declaring)
        bounds = [
            (int(major), int(minor or 0))
            for text in texts
            for requirement in PYTHON_REQUIREMENT.findall(text)
            for major, minor in LOWER_BOUND.findall(requirement)
        ]
        return min(bounds, default=None)

    @cached_property
    def texts(self) -> dict[str, str]:
        """Of all its Python files, loaded in this run or not, and of those with entry points."""
        found = zip(range(MOST_FILES_SEARCHED), self._python_files(), strict=False)
        files = {*self._sources.values(), *(file for _, file in found)}
        files.update(os.path.join(self.root, name) for name in SETTINGS)
        return {file: read_source(file) for file in sorted(files)}

    @cached_property
    def tests(self) -> set[str]:
        return {
            file
            for file in self.texts
            if TEST_FILE.search(with_slashes(below(file, self.root) or file))
        }

    def _python_files(self) -> Iterator[str]:
        tops = [self.root]
        if is_installed(self.root):
            names = {package_of(name) for file, name in self._modules.items() if self.owns(file)}
            tops = [os.path.join(self.root, name) for name in names]
        for top in tops:
            for folder, folders, names_in_it in os.walk(top):
                folders[:] = [
                    name
                    for name in folders
                    if name[0] != "." and not is_environment(os.path.join(folder, name))
                ]
                yield from (os.path.join(folder, it) for it in names_in_it if it.endswith(".py"))
