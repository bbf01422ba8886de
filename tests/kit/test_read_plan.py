import mmap
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from importdiag.kit.mapped_pages import CHUNK, watching_pages
from importdiag.kit.read_plan import ENVIRONMENT, MOST_READ, NO_ROOT, PROJECT, ReadPlan, Roots

CHUNKS = 400


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library").resolve() / "liblarge.so"
    with open(path, "wb") as file:
        file.truncate(CHUNKS * CHUNK)
    return str(path)


@given(st.sets(st.integers(0, CHUNKS - 1), min_size=1), st.integers(0, CHUNKS))
def test_exactly_the_touched_parts_of_a_large_file_are_read(library, chunks, run):
    chunks |= set(range(run // 2, run))
    plan = ReadPlan(Roots("", "", ""), {library: chunks})
    plan.add_file(library)
    ranges = [piece for job in plan.jobs for step in job for piece in step.ranges]
    assert all(0 < size <= MOST_READ for _, size in ranges)
    read = [at // CHUNK for start, size in ranges for at in range(start, start + size, CHUNK)]
    assert read == sorted(chunks) and plan.size == len(chunks) * CHUNK


def test_a_path_belongs_to_its_innermost_root():
    roots = Roots("/srv/app/.venv", "/usr", "/srv/app")
    assert roots.split("/srv/app/.venv/lib/a.py") == (ENVIRONMENT, "/lib/a.py")
    assert roots.split("/srv/app/main.py") == (PROJECT, "/main.py")
    assert roots.split("/srv/application/a.py") == (NO_ROOT, "/srv/application/a.py")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_the_pages_that_a_child_touches_are_seen(library):
    at = 300 * CHUNK + mmap.PAGESIZE
    code = f"import mmap; m = mmap.mmap(0, 0, prot=1); m[{at}]; import signal; signal.pause()"
    with (
        open(library, "rb") as file,
        watching_pages() as touched,
        subprocess.Popen([sys.executable, "-c", code], stdin=file) as child,
    ):
        deadline = time.monotonic() + 60
        while not touched.get(library) and time.monotonic() < deadline:
            time.sleep(0.01)
        child.kill()
    assert 300 in touched[library] and 0 not in touched[library]
