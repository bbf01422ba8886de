"""Which servers and processes contained code may reach. All of them are the tests' own."""

import socket
import struct
import subprocess
import tempfile

import pytest

from importdiag.containment.neighbours import NeighbourGuard, Neighbours
from importdiag.containment.seccomp import Call

pytestmark = pytest.mark.live

GUARDED = ["OVERLAY", "SHADOW", "OVERLAY_ALONE", "AUDIT_HOOK"]


def reaching(server):
    family, kind = int(server.socket.family), int(server.socket.type)
    action = "connect(" if kind == socket.SOCK_STREAM else "sendto(b'hello', "
    return f"import socket; socket.socket({family}, {kind}).{action}{server.address!r})"


@pytest.mark.parametrize("name", GUARDED)
def test_changed_code_reaches_only_what_the_unchanged_code_did(trials_under, server, name):
    with tempfile.TemporaryDirectory() as short:
        usual = [server(), server(f"{short}/usual", socket.AF_UNIX)]
        others = [server(), server(kind=socket.SOCK_DGRAM), server(f"{short}/db", socket.AF_UNIX)]
        others.append(server(f"\0{short}", socket.AF_UNIX))
        others.append(server(("127.0.0.2", usual[0].address[1])))
        trials = trials_under(name)
        for is_unchanged in (True, False):
            assert not trials.run("\n".join(map(reaching, usual)), is_unchanged).error
            assert all(each.was_reached() for each in usual)
        refused = [trials.run(reaching(each)).refused for each in others]
    assert not any(each.was_reached() for each in others)
    assert refused == [
        *(f"connect to 127.0.0.1:{each.address[1]}" for each in others[:2]),
        *(f"connect to {short}/db", f"connect to @{short}"),
        f"connect to 127.0.0.2:{usual[0].address[1]}",
    ]


@pytest.mark.parametrize("name", ["OVERLAY", "SHADOW"])
def test_a_child_that_is_not_python_is_kept_from_them_too(trials_under, server, name):
    database = server()
    port = database.address[1]
    run = trials_under(name).run(["bash", "-c", f"echo drop > /dev/tcp/127.0.0.1/{port}"])
    assert run.error and run.refused == f"connect to 127.0.0.1:{port}"
    assert not database.was_reached()


@pytest.mark.parametrize("name", GUARDED)
def test_it_may_signal_its_own_children_and_no_other_process(trials_under, name):
    trials = trials_under(name)
    own = "import os, time\nif not (child := os.fork()): time.sleep(60)\nos.kill(child, 9)"
    assert not trials.run(own).error
    with subprocess.Popen(["sleep", "60"]) as users:
        run = trials.run(f"import os; os.kill({users.pid}, 15)")
        assert (run.refused, users.poll()) == (f"send a signal to process {users.pid}", None)
        tests = trials_under(name, is_for_tests=True)
        assert tests.run(f"import os; os.kill({users.pid}, 15)", is_unchanged=True).error
        assert users.poll() is None
        users.kill()


class Connect(Call):
    """A held call, made up so that nothing is sent anywhere."""

    def read(self, address, size):
        return self.data


@pytest.mark.parametrize(
    ("host", "port", "is_allowed"),
    [
        ("192.0.2.1", 443, True),
        ("::ffff:192.0.2.1", 443, True),
        ("192.0.2.1", 5432, False),
        ("192.0.2.2", 443, True),
        ("192.0.2.3", 443, False),
        ("2001:db8::1", 443, False),
    ],
)
def test_a_remote_host_is_known_by_its_address_or_its_name(monkeypatch, host, port, is_allowed):
    known = {"connect to 192.0.2.1:443", "look up api.example"}
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(2, 1, 6, "", ("192.0.2.2", 443))])
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    call = Connect(1, "connect", (3, 4096, 28, 0, 0, 0))
    call.data = struct.pack("H", family) + port.to_bytes(2, "big")
    call.data += bytes(4 * (":" in host)) + socket.inet_pton(family, host)
    neighbours = Neighbours()
    neighbours.own_addresses = set()
    guard = NeighbourGuard(neighbours, known, lambda act, _: act in known, lambda _: False)
    if is_allowed:
        assert guard.answer(call) is None
    else:
        with pytest.raises(PermissionError, match=f"connect to {host}:{port}"):
            guard.answer(call)
