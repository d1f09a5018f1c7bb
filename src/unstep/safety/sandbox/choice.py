"""Picks the strongest sandbox that works on this machine."""

import sys

from unstep.config.settings import SandboxSettings
from unstep.safety.sandbox.base import Sandbox, Unavailable

_PREFERRED = {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",)}
_WITHOUT = "only its risk score keeps a command from changing what undo does not cover"


def open_sandbox(settings: SandboxSettings) -> Sandbox:
    """One a session. If the backend that the settings name does not work, another is used and `limits` says so."""
    if settings.backend == "off":
        return Sandbox(f"The sandbox is switched off, so {_WITHOUT}.")
    named = () if settings.backend == "auto" else (settings.backend,)
    reasons = []
    for backend in dict.fromkeys((*named, *_PREFERRED.get(sys.platform, ()))):
        try:
            sandbox = _open(backend)
        except (Unavailable, OSError) as reason:
            reasons.append(str(reason))
            continue
        if named and reasons:
            sandbox.limits = f"Using {backend} as the sandbox, since {reasons[0]}. {sandbox.limits}".strip()
        return sandbox
    return Sandbox(f"There is no sandbox ({'; '.join(reasons) or 'none exists for this system'}), so {_WITHOUT}.")


def _open(backend: str) -> Sandbox:
    if sys.platform == "linux":
        if backend == "bubblewrap":
            from unstep.safety.sandbox.linux.bubblewrap import Bubblewrap

            return Bubblewrap()
        if backend == "landlock":
            from unstep.safety.sandbox.linux.landlock import Landlock

            return Landlock()
    if sys.platform == "darwin" and backend == "seatbelt":
        from unstep.safety.sandbox.seatbelt import Seatbelt

        return Seatbelt()
    raise Unavailable(f"{backend} does not exist on this system")
