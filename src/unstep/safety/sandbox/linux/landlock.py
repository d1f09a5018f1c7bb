"""The Landlock backend, helped by a mount namespace and by seccomp where the machine allows them."""

# ruff: noqa: E402  (the type checker must see the platform before the imports that depend on it)

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace

assert sys.platform == "linux"

from unstep.core.launch import Launch
from unstep.safety.sandbox.base import Unavailable
from unstep.safety.sandbox.layout import Layout, inside, layout_for, pinned
from unstep.safety.sandbox.linux import kernel
from unstep.safety.sandbox.linux.host import LinuxSandbox, accelerators, confined_environment
from unstep.safety.sandbox.policy import Policy

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts")


class Landlock(LinuxSandbox):
    """Has each command give up its own rights."""

    name = "landlock"

    def __init__(self) -> None:
        self._abi = kernel.landlock_abi()
        if not self._abi:
            raise Unavailable("this kernel has no Landlock")
        super().__init__()
        self.stops_signals = self._abi >= kernel.SCOPE_ABI
        self._mounts = "mounts" in self._aids
        self.limits = self._weaknesses()
        self._devices = [*_DEVICES, *accelerators()]

    def _confined(self, policy: Policy, launch: Launch) -> Launch:
        if policy.unlimited:
            return self._watched(policy, launch, {})
        steps: list[Callable[[], None]] = []
        env = confined_environment(policy, launch.env, mounts=self._mounts)
        if self._mounts:
            layout = layout_for(policy, launch.env)
            steps.append(functools.partial(kernel.mount_layout, layout, pinned(layout)))
            writable = [path for path, allowed in layout.items() if allowed]
        else:
            # Closing off one uncovered file would forbid new files in every folder above it, the project's too.
            layout = layout_for(policy, launch.env, fine=False)
            env |= _usable_temporary_folder(layout, env.get("TMPDIR", "/tmp"))
            writable = list(_grants(layout))
        if not policy.approved:
            steps.append(kernel.drop_capabilities)
        if not (policy.approved and self._mounts):
            limits = {"signals": not (policy.approved or policy.signals_jobs), "connections": self._is_cut_off(policy)}
            steps.append(functools.partial(kernel.restrict, self._abi, [*writable, *self._devices], **limits))
        launch = self._watched(policy, launch, layout)
        return replace(launch, env=env, prepare=(*launch.prepare, *steps))

    def _weaknesses(self) -> str:
        weak = []
        if not self._mounts:
            weak.append("does not stop chmod, or changes to project files that undo does not cover")
            if self._abi < kernel.TRUNCATE_ABI:
                weak.append("does not stop a file from being emptied")
        if self._abi < kernel.REFER_ABI:
            weak.append("forbids moving files between folders")
        if not self.listens:
            stops_tcp = self._abi >= kernel.TCP_ABI
            weak.append("stops a test from reaching its own server" if stops_tcp else "does not stop the network")
        return f"The sandbox is Landlock, which here {', and '.join(weak)}; bubblewrap does better." if weak else ""


def _grants(layout: Layout) -> Iterator[str]:
    """Landlock only adds rights. So a writable folder that holds a read-only one is granted entry by entry."""
    closed = [path for path, writable in layout.items() if not writable]

    def around(folder: str) -> Iterator[str]:
        if not any(inside(path, folder) for path in closed):
            yield folder
        elif folder not in closed:
            with contextlib.suppress(OSError):
                for name in os.listdir(folder):
                    yield from around(os.path.join(folder, name))

    for path, writable in layout.items():
        if writable:
            yield from around(path)


def _usable_temporary_folder(layout: Layout, usual: str) -> dict[str, str]:
    """A folder that is granted entry by entry takes no new entries, so TMPDIR then has to be one of its entries."""
    usual = os.path.realpath(usual)
    if not any(inside(path, usual) for path, writable in layout.items() if not writable):
        return {}
    folder = os.path.join(usual, f"unstep-{os.geteuid()}")
    with contextlib.suppress(OSError):
        os.makedirs(folder, mode=0o700, exist_ok=True)
        if os.lstat(folder).st_uid == os.geteuid():
            return {"TMPDIR": folder}
    return {}
