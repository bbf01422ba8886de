"""The hooks' own record of a long wait stands in where a starved watcher made no poll."""

import pytest
from made_up_runs import MadeUpRun

from importdiag.capture.journal.process_records import ProcessRecords
from importdiag.capture.journal.wait_records import WaitRecords
from importdiag.model.recording import MILLISECOND


@pytest.mark.parametrize("was_polled", [False, True])
def test_a_wait_that_no_poll_caught_is_not_unattributed(was_polled):
    run = MadeUpRun()
    run.computes(10)
    start = run.now
    run.blocks(500, "lock", "futex")
    records = WaitRecords(run.process, ProcessRecords(1).decoder)
    records.on_long_wait(run.now, 1, "futex", start, "", "")
    run.now += MILLISECOND
    run.computes(10)
    polls, clock = run.process.polls, run.process.cpu_clocks[1]
    clock[:] = [it for it in clock if it[0] != start + 250 * MILLISECOND]
    polls[:] = [poll for poll in polls if was_polled or not poll.blocked]
    assert (run.analysed().ms("unattributed") > 400) != was_polled
    records.add_missed_waits(lambda time: [])
    assert len({poll.blocked for poll in polls if poll.blocked}) == 1
    assert run.analysed().ms("wait") >= 500
