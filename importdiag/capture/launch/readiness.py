"""Tells when a server is listening, for `--until-port`."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

import psutil


def is_listening(processes: Iterable[psutil.Process], port: int) -> bool:
    """Looks at the target's own sockets. Connecting would show in its log, and would be answered
    by any other program that has the port."""
    for process in processes:
        with suppress(psutil.Error, OSError):
            for connection in process.net_connections("tcp"):
                if connection.status == psutil.CONN_LISTEN and connection.laddr[1:] == (port,):
                    return True
    return False
