import pytest

from importdiag.timing.interleaving import run_pair


def test_each_side_goes_first_now_and_then_and_keeps_its_own_result():
    calls = []
    pairs = {
        run_pair(lambda: calls.append("old") or 1, lambda: calls.append("new") or 2)
        for _ in range(100)
    }
    assert pairs == {(1, 2)}
    assert set(zip(calls[::2], calls[1::2], strict=True)) == {("old", "new"), ("new", "old")}


def test_a_side_that_fails_gives_no_half_pair():
    with pytest.raises(ZeroDivisionError):
        run_pair(lambda: 1, lambda: 1 / 0)
