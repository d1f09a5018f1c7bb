"""What every sandbox offers. By itself, this one confines nothing."""

from contextlib import suppress

from unstep.core.launch import Confine, Launch
from unstep.safety.sandbox.explanation import Explanation, from_output, from_record
from unstep.safety.sandbox.job_processes import JobProcesses
from unstep.safety.sandbox.policy import Policy
from unstep.system.processes import descendants


class Unavailable(Exception):
    """Says why a backend does not work on this machine."""


class Sandbox:
    """Turns a policy into a confined launch."""

    name = "none"
    enforces = False
    mounts_stage = False  # commands see the stage at the project's own path
    listens = False  # it hears of each write and connection
    stops_signals = False  # a command can signal only its own processes

    def __init__(self, limits: str = "") -> None:
        self.limits = limits  # one sentence for the user, when the sandbox is weak or missing
        self._job_processes = JobProcesses()

    def confine(self, policy: Policy) -> Confine:
        return lambda launch: self._confined(policy, self._job_processes.follow(launch))

    def explain(self, policy: Policy, output: str, *, failed: bool) -> Explanation:
        if self.listens:
            return from_record(policy, failed=failed)
        # A pipe can hide a failure, but a command that only read may just have printed such words.
        suspect = self.enforces and not policy.approved and (failed or policy.write_project)
        return from_output(policy, output) if suspect else Explanation()

    def own_processes(self) -> list[int]:
        """Those of this session's jobs."""
        return descendants(supervisors) if (supervisors := self._job_processes.supervisors()) else []

    def own_ports(self) -> frozenset[int]:
        """The ports on which this session's jobs listen. A step without the network reaches them too."""
        import psutil

        ports: set[int] = set()
        for pid in self.own_processes():
            with suppress(psutil.Error):
                connections = psutil.Process(pid).net_connections("tcp")
                ports.update(each.laddr.port for each in connections if each.laddr and each.status == "LISTEN")
        return frozenset(ports)

    def close(self) -> None:
        self._job_processes.close()

    def _confined(self, policy: Policy, launch: Launch) -> Launch:
        return launch
