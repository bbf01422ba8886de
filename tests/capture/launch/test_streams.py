from hypothesis import given
from hypothesis import strategies as st

from importdiag.capture.launch.readiness import Readiness
from importdiag.model.target import Settings


@given(st.integers(1, 20))
def test_the_awaited_text_is_found_wherever_one_stream_is_cut(size):
    readiness = Readiness(Settings(until_text="ready"))
    out, error = readiness.text_watcher(), readiness.text_watcher()
    out(b"rea"), error(b"dy")
    assert readiness.ready_at is None
    for at in range(0, 20, size):
        error(b"the server is ready\n"[at : at + size])
    assert readiness.ready_at
