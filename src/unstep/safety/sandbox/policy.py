"""What one step may do, and how a refusal is explained to the model."""

import re
from dataclasses import dataclass
from pathlib import Path

from unstep.system.write_record import WriteRecord


@dataclass(frozen=True)
class Policy:
    """Where a step may write, and whether it has the network."""

    root: Path
    write_project: bool = True  # False in plan mode
    network: bool = False  # the network and this machine's services
    read_only: tuple[Path, ...] = ()  # paths that undo does not cover; rebuildable caches among them stay writable
    protected: tuple[Path, ...] = ()  # the undo store, sessions and settings
    writable: tuple[Path, ...] = ()
    stage: Path | None = None  # review mode: writes go here, never to root
    approved: bool = False  # the user said yes: no limits, except that `stage` still stands in for root
    record: WriteRecord | None = None  # where its writes are to be noted, if the sandbox can see them

    @property
    def offline(self) -> bool:
        return not (self.network or self.approved)

    @property
    def unlimited(self) -> bool:
        return self.approved and self.stage is None


READ_ONLY = r"read-only file ?system|\bEROFS\b|readonly database|device or resource busy|\bEBUSY\b"
DENIED = r"permission denied|\bEACCES\b|readonly database|invalid cross-device link"
NOT_PERMITTED = r"operation not permitted|\bEPERM\b"

_OFFLINE = (
    r"network is unreachable|could(?: not|n't) resolve|failure in name resolution|name or service not known"
    r"|nodename nor servname|no such host|unknown ?host|dns error|failed to lookup address|connection refused"
    r"|(?:could(?: not|n't)|cannot|can't|failed to|unable to) (?:connect|establish)|error connecting to agent"
    r"|\b(?:ENETUNREACH|EAI_AGAIN|ENOTFOUND|ECONNREFUSED)\b|no matching distribution found|fetch failed"
    r"|failed to sign the data"
)
_PRIVILEGED = rf"no new privileges|sudo: .*(?:must be owned|setuid)|{NOT_PERMITTED}|kill: .*no such process"
_WAY_OUT = "If that is the cause and the task needs it, repeat the command with `unsandboxed`, which asks the user."


def explanation(policy: Policy, output: str, write_refusals: str) -> str:
    def shows(pattern: str) -> bool:
        return re.search(pattern, output, re.IGNORECASE) is not None

    if policy.approved:
        return _writing_limit(policy) if policy.stage and shows(write_refusals) else ""
    limits = []
    if shows(write_refusals):
        limits.append(_writing_limit(policy))
    if policy.offline and shows(_OFFLINE):
        limits.append("This step had no network and no local service, other than this session's own jobs.")
    if shows(_PRIVILEGED):
        limits.append("It cannot gain privileges or signal processes that it did not start; `job` stops a job.")
    if not limits:
        return ""
    return " ".join(["The command ran in a sandbox.", *limits, *([_WAY_OUT] if policy.write_project else [])])


def _writing_limit(policy: Policy) -> str:
    if not policy.write_project:
        return "The project was read-only, as it is in plan mode and for commands that are scored as only reading."
    if policy.stage:
        place = "" if policy.approved else " Elsewhere only temporary folders and package caches can be written."
        return f"In review mode the project changes only through its staged copy: use relative paths.{place}"
    uncovered = " (except paths that undo does not cover)" if policy.read_only else ""
    return f"It can write only to the project{uncovered}, temporary folders and package caches."
