"""Hears of a command's writes and connections before they happen. Imports only the standard library.

It runs in the command's supervisor, so a write never waits for the agent, which may be busy or suspended. If it dies,
the kernel fails every call that it would have heard of, so none goes unseen.
"""

import ctypes
import errno
import fcntl
import os
import pickle
import re
import select
import socket
import stat
import struct
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import cache
from typing import NamedTuple

from unstep.safety.sandbox.linux import kernel, seccomp, writes
from unstep.safety.sandbox.linux.lookups import LONGEST_QUERY, Lookups
from unstep.system.write_record import WriteRecord

assert sys.platform == "linux"

_RECEIVE, _SEND, _IS_PENDING, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40082104
_CONTINUE = _WAKE_ON_THIS_CORE = 1
_NOTIFICATION, _RESPONSE = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
_NAMES = {number: name for name, number in seccomp.NUMBERS.items()}
_CONNECTING = ("connect", "sendto", "sendmsg", "sendmmsg")
_LONGEST_ADDRESS = 128
_PAGE = 4096
_read_memory = ctypes.CDLL(None).process_vm_readv
_read_memory.argtypes = (ctypes.c_int, *(ctypes.c_char_p, ctypes.c_ulong) * 2, ctypes.c_ulong)
_NAME_CACHE = b"/var/run/nscd/socket\0"  # nearly every program tries it, so it is not worth asking the agent
_MOST_TOLD = 20
# Programs write these in passing, and carry on if they cannot.
_is_minor = re.compile(
    rb"^/(?:dev|proc|sys)/|/__pycache__(?:/|$)|/index\.lock$|[._]hist(?:ory)?$|/fontconfig(?:/|$)"
    rb"|/_tmp_\d+_\w+$|/\.global-cache-journal$|/chromium/extensions$|/\.pki(?:/|$)"  # pnpm, cargo and Chromium
).search


class Attempt(NamedTuple):
    """A connection that waits for the agent's verdict. The descriptor to answer on travels with it."""

    call: int
    pid: int
    supervisor: int
    descriptor: int  # of its socket, in that process
    address: bytes  # a struct sockaddr; empty if it could not be read
    sends: bool  # it is a message, and not a `connect`
    looked_up: tuple[str, ...]


class Trespass(NamedTuple):
    """A write that the sandbox stops, or one in a folder that the user granted."""

    path: str
    granted: bool


def answer(notifications: int, call: int, refusal: int = 0) -> None:
    """Let a call go on, or fail it with that error."""
    with suppress(OSError):  # the caller has gone
        fcntl.ioctl(notifications, _SEND, _RESPONSE.pack(call, 0, -refusal, 0 if refusal else _CONTINUE))


def is_pending(notifications: int, call: int) -> bool:
    with suppress(OSError):
        fcntl.ioctl(notifications, _IS_PENDING, struct.pack("Q", call))
        return True
    return False


@cache
def filter_code(*, starts: bool, connections: bool) -> bytes:
    return seccomp.program([*["execve"] * starts, *writes.CALLS, *(_CONNECTING if connections else ())])


class Listener(NamedTuple):
    """The `Monitor` of one command."""

    code: bytes  # from `filter_code`
    record: WriteRecord | None = None
    roots: Sequence[str] = ()  # where writes matter
    layout: Sequence[tuple[str, bool]] = ()  # where it can write, the deepest place first; none if that is anywhere
    granted: Sequence[str] = ()  # the writable folders that undo does not cover
    guarded: bool = False  # the agent rules on its connections
    launchers: int = 0  # programs of ours that run first, and whose calls are not the command's
    confined: bool = True  # if not, it may use sudo, so only an administrator can filter it
    job: bool = False

    def install(self, supervisor: int) -> None:
        try:
            if self.confined:
                kernel.forgo_privileges()
            notifications = seccomp.install(self.code)
        except OSError:
            if self.guarded:
                raise
            self.give_up_record()
        else:
            rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", notifications)
            with socket.socket(fileno=supervisor) as channel:
                channel.sendmsg([b"."], [rights], seccomp.HAND_OVER_FLAGS)

    def give_up_record(self) -> None:
        if self.record:
            self.record.discard()

    def serve(self, notifications: int, channel: int) -> None:
        with ExitStack() as stack:
            stack.callback(os.close, notifications)
            _Server(self, notifications, stack.enter_context(socket.socket(fileno=channel)), stack).run()


