"""Reads what a tree says that it depends on."""

from __future__ import annotations

import ast
import configparser
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import parse_sdist_filename, parse_wheel_filename

from importdiag.check.files import read_toml
from importdiag.model.dataclass import dataclass
from importdiag.model.errors import InputError
from importdiag.readers.input_files import encoding_of

LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "pylock.*.toml", "Pipfile.lock")
# Where two files pin one name, the earlier counts.
FILES = (
    *LOCKS, "requirements.txt", "pyproject.toml", "setup.cfg", "setup.py", "*requirements*.txt",
    "requirements/*.txt", "constraints*.txt",
)  # fmt: skip
LARGEST = 1 << 26
COMMENT = re.compile(r"(?:^|\s)#.*")
OPTION = re.compile(r"(--[\w-]+|-\w)[ \t=]*(.*)")
INDEX_OPTIONS = (
    "-i", "--index-url", "--extra-index-url", "--no-index", "-f", "--find-links", "--pre",
    "--trusted-host", "--only-binary", "--no-binary",
)  # fmt: skip
HASH = re.compile(r"sha256\W+([0-9a-f]{64})")
POETRY_RANGE = re.compile(r"([\^~])\s*(\d+(?:\.\d+)*)(\S*)")
# A file may be of any shape.
MISREAD = (InputError, OSError, ValueError, LookupError, TypeError, AttributeError, SyntaxError)


# A file, and the name of a group in it.
Label = tuple[str, str]


class Wanted(NamedTuple):
    requirement: Requirement
    # Relative to the tree.
    file: str
    # A lock needs no resolving.
    is_locked: bool = False
    # A lock or a constraint may name what is not to be installed here.
    is_direct: bool = True
    # Lines of a requirements file that say where to find it.
    options: tuple[str, ...] = ()
    hashes: tuple[str, ...] = ()


@dataclass
class Group:
    """A file's dependencies, or one of its extras or groups."""

    is_optional: bool
    wanted: list[Wanted] = field(default_factory=list)


