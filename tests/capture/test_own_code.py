"""Own lines and advice, in real runs."""

import importlib.util
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from importdiag.analysis.advice.slow_calls import slow_calls
from importdiag.analysis.report import analyse
from importdiag.model import kinds

PARSER = """
    import burner, time
    def parse(depth):
        if depth:
            return parse(depth - 1)
        burner.burn(0.15)
        time.sleep(0.001)
"""
READER = "import parser_\ndef read():\n    return parser_.parse(200)\nread()"


def place_of(row):
    return Path(row.file).name, row.line


def test_the_own_line_is_found_beneath_deep_recursion(any_stage):
    any_stage.write("parser_.py", PARSER)
    any_stage.write("app.py", READER)
    result = any_stage.run("--own", "app", "app")
    top = result.report.main.lines[0]
    assert (*place_of(top), top.call) == ("app.py", 3, "parser_.parse")
    assert top.ms >= 100 and result.finding("python-hotspot").fix_line == 3


def test_without_the_hooks_a_deep_call_still_has_its_own_line(stage):
    stage.write("parser_.py", "def parse(n):\n    return parse(n - 1) if n else __import__('wave')")
    stage.write("app.py", READER)
    main = stage.run("--no-native", "--own", "app", "app").report.main
    (row,) = (row for row in main.imports if row.name == "wave")
    assert place_of(main.lines[row.line_index]) == ("app.py", 3)


@pytest.mark.parametrize("change", ["os.remove(__file__)", "open(__file__, 'w').write('\\nf()')"])
def test_a_source_that_is_gone_or_changed_leaves_the_call_unknown(stage, change):
    stage.write("app.py", f"import os, time\ntime.sleep(0.2)\n{change}")
    result = stage.run("app")
    (row,) = (row for row in result.report.main.lines if row.line == 2)
    assert (row.call, result.finding("wait").call, result.finding("wait").fix_line) == (
        None,
        None,
        2,
    )


def test_an_own_that_matches_nothing_is_an_error_and_costs_no_report(stage):
    stage.write("shop/__init__.py")
    result = stage.run("--own", "shpo", "shop")
    assert result.code == 2 and "--own shpo" in result.err and "nearest name is shop" in result.err
    recording = stage.folder.parent / "recording"
    assert stage.tool("show", recording, "--own", "shop/").code == 0
    assert (
        "needs one recording"
        in stage.tool("show", stage.folder.parent / "report.json", "--own", "shop").err
    )
    early = stage.tool("--own", "./shpo/", "-c", "print('ran')")
    assert (early.code, early.out) == (2, "") and early.err.strip().endswith("/shop")


def test_a_bundles_summary_has_the_lines(stage):
    stage.write("app.py", "import time\ntime.sleep(0.2 or 'hunter2')")
    assert stage.tool("bundle", "--python", stage.python, "app", "-o", "b.zip").code == 0
    with zipfile.ZipFile(stage.folder / "b.zip") as bundle:
        assert "`app.py:2` | `time.sleep`" in bundle.read("summary.md").decode()
        assert b"hunter2" not in bundle.read("report.json")


def test_each_slow_call_is_recognised_in_the_real_library(stage, monkeypatch):
    calls = [
        call for call in slow_calls() if not call.imports or importlib.util.find_spec(call.imports)
    ]
    for number, call in enumerate(calls):
        loop = "end = time.monotonic() + 0.25\nwhile time.monotonic() < end: work()"
        stage.write(
            f"case{number}.py", f"import time\n{call.setup}\ndef work(): return {call.slow}\n{loop}"
        )
    stage.write("app.py", "".join(f"import case{number}\n" for number in range(len(calls))))
    recording = stage.run("--python", sys.executable, "--syscalls", "off", "app").recording
    # Load could shrink any one below the size of a finding.
    monkeypatch.setattr(kinds, "SHOWN_FROM_MS", 5)
    monkeypatch.setattr(kinds, "SHOWN_FROM_SHARE", 0)
    given = {
        Path(it.fix_file or "").stem: it.advice for it in analyse(recording).report.findings[::-1]
    }
    assert all(call.advice in given[f"case{number}"] for number, call in enumerate(calls))


def test_pytests_assertion_rewriting_is_an_import_hook(stage):
    for name, size in (("small", 10), ("large", 400)):
        stage.write(f"test_{name}.py", "def test_it():\n" + "    assert len([1]) + 1 == 2\n" * size)
    stage.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    result = stage.run("--", sys.executable, "-m", "pytest", "--collect-only", "-q")
    finding = result.finding("import-hook")
    assert (finding.subject, finding.subjects[0]) == ("_pytest", "test_large")
    assert "assertion rewriting" in finding.advice


def test_a_site_hook_is_seen_after_an_exec(edge_stage):
    edge_stage.write("boot/sitecustomize.py", "import time\ntime.sleep(0.2)")
    again = (
        "os.environ['PYTHONPATH'] = 'boot'; os.execv(sys.executable, [sys.executable, '-c', ''])"
    )
    result = edge_stage.run("-c", f"import os, sys; {again}")
    assert result.finding("site-hook").ms >= 200 and not result.seen("heavy-import")


def test_connections_that_succeed_are_told_from_those_that_fail(stage):
    stage.write("app.py", """
        import socket
        server, closed = socket.create_server(("127.0.0.1", 0)), socket.socket()
        closed.bind(("127.0.0.1", 0))
        for timeout in (None, 5):
            for peer in (server, closed):
                client = socket.socket()
                client.settimeout(timeout)
                client.connect_ex(peer.getsockname())
    """)  # fmt: skip
    calls = (call for call in stage.run("app").observed.calls if call.kind == "connect")
    assert [call.has_connected for call in calls] == [True, False, True, False]


def test_the_command_to_compile_works_as_typed(stage):
    package = "it's a $folder/big"
    stage.write(f"{package}/__init__.py", "def f(a): return [a + 1 for x in a]\n" * 3000)
    stage.write(f"{package}/template.py", "{% not python %}")
    stage.env |= {
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": str((stage.folder / package).parent),
    }
    result = stage.run("big", bytecode=False)
    command = result.finding("no-bytecode").command
    assert shlex.split(command)[0] == stage.python
    subprocess.run(command, shell=True, check=True, env=stage.env)
    assert "big" not in [
        each.subject for each in stage.run("big", bytecode=False).seen("no-bytecode")
    ]
