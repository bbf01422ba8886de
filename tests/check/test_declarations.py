"""What each kind of file declares."""

import pytest
from packaging.markers import default_environment

from importdiag.check.against.dependencies.declarations import Declarations

MARKERS = {**default_environment(), "python_version": "3.12", "python_full_version": "3.12.1"}
LISTED = """\
# Café
--extra-index-url https://example.invalid/simple
-r more/base.txt
-e .[cli]
Dep_One==1.0 \\
    --hash=sha256:00 \\
    --hash=sha256:11
    # via something
old==1; python_version < "3.9"
two[fast] >= 2, <3  # Why.
"""


def declared(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return Declarations(str(folder), ["."], MARKERS)


def texts(declarations):
    assert not declarations.unread
    wanted = (it for group in declarations.groups.values() for it in group.wanted)
    return [(str(it.requirement), *it.options) for it in wanted]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_requirements_as_people_save_them(tmp_path, encoding, end):
    files = {
        "requirements.txt": LISTED.replace("\n", end).encode(encoding),
        "more/base.txt": "-r ../requirements.txt\nbase~=1.4 \\",
    }
    found = texts(declared(tmp_path, files))
    assert [it[0] for it in found] == ["base~=1.4", "Dep_One==1.0", "two[fast]<3,>=2"]
    assert {it[1:] for it in found} == {("--extra-index-url https://example.invalid/simple",)}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "uv.lock",
            """package = [
            {name = "a", version = "1", source = {registry = "https://pypi.org/simple"}},
            {name = "b", version = "1", resolution-markers = ["python_version < '3.9'"]},
            {name = "b", version = "2+cpu", source = {registry = "https://x.invalid/cpu"}},
            {name = "c", version = "1", source = {git = "https://x.invalid/c?tag=v1#abc"}},
            {name = "own", source = {editable = "."}}]""",
            [
                ("a==1",),
                ("b==2+cpu", "-i https://x.invalid/cpu"),
                ("c @ git+https://x.invalid/c@abc",),
            ],
        ),
        (
            "poetry.lock",
            """package = [
            {name = "a", version = "1", markers = {main = "python_version > '3'"}},
            {name = "b", version = "2", source = {type = "legacy", url = "https://x.invalid"}},
            {name = "w", version = "2", markers = "python_version < '3'"},
            {name = "own", version = "2", source = {type = "directory", url = "lib"}}]""",
            [("a==1",), ("b==2", "-i https://x.invalid")],
        ),
        (
            "pylock.dev.toml",
            """packages = [
            {name = "a", version = "1", marker = "'dev' in dependency_groups"},
            {name = "b", archive = {url = "https://x.invalid/b.zip"}},
            {name = "c", vcs = {type = "git", url = "https://x.invalid/c", commit-id = "abc"}},
            {name = "own", directory = {path = "."}}]""",
            [("a==1",), ("b @ https://x.invalid/b.zip",), ("c @ git+https://x.invalid/c@abc",)],
        ),
        (
            "Pipfile.lock",
            """{"_meta": {"sources": [{"url": "https://pypi.org/simple"}]},
            "default": {"a": {"version": "==1", "index": "pypi"}}}""",
            [("a==1",)],
        ),
        (
            "pyproject.toml",
            """project = {dependencies = ["a>1"], optional-dependencies = {x = ["b"]}}
            dependency-groups = {dev = ["c", {include-group = "y"}]}""",
            [("a>1",), ("b",), ("c",)],
        ),
        (
            "pyproject.toml",
            """[tool.poetry.dependencies]
            python = "^3.9"
            a = "^0.4.1"
            b = {version = "~1.2", extras = ["x"]}
            c = "1.5"
            d = "*"
            e = "~=1.4"
            """,
            [("a<0.5,>=0.4.1",), ("b[x]<1.3,>=1.2",), ("c==1.5",), ("d",), ("e~=1.4",)],
        ),
        ("setup.cfg", "[options]\ninstall_requires =\n  a>1\n  b", [("a>1",), ("b",)]),
        ("setup.py", "NEEDS = ['a>1']\nsetup(install_requires=NEEDS)", [("a>1",)]),
    ],
)
def test_each_kind_of_file(tmp_path, name, text, expected):
    found = [
        (it.replace(" @", "@"), *rest) for it, *rest in texts(declared(tmp_path, {name: text}))
    ]
    assert found == [(it.replace(" @", "@"), *rest) for it, *rest in expected]


@pytest.mark.parametrize(
    "files",
    [
        {"uv.lock": "<<<<<<< HEAD"},
        {"uv.lock": "package = 3"},
        {"pyproject.toml": "project.dependencies = ['a b c']"},
        {"requirements.txt": "-r missing.txt"},
        {"requirements.txt": "a = 1"},
        {"setup.cfg": "no section"},
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, files):
    (message,) = declared(tmp_path, files).unread.values()
    assert message.startswith(*files)
