"""For tests that let the temporary folder fill up."""

import sys

from importdiag.capture.launch.workspace import workspace


def workspace_kilobytes():
    """What a run's folder takes on a tmpfs before the target starts."""
    with workspace() as folder:
        # An earlier test may have left the compiled probe of another version.
        others = {it for it in folder.glob("probe/*.code") if it.stem != str(sys.hexversion)}
        files = (it for it in folder.rglob("*") if it.is_file() and it not in others)
        return sum(4 * -(-it.stat().st_size // 4096) for it in files)
