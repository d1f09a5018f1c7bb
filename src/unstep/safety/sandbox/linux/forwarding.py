"""Makes a job's TCP ports answer on both loopbacks, the host's and the session's private one.

An offline job listens in the private network, where a browser or a step that downloads would not find it. A job with
the network listens on the host, where an offline step would not. No other port crosses in either direction.
"""

# ruff: noqa: E402  (the type checker must see the platform before the imports that depend on it)

import contextlib
import errno
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

assert sys.platform == "linux"

from unstep.safety.sandbox.base import Warn
from unstep.safety.sandbox.job_processes import JobProcesses
from unstep.safety.sandbox.linux.network import PrivateNetwork
from unstep.safety.sandbox.linux.sockets import JobSockets, ListeningSocket, OpenSocket, listeners

# The kernel announces no new listener, so they are looked for: often while a job is young, and before every step.
YOUNG_SECONDS, YOUNG_INTERVAL, INTERVAL = 10.0, 0.1, 0.5


class SocketAddress(NamedTuple):
    """Where a socket listens."""

    private: bool  # the side that the job listens on
    host: str
    port: int

    @property
    def family(self) -> socket.AddressFamily:
        return socket.AF_INET6 if ":" in self.host else socket.AF_INET


class Forwarding:
    """Passes connections from one loopback to the other."""

    def __init__(self, network: PrivateNetwork, job_processes: JobProcesses, report: Warn) -> None:
        self._network = network
        self._sockets = JobSockets(job_processes)
        self._report = report
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._watcher: threading.Thread | None = None
        self._young_until = 0.0
        self._doors: dict[SocketAddress, socket.socket | None] = {}

    def expect_job(self) -> None:
        with self._lock:
            self._young_until = time.monotonic() + YOUNG_SECONDS
            if self._watcher is None:
                self._watcher = threading.Thread(target=self._watch, name="job ports", daemon=True)
                self._watcher.start()

    def update(self) -> frozenset[int]:
        """Open and close doors to match what the jobs listen on now. Returns those ports."""
        with self._lock:
            wanted = set() if self._closed.is_set() else self._endpoints()
            for endpoint in self._doors.keys() - wanted:
                if door := self._doors.pop(endpoint):
                    _shut(door, socket.SHUT_RDWR)  # wakes the thread that accepts, and frees the port at once
            for endpoint in sorted(wanted):
                if self._doors.get(endpoint) is None:
                    self._doors[endpoint] = self._open_door(endpoint)
            return frozenset(endpoint.port for endpoint in wanted)

    def close(self) -> None:
        self._closed.set()
        self.update()

    def _watch(self) -> None:
        while not self._closed.wait(YOUNG_INTERVAL if time.monotonic() < self._young_until else INTERVAL):
            with self._lock:
                running = self._sockets.any_job
                self.update()
                if not running and time.monotonic() > self._young_until:
                    self._watcher = None
                    return

    def _endpoints(self) -> set[SocketAddress]:
        if not self._sockets.any_job:
            return set()
        sides = {True: self._network.listeners(), False: listeners()}
        held = self._sockets.among(listener.inode for side in sides.values() for listener in side)
        return {
            SocketAddress(private, host, listener.port)
            for private, side in sides.items()
            for listener in side
            if listener.inode in held
            for host in _loopbacks(listener)
        }

    def _open_door(self, endpoint: SocketAddress) -> socket.socket | None:
        far: OpenSocket = self._network.open_socket if endpoint.private else socket.socket
        near: OpenSocket = socket.socket if endpoint.private else self._network.open_socket
        try:
            with contextlib.ExitStack() as on_failure:
                door = on_failure.enter_context(near(endpoint.family, socket.SOCK_STREAM, 0))
                door.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                door.bind((endpoint.host, endpoint.port))
                door.listen(socket.SOMAXCONN)
                on_failure.pop_all()
        except OSError as error:
            known = any(other.port == endpoint.port and not opened for other, opened in self._doors.items())
            if error.errno == errno.EADDRINUSE and endpoint.private and not known:
                self._report(
                    f"A job listens on port {endpoint.port}, which another program on this machine has too. "
                    "A browser will reach that program, not the job: give the job another port."
                )
            return None
        _in_thread(lambda: _admit(door, far, endpoint))
        return door


def _loopbacks(listener: ListeningSocket) -> list[str]:
    if listener.address.is_unspecified:
        return ["127.0.0.1", "::1"] if listener.address.version == 6 else ["127.0.0.1"]
    return [str(listener.address)] if listener.address.is_loopback else []


def _admit(door: socket.socket, far: OpenSocket, endpoint: SocketAddress) -> None:
    with door:
        while True:
            try:
                client = door.accept()[0]
            except OSError as error:
                if error.errno == errno.EINVAL:  # it was shut
                    return
                time.sleep(YOUNG_INTERVAL)  # out of descriptors, most likely
            else:
                threading.Thread(target=_relay, args=(client, far, endpoint), daemon=True).start()


def _relay(client: socket.socket, far: OpenSocket, endpoint: SocketAddress) -> None:
    with contextlib.suppress(OSError), client, far(endpoint.family, socket.SOCK_STREAM, 0) as server:
        server.connect((endpoint.host, endpoint.port))
        for side in (client, server):
            side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upstream = _in_thread(lambda: _copy(client, server))
        _copy(server, client)
        upstream.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    try:
        while chunk := source.recv(65536):
            target.sendall(chunk)
    except OSError:
        _shut(target, socket.SHUT_RDWR)
    else:
        _shut(target, socket.SHUT_WR)


def _shut(connection: socket.socket, how: int) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(how)


def _in_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