class Declarations:
    def __init__(
        self,
        tree: str,
        folders: Iterable[str],
        markers: Mapping[str, str],
        ignored: Collection[str] = (),
    ) -> None:
        """A file that git ignores is today's in both trees, so it tells nothing."""
        self._tree, self._markers = Path(tree), dict(markers)
        self.groups: dict[Label, Group] = {}
        self.files: set[str] = set()
        # What could not be understood, by its group and its text, with what to tell the user.
        self.unread: dict[tuple[Label, bytes], str] = {}
        found = (it for name in FILES for at in folders for it in sorted(Path(tree, at).glob(name)))
        for path in filter(Path.is_file, dict.fromkeys(found)):
            try:
                if self._name(path) not in ignored:
                    self._read(path)
            except (*MISREAD, configparser.Error) as error:
                why = error if isinstance(error, InputError) else "it is not of the usual form"
                content = path.read_bytes() if path.stat().st_size <= LARGEST else os.urandom(8)
                self.unread[(self._name(path), ""), content] = f"{self._name(path)}: {why}"

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._tree)

    def _data(self, path: Path) -> bytes:
        self.files.add(self._name(path))
        if path.stat().st_size > LARGEST:
            raise InputError(f"it is larger than {LARGEST >> 20} MB")
        return path.read_bytes()

    def _text(self, path: Path) -> str:
        return (data := self._data(path)).decode(encoding_of(data), "replace")

    def _read(self, path: Path) -> None:
        file, groups = self._name(path), dict[str, Iterable[str]]()
        if path.suffix == ".txt":
            options: list[str] = []
            listed = list(self._listed(path, options, "constraints" not in path.name, []))
            wanted = [it._replace(options=(*options, *it.options)) for it in listed]
            self.groups[file, ""] = Group(path.name != "requirements.txt", wanted)
        elif any(map(path.match, LOCKS)):
            self.groups[file, ""] = Group(False, list(self._locked(path)))
        elif path.name == "pyproject.toml":
            groups = _in_pyproject(read_toml(path, self._data(path)))
        else:
            groups = {"": (_in_setup_py if path.suffix == ".py" else _in_cfg)(self._text(path))}
        for name, texts in groups.items():
            self.groups[file, name] = group = Group(bool(name))
            for text in filter(None, (COMMENT.sub("", it).strip() for it in texts)):
                try:
                    group.wanted += self._wanted(text.removeprefix("-e "), path)
                except MISREAD:
                    self.unread[(file, name), text.encode()] = f"{file}: a requirement is malformed"

    def _wanted(self, text: str, path: Path) -> list[Wanted]:
        found = _wanted_by(text, path.parent, self._name(path))
        return [it for it in found if self._holds(it.requirement.marker)]

    def _holds(self, marker: object) -> bool:
        # One that asks for extras or groups is settled by what is installed.
        is_plain = isinstance(marker, str | Marker) and not re.search("extra|_groups", str(marker))
        return not (marker and is_plain) or Marker(str(marker)).evaluate(self._markers)

    def _listed(
        self, path: Path, options: list[str], is_direct: bool, seen: list[Path]
    ) -> Iterator[Wanted]:
        """`seen` begins with the file that includes the others."""
        if any(map(path.samefile, seen)):
            return
        seen.append(path)
        file, text = self._name(path), ""
        for number, line in enumerate([*self._text(path).splitlines(), ""], 1):
            text += (line := COMMENT.sub("", line).strip()).removesuffix("\\")
            if line.endswith("\\") or not text:
                continue
            hashes = tuple(HASH.findall(text))
            option, value = found.groups() if (found := OPTION.fullmatch(text)) else ("", text)
            value, text = re.split(r"\s+--\w", value)[0] if not option else value.strip("'\""), ""
            try:
                if option in ("-r", "--requirement", "-c", "--constraint"):
                    is_required = is_direct and option.lstrip("-")[0] == "r"
                    yield from self._listed(path.parent / value, options, is_required, seen)
                elif option in INDEX_OPTIONS:
                    is_folder = value and (path.parent / value).is_dir()
                    options.append(f"{option} {_uri(path.parent / value) if is_folder else value}")
                elif option in ("", "-e", "--editable"):
                    # A file with hashes lists all that is needed, as a lock does.
                    for it in self._wanted(value, path):
                        yield it._replace(
                            is_direct=is_direct, is_locked=bool(hashes), hashes=hashes
                        )
            except MISREAD:
                # Its text may hold a password.
                key = (self._name(seen[0]), ""), value.encode()
                self.unread[key] = f"{file}:{number}: it names no distribution"

    def _locked(self, path: Path) -> Iterator[Wanted]:
        if path.name == "Pipfile.lock":
            document = json.loads(self._text(path))
            index = document["_meta"]["sources"][0]["url"]
            tables = {**document.get("develop", {}), **document["default"]}
            packages = [{**it, "name": name, "index": index} for name, it in tables.items()]
        else:
            document = read_toml(path, self._data(path))
            packages = document.get("package") or document.get("packages", [])
        for package in packages:
            markers = package.get("resolution-markers") or [
                package.get("marker") or package.get("markers")
            ]
            if any(map(self._holds, markers)) and (pin := _pin_of(package, path.parent)):
                requirement = Requirement(package["name"] + pin[0])
                hashes = () if requirement.url else tuple(HASH.findall(str(package)))
                yield Wanted(requirement, self._name(path), True, False, pin[1], hashes)


def _uri(path: Path) -> str:
    return path.resolve().as_uri()


def _wanted_by(text: str, folder: Path, file: str) -> Iterator[Wanted]:
    """A folder gives none, as it is own code."""
    if egg := re.fullmatch(r"\S+://\S+[#&]egg=([\w.-]+)\S*", text):
        yield Wanted(Requirement(f"{egg[1]} @ {text}"), file)
    elif " @ " not in text and text.endswith((".whl", ".tar.gz")):
        parse = parse_wheel_filename if text.endswith(".whl") else parse_sdist_filename
        name, version, *_ = parse(os.path.basename(text))
        if "://" in text:
            yield Wanted(Requirement(f"{name} @ {text}"), file)
        else:
            links = f"-f {_uri((folder / text).parent)}"
            yield Wanted(Requirement(f"{name}=={version}"), file, options=(links,))
    elif not re.match(r"\.|/|file:|[\w-]+/", text):
        yield Wanted(Requirement(text), file)


