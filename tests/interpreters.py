"""Finds one real interpreter of each version that is on this machine."""

import glob
import os
import subprocess
from functools import cache

PLACES = ("~/.pyenv/versions/3.*/bin/python3", "/usr/bin/python3") if os.name == "posix" else ()


@cache
def interpreters():
    """By label. IMPORTDIAG_TEST_PYTHONS adds more, separated as in PATH."""
    patterns = [*os.environ.get("IMPORTDIAG_TEST_PYTHONS", "").split(os.pathsep), *PLACES]
    found = {}
    for path in (path for each in patterns for path in sorted(glob.glob(os.path.expanduser(each)))):
        question = [path, "-c", "import sys; print(sys.version_info[1])"]
        minor = int(subprocess.run(question, capture_output=True, check=True).stdout)
        if minor >= 8:
            found.setdefault(
                f"3.{minor}" + ("-system" if path.startswith("/usr/bin") else ""), path
            )
    return found


def outermost_interpreters():
    """The labels of the oldest, the newest, and the system's, which is static and stripped."""
    labels = sorted(interpreters(), key=lambda label: int(label[2:].removesuffix("-system")))
    return [each for each in labels if each in (labels[0], labels[-1]) or "system" in each]
