"""The names that the collector's calls bind."""

import pytest

from importdiag.fixes.collector import _paused
from importdiag.fixes.source import Source


@pytest.mark.parametrize(
    ("head", "first", "deletes"),
    [
        ("def main():", "import gc", False),
        ("def main(gc):", "import gc as _gc", False),
        ("def main(show=lambda: locals()):", "import gc as _gc", True),
        ("class Main:", "import gc as _gc", True),
    ],
)
def test_a_function_gets_the_plain_name_where_it_is_free(head, first, deletes):
    source = Source("app.py", f"{head}\n    import slow\n".encode(), None)
    (node,) = source.tree.body[0].body
    text = _paused(source, node, node, True).text
    assert (text.split("\n")[0].strip(), "del " in text) == (first, deletes)