def _pin_of(package: Mapping[str, Any], folder: Path) -> tuple[str, tuple[str, ...]] | None:
    """What follows the name in a requirement, and its options. A folder has none."""
    source = {**package, **(package.get("source") or package.get("vcs") or {})}
    source |= package.get("archive", {})
    kind, url = source.get("type"), source.get("git") or source.get("url")
    if kind == "git" or "git" in source:
        parts = urlsplit(str(url))
        keys = ("resolved_reference", "commit-id", "revision", "ref")
        commit = parts.fragment or next(source[key] for key in keys if key in source)
        inner = source.get("subdirectory") or "".join(parse_qs(parts.query).get("subdirectory", []))
        address = parts._replace(query="", fragment="").geturl()
        return f" @ git+{address}@{commit}" + f"#subdirectory={inner}" * bool(inner), ()
    wheels = (it["path"] for it in package.get("wheels", ()) if "path" in it)
    index = source.get("registry") or source.get("index") or (url if kind == "legacy" else None)
    path = url if kind == "file" else source.get("path") or (None if index else next(wheels, None))
    is_folder = kind == "directory" or source.keys() & {"editable", "directory", "virtual"}
    if is_folder or (path and (folder / path).is_dir()):
        return None
    if url and not (index or path):
        return f" @ {url}", ()
    pin = f"=={package['version'].removeprefix('==')}"
    if path or (index and "://" not in index):
        return pin, (f"-f {_uri((folder / path).parent if path else folder / str(index))}",)
    # The user's own mirror stands in for the usual index.
    return pin, (f"-i {index}",) if index and urlsplit(index).hostname != "pypi.org" else ()


def _in_pyproject(document: Mapping[str, Any]) -> dict[str, Iterable[str]]:
    project, poetry = document.get("project", {}), document.get("tool", {}).get("poetry", {})
    groups = {"": [*project.get("dependencies", ()), *_in_poetry(poetry), *_git_sources(document)]}
    optional = {**project.get("optional-dependencies", {}), **document.get("dependency-groups", {})}
    optional |= {name: _in_poetry(table) for name, table in poetry.get("group", {}).items()}
    return {
        name: [it for it in texts if isinstance(it, str)]
        for name, texts in (groups | optional).items()
    }


def _git_sources(document: Mapping[str, Any]) -> Iterator[str]:
    for name, source in document.get("tool", {}).get("uv", {}).get("sources", {}).items():
        if isinstance(source, dict) and "git" in source and "subdirectory" not in source:
            revision = source.get("rev") or source.get("tag") or source.get("branch")
            yield f"{name} @ git+{source['git']}" + f"@{revision}" * bool(revision)


def _in_poetry(table: Mapping[str, Any]) -> Iterator[str]:
    for name, given in table.get("dependencies", {}).items():
        detail = given if isinstance(given, dict) else {"version": given}
        # The lock has the exact word on anything conditional.
        if name != "python" and detail.keys() <= {"version", "extras"}:
            version = POETRY_RANGE.sub(_plain_range, str(detail.get("version", "*")))
            version = re.sub(r"^\*$|.*[|{].*", "", re.sub(r"^=?(?=\d)", "==", version.strip()))
            version = re.sub(r"(?<=\d) +(?=[<>!])", ",", version)
            yield f"{name}[{','.join(detail.get('extras', ()))}]{version}"


def _plain_range(match: re.Match[str]) -> str:
    """`^` keeps the first number that is not zero, and `~` the first two."""
    numbers = [int(it) for it in match[2].split(".")]
    first = next((at for at, number in enumerate(numbers) if number), len(numbers) - 1)
    last = first if match[1] == "^" else min(1, len(numbers) - 1)
    ceiling = ".".join(map(str, [*numbers[:last], numbers[last] + 1]))
    return f">={match[2]}{match[3]},<{ceiling}"


def _in_cfg(text: str) -> list[str]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes="#")
    parser.read_string(text)
    lines = parser.get("options", "install_requires", fallback="").splitlines()
    return [line for line in lines if line and not line.startswith("file:")]


def _in_setup_py(text: str) -> list[str]:
    """It is never run, so only a list that is written out is found."""
    nodes = list(ast.walk(ast.parse(text)))
    named = {ast.unparse(it.targets[0]): it.value for it in nodes if isinstance(it, ast.Assign)}
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg == "install_requires":
            with suppress(ValueError):
                found = ast.literal_eval(named.get(ast.unparse(node.value), node.value))
                return found.split("\n") if isinstance(found, str) else list(found)
    return []
