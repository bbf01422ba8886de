"""Takes the launchers of Windows out of a run.

Windows has no exec, so a virtual environment's python.exe starts the real one as its child.
"""

from __future__ import annotations

from importdiag.capture.watch.monitor import Followed, Monitor


def drop_launchers(monitor: Monitor) -> Followed:
    """Each such Python takes its launcher's place. Returns the one that stands for the command."""
    followed, root = monitor.followed, monitor.followed[monitor.family.root]
    for each in [it for it in followed.values() if it.records.process.has_probe]:
        process = each.records.process
        if not (each.records.has_launcher and process.parent_pid) or each is root:
            continue
        launcher = followed.get(process.parent_pid)
        if launcher and launcher.records.process.has_probe:
            continue  # multiprocessing goes round the launcher.
        followed.pop(process.parent_pid, None)
        sighting = monitor.family.sightings.pop(process.parent_pid, None)
        process.parent_pid = sighting.parent if sighting else None
        if launcher is root:
            root, each.ended = each, root.ended
    return root
