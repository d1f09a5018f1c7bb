"""Which processes belong to this session's jobs. A job's supervisor is the ancestor of all of them."""

import contextlib
import functools
import os
import socket
import struct
import sys
import threading
from dataclasses import replace

from unstep.core.launch import Launch
from unstep.safety.sandbox.announce import announce_supervisor


class JobProcesses:
    """The supervisors of the session's jobs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._channel: tuple[socket.socket, socket.socket] | None = None
        self._supervisors: set[int] = set()

    def follow(self, launch: Launch) -> Launch:
        """Have a job report its supervisor as it starts."""
        if not launch.background or sys.platform == "win32":  # which has no supervisors
            return launch
        with self._lock:
            if self._channel is None:
                self._channel = socket.socketpair()
                self._channel[0].setblocking(False)
            end = self._channel[1].fileno()
        announce = functools.partial(announce_supervisor, end)
        return replace(launch, pass_fds=(*launch.pass_fds, end), prepare=(*launch.prepare, announce))

    def supervisors(self) -> frozenset[int]:
        """Those of the jobs that still run."""
        with self._lock:
            if self._channel:
                with contextlib.suppress(BlockingIOError):
                    self._supervisors.update(pid for (pid,) in struct.iter_unpack("i", self._channel[0].recv(4096)))
            self._supervisors = set(filter(_exists, self._supervisors))
            return frozenset(self._supervisors)

    def close(self) -> None:
        with self._lock:
            for end in self._channel or ():
                end.close()
            self._channel = None


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
