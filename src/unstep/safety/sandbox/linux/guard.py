"""Rules on each connection of an offline step that shares the host's network, by seccomp's user notification.

Landlock's own network rules know ports but not addresses, so they cannot tell a test's own server from any other.
"""

import errno
import os
import pickle
import socket
import sys
import threading
import time
from ipaddress import IPv4Address, IPv6Address, ip_address

from unstep.safety.sandbox.job_processes import JobProcesses
from unstep.safety.sandbox.linux import listener
from unstep.safety.sandbox.linux.host import is_harmless_socket
from unstep.safety.sandbox.linux.sockets import TCP, UDP, listeners, named_sockets, sockets_of, unmapped
from unstep.system.processes import descendants

assert sys.platform == "linux"

TRUSTED_SECONDS = 1.0  # a test may connect to its own server thousands of times
ALLOWED = 0


class Guard:
    """Answers the kernel's question about each connection."""

    def __init__(self, job_processes: JobProcesses) -> None:
        self._job_processes = job_processes
        self._ours, self._theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._trusted_until: dict[int, float] = {}  # by port
        self._thread = threading.Thread(target=self._serve, name="connection guard", daemon=True)
        self._thread.start()

    @property
    def channel(self) -> int:
        """Where listeners send their attempts."""
        return self._theirs.fileno()

    def close(self) -> None:
        self._theirs.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._theirs.close()
        self._ours.close()

    def _serve(self) -> None:
        while (received := socket.recv_fds(self._ours, 4096, 1, socket.MSG_CMSG_CLOEXEC))[0]:
            attempt, (notifications,) = pickle.loads(received[0]), received[1]
            try:
                refusal = self._verdict(attempt.address, attempt.pid, attempt.supervisor)
            except Exception:  # an unanswered call would hang the step
                refusal = errno.EPERM
            listener.answer(notifications, attempt.call, refusal)
            os.close(notifications)

    def _verdict(self, address: bytes, pid: int, supervisor: int) -> int:
        """The error that the call gets, or ALLOWED. The errors are those of an empty network."""
        family = int.from_bytes(address[:2], sys.byteorder)
        if family == socket.AF_UNIX:
            return ALLOWED if self._may_use_socket(address[2:], pid, supervisor) else errno.ECONNREFUSED
        if family in (socket.AF_INET, socket.AF_INET6):
            if not is_this_machine(unmapped(ip_address(address[4:8] if family == socket.AF_INET else address[8:24]))):
                return errno.ENETUNREACH
            return ALLOWED if self._may_use_port(int.from_bytes(address[2:4]), supervisor) else errno.ECONNREFUSED
        return ALLOWED if family in (socket.AF_UNSPEC, socket.AF_NETLINK) else errno.ENETUNREACH

    def _may_use_port(self, port: int, supervisor: int) -> bool:
        now = time.monotonic()
        if self._trusted_until.get(port, 0) > now:
            return True
        waiting = {each.inode for each in listeners(TCP) + listeners(UDP) if each.port == port}
        if waiting:
            if not waiting <= self._own_sockets(supervisor):
                return False
            self._trusted_until[port] = now + TRUSTED_SECONDS
        return True

    def _may_use_socket(self, raw: bytes, pid: int, supervisor: int) -> bool:
        if raw.startswith(b"\0"):
            name = os.fsdecode(raw.replace(b"\0", b"@"))
            return name in self._own_names(supervisor)
        folder = os.readlink(f"/proc/{pid}/cwd")
        path = os.path.realpath(os.path.join(folder, os.fsdecode(raw.partition(b"\0")[0])))
        if not os.path.exists(path) or is_harmless_socket(path):
            return True
        # A relative name is listed as it was given, without the folder that it was relative to.
        return any(
            os.path.realpath(name) == path if name.startswith("/") else os.path.basename(name) == os.path.basename(path)
            for name in self._own_names(supervisor)
        )

    def _own_names(self, supervisor: int) -> list[str]:
        own = self._own_sockets(supervisor)
        return [name for inode, name in named_sockets().items() if inode in own]

    def _own_sockets(self, supervisor: int) -> set[int]:
        return sockets_of(descendants({supervisor, *self._job_processes.supervisors()}))


def is_this_machine(address: IPv4Address | IPv6Address) -> bool:
    if address.is_loopback or address.is_unspecified:
        return True
    import psutil

    interfaces = psutil.net_if_addrs().values()
    return any(own.address.partition("%")[0] == str(address) for interface in interfaces for own in interface)
