"""Keeps the namespaces that bubblewrap has built, so that the next command with the same mounts only joins them."""

import fcntl
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress

assert sys.platform == "linux"

_OWNING_USER_NAMESPACE = 0xB701
_KEPT = 4


class Namespaces:
    """Descriptors hold them, so no process has to."""

    def __init__(self, *, own_users: bool) -> None:
        self._own_users = own_users
        self._kept: dict[object, tuple[tuple[int, ...], ExitStack]] = {}

    def of(self, bubblewrap: Sequence[str]) -> tuple[int, ...]:
        """In the order in which to join them. Empty if they cannot be had."""
        # A mount stays with its folder, so one that has been replaced, or mounted over, calls for new ones.
        folders = (_identity(word) for word in dict.fromkeys(bubblewrap) if word.startswith("/"))
        with open("/proc/self/mountinfo", "rb", buffering=0) as mounts:
            key = (*bubblewrap, *folders, mounts.readall())
        self._kept[key] = self._kept.pop(key) if key in self._kept else self._build(bubblewrap)
        if len(self._kept) > _KEPT:
            self._kept.pop(next(iter(self._kept)))[1].close()
        return self._kept[key][0]

    def _build(self, bubblewrap: Sequence[str]) -> tuple[tuple[int, ...], ExitStack]:
        def held(descriptor: int) -> int:
            stack.callback(os.close, descriptor)
            return descriptor

        stack, argv = ExitStack(), [*bubblewrap, "--", "/bin/sh", "-c", "echo $$; read end"]
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        with (
            suppress(OSError, ValueError),
            subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=quiet, cwd="/", env={}) as inside,
        ):
            assert inside.stdout
            pid = int(inside.stdout.readline())
            mounts, ipc, users = (
                held(os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY)) for name in ("mnt", "ipc", "user")
            )
            if not self._own_users:
                return (mounts, ipc), stack
            # To make /dev, bubblewrap is root in one user namespace, and then the user again in a second.
            owner = held(fcntl.ioctl(mounts, _OWNING_USER_NAMESPACE))
            return (owner, mounts, ipc, *[users] * (not os.path.sameopenfile(owner, users))), stack
        return (), stack

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1][1].close()


def _identity(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        info = os.stat(path)
        return info.st_dev, info.st_ino
    return None
