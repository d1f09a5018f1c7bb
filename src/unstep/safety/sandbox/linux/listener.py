"""Hears of a command's writes and connections before they happen. Imports only the standard library.

It runs in the command's supervisor, so a write never waits for the agent, which may be busy or suspended. If it dies,
the kernel fails every call that it would have heard of, so none goes unseen.
"""

import ctypes
import errno
import fcntl
import os
import pickle
import select
import socket
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from unstep.safety.sandbox.linux import kernel, seccomp, writes
from unstep.system.write_record import WriteRecord

assert sys.platform == "linux"

_RECEIVE, _SEND, _IS_PENDING, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40082104
_CONTINUE = _WAKE_ON_THIS_CORE = 1
_NOTIFICATION, _RESPONSE = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
_NAMES = {number: name for name, number in seccomp.NUMBERS.items()}
_CONNECTING = ("connect", "sendto", "sendmsg", "sendmmsg")
_LONGEST_ADDRESS = 128
_PAGE = 4096


class Attempt(NamedTuple):
    """A connection that waits for the agent's verdict. The descriptor to answer on travels with it."""

    call: int
    pid: int
    supervisor: int
    command: int  # the number that the agent gave the listener
    address: bytes  # a struct sockaddr


def answer(notifications: int, call: int, refusal: int = 0) -> None:
    """Let a call go on, or fail it with that error."""
    with suppress(OSError):  # the caller has gone
        fcntl.ioctl(notifications, _SEND, _RESPONSE.pack(call, 0, -refusal, 0 if refusal else _CONTINUE))


def is_pending(notifications: int, call: int) -> bool:
    with suppress(OSError):
        fcntl.ioctl(notifications, _IS_PENDING, struct.pack("Q", call))
        return True
    return False


class Listener(NamedTuple):
    """The `Monitor` of one command."""

    record: WriteRecord | None = None
    roots: Sequence[str] = ()  # where writes matter
    descriptors: tuple[int, ...] = ()  # the agent's channel, if it rules on connections
    command: int = 0
    launchers: int = 0  # programs of ours that run first, and whose calls are not the command's
    confined: bool = True  # if not, it may use sudo, so only an administrator can filter it
    job: bool = False

    def install(self, supervisor: int) -> None:
        calls = ["execve"] * bool(self.launchers)
        calls += [*(writes.CALLS if self.record else ()), *(_CONNECTING if self.descriptors else ())]
        try:
            if self.confined:
                kernel.forgo_privileges()
            notifications = seccomp.install(seccomp.program(calls))
        except OSError:
            if self.descriptors:
                raise
            self.give_up_record()
        else:
            rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", notifications)
            with socket.socket(fileno=supervisor) as channel:
                channel.sendmsg([b"."], [rights], seccomp.HAND_OVER_FLAGS)

    def give_up_record(self) -> None:
        if self.record:
            self.record.discard()

    def serve(self, notifications: int, descriptors: Sequence[int]) -> None:
        try:
            _Server(self, notifications, descriptors).run()
        finally:
            os.close(notifications)


class _Server:
    def __init__(self, listener: Listener, notifications: int, descriptors: Sequence[int]) -> None:
        self._listener, self._notifications = listener, notifications
        self._agent = socket.socket(fileno=descriptors[0]) if descriptors else None
        self._buffer = ctypes.create_string_buffer(2 * _PAGE)
        self._starts_left = listener.launchers and listener.launchers + 1
        self._notes: writes.WriteNotes | None = None
        try:
            self._notes = listener.record and writes.WriteNotes(
                listener.record, listener.roots, self._read, job=listener.job
            )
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
            elif self._notes:
                self._note(self._notes, name, call, pid, arguments)
            answer(self._notifications, call)

    def _note(self, notes: writes.WriteNotes, name: str, call: int, pid: int, arguments: Sequence[int]) -> None:
        try:
            notes.note(name, pid, arguments)
        except Exception:  # whatever went wrong, the call goes on and the record goes
            if is_pending(self._notifications, call):
                self._notes = None
                self._listener.give_up_record()

    def _refer(self, name: str, call: int, pid: int, arguments: Sequence[int]) -> None:
        assert self._agent is not None
        try:
            pointer, length = arguments[4:6] if name == "sendto" else arguments[1:3]
            if name.endswith("msg"):  # struct msghdr starts with the address; of several messages, the first counts
                pointer, length = struct.unpack("PI", self._read(pid, pointer, 12))
            if not pointer:
                answer(self._notifications, call)
                return
            address = self._read(pid, pointer, min(length & 0xFFFFFFFF, _LONGEST_ADDRESS))
            attempt = Attempt(call, pid, os.getpid(), self._listener.command, address)
            socket.send_fds(self._agent, [pickle.dumps(attempt)], [self._notifications])
        except (OSError, struct.error):
            answer(self._notifications, call, errno.EPERM)

    def _read(self, pid: int, address: int, most: int) -> bytes:
        """In two pieces, since what is wanted may end with its page, and the next one may not be there."""
        first = min(most, _PAGE - address % _PAGE)
        here = struct.pack("PN", ctypes.addressof(self._buffer), most)
        there = struct.pack("PNPN", address, first, address + first, most - first)
        return self._buffer[: kernel.call("process_vm_readv", pid, here, 1, there, 2, 0)]  # type: ignore[return-value]
