from types import SimpleNamespace

import pytest

from importdiag.kit.lazy.deferrals import HeavyImport
from importdiag.kit.proving import prove
from importdiag.kit.result import KitResult
from importdiag.kit.screen import kit_lines
from importdiag.model.storage import Storage
from importdiag.timing.timed_run import Timing


def proof_of(*times_with_kit):
    times = iter(times_with_kit * 20)
    runs = SimpleNamespace(
        run=lambda run: Timing(run()), plain=SimpleNamespace(run=lambda: 1000), left_s=lambda: 60
    )
    return prove(runs, SimpleNamespace(run=lambda: next(times)), [], print)


def screen(shows_all=False, **fields):
    result = KitResult(folder="/kit", python="3.12.1", storage=Storage(5673, 900, 150), **fields)
    rows = [line.plain for line in kit_lines(result, "sh", 80, shows_all)]
    assert max(map(len, rows)) <= 80
    return " ".join(" ".join(rows).split())


@pytest.mark.parametrize(
    ("times", "headline", "pairs"),
    [
        ((190, 200, 210), "The kit helps: 1.00 s → 200 ms, 0.20 of the time", 6),
        ((980, 1000, 1020), "The kit does not help here: 1.00 s → 1.00 s", 6),
        ((1200, 1300), "The kit is slower here", 6),
        ((600, 1400), "The kit makes no clear difference here", 20),
    ],
)
def test_the_headline_says_what_the_pairs_show(times, headline, pairs):
    text = screen(proof=proof_of(*times))
    assert text.startswith(headline) and f"From {pairs} interleaved pairs" in text
    assert "about 5,600 requests" in text


def test_deferred_imports_are_listed_and_a_kept_one_has_its_reason():
    deferred = [
        HeavyImport(f"part{it}", f"/e/site-packages/sdk/m{it}.py", 3, 50) for it in range(9)
    ]
    kept = [HeavyImport("ops", "/e/site-packages/sdk/a.py", 7, 90, "importing ops sets a variable")]
    text = screen(deferred=deferred, kept=kept, modules_deferred=40)
    assert "9 imports, which spares 40 modules 50 ms part0 sdk/m0.py:3" in text
    assert "and 1 more; --all" in text and "sdk/a.py:7 importing ops sets a variable" in text
    assert "part8" not in text and "part8" in screen(True, deferred=deferred)
    assert "No import could be deferred" in screen(deferred=[])