class _Server:
    def __init__(self, listener: Listener, notifications: int, agent: socket.socket, stack: ExitStack) -> None:
        self._listener, self._notifications, self._agent = listener, notifications, agent
        self._lookups = Lookups()
        self._layout = [(os.fsencode(place).rstrip(b"/") + b"/", writable) for place, writable in listener.layout]
        self._granted = tuple(os.fsencode(folder) + b"/" for folder in listener.granted)
        self._told: set[bytes] = set()
        self._buffer = ctypes.create_string_buffer(2 * _PAGE)
        self._here = struct.pack("PN", ctypes.addressof(self._buffer), len(self._buffer))
        self._starts_left = listener.launchers and listener.launchers + 1
        self._notes: writes.WriteNotes | None = None
        try:
            if listener.record:
                notes = writes.WriteNotes(listener.record, listener.roots, job=listener.job)
                self._notes = stack.enter_context(closing(notes))
        except (OSError, writes.Unreadable):
            listener.give_up_record()
        with suppress(OSError):  # since Linux 6.6; it halves the cost of a call
            fcntl.ioctl(notifications, _SET_FLAGS, _WAKE_ON_THIS_CORE)

    def run(self) -> None:
        hang_up = select.poll()
        hang_up.register(self._notifications, select.POLLHUP)
        while True:
            notification = bytearray(_NOTIFICATION.size)
            try:
                fcntl.ioctl(self._notifications, _RECEIVE, notification)
            except (FileNotFoundError, InterruptedError):  # a signal took the call back, or no process is left
                if hang_up.poll(0):
                    return
                continue
            call, pid, _, number, architecture, _, *arguments = _NOTIFICATION.unpack(notification)
            name = _NAMES.get(number, "") if architecture == seccomp.ARCHITECTURE else ""
            if self._starts_left or name == "execve":
                self._starts_left = max(0, self._starts_left - (name == "execve"))
            elif name in _CONNECTING:
                self._refer(name, call, pid, arguments)
                continue
            else:
                self._note(name, call, pid, arguments)
            answer(self._notifications, call)

    def _note(self, name: str, call: int, pid: int, arguments: Sequence[int]) -> None:
        try:
            found = writes.targets(name, pid, arguments, self._read)
            for target in found if self._notes else ():
                self._notes.add(target)  # type: ignore[union-attr]
        except Exception:  # whatever went wrong, the call goes on and the record goes
            if self._notes and is_pending(self._notifications, call):
                self._notes = None
                self._listener.give_up_record()
            return
        for _, path, info in found if self._layout else ():
            is_link = info is not None and stat.S_ISLNK(info.st_mode) and len(found) > 1  # written through
            if not is_link and (info or _creates(name, arguments)):
                self._check(path)

    def _check(self, path: bytes) -> None:
        inner = path + b"/"
        if not next(writable for place, writable in self._layout if inner.startswith(place)):
            if len(self._told) < _MOST_TOLD and not _is_minor(path):
                self._tell(path, granted=False)
        elif inner.startswith(self._granted):
            self._tell(next(folder[:-1] for folder in self._granted if inner.startswith(folder)), granted=True)

    def _tell(self, path: bytes, *, granted: bool) -> None:
        if not any(path == told or path.startswith(told + b"/") for told in self._told):
            self._told.add(path)
            with suppress(OSError):
                self._agent.send(pickle.dumps(Trespass(os.fsdecode(path), granted)), socket.MSG_DONTWAIT)

    def _refer(self, name: str, call: int, pid: int, arguments: Sequence[int]) -> None:
        descriptor = arguments[0] & 0xFFFFFFFF
        try:
            address = self._destination(name, pid, descriptor, arguments)
        except (OSError, struct.error):  # the process keeps its memory to itself
            address = b"" if name == "connect" else None
        if address is None or (address[2:].startswith(_NAME_CACHE) and name == "connect"):
            answer(self._notifications, call)
            return
        attempt = Attempt(call, pid, os.getpid(), descriptor, address, name != "connect", self._lookups.names)
        try:
            socket.send_fds(self._agent, [pickle.dumps(attempt)], [self._notifications])
        except OSError:
            answer(self._notifications, call, errno.EPERM)

    def _destination(self, name: str, pid: int, descriptor: int, arguments: Sequence[int]) -> bytes | None:
        """None for a message on a socket that is connected already."""
        pointer, length = arguments[4:6] if name == "sendto" else arguments[1:3]
        vector = 0
        if name.endswith("msg"):  # of a struct msghdr; of several messages, the first counts
            pointer, length, vector = struct.unpack("PIP", self._read(pid, pointer, 24))
        address = self._read(pid, pointer, min(length & 0xFFFFFFFF, _LONGEST_ADDRESS)) if pointer else b""
        if name == "connect":
            self._lookups.connect(pid, descriptor, address)
        elif self._lookups.is_query(pid, descriptor, address):
            data, size = struct.unpack("PN", self._read(pid, vector, 16)) if vector else arguments[1:3]
            self._lookups.read(self._read(pid, data, min(size, LONGEST_QUERY)))
        return address or None

    def _read(self, pid: int, address: int, most: int) -> bytes:
        """In two pieces, since what is wanted may end with its page, and the next one may not be there."""
        first = min(most, _PAGE - address % _PAGE)
        there = struct.pack("PNPN", address, first, address + first, most - first)
        if (size := _read_memory(pid, self._here, 1, there, 2, 0)) < 0:
            raise OSError("its memory cannot be read")
        return ctypes.string_at(self._buffer, size)


def _creates(call: str, arguments: Sequence[int]) -> bool:
    """If not, a call on a path that does not exist fails anywhere."""
    if call in ("open", "openat"):
        return bool(arguments[1 + (call == "openat")] & os.O_CREAT)
    return call.startswith(("creat", "mk", "symlink", "link", "rename", "openat2"))
