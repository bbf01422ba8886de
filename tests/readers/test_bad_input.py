"""What a stranger's file cannot do."""

import gzip
import io
import zipfile

import pytest
from stage import FIXTURES

import importdiag
from importdiag.readers import input_files


def zip_of(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


SAMPLE = (FIXTURES / "reports" / "schema-1.json").read_bytes()


WHOLE = zip_of({"report.json": SAMPLE})


BAD_INPUT = {
    "empty": b"",
    "not a report, a bundle": b"def main():\n    print(1)\n",
    "or an strace log": bytes(range(256)) * 9,
    "was it cut off": WHOLE[: len(WHOLE) // 2],
    "damaged zip": WHOLE[:200] + bytes(50) + WHOLE[250:],
    "no report.json": zip_of({"notes.txt": "x"}),
    "1,000 members": zip_of({str(number): "" for number in range(1001)}),
    "not deflated": zip_of({"report.json": SAMPLE}, zipfile.ZIP_BZIP2),
    "schema 2": zip_of({"report.json": '{"schema": 2}'}),
    "nested too deeply": b'{"a":' * 200_000,
    "damaged gzip": gzip.compress(SAMPLE)[:300],
    "no whole row": b"import time: self [us] | cumulative | imported package\n",
    "nested deeper than": b"import time: 1 | 1 | " + b" " * 30_000 + b"a\n",
}


@pytest.mark.parametrize("reason", BAD_INPUT)
def test_bad_input_is_refused_in_one_line(tool, tmp_path, reason):
    (tmp_path / "input").write_bytes(BAD_INPUT[reason])
    result = tool("show", "input", "--html", "out.html")
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert reason in result.err
    assert not (tmp_path / "out.html").exists()


def test_sizes_are_limited(tmp_path, monkeypatch):
    path = tmp_path / "input"
    with path.open("wb") as sparse:
        sparse.truncate(input_files.LARGEST_FILE + 1)
    with pytest.raises(importdiag.InputError, match="larger than the limit"):
        importdiag.load(path)
    monkeypatch.setattr(input_files, "LARGEST_UNPACKED", 2**20)
    for packed in (zip_of({"report.json": bytes(2**21)}), gzip.compress(bytes(2**21))):
        path.write_bytes(packed)
        with pytest.raises(importdiag.InputError, match="larger than the limit of 1 MiB"):
            importdiag.load(path)


def test_nothing_in_a_bundle_is_extracted(tool, tmp_path):
    packed = zip_of({"../escaped": "x", "sitecustomize.py": "x", "bug/report.json": SAMPLE})
    (tmp_path / "bug.zip").write_bytes(packed)
    assert tool("show", "bug.zip").code == 0
    assert [path.name for path in tmp_path.iterdir()] == ["bug.zip"]
    assert not (tmp_path.parent / "escaped").exists()
