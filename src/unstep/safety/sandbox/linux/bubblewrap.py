"""The bubblewrap backend: read-only mounts, and a private network."""

# ruff: noqa: E402  (the type checker must see the platform before the imports that depend on it)

import contextlib
import functools
import os
import shutil
import stat
import sys
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

assert sys.platform == "linux"

from unstep.core.errors import ToolError
from unstep.core.launch import Launch
from unstep.safety.sandbox.base import Sandbox, Unavailable, Warn
from unstep.safety.sandbox.job_processes import JobProcesses
from unstep.safety.sandbox.layout import Layout, inside, layout_for, pinned
from unstep.safety.sandbox.linux import kernel
from unstep.safety.sandbox.linux.forwarding import Forwarding
from unstep.safety.sandbox.linux.host import (
    accelerators,
    confined_environment,
    is_harmless_socket,
    kernel_setting,
    listener_for,
    trial,
)
from unstep.safety.sandbox.linux.network import PrivateNetwork
from unstep.safety.sandbox.linux.sockets import JobSockets, named_sockets
from unstep.safety.sandbox.policy import READ_ONLY, Policy

# A socket that was mounted into a container is missing from the kernel's list there.
_MOUNTED_SOCKETS = ("/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock")
_SOCKET_VARIABLES = ("SSH_AUTH_SOCK", "DOCKER_HOST", "CONTAINER_HOST")


class Bubblewrap(Sandbox):
    """Runs each command through `bwrap`."""

    name = "bubblewrap"
    enforces = True
    mounts_stage = True
    write_refusals = READ_ONLY

    def __init__(self, report: Warn) -> None:
        super().__init__()
        self._report = report
        self._own_users = not kernel.is_administrator()
        self._program = [_find_program(), *(["--unshare-user"] if self._own_users else [])]
        self._abi = kernel.landlock_abi()
        self._isolation = self._isolation_options()
        self._probe()
        self._job_processes = JobProcesses()
        self._job_sockets = JobSockets(self._job_processes)
        self._lock = threading.Lock()
        self._network: PrivateNetwork | None = None
        self._forwarding: Forwarding | None = None

    def own_ports(self) -> frozenset[int]:
        return self._forwarding.update() if self._forwarding else frozenset()

    def close(self) -> None:
        self._close_network()
        self._job_processes.close()

    def _confined(self, policy: Policy, launch: Launch) -> Launch:
        launch = self._connected(policy, self._job_processes.follow(launch))
        launch = replace(launch, monitor=listener_for(policy, launch, launchers=not policy.unlimited))
        if policy.unlimited:
            return launch
        layout = layout_for(policy, launch.env)
        options = ["--dev-bind" if policy.approved else "--bind" if layout["/"] else "--ro-bind", "/", "/"]
        steps = list(launch.prepare)
        if policy.offline:
            steps.append(functools.partial(kernel.cover_sockets, self._host_sockets(launch.env)))
        if not policy.approved:
            options += self._isolation
            if self._abi >= kernel.SCOPE_ABI:
                steps.append(functools.partial(kernel.restrict, self._abi, None, signals=True))
        argv = (*self._program, *options, *_mounts(policy, layout), "--chdir", str(launch.cwd), "--", *launch.argv)
        env = confined_environment(policy, launch.env, mounts=True)
        return replace(launch, argv=argv, env=env, cwd=Path("/"), prepare=tuple(steps))

    def _host_sockets(self, env: Mapping[str, str]) -> set[str]:
        """Neither a read-only mount nor a private network stops a connection to a unix socket that has a path."""
        listed = {inode: name for inode, name in named_sockets().items() if name.startswith("/")}
        names = {*listed.values(), *_MOUNTED_SOCKETS} - {listed[inode] for inode in self._job_sockets.among(listed)}
        names.update(env.get(variable, "").removeprefix("unix://") for variable in _SOCKET_VARIABLES)
        paths = {os.path.realpath(name) for name in names if name.startswith("/") and _is_open_socket(name)}
        return {path for path in paths if not is_harmless_socket(path)}

    def _connected(self, policy: Policy, launch: Launch) -> Launch:
        self.own_ports()  # so that the step finds every job, and none that has ended
        if not (policy.offline or launch.background):
            return launch
        with self._lock:
            if self._network is None or self._forwarding is None or not self._network.alive:
                self._close_network()
                self._network = PrivateNetwork(self._program, own_users=self._own_users)
                self._forwarding = Forwarding(self._network, self._job_processes, self._report)
            if launch.background:
                self._forwarding.expect_job()
            return self._network.join(launch) if policy.offline else launch

    def _close_network(self) -> None:
        for part in (self._forwarding, self._network):
            if part:
                part.close()
        self._network = self._forwarding = None

    def _isolation_options(self) -> list[str]:
        # Where Landlock can stop signals, other processes stay visible, so `ps` and pid files tell the truth.
        options = [] if self._abi >= kernel.SCOPE_ABI else ["--unshare-pid"]
        options += ["--unshare-ipc", "--dev", "/dev", "--proc", "/proc"]
        for device in accelerators():
            options += ["--dev-bind-try", device, device]
        if os.geteuid() == 0:
            options += ["--cap-drop", "ALL"]
            for capability in kernel.KEPT_CAPABILITIES:
                options += ["--cap-add", capability]
        return options

    def _probe(self) -> None:
        options = ["--ro-bind", "/", "/", *self._isolation, "--unshare-net"]
        tried = trial([*self._program, *options, "--", self._program[0], "--version"])
        if tried.returncode:
            said = tried.stderr.strip().partition("\n")[0].removeprefix("bwrap: ")
            raise Unavailable(f"bubblewrap does not work here: {said.rstrip('.')}")
        # AppArmor may grant namespaces to bubblewrap alone. Only then is this slower trial worth its time.
        if kernel_setting("apparmor_restrict_unprivileged_userns"):
            with contextlib.suppress(ToolError):
                network = PrivateNetwork(self._program, own_users=self._own_users)
                with contextlib.closing(network):
                    if network.can_be_joined():
                        return
            raise Unavailable("AppArmor keeps commands from sharing bubblewrap's network")


def _find_program() -> str:
    # The system's comes first, since a confined step can write to folders on PATH, such as a virtual environment's.
    folders = ["/usr/bin", "/usr/local/bin", *filter(os.path.isabs, os.get_exec_path())]
    program = shutil.which("bwrap", path=os.pathsep.join(folders))
    if program is None:
        raise Unavailable("bubblewrap is not installed")
    if os.geteuid() != 0 and os.stat(program).st_mode & stat.S_ISUID:
        raise Unavailable("a setuid bubblewrap cannot join the session's network")
    return program


def _mounts(policy: Policy, layout: Layout) -> Iterator[str]:
    def bind(source: str, target: str, writable: bool) -> tuple[str, str, str]:
        option = "--dev-bind-try" if inside(source, "/dev") else "--bind-try"
        return option if writable else "--ro-bind-try", source, target

    # A mount point cannot be renamed even once the mounts below hide it, and hidden, it is no border for other moves.
    for path in pinned(layout):
        yield from bind(path, path, True)
    for path, writable in layout.items():
        if path != "/":
            yield from bind(path, path, writable)
    if policy.stage:
        root, stage = os.path.realpath(policy.root), os.path.realpath(policy.stage)
        yield from ("--bind" if policy.write_project else "--ro-bind", stage, root)
        for path, writable in layout.items():
            if path != stage and inside(path, stage):
                yield from bind(path, root + path.removeprefix(stage), writable)


def _is_open_socket(path: str) -> bool:
    try:
        return os.access(path, os.W_OK) and stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False
