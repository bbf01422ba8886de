"""Causes that are each too small to show, and large together."""

import re

import pytest

PARTS = range(40)


def spin(seconds):
    """Burns time in the module's own body, where `burner` would take the blame."""
    return f"from time import thread_time as now\nend = now() + {seconds}\nwhile now() < end: pass"


def import_parts(stage, body):
    for number in PARTS:
        stage.write(f"part{number}.py", body.format(number=number))
    names = ", ".join(f"part{number}" for number in PARTS)
    stage.write(
        "slow.py", f"import ctypes, os, stopwatch\nwith stopwatch.timed():\n import {names}"
    )


def copies_of(stage, source):
    stage.write("part.c", f'#include "stopwatch.h"\n{source}')
    code = stage.compile("part.c").read_bytes()
    for number in PARTS:
        (stage.folder / f"libpart{number}.so").write_bytes(code)


def assert_pooled(result, kind, planted_ms):
    total = sum(finding.ms for finding in result.findings(kind))
    assert 0.6 * (planted_ms - result.ms("scheduler")) < total < 1.1 * planted_ms, result.out
    (pool,) = (each for each in result.findings(kind) if "more like it" in each.title)
    assert pool.count > len(PARTS) / 2
    assert len(pool.subjects) > len(PARTS) / 2


@pytest.mark.parametrize(
    ("kind", "attribute", "call"),
    [("native-constructor", "__attribute__((constructor))", ""), ("native-call", "", ".work()")],
)
def test_many_libraries(stage, kind, attribute, call):
    copies_of(stage, f"{attribute} void work(void) {{ BURN(12); }}")
    import_parts(stage, f"import ctypes; ctypes.CDLL('./libpart{{number}}.so'){call}")
    assert_pooled(stage.run("slow"), kind, stage.planted_ms)


def test_many_different_children(stage):
    for number in PARTS:
        stage.write(f"tool{number}", "#!/bin/sh\nexec sleep 0.01").chmod(0o755)
    import_parts(stage, "import os; os.system('./tool{number}')")
    assert_pooled(stage.run("slow"), "subprocess", stage.planted_ms)


def test_many_dependencies(stage):
    import_parts(stage, spin(0.012))
    assert_pooled(stage.run("slow"), "heavy-import", stage.planted_ms)


def test_many_site_hooks(own_stage):
    site = own_stage.plain("-c", "import site; print(site.getsitepackages()[0])").stdout.strip()
    for number in PARTS:
        own_stage.write(f"{site}/hook{number}.pth", "import time; time.sleep(0.01)")
    pools = [each for each in own_stage.run("colorsys").findings("site-hook") if each.count]
    assert [each.ms > 200 for each in pools] == [True]


def test_a_package_of_many_quick_modules(stage):
    for number in PARTS:
        stage.write(f"big/models/m{number}.py", spin(0.01))
    stage.write("big/models/__init__.py", "".join(f"from . import m{n}\n" for n in PARTS))
    stage.write("big/__init__.py", "import stopwatch\nwith stopwatch.timed():\n import big.models")
    result = stage.run("big")
    assert result.kinds()[0] == "python-hotspot"
    assert result.finding("python-hotspot").subject == "big"
    assert "big.models" in result.finding("python-hotspot").advice
    stage.assert_planted(sum(each.ms for each in result.findings("python-hotspot")), result)


def test_small_causes_that_stay_small_are_not_pooled(stage):
    copies_of(stage, "__attribute__((constructor)) void work(void) { BURN(0.2); }")
    import_parts(stage, "import ctypes; ctypes.CDLL('./libpart{number}.so')")
    result = stage.run("-c", "import slow, time; time.sleep(1)")
    assert not [each for each in result.report.findings if "more like it" in each.title]


def test_a_dependency_in_a_namespace_has_its_own_name(stage):
    for number in PARTS:
        stage.write(f"vendor/auth/m{number}.py", spin(0.004))
    stage.write("vendor/auth/__init__.py", "".join(f"from . import m{n}\n" for n in PARTS))
    stage.write("app.py", "import vendor.auth")
    assert stage.run("app").finding("heavy-import").subject == "vendor.auth"


def test_a_heavy_import_gives_its_whole_cost_beside_its_own(stage):
    stage.write("dependency/__init__.py", "".join(f"from . import m{n}\n" for n in range(60)))
    for number in range(60):
        stage.write(f"dependency/m{number}.py", spin(0.005))
    stage.write("dependency/m0.py", "import time\ntime.sleep(0.2)")
    stage.write("app.py", "import dependency")
    finding = stage.run("app").finding("heavy-import")
    figure, unit = re.search(r"([\d.]+) (m?s) in all", finding.title).groups()
    assert float(figure) * (1 if unit == "ms" else 1000) > finding.ms + 180
