"""A network namespace with nothing but a loopback, which all of a session's offline steps and jobs share."""

import fcntl
import functools
import os
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import replace

from unstep.core.errors import ToolError
from unstep.core.launch import Launch
from unstep.safety.sandbox.linux import kernel
from unstep.safety.sandbox.linux.host import kernel_program, trial
from unstep.safety.sandbox.linux.sockets import ListeningSocket, listeners

assert sys.platform == "linux"

NS_GET_USERNS = 0xB701
PATIENCE_SECONDS = 20


class PrivateNetwork:
    """A small process inside holds it, and makes sockets there for the agent. It ends when the agent does."""

    def __init__(self, bubblewrap: Sequence[str], *, own_users: bool) -> None:
        self._lock = threading.Lock()
        self._channel, theirs = socket.socketpair()
        self._channel.settimeout(PATIENCE_SECONDS)
        with theirs:
            self._holder = subprocess.Popen(
                [*bubblewrap, "--dev-bind", "/", "/", "--unshare-net", "--", *kernel_program("kernel.lend_network()")],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                start_new_session=True,
            )
        self._namespaces: tuple[int, ...] = ()
        try:
            pid, (network,) = self._receive()
        except (OSError, ValueError) as error:
            self.close()
            raise ToolError(
                "The sandbox could not make its private network, so the command was not run.",
                hint='Try again. If it persists, the user can set backend = "landlock" under [sandbox].',
            ) from error
        self._pid: int = struct.unpack("i", pid)[0]
        # Without privileges, a process may join the network only from the user namespace that owns it.
        self._namespaces = (fcntl.ioctl(network, NS_GET_USERNS), network) if own_users else (network,)

    @property
    def alive(self) -> bool:
        return self._holder.poll() is None

    def join(self, launch: Launch) -> Launch:
        enter = functools.partial(kernel.join_namespaces, self._namespaces)
        return replace(launch, pass_fds=(*launch.pass_fds, *self._namespaces), prepare=(*launch.prepare, enter))

    def can_be_joined(self) -> bool:
        program = kernel_program(f"kernel.join_namespaces({self._namespaces}); kernel.cover_sockets(['/'])")
        return trial(program, self._namespaces).returncode == 0

    def listeners(self) -> list[ListeningSocket]:
        return listeners(open_socket=self.open_socket, seen_by=self._pid) if self.alive else []

    def open_socket(self, family: int, kind: int, protocol: int) -> socket.socket:
        with self._lock:
            self._channel.send(bytes([family, kind, protocol]))
            _, made = self._receive()
        if not made:
            raise OSError("no such socket can be made in the private network")
        return socket.socket(fileno=made[0])

    def close(self) -> None:
        with self._lock:
            self._channel.close()
        for namespace in self._namespaces:
            os.close(namespace)
        self._namespaces = ()
        self._holder.kill()
        self._holder.wait()

    def _receive(self) -> tuple[bytes, list[int]]:
        message, descriptors, _, _ = socket.recv_fds(self._channel, 4, 1)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return message, descriptors
