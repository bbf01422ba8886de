from hypothesis import given
from hypothesis import strategies as st

from importdiag.capture.journal.importtime import parse_row
from importdiag.capture.launch.readiness import Readiness
from importdiag.capture.launch.streams import RowFilter
from importdiag.model.imports import HEADER
from importdiag.model.target import Settings

rows = st.builds(
    "import time: {:9} | {:10} | {}\n".format,
    st.integers(0, 10**10),
    st.integers(0, 10**11),
    st.sampled_from(["a", "  a.b", "      模块"]),
)


own_output = st.sampled_from(["warning\n", "no end of line", "import ", "time: 5\n", "\r50%"])


@given(st.lists(rows | own_output.map(lambda text: (text,)), max_size=12), st.integers(1, 60))
def test_rows_leave_a_stream_wherever_it_is_cut(pieces, chunk_size):
    own = "".join("." + piece[0] for piece in pieces if isinstance(piece, tuple))
    text = "".join("." + piece[0] if isinstance(piece, tuple) else piece for piece in pieces)
    data, filtered = f"{HEADER}\n{text}".encode(), RowFilter()
    passed = b"".join(
        filtered.feed(data[at : at + chunk_size]) for at in range(0, len(data), chunk_size)
    )
    assert (passed + filtered.held).decode() == own
    assert filtered.rows == [parse_row(piece) for piece in pieces if isinstance(piece, str)]


@given(st.integers(1, 20))
def test_the_awaited_text_is_found_wherever_one_stream_is_cut(size):
    readiness = Readiness(Settings(until_text="ready"))
    out, error = readiness.text_watcher(), readiness.text_watcher()
    out(b"rea"), error(b"dy")
    assert readiness.ready_at is None
    for at in range(0, 20, size):
        error(b"the server is ready\n"[at : at + size])
    assert readiness.ready_at
