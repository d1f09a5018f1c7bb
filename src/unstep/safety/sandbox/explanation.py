"""Says what the sandbox kept a command from doing, and the way on."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from unstep.core.text import listed, one_line
from unstep.safety.sandbox.overseer import NO_TERMINAL
from unstep.safety.sandbox.policy import Policy

_REFUSED_WRITE = r"read-only file ?system|\bEROFS\b|readonly database|operation not permitted|\bEPERM\b"
_OFFLINE = (
    r"network is unreachable|could(?: not|n't) resolve|failure in name resolution|name or service not known"
    r"|nodename nor servname|no such host|unknown ?host|dns error|failed to lookup address|connection refused"
    r"|(?:could(?: not|n't)|cannot|can't|failed to|unable to) (?:connect|establish)|error connecting to agent"
    r"|\b(?:ENETUNREACH|EAI_AGAIN|ENOTFOUND|ECONNREFUSED)\b|no matching distribution found|fetch failed"
    r"|failed to sign the data"
)
_CANNOT_NEST = r"sandbox_apply|\bps: [Oo]peration not permitted"
_WAY_OUT = "If the task needs that, repeat the command with `unsandboxed`, which asks the user."


class Explanation(NamedTuple):
    """Empty if nothing that matters was refused."""

    facts: str = ""
    advice: str = ""  # for the model alone


def from_record(policy: Policy, *, failed: bool) -> Explanation:
    """Each refusal is told once."""
    overseer, facts, advice = policy.overseer, [], []
    refusals, writes = [*overseer.refusals.values()], [*overseer.refused_writes]
    overseer.refusals.clear()
    overseer.refused_writes.clear()
    asked = {name for refusal in refusals if refusal.why for name in refusal.connection.names}
    for connection, why in refusals[:10]:
        if why or (failed and asked.isdisjoint(connection.names)):
            facts.append(f"{one_line(connection.program)} from connecting to {connection}" + f" ({why})" * bool(why))
            grant = f'The user can grant it with `connect = ["{connection.destination}"]` under [sandbox] in settings.'
            advice += [grant] * (why == NO_TERMINAL) + ["Do not work around it." if why else _WAY_OUT]
    if writes:
        facts.append(f"it from writing {listed(writes)}")
        advice.append(_way_to_write(policy, writes))
    if not facts:
        return Explanation()
    return Explanation(f"It ran in a sandbox, which kept {', and '.join(facts)}.", " ".join(dict.fromkeys(advice)))


def from_output(policy: Policy, output: str) -> Explanation:
    """For a sandbox with no listener, which cannot know what it refused."""
    limits = []
    if re.search(_CANNOT_NEST, output):
        limits.append("Neither `ps` nor a program with a sandbox of its own, such as `swift build`, can run there.")
    elif re.search(_REFUSED_WRITE, output, re.IGNORECASE):
        limits.append(_writing_limit(policy))
    if policy.offline and re.search(_OFFLINE, output, re.IGNORECASE):
        limits.append("This step had no network and no local service, other than what the user has granted.")
    if not limits:
        return Explanation()
    return Explanation(" ".join(["It ran in a sandbox.", *limits]), _WAY_OUT * policy.write_project)


def _way_to_write(policy: Policy, paths: list[str]) -> str:
    closed = [os.path.realpath(folder) for folder in (policy.root, *policy.protected)]
    outside = [Path(path) for path in paths if not any(map(Path(path).is_relative_to, closed))]
    if policy.approved or not policy.write_project:
        return _writing_limit(policy)
    if not outside or (folder := _folder_to_grant(outside[0])) is None:
        return f"{_writing_limit(policy)} {_WAY_OUT}"
    return f'If the task needs that, repeat the command with `writable` set to "{folder}", which asks the user.'


def _folder_to_grant(path: Path) -> Path | None:
    """A repository is written as a whole. The home folder is never on offer."""
    repository = next((up.parent for up in reversed(path.parents) if up.name in (".jj", ".git")), None)
    home = Path(os.path.realpath(Path.home()))
    shared = (home / ".config", home / ".local", home / ".local/share", home / ".local/state")
    folder = repository or (path if path.parent in shared else path.parent)
    return None if home.is_relative_to(folder) else folder


def _writing_limit(policy: Policy) -> str:
    if not policy.write_project:
        return "The project was read-only, as it is in plan mode and for commands that are scored as only reading."
    if policy.stage:
        place = "" if policy.approved else " Elsewhere only temporary folders and package caches can be written."
        return f"In review mode the project changes only through its staged copy: use relative paths.{place}"
    uncovered = " (except paths that undo does not cover)" if policy.read_only else ""
    return f"It can write only to the project{uncovered}, temporary folders and package caches."
