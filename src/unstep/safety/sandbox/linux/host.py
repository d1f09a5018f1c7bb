"""What the two Linux backends share."""

# ruff: noqa: E402  (the type checker must see the platform before the imports that depend on it)

import glob
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

assert sys.platform == "linux"

from unstep.core.launch import Launch
from unstep.safety.known_paths import home_folder
from unstep.safety.sandbox.base import Sandbox
from unstep.safety.sandbox.layout import Layout, project_folders
from unstep.safety.sandbox.linux.guard import Guard
from unstep.safety.sandbox.linux.listener import Listener, filter_code
from unstep.safety.sandbox.linux.sockets import listeners, sockets_of
from unstep.safety.sandbox.policy import Policy

PROBE_SECONDS = 10
# Processors that builds and tests compute on. Disks and other devices stay out of reach.
_ACCELERATORS = ("/dev/dri", "/dev/kfd", "/dev/dxg", "/dev/kvm", "/dev/accel", "/dev/nvidia*")


@cache
def accelerators() -> list[str]:
    return [device for pattern in _ACCELERATORS for device in glob.glob(pattern)]


def kernel_setting(name: str) -> int:
    """A number under /proc/sys/kernel, or 0 if this kernel lacks it."""
    try:
        return int(Path("/proc/sys/kernel", name).read_text())
    except OSError:
        return 0


def working_aids() -> set[str]:
    """Of "mounts" and "filter", those that work here. Containers and Ubuntu's AppArmor rules often forbid mounts."""
    aids = set(trial(kernel_program("kernel.probe(); seccomp.probe()")).stdout.split())
    if kernel_setting("yama/ptrace_scope") >= 2:  # the listener could not read paths and addresses
        aids.discard("filter")
    return aids


def confined_environment(policy: Policy, env: Mapping[str, str], *, mounts: bool) -> dict[str, str]:
    result = dict(env)
    if mounts:  # uv would warn on every install that it cannot link from its cache across them
        result.setdefault("UV_LINK_MODE", "copy")
    if policy.approved:
        return result
    if not policy.network:  # that folder is read-only; without it, programs use TMPDIR
        result.pop("XDG_RUNTIME_DIR", None)
    # The user's daemon would run the build outside the sandbox.
    result["GRADLE_OPTS"] = f"{env.get('GRADLE_OPTS', '')} -Dorg.gradle.daemon=false".strip()
    # Chromium will not start unless it can write its profile and its crash reports.
    cache = env.get("XDG_CACHE_HOME") or home_folder(env) / ".cache"
    result.setdefault("CHROME_CONFIG_HOME", os.path.join(cache, "unstep-chromium"))
    return result


class LinuxSandbox(Sandbox):
    """Both backends stop writes in their own way, and leave the rest to the listener."""

    enforces = True

    def __init__(self) -> None:
        super().__init__()
        self._aids = working_aids()
        self.listens = "filter" in self._aids

    def own_ports(self) -> frozenset[int]:
        held = sockets_of(self.own_processes())  # psutil would read the machine's socket tables for each process
        return frozenset(each.port for each in listeners() if each.inode in held) if held else frozenset()

    def _watched(self, policy: Policy, launch: Launch, layout: Layout, launchers: int = 0) -> Launch:
        launch = replace(launch, waits=policy.overseer.waits)
        if not self.listens or (policy.unlimited and policy.record is None):
            return launch
        roots = [*project_folders(policy.root), *([os.path.realpath(policy.stage)] if policy.stage else [])]
        if policy.stage and self.mounts_stage:
            layout = {**layout, roots[0]: policy.write_project}
        listener = Listener(
            filter_code(starts=bool(launchers), connections=not policy.approved),
            policy.record,
            roots,
            layout=sorted(layout.items(), key=lambda item: -len(item[0])),
            granted=[os.path.realpath(folder) for folder in policy.writable if folder not in policy.captured],
            guarded=not policy.approved,
            launchers=launchers,
            confined=not policy.unlimited,
            job=launch.background,
        )
        return replace(launch, monitor=listener, channel=Guard(policy, self._job_processes.supervisors).channel)

    def _is_cut_off(self, policy: Policy) -> bool:
        """With no listener, the network is all or nothing."""
        return policy.offline and not self.listens and not policy.overseer.grants()


def kernel_program(call: str) -> list[str]:
    """A command that makes calls in the `kernel` and `seccomp` modules, and starts quickly."""
    code = f"import sys; sys.path.append(sys.argv[1]); from {__package__} import kernel, seccomp; {call}"
    return [sys.executable, "-I", "-S", "-c", code, str(Path(__file__).parents[4])]


def trial(argv: Sequence[str], pass_fds: Sequence[int] = ()) -> subprocess.CompletedProcess[str]:
    """Run a probe. One that cannot start or does not end has failed like any other."""
    try:
        return subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            cwd=os.sep,
            pass_fds=pass_fds,
            timeout=PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(argv, 1, "", str(error))
