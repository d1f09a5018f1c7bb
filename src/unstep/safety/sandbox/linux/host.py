"""What the two Linux backends share."""

import glob
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from unstep.core.launch import Launch
from unstep.safety.sandbox.layout import project_folders
from unstep.safety.sandbox.linux.listener import Listener
from unstep.safety.sandbox.policy import Policy

PROBE_SECONDS = 10
# Processors that builds and tests compute on. Disks and other devices stay out of reach.
_ACCELERATORS = ("/dev/dri", "/dev/kfd", "/dev/dxg", "/dev/kvm", "/dev/accel", "/dev/nvidia*")
# Programs look up users and write logs through these, and none of them changes anything else.
_HARMLESS = ("/run/nscd/", "/run/systemd/userdb/", "/run/systemd/journal/", "/var/lib/sss/pipes/nss", "/dev/log")


def accelerators() -> list[str]:
    return [device for pattern in _ACCELERATORS for device in glob.glob(pattern)]


def is_harmless_socket(real_path: str) -> bool:
    return real_path.startswith(_HARMLESS)


def kernel_setting(name: str) -> int:
    """A number under /proc/sys/kernel, or 0 if this kernel lacks it."""
    try:
        return int(Path("/proc/sys/kernel", name).read_text())
    except OSError:
        return 0


def confined_environment(policy: Policy, env: Mapping[str, str], *, mounts: bool) -> dict[str, str]:
    result = dict(env)
    if mounts:  # uv would warn on every install that it cannot link from its cache across them
        result.setdefault("UV_LINK_MODE", "copy")
    if policy.offline:  # that folder is read-only and its services are closed; without it, programs use TMPDIR
        result.pop("XDG_RUNTIME_DIR", None)
    return result


def listener_for(policy: Policy, launch: Launch, channel: int | None = None, *, launchers: int = 0) -> Listener | None:
    if policy.record is None and channel is None:
        return None
    roots = [*project_folders(policy.root), *([os.path.realpath(policy.stage)] if policy.stage else [])]
    channels = () if channel is None else (channel,)
    return Listener(
        policy.record, roots, channels, launchers=launchers, confined=not policy.unlimited, job=launch.background
    )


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
