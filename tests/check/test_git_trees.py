"""--against with submodules, LFS, partial clones and built files."""

import shutil
from pathlib import Path

import pytest
from budget_project import check, commit, configure, git, snapshot

from importdiag.check.against.git_trees import copied_trees

AGAINST = ("--against", "HEAD^", "--max-seconds", "100")
BUDGET = 'module = "app"\nmax_regression = "10%"'
LOCAL = ("-c", "protocol.file.allow=always")


def clone(stage, *options):
    """The stage's folder becomes a clone of what it was."""
    origin = stage.folder.with_name("origin")
    for setting in ("uploadpack.allowFilter", "uploadpack.allowAnySHA1InWant"):
        git(stage, "config", setting, "true")
    stage.folder.rename(origin)
    stage.folder.mkdir()
    git(stage, *LOCAL, "clone", "-q", *options, origin.as_uri(), ".")


@pytest.mark.parametrize("state", ["whole", "shallow", "out of reach"])
def test_each_side_has_its_own_submodule(stage, state):
    library = stage.write("../library/part.py").parent
    git(stage, "-C", library, "init", "-q")
    git(stage, "-C", library, "add", ".")
    git(stage, "-C", library, "commit", "-qm", "Quick")
    configure(stage, BUDGET)
    stage.write("app.py", "from vendor import part")
    commit(stage)
    git(stage, *LOCAL, "submodule", "add", "-q", library.as_uri(), "vendor")
    commit(stage)
    stage.write("../library/part.py", "import time; time.sleep(0.06)")
    git(stage, "-C", library, "commit", "-qam", "Slow")
    git(stage, "-C", "vendor", "pull", "-q")
    commit(stage)
    if state != "whole":
        clone(stage, "--depth=2", "--recurse-submodules", "--shallow-submodules")
    if state == "out of reach":
        shutil.rmtree(library)
    before = snapshot(stage.folder)
    result = check(stage, *AGAINST)
    assert snapshot(stage.folder) == before
    if state == "out of reach":
        assert result.code == 2 and "which cannot be fetched" in result.text
    else:
        assert result.code == 1 and "vendor/part.py:1" in result.text


def test_a_partial_clone_fetches_what_it_lacks_at_once(stage):
    for text in ("old", "new"):
        for number in range(20):
            stage.write(f"part{number}.py", f"{text} = {number}")
        commit(stage)
    clone(stage, "--filter=blob:none")
    packs = stage.folder / ".git/objects/pack"
    count = len(list(packs.glob("*.pack")))
    with copied_trees(str(stage.folder), "HEAD^") as trees:
        assert Path(trees.old, "part7.py").read_text() == "old = 7" and len(trees.changed) == 20
    assert len(list(packs.glob("*.pack"))) == count + 1


def test_the_old_copy_is_the_commit_whatever_was_done_since(stage):
    for name in ("same", "touched", "edited", "deleted", "now/a folder", "staged"):
        stage.write(name.removesuffix("/a folder"), name)
    commit(stage)
    (stage.folder / "touched").touch()
    for name in ("deleted", "now"):
        (stage.folder / name).unlink()
    for name in ("edited", "staged", "now/inside", "un\ttracked"):
        stage.write(name, "since")
    git(stage, "add", "staged")
    with copied_trees(str(stage.folder), "HEAD") as trees:
        old = {it.name: it.read_text() for it in Path(trees.old).iterdir() if it.suffix != ".py"}
        assert old == {it: it for it in old} | {"now": "now/a folder"} and len(old) == 6
        assert trees.changed == {"edited", "deleted", "now", "now/inside", "staged", "un\ttracked"}


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_lfs_objects_are_used_where_they_are_here_and_never_downloaded(stage):
    commit(stage)
    git(stage, "lfs", "install", "--local")
    git(stage, "lfs", "track", "*.bin")
    configure(stage, BUDGET)
    stage.write("app.py", "open('changed.bin').read()")
    stage.write("same.bin", "same")
    for text in ("old", "new"):
        stage.write("changed.bin", text)
        commit(stage)
    with copied_trees(str(stage.folder), "HEAD^") as trees:
        assert [Path(trees.old, f"{it}.bin").read_text() for it in ("same", "changed")] == [
            "same",
            "old",
        ]
    shutil.rmtree(stage.folder / ".git/lfs/objects")
    result = check(stage, *AGAINST)
    assert result.code == 2 and "changed.bin at HEAD^ is an LFS object" in result.text
    assert not snapshot(stage.folder / ".git/lfs/objects")
    stage.write("app.py", "open('same.bin').read()")
    commit(stage)
    with copied_trees(str(stage.folder), "HEAD~2") as trees:
        assert trees.lacking.keys() == {"changed.bin"}


@pytest.mark.parametrize(
    ("changed", "code"), [("fast.c", 2), ("api.proto", 2), ("tests/other.c", 0), ("setup.py", 2)]
)
def test_what_cannot_be_rebuilt_is_not_checked(stage, changed, code):
    configure(stage, BUDGET)
    stage.write(".gitignore", "*.so\n*_pb2.py")
    stage.write("fast.c", "int answer(void) { return 42; }")
    stage.compile("fast.c")
    stage.write("api_pb2.py")
    stage.write("setup.py", "setup(version='1')")
    stage.write("app.py", "import api_pb2, ctypes; ctypes.CDLL('./libfast.so')")
    commit(stage)
    stage.write(changed, "MACROS = ['FAST']")
    if changed != "setup.py":
        stage.write("setup.py", "setup(version='2', install_requires=[])")
    commit(stage)
    result = check(stage, *AGAINST)
    assert result.code == code, result.text
    assert (f"{changed} has changed, and" in result.text) == bool(code)
