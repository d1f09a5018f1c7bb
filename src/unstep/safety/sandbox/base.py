"""What every sandbox offers. By itself, this one confines nothing."""

import functools
from collections.abc import Callable

from unstep.core.launch import Confine, Launch
from unstep.safety.sandbox.policy import Policy, explanation

Warn = Callable[[str], None]  # a warning for the user; may be called from any thread


class Unavailable(Exception):
    """Says why a backend does not work on this machine."""


class Sandbox:
    """Turns a policy into a confined launch."""

    name = "none"
    enforces = False
    mounts_stage = False  # commands see the stage at the project's own path
    write_refusals = ""  # a pattern for what programs print when this backend stops a write

    def __init__(self, limits: str = "") -> None:
        self.limits = limits  # one sentence for the user, when the sandbox is weak or missing

    def confine(self, policy: Policy) -> Confine:
        return functools.partial(self._confined, policy)

    def explain(self, policy: Policy, output: str) -> str:
        """A note for the model, if a failed command's output looks like the sandbox's doing."""
        return explanation(policy, output, self.write_refusals) if self.enforces else ""

    def own_ports(self) -> frozenset[int]:
        """The loopback ports on which this session's jobs listen. A step without the network reaches them too."""
        return frozenset()

    def close(self) -> None:
        pass

    def _confined(self, policy: Policy, launch: Launch) -> Launch:
        return launch
