"""Rules on each connection of one confined command, as its listener refers them.

Landlock's own network rules know ports but not addresses, and a private network would hide the user's services from a
command that has been granted them.
"""

# ruff: noqa: E402  (the type checker must see the platform before the imports that depend on it)

import asyncio
import errno
import os
import pickle
import re
import socket
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from typing import TYPE_CHECKING

assert sys.platform == "linux"

from unstep.core.destinations import LOCALHOST, Destination
from unstep.safety.sandbox.linux import host_names, listener
from unstep.safety.sandbox.linux.host_names import Address
from unstep.safety.sandbox.linux.listener import Attempt, Trespass
from unstep.safety.sandbox.linux.lookups import DNS_PORT
from unstep.safety.sandbox.linux.sockets import TCP, UDP, listeners, named_sockets, sockets_of, unmapped
from unstep.safety.sandbox.overseer import Connection, Refusal
from unstep.safety.sandbox.policy import Policy
from unstep.system.processes import descendants

if TYPE_CHECKING:
    from unstep.safety.sandbox.linux.clients import Program

ALLOWED = 0
# Programs look up users and hosts and write logs through these, and none of them changes anything else.
_HARMLESS = re.compile(r"/run/(?:nscd|systemd/(?:userdb|journal|resolve))/|/var/lib/sss/pipes/nss|/dev/log$").match
# Browsers and others try the desktop's services in passing, and do without.
_DESKTOP = re.compile(r"dbus|/bus(?:_\d+)?$|/pulse/|pipewire|/cups|avahi|speech-dispatcher|/ibus").search
_SIGNS = re.compile(r"/S\.(?:gpg-agent|keyboxd)").search
_WRITES_FOR_OTHERS = re.compile(r"docker|podman|containerd").search


