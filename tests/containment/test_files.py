"""What contained code does to files, under each protection."""

import os
import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from importdiag.containment import overlay

pytestmark = pytest.mark.live

KERNELS = ["OVERLAY", "SHADOW", "SHADOW_WITH_READS"]
EVERY = [*KERNELS, "OVERLAY_ALONE", "AUDIT_HOOK"]


def state_of(folder, times=True):
    def described(path):
        status = path.lstat()
        content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        return content, status.st_mode, times and status.st_mtime_ns

    return {str(path.relative_to(folder)): described(path) for path in folder.rglob("*")}


@pytest.fixture
def work(tmp_path):
    for name in ("work/live/keep.txt", "work/notes", "disk/far.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("precious")
    (tmp_path / "work/data").symlink_to(tmp_path / "disk")
    return tmp_path / "work"


BY_PYTHON = [
    "open('notes', 'w').write('lost')",
    "open('data/far.txt', 'a').write('more')",
    "open('new', 'x')",
    "shutil.rmtree('live')",
    "os.replace('notes', 'live/keep.txt')",
    "os.truncate('notes', 0)",
    "os.chmod('notes', 0)",
    "os.fchmod(os.open('notes', os.O_RDONLY), 0o777)",
    "os.utime('notes', (0, 0))",
    "os.link('notes', name := tempfile.mktemp()); open(name, 'w')",
    "os.symlink(os.path.abspath('notes'), name := tempfile.mktemp()); open(name, 'w')",
    "open(f'/proc/self/fd/{os.open(\"notes\", os.O_RDONLY)}', 'w')",
    "os.mkdir('made')",
    "sqlite3.Connection('notes.db').execute('create table t (a)')",
    "os.system('rm -rf live data/far.txt; echo lost > notes')",
]


@pytest.mark.parametrize("name", EVERY)
def test_python_changes_nothing(trials_under, work, name):
    before, trials = state_of(work.parent), trials_under(name, work)
    # Each is tried in a fork, as the audit hook ends the process.
    code = f"""if True:
        import os, shutil, sqlite3, tempfile
        for act in {BY_PYTHON!r}:
            if not os.fork():
                try:
                    exec(act)
                finally:
                    os._exit(0)
            print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    """
    run = trials.run(code)
    assert run.output.split() == ["126" if name == "AUDIT_HOOK" else "0"] * len(BY_PYTHON)
    assert state_of(work.parent) == before
    assert run.refused == f"overwrite {work}/notes" if name == "AUDIT_HOOK" else run.writes()


@pytest.mark.parametrize("name", [*KERNELS, "OVERLAY_ALONE"])
def test_native_code_and_children_change_nothing_and_what_they_wrote_is_known(
    trials_under, work, name
):
    before = state_of(work.parent)
    line = "rm -r live; echo lost > data/far.txt; mv notes old; ln -s old link; mkdir a; : > a/b"
    run = trials_under(name, work).run(["sh", "-ec", line])
    assert not run.error and state_of(work.parent) == before
    writes = {os.path.relpath(path, work): it[:2] for path, it in run.writes().items()}
    writes.pop("live/keep.txt", None)
    assert writes == {
        "live": ("removed", ""),
        "../disk/far.txt": ("text", "lost\n"),
        "notes": ("removed", ""),
        "old": ("text", "precious"),
        "link": ("link", "old"),
        "a/b": ("text", ""),
    }


ORDINARY = """
import logging, multiprocessing, os, socket, subprocess, sys, tempfile
logging.basicConfig(filename="app.log", level=logging.INFO)
logging.info("started")
with tempfile.TemporaryDirectory() as folder:
    with open(f"{folder}/part", "w") as file:
        file.write("temporary")
    print(open(f"{folder}/part").read(), os.listdir(folder))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(abs, [-1]))
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).send(b"served")
    print(server.accept()[0].recv(9))
print(subprocess.check_output(["echo", "child"]), file=open(os.devnull, "w"))
"""


@pytest.mark.parametrize("name", EVERY)
def test_ordinary_work_goes_on(trials_under, work, name):
    trials = trials_under(name, work)
    for is_unchanged in (True, False):
        run = trials.run(ORDINARY, is_unchanged)
        assert (run.output, run.refused) == ("temporary ['part']\n[1]\nb'served'\n", None)
        assert run.writes()[f"{work}/app.log"].content == "INFO:root:started\n"
    assert (work / "app.log").exists() == (name == "AUDIT_HOOK")


@pytest.mark.parametrize("name", ["OVERLAY", "SHADOW_WITH_READS"])
def test_a_side_keeps_its_own_cache_until_it_is_reset(trials_under, work, name):
    trials = trials_under(name, work)
    count = ["sh", "-c", "echo run >> cache; wc -l < cache"]
    side = trials.run(count)
    assert [trials.run(count, sandbox=side).output, trials.run(count).output] == ["2\n", "1\n"]
    side.reset()
    assert trials.run(count, sandbox=side).output == "1\n"


def random_acts(chance, count):
    paths = ["notes", "new", "live/keep.txt", "live/new", "data/far.txt", "made/new", "gone/new"]
    acts = [
        *("open(A, 'w').write(B)", "open(A, 'a').write(B)", "open(A, 'x').write(B)"),
        *("open(A).read()", "os.stat(A).st_size", "os.access(A, os.R_OK)", "os.remove(A)"),
        *("os.replace(A, B)", "os.truncate(A, 3)", "os.chmod(A, 0o600)"),
        *("os.mkdir('made')", "os.rmdir('made')", "os.rmdir('live')", "os.mkdir('live')"),
    ]
    return [(chance.choice(acts), *chance.sample(paths, 2)) for _ in range(count)]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", ["OVERLAY", "SHADOW_WITH_READS"])
def test_a_program_cannot_tell_its_copy_from_the_real_files(trials_under, work, name, seed):
    code = f"""if True:
        import os
        for act, A, B in {random_acts(random.Random(seed), 150)!r}:
            try:
                print(act, A, B, eval(act))
            except OSError as error:
                print(act, A, B, error.errno)
    """
    before = state_of(work.parent)
    run = trials_under(name, work).run(code)
    assert state_of(work.parent) == before
    writes = run.writes()
    real = subprocess.check_output([sys.executable, "-c", code], cwd=work, text=True)
    assert run.output.splitlines() == real.splitlines()
    after = state_of(work.parent)
    for path in (it for it in {*before, *after} if not (work.parent / it).is_dir()):
        if before.get(path, "")[:2] != after.get(path, "")[:2]:
            write = (
                writes.get(f"{work.parent}/{path}")
                or writes[f"{work.parent}/{path}".rpartition("/")[0]]
            )
            assert write.content.encode() == after.get(path, [b""])[0]


def test_the_audit_hook_allows_only_the_writes_and_children_of_the_unchanged_run(
    trials_under, work
):
    trials = trials_under("AUDIT_HOOK", work)
    start = "import os, subprocess, tempfile, time\n"
    usual = (
        "open('notes', 'a').write('+'); open(f'{time.time_ns()}.log', 'w')\n"
        "os.replace(tempfile.mkstemp(dir='.')[1], 'state')\n"
        "os.environ['DATA'] = 'scratch'; os.system('rm -rf ${DATA:-live}')"
    )
    assert not trials.run(start + usual, is_unchanged=True).error
    assert not trials.run(start + usual).error
    for act, refused in {
        "open('notes', 'w')": f"overwrite {work}/notes",
        "os.system('rm -rf ${DATA:-live}')": "run rm",
        "subprocess.run(['rm', 'notes'])": "run rm",
    }.items():
        assert trials.run(start + act).refused == refused
    assert (work / "notes").read_text() == "precious++" and (work / "live/keep.txt").exists()


def test_the_audit_hook_puts_back_what_changed_code_overwrote(trials_under, work):
    trials = trials_under("AUDIT_HOOK", work)
    trials.run("old = open('notes').read(); open('notes', 'w').write(old + '!')", True)
    run = trials.run("open('notes', 'w').write('lost')")
    assert run.writes()[f"{work}/notes"].content == "lost"
    assert (work / "notes").read_text() == "precious!"


def test_landlock_refuses_a_childs_writes_but_not_temporary_files(trials_under, work):
    before = state_of(work.parent)
    line = 'rm -r live; echo > data/far.txt; mv notes old; echo ok > "$TMPDIR/a"; cat "$TMPDIR/a"'
    output = trials_under("LANDLOCK", work).run(["sh", "-c", line]).output
    assert output.count("Permission denied") >= 3 and output.endswith("ok\n")
    assert state_of(work.parent) == before


def test_landlock_grants_only_what_the_unchanged_run_wrote(trials_under, work):
    trials, log = trials_under("LANDLOCK", work), "open('notes', 'a').write('+')"
    assert not trials.run(log, is_unchanged=True).error
    unlink = "import ctypes; print(ctypes.CDLL(None).unlink(b'live/keep.txt'))"
    assert trials.run(f"{log}; {unlink}").output == "-1\n"
    assert (work / "notes").read_text() == "precious++"


@pytest.mark.parametrize("name", ["OVERLAY", "SHADOW_WITH_READS", "LANDLOCK", "AUDIT_HOOK"])
def test_a_database_that_both_sides_use_keeps_its_rows(trials_under, work, name):
    with closing(sqlite3.connect(work / "shop.db")) as database:
        database.executescript("create table orders (n); insert into orders values (7)")
    before, trials = state_of(work), trials_under(name, work)
    script = "import sqlite3; sqlite3.connect('shop.db').executescript({!r})".format
    plain = trials.run(script("insert into orders values (8)"), is_unchanged=True)
    changed = trials.run(script("delete from orders"))
    rows = [run.writes()[f"{work}/shop.db"].content.count("INSERT") for run in (plain, changed)]
    assert rows == [2, 0] and state_of(work) == before


def test_without_an_overlay_folders_are_renamed_and_shared_memory_is_cleared(trials_under, work):
    before, name = state_of(work), f"/dev/shm/importdiag-test-{os.getpid()}"
    line = f"mv live old; cat old/keep.txt; echo ' too' > {name}; cat {name}"
    assert (
        trials_under("SHADOW_WITH_READS", work).run(["sh", "-ec", line]).output == "precious too\n"
    )
    assert state_of(work) == before and not os.path.exists(name)


def test_the_audit_hook_knows_when_it_was_not_loaded(trials_under):
    trials = trials_under("AUDIT_HOOK")
    assert trials.run("pass").was_guarded
    assert not trials.run([sys.executable, "-I", "-c", "pass"]).was_guarded


def test_a_folder_with_a_mount_beneath_it_is_overlaid_in_parts(tmp_path, monkeypatch):
    for name in ("home/a", "home/b/disk", "home/b/c", "nfs", "other nfs"):
        (tmp_path / name).mkdir(parents=True)
    kinds = {"": "ext4", "/home/b/disk": "xfs", "/nfs": "nfs4", "/other nfs": "nfs4"}
    monkeypatch.setattr(
        overlay, "read_mounts", lambda: {f"{tmp_path}{it}": kinds[it] for it in kinds}
    )
    places = overlay.places_to_overlay([f"{tmp_path}/nfs/project"])
    assert sorted(os.path.relpath(it, tmp_path) for it in places) == [
        *("home/a", "home/b/c", "home/b/disk", "nfs")
    ]
