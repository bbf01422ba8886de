import subprocess
import sys

import pytest

from importdiag.capture.watch.family import Family


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has PID namespaces")
def test_an_older_process_is_never_adopted_though_a_child_goes_by_its_number():
    with subprocess.Popen(["sleep", "60"]) as bystander:
        subprocess.run(["sleep", "0.03"])
        with subprocess.Popen(["sleep", "60"]) as root:
            family = Family(root.pid)
            family.add(bystander.pid)
            family.kill()
        assert (root.returncode, bystander.poll()) == (-9, None)
        bystander.kill()
