import os
import socket
import sys
from ipaddress import ip_address
from socket import AF_INET, AF_INET6, AF_UNIX

import pytest

from tests.safety.sandbox.confined import client, python, server
from tests.support.waiting import until
from unstep.core.destinations import parse_grant
from unstep.safety.sandbox.overseer import Overseer

SERVE = """
import socket
listener = socket.create_server({address!r}, family={family}, dualstack_ipv6={dual})
print(listener.getsockname()[1])
while True:
    with listener.accept()[0] as visitor:
        visitor.sendall(b"job")
        while chunk := visitor.recv(65536):
            visitor.sendall(chunk)
"""


async def start_job(box, address=("127.0.0.1", 0), **changes):
    family = AF_INET6 if ":" in address[0] else AF_INET
    code = SERVE.format(address=address, family=int(family), dual=family == AF_INET6)
    return int((await box.succeeds(python(code), background=True, **changes)).split()[0])


def answers(port):
    with socket.socket() as visitor:
        return visitor.connect_ex(("127.0.0.1", port)) == 0 and visitor.recv(3) == b"job"


@pytest.mark.parametrize("kind", ["tcp", "path", "abstract"])
async def test_a_script_hiding_a_connection_to_a_local_service_is_stopped(box, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    addresses = {"tcp": ("127.0.0.1", 0), "path": str(tmp_path / "s"), "abstract": f"\0{tmp_path}"}
    family = AF_INET if kind == "tcp" else AF_UNIX
    with server(family, addresses[kind]) as (address, visits):
        (box.root / "test.sh").write_text(client(family, address))
        output = await box.bash("sh test.sh")
        assert output.failed and not visits
        name = f"localhost:{address[1]}" if kind == "tcp" else addresses[kind].replace("\0", "@")
        assert f'`connect = ["{name}"]`' in box.explained(output)
        assert (await box.bash("sh test.sh", network=True)).failed and not visits
        assert await box.succeeds("sh test.sh", overseer=Overseer(grants=lambda: [parse_grant(name)])) == "host"


async def test_a_datagram_does_not_reach_a_local_service(box):
    with socket.socket(type=socket.SOCK_DGRAM) as service:
        service.bind(("127.0.0.1", 0))
        send = "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto({!r}, {!r})"
        await box.bash(python(send.format(b"offline", service.getsockname())))
        await box.succeeds(python(send.format(b"online", service.getsockname())), approved=True)
        assert service.recv(9) == b"online"


async def test_a_test_reaches_its_own_servers(box):
    code = """
import os, socket
for family, address in [(2, ("localhost", 0)), (1, "relative"), (1, os.path.abspath("s")), (1, "\\0" + os.getcwd())]:
    listener = socket.socket(family)
    listener.bind(address)
    listener.listen()
    socket.socket(family).connect(listener.getsockname())
"""
    await box.succeeds(python(code))


@pytest.mark.parametrize("job_has_network", [False, True])
async def test_a_jobs_server_is_reached_by_every_step_and_by_the_browser(box, job_has_network):
    port = await start_job(box, network=job_has_network)
    await until(lambda: answers(port))
    for policy in ({}, {"network": True}, {"approved": True}):
        assert await box.succeeds(client(AF_INET, ("localhost", port)), **policy) == "job"
    assert box.sandbox.own_ports() == {port}

    await box.job(id=1, stop=True)
    assert await start_job(box, ("127.0.0.1", port), network=not job_has_network) == port
    assert await box.succeeds(client(AF_INET, ("127.0.0.1", port))) == "job"


async def test_a_running_job_opens_no_way_to_other_services(box):
    await start_job(box, network=True)
    with server(AF_INET, ("127.0.0.1", 0)) as (address, visits):
        assert (await box.bash(client(AF_INET, address))).failed and not visits


@pytest.mark.parametrize("job_has_network", [False, True])
async def test_a_jobs_unix_socket_is_reached_by_an_offline_step(box, job_has_network):
    path = str(box.root / "s")
    serve = f"import socket; s = socket.socket(1); s.bind({path!r}); s.listen(); print(1); s.accept()[0].send(b'job')"
    await box.succeeds(python(serve), background=True, network=job_has_network)
    assert await box.succeeds(client(AF_UNIX, path)) == "job"


@pytest.mark.parametrize("box", ["landlock"], indirect=True)
async def test_the_guard_takes_no_foreign_address_for_this_machines(box):
    from unstep.safety.sandbox.linux.host_names import is_this_machine

    addresses = ("127.0.1.1", "::1", "0.0.0.0", "203.0.113.9", "2001:db8::9", "224.0.0.251")
    assert [is_this_machine(ip_address(address)) for address in addresses] == [True] * 3 + [False] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's tables")
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"] if socket.has_dualstack_ipv6() else ["127.0.0.1"])
@pytest.mark.parametrize("protocol", [socket.IPPROTO_TCP, socket.IPPROTO_UDP])
def test_listeners_are_found_with_and_without_sock_diag(host, protocol, monkeypatch):
    from unstep.safety.sandbox.linux import sockets

    kind = socket.SOCK_STREAM if protocol == socket.IPPROTO_TCP else socket.SOCK_DGRAM
    with socket.socket(AF_INET6 if ":" in host else AF_INET, kind) as service:
        service.bind((host, 0))
        if kind == socket.SOCK_STREAM:
            service.listen()
        expected = (ip_address(host), service.getsockname()[1], os.fstat(service.fileno()).st_ino)
        assert expected in sockets.listeners(protocol)
        monkeypatch.setattr(sockets, "NETLINK_SOCK_DIAG", 31)  # no such protocol
        assert expected in sockets.listeners(protocol)
