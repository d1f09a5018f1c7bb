"""The bubblewrap backend: read-only mounts."""

# ruff: noqa: E402  (the type checker must see the platform before the imports that depend on it)

import functools
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

assert sys.platform == "linux"

from unstep.core.launch import Launch
from unstep.safety.sandbox.base import Unavailable
from unstep.safety.sandbox.layout import Layout, inside, layout_for, pinned
from unstep.safety.sandbox.linux import kernel
from unstep.safety.sandbox.linux.host import LinuxSandbox, accelerators, confined_environment, trial
from unstep.safety.sandbox.linux.namespaces import Namespaces
from unstep.safety.sandbox.policy import Policy

_NO_LISTENER = (
    "Seccomp's listener does not work here, so a command has all of the network or only its unix sockets, "
    "and is credited with all that changes while it runs."
)


class Bubblewrap(LinuxSandbox):
    """Runs each command through `bwrap`, or in the namespaces that it made for an earlier one."""

    name = "bubblewrap"
    mounts_stage = stops_signals = True

    def __init__(self) -> None:
        self._program = [_find_program(), *([] if kernel.is_administrator() else ["--unshare-user"])]
        self._namespaces = Namespaces(own_users="--unshare-user" in self._program)
        self._abi = kernel.landlock_abi()
        self._probe()
        super().__init__()
        self.limits = "" if self.listens else _NO_LISTENER

    def _confined(self, policy: Policy, launch: Launch) -> Launch:
        if policy.unlimited:
            return self._watched(policy, launch, {})
        layout = layout_for(policy, launch.env)
        options = ["--dev-bind" if policy.approved else "--bind" if layout["/"] else "--ro-bind", "/", "/"]
        # A job's port must be reachable, and so must it be from the steps beside it.
        if self._is_cut_off(policy) and not (launch.background or self._job_processes.supervisors()):
            options.append("--unshare-net")
        options += [] if policy.approved else self._isolation(signals=policy.signals_jobs)
        program = (*self._program, *options, *_mounts(policy, layout))
        can_join = (
            "mounts" in self._aids and not policy.approved and {"--unshare-net", "--unshare-pid"}.isdisjoint(options)
        )
        joined = self._namespaces.of(program) if can_join else ()
        launch = self._watched(policy, launch, layout, launchers=0 if joined else 1)
        steps = list(launch.prepare)
        if joined:
            steps.append(functools.partial(kernel.join_namespaces, joined))
        if self._abi >= kernel.SCOPE_ABI and not (policy.approved or policy.signals_jobs):
            steps.append(functools.partial(kernel.restrict, self._abi, None, signals=True))
        env = confined_environment(policy, launch.env, mounts=True)
        launch = replace(launch, env=env, prepare=tuple(steps), pass_fds=(*launch.pass_fds, *joined))
        if joined:
            return launch
        return replace(launch, argv=(*program, "--chdir", str(launch.cwd), "--", *launch.argv), cwd=Path("/"))

    def close(self) -> None:
        self._namespaces.close()
        super().close()

    def _isolation(self, *, signals: bool = False) -> list[str]:
        # Where Landlock can stop signals, other processes stay visible, so `ps` and pid files tell the truth.
        options = [] if self._abi >= kernel.SCOPE_ABI or signals else ["--unshare-pid"]
        options += ["--unshare-ipc", "--dev", "/dev", "--proc", "/proc"]
        for device in accelerators():
            options += ["--dev-bind-try", device, device]
        if os.geteuid() == 0:
            options += ["--cap-drop", "ALL"]
            for capability in kernel.KEPT_CAPABILITIES:
                options += ["--cap-add", capability]
        return options

    def _probe(self) -> None:
        tried = trial([*self._program, "--ro-bind", "/", "/", *self._isolation(), "--", self._program[0], "--version"])
        if tried.returncode:
            said = tried.stderr.strip().partition("\n")[0].removeprefix("bwrap: ")
            raise Unavailable(f"bubblewrap does not work here: {said.rstrip('.')}")


def _find_program() -> str:
    # The system's comes first, since a confined step can write to folders on PATH, such as a virtual environment's.
    folders = ["/usr/bin", "/usr/local/bin", *filter(os.path.isabs, os.get_exec_path())]
    program = shutil.which("bwrap", path=os.pathsep.join(folders))
    if program is None:
        raise Unavailable("bubblewrap is not installed")
    if os.geteuid() != 0 and os.stat(program).st_mode & stat.S_ISUID:
        raise Unavailable("a setuid bubblewrap cannot be watched by a seccomp filter")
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
