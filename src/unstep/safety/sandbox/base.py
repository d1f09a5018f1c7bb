"""What every sandbox offers. By itself, this one confines nothing."""

import functools

from unstep.core.launch import Confine, Launch
from unstep.safety.sandbox.explanation import Explanation, from_output, from_record
from unstep.safety.sandbox.policy import Policy


class Unavailable(Exception):
    """Says why a backend does not work on this machine."""


class Sandbox:
    """Turns a policy into a confined launch."""

    name = "none"
    enforces = False
    mounts_stage = False  # commands see the stage at the project's own path
    listens = False  # it hears of each write and connection

    def __init__(self, limits: str = "") -> None:
        self.limits = limits  # one sentence for the user, when the sandbox is weak or missing

    def confine(self, policy: Policy) -> Confine:
        return functools.partial(self._confined, policy)

    def explain(self, policy: Policy, output: str, *, failed: bool) -> Explanation:
        if self.listens:
            return from_record(policy, failed=failed)
        # A pipe can hide a failure, but a command that only read may just have printed such words.
        suspect = self.enforces and not policy.approved and (failed or policy.write_project)
        return from_output(policy, output) if suspect else Explanation()

    def own_processes(self) -> list[int]:
        """Those of this session's jobs."""
        return []

    def own_ports(self) -> frozenset[int]:
        """The ports on which this session's jobs listen. A step without the network reaches them too."""
        return frozenset()

    def close(self) -> None:
        pass

    def _confined(self, policy: Policy, launch: Launch) -> Launch:
        return launch
