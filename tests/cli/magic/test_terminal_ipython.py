"""The magics in IPython on a real pseudo-terminal."""

import os
import sys

import pexpect
import pytest

pytestmark = pytest.mark.live


def test_a_terminal_shows_the_screen_and_ctrl_c_stops_only_the_target(tmp_path):
    ipython = pexpect.spawn(
        sys.executable,
        ["-m", "IPython", "--simple-prompt", "--no-banner", "--ext", "importdiag"],
        env=os.environ | {"IPYTHONDIR": str(tmp_path), "TERM": "xterm"},
        cwd=tmp_path,
        encoding="utf-8",
        timeout=120,
    )

    def output_until_prompt(number):
        ipython.expect_exact(f"In [{number}]: ")
        return ipython.before

    with ipython:
        output_until_prompt(1)
        code = "import os, time; print('terminal:', os.isatty(1)); time.sleep(600)"
        ipython.sendline(f"report = %importdiag -o {code}")
        ipython.expect_exact("terminal: True")
        ipython.sendintr()
        shown = output_until_prompt(2)
        assert shown.count("More: --all") == 1
        # The target's own traceback, and none of IPython's or ours.
        assert shown.count("KeyboardInterrupt") == 1
        ipython.sendline("print('status:', report.status)")
        assert "status: interrupted" in output_until_prompt(3)

        capturing = "get_ipython().run_cell_magic('capture', 'kept', '%importdiag --tree json')"
        ipython.sendline(capturing)
        assert "More: --all" not in output_until_prompt(4)
        ipython.sendline("print(kept.stdout)")
        shown = output_until_prompt(5)
        assert "More: --all" in shown
        assert "json.decoder" in shown
