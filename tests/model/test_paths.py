import pytest

from importdiag.analysis.module_names import standard_module
from importdiag.model import paths
from importdiag.model.stack import role_of_library


@pytest.mark.parametrize(
    ("path", "installed", "standard"),
    [
        ("/v/lib/python3.11/site-packages/torch/nn.py", "torch/nn.py", None),
        ("/usr/lib/python3/dist-packages", "", None),
        ("/usr/lib64/python3.13t/json/__init__.py", None, "json/__init__.py"),
        ("/usr/lib/python3.11", None, ""),
        ("C:\\Python\\Lib\\site-packages\\six.py", "six.py", None),
        ("C:\\Python\\Lib\\json\\tool.py", None, "json\\tool.py"),
        ("/work/site-packages-cleaner/main.py", None, None),
        ("/work/my-site-packages/main.py", None, None),
        ("/work/lib/python3.11-notes/main.py", None, None),
    ],
)
def test_a_path_says_whose_file_it_is(path, installed, standard):
    assert paths.below_site_packages(path) == installed
    assert paths.below_standard_library(path) == standard


def test_a_standard_file_gives_its_module():
    files = (
        "<frozen os>",
        "C:\\Python\\Lib\\json\\tool.py",
        "/lib/python3.9/re/__init__.py",
        "a.py",
    )
    assert list(map(standard_module, files)) == ["os", "json.tool", "re", None]


@pytest.mark.parametrize(
    ("module", "file", "top_level"),
    [
        ("six", "/s/six.py", "/s/six.py"),
        ("a", "/s/a/__init__.py", "/s/a"),
        ("a.b.c", "/s/a/b/c.abi3.so", "/s/a"),
        ("a.b", "/s/a/b/__init__.cpython-311-x86_64-linux-gnu.so", "/s/a"),
    ],
)
def test_a_modules_file_gives_its_search_entry(module, file, top_level):
    assert paths.top_level_of(module, file) == top_level
    assert paths.search_entry_of(module, file) == "/s"


@pytest.mark.parametrize(
    ("path", "role"),
    [
        ("/usr/bin/python3.13td", "interpreter"),
        ("/usr/lib/python3.11/lib-dynload/_ssl.so", "interpreter"),
        ("/lib/libstdc++.so.6", "runtime"),
        ("/lib/libc-2.17.so", "runtime"),
        ("/lib/libcrypto.so.3", "library"),
        ("/opt/python-helper", "library"),
    ],
)
def test_a_librarys_name_gives_its_role(path, role):
    assert role_of_library(path) == role


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (r"C:\Python38\lib\json\decoder.py", r"json\decoder.py"),
        (r"C:\Python312\DLLs\_ssl.pyd", "_ssl.pyd"),
        (r"C:\project\lib\invoices.py", None),
        (r"C:\Python38\lib\site-packages\json5\lib.py", None),
    ],
)
def test_the_standard_library_of_windows(path, expected):
    assert paths.below_standard_library(path) == expected


def test_a_path_is_taken_apart_by_its_own_form():
    assert paths.absolute_path(r"..\app.py", r"C:\src\tool") == r"C:\src\app.py"
    assert paths.below(r"c:\SRC\tool\app.py", "C:/src") == r"tool\app.py"
    assert not paths.is_within("/SRC/app.py", "/src") and not paths.is_within(r"C:\src2", r"C:\src")
    assert paths.basename("/src/a\\b.py") == "a\\b.py"
    assert paths.environment_of(r"C:\env\Scripts\tool.exe\__main__.py") == r"C:\env"
    assert paths.environment_of(r"C:\conda\python.exe") == r"C:\conda"