class Guard:
    """It closes by itself once `channel` has been handed over and the command's supervisor has gone."""

    def __init__(self, policy: Policy, job_supervisors: Callable[[], Collection[int]]) -> None:
        self._policy, self._overseer, self._job_supervisors = policy, policy.overseer, job_supervisors
        self._ours, self.channel = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._ours.setblocking(False)
        self._own: set[int] = set()  # inodes of sockets
        self._names: dict[Address, asyncio.Future[list[str]]] = {}
        self._rulings: set[asyncio.Task[int]] = set()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._ours, self._receive)

    def _receive(self) -> None:
        with suppress(BlockingIOError):
            while (received := socket.recv_fds(self._ours, 1 << 14, 1))[0]:
                if isinstance(message := pickle.loads(received[0]), Trespass):
                    self._note(message)
                else:
                    os.set_inheritable(received[1][0], False)
                    self._start_ruling(message, received[1][0])
            self._loop.remove_reader(self._ours)
            self._ours.close()
            for ruling in self._rulings:
                ruling.cancel()

    def _note(self, write: Trespass) -> None:
        if write.granted:
            self._overseer.note_lasting(f"it wrote in {write.path}")
        else:
            self._overseer.refused_writes.append(write.path)

    def _start_ruling(self, attempt: Attempt, notifications: int) -> None:
        def conclude(ruling: "asyncio.Task[int]") -> None:
            failed = ruling.cancelled() or ruling.exception()  # an unanswered call would hang the command
            listener.answer(notifications, attempt.call, errno.EPERM if failed else ruling.result())
            os.close(notifications)
            self._rulings.discard(ruling)

        self._rulings.add(task := self._loop.create_task(self._verdict(attempt)))
        task.add_done_callback(conclude)

    async def _verdict(self, attempt: Attempt) -> int:
        """The error that the call gets, or ALLOWED. The errors are those of an empty network."""
        if not attempt.address:
            unknown = Connection("a program", Destination("an address that it keeps from being read"), ())
            self._overseer.refusals[unknown.destination] = Refusal(unknown, "")
            return errno.EPERM
        raw, family = attempt.address, int.from_bytes(attempt.address[:2], sys.byteorder)
        if family == socket.AF_UNIX:
            return ALLOWED if await self._may_use_socket(attempt) else errno.ECONNREFUSED
        if family not in (socket.AF_INET, socket.AF_INET6):
            return ALLOWED if family in (socket.AF_UNSPEC, socket.AF_NETLINK, socket.AF_ALG) else errno.ENETUNREACH
        address = unmapped(ip_address(raw[4:8] if family == socket.AF_INET else raw[8:24]))
        port = int.from_bytes(raw[2:4])
        process = f"/proc/{attempt.pid}"
        in_own_network = os.readlink(f"{process}/ns/net") != os.readlink("/proc/self/ns/net")
        if in_own_network or (port == DNS_PORT and host_names.is_name_server(address)):
            return ALLOWED
        stream = b"TCP" in os.getxattr(f"{process}/fd/{attempt.descriptor}", "system.sockprotoname")
        if host_names.is_this_machine(address):
            return ALLOWED if await self._may_use_port(attempt, address, port, stream) else errno.ECONNREFUSED
        return ALLOWED if await self._may_leave(attempt, address, port, stream) else errno.ENETUNREACH

    async def _may_leave(self, attempt: Attempt, address: Address, port: int, stream: bool) -> bool:
        program = _program(attempt)
        if program.client(self._overseer.clients, attempt.supervisor):
            return True
        if isinstance(address, IPv6Address) and not host_names.has_route(address):
            return False
        grants = (grant.host for grant in self._overseer.grants() if not grant.is_socket)
        names = await self._names_of(attempt, address, [host for host in grants if _is_plain_name(host)])
        connection = _connection(program, (*names, str(address)), port)
        # The C library connects a datagram socket to each address of a host, only to sort them.
        return await self._overseer.allows(connection, in_passing=not (stream or attempt.sends))

    async def _may_use_port(self, attempt: Attempt, address: Address, port: int, stream: bool) -> bool:
        on_port = [each for each in listeners(TCP if stream else UDP) if each.port == port]
        waiting = {
            e.inode for e in on_port if e.address == address or e.address.is_unspecified or address.is_unspecified
        }
        if self._are_own(waiting, attempt) if waiting else not stream:
            return True
        program = _program(attempt)
        client = program.client(self._overseer.clients, attempt.supervisor)
        if client and (client.local or port in program.registry_ports(self._policy.root)):
            return True
        names = (LOCALHOST, str(address), *await self._names_of(attempt, address, []))
        # With no listener here, the port may still be forwarded, as under WSL. That takes a grant.
        if not waiting and not any(grant.covers(names, port) for grant in self._overseer.grants()):
            return False
        return await self._overseer.allows(_connection(program, names, port))

    async def _names_of(self, attempt: Attempt, address: Address, granted: list[str]) -> list[str]:
        if address not in self._names:
            self._names[address] = asyncio.ensure_future(host_names.names_of(address, attempt.looked_up, granted))
        return await self._names[address]

    async def _may_use_socket(self, attempt: Attempt) -> bool:
        raw, named = attempt.address[2:], named_sockets()
        if raw.startswith(b"\0"):
            path = os.fsdecode(raw.replace(b"\0", b"@"))
            waiting = {inode for inode, name in named.items() if name == path}
            if not waiting:
                return True  # and fails
        else:
            given = os.fsdecode(raw.partition(b"\0")[0]).replace("/proc/self/", f"/proc/{attempt.pid}/")
            path = os.path.realpath(os.path.join(f"/proc/{attempt.pid}/cwd", given))
            if _HARMLESS(path) or not os.path.exists(f"/proc/{attempt.pid}/root{path}"):
                return True
            # A name is listed as it was bound: perhaps relative, or by way of a link.
            same = {inode: name for inode, name in named.items() if os.path.basename(name) == os.path.basename(path)}
            waiting = {i for i, name in same.items() if name[0] == "/" and os.path.realpath(name) == path} or {*same}
        if any(self._are_own({inode}, attempt) for inode in waiting):
            return True
        program = _program(attempt)
        client = program.client(self._overseer.clients, attempt.supervisor)
        keys = path == os.path.realpath(program.process.environ().get("SSH_AUTH_SOCK", "/")) or bool(_SIGNS(path))
        desktop = bool(_DESKTOP(path))  # a keyring is among those
        if (client and (client.local or keys or desktop)) or (keys and program.signs_for_git(attempt.supervisor)):
            return True
        connection = Connection(program.shown, Destination(path), (path,))
        allowed = await self._overseer.allows(connection, in_passing=desktop)
        if allowed and self._policy.record and _WRITES_FOR_OTHERS(path):
            self._policy.record.discard()  # a container may write in the project, unseen
        return allowed

    def _are_own(self, inodes: set[int], attempt: Attempt) -> bool:
        """Whether the command or a job of the session holds all these sockets."""
        if not inodes <= self._own:
            self._own |= sockets_of([attempt.pid])
        if not inodes <= self._own:
            self._own |= sockets_of(descendants({attempt.supervisor, *self._job_supervisors()}))
        return inodes <= self._own


def _program(attempt: Attempt) -> "Program":
    import psutil

    from unstep.safety.sandbox.linux.clients import Program

    return Program(psutil.Process(attempt.pid))


def _connection(program: "Program", names: tuple[str, ...], port: int) -> Connection:
    remark = "your proxy, which leads anywhere" if port in program.proxy_ports() else ""
    return Connection(program.shown, Destination(names[0], port), names, remark)


def _is_plain_name(host: str) -> bool:
    return host != LOCALHOST and not re.search(r"^[\d.]+$|[*/:]", host)
