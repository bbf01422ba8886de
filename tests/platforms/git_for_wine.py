"""Stands in for Git for Windows under Wine, by running the host's git."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def for_unix(text):
    """Wine's drive Z is the root."""
    return re.sub(r"(?i)\bZ:[\\/].*", lambda match: match[0][2:].replace("\\", "/"), str(text))


def main():
    folder = Path(tempfile.mkdtemp(dir=os.environ["IMPORTDIAG_TEST_EXCHANGE"]))
    variables = [f"{name}={value}" for name, value in os.environ.items() if name[:4] == "GIT_"]
    git = ["env", *variables, "/usr/bin/git", "-C", os.getcwd(), *sys.argv[1:]]
    # Any other command may have been left a terminal, which never ends.
    (folder / "in").write_bytes(sys.stdin.buffer.read() if "--index-info" in sys.argv else b"")
    run = f"{shlex.join(map(for_unix, git))} <in >out 2>error; echo $? >part; mv part code"
    (folder / "run").write_bytes(f"cd {shlex.quote(for_unix(folder))}; {run}".encode())
    # Wine cannot wait for a program of the host's.
    subprocess.run(["start.exe", "/unix", "/bin/sh", for_unix(folder / "run")], capture_output=True)
    while not (folder / "code").exists():
        time.sleep(0.01)
    out = (folder / "out").read_bytes()
    sys.stdout.buffer.write(b"Z:" * ("--show-toplevel" in sys.argv and bool(out)) + out)
    sys.stderr.buffer.write((folder / "error").read_bytes())
    return int((folder / "code").read_text())


if __name__ == "__main__":
    sys.exit(main())
