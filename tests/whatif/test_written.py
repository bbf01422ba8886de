import pytest

from importdiag.containment.upper import REMOVED, Write
from importdiag.whatif.comparing.written import incomparable, lasting, other_writes


def text(content, **fields):
    return Write("text", content, **{"permissions": 0o644} | fields)


def plain_run(number):
    return {
        "/out/result": text("total 7\n"),
        "/out/log": text(f"12:00:0{number} started\n"),
        f"/run-{number}.txt": text("tax|20", is_new=True),
        "/out/trace": text("app.py:6 started"),
        "/out/model": Write("binary", "same"),
        "/out/archive": Write("binary", f"stamped {number}"),
    }


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({}, None),
        ({"/out/result": text("total 0\n")}, 'it lacks "total 7"'),
        ({"/out/log": text("12:00:09 failed\n")}, 'it has "12:00:09 failed"'),
        ({"/out/result": text("total 7\n", permissions=0o666)}, "its mode is 666, not 644"),
        ({"/out/result": None}, "it does not write /out/result"),
        ({"/out/result": REMOVED}, "it is removed"),
        ({"/out/model": Write("binary", "other")}, "it has other bytes"),
        ({"/live": REMOVED}, "it removes /live, which a plain run leaves alone"),
        ({"/run-9.txt": None, "/notes": text("")}, "it writes /notes"),
        ({"/second.csv": text("", is_new=True)}, "it writes /*.csv, which a plain run leaves"),
        ({"/second.txt": text("", is_new=True)}, "what it writes to /*.txt differs"),
        ({"/run-9.txt": text("tax|0", is_new=True)}, 'it lacks "tax|20"'),
        ({"/run-9.txt": None}, "it does not write /*.txt"),
        ({"/out/trace": text("app.py:7 started")}, None),
    ],
)
def test_only_what_varies_between_plain_runs_may_vary(changes, complaint):
    changed = {path: it for path, it in (plain_run(9) | changes).items() if it}
    found = other_writes([plain_run(1), plain_run(2)], changed, is_cut_off=False)
    assert found is None if complaint is None else complaint in found


def test_other_bytes_in_each_plain_run_cannot_be_compared():
    assert incomparable([plain_run(1), plain_run(2)]) == ["/out/archive"]


def test_a_server_that_was_stopped_may_have_written_less():
    plain = {"/log": text("starting\nready\n"), "/pid": text("")}
    assert other_writes([plain], {"/log": text("starting\n")}, is_cut_off=True) is None
    assert other_writes([plain], {"/data": REMOVED}, is_cut_off=True)


def test_caches_and_temporary_files_are_not_compared(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/xdg")
    new = text("", is_new=True)
    passing = dict.fromkeys(
        ["/xdg/fonts", "/a/__pycache__/b.nbi", "/a/.mypy_cache/c", "/tmp/no such/part"], new
    )
    kept = {f"{tmp_path}/result": new, "/tmp/users.txt": text(""), "/a/cache/b": REMOVED}
    kept["/a/geocache/finds"] = new
    assert lasting(passing | kept, "/project") == kept
    assert "/xdg/fonts" in lasting(passing, "/xdg/project")
    assert lasting({"/a/cache/project/out": new}, "/a/cache/project")
