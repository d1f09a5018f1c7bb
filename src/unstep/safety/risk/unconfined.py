"""Which rules a command needs in order to leave the sandbox."""

from unstep.core.approval import Score
from unstep.safety.risk.findings import CommandWords, Finding, Findings
from unstep.safety.risk.programs.rules import rule_for


def leave_sandbox(command: str, found: Findings) -> list[Finding]:
    """One finding for each program that the request is about. Those that only read along with it need none."""
    chains = [each.commands for each in found.findings if each.score == Score.OPAQUE and not _only_passes_on(each)]
    if not chains:
        named = [each for each in found.findings if _kind(each.commands) is not None]
        worst = max(((each.score, each.network) for each in named), default=None)
        chains = [each.commands for each in named if (each.score, each.network) == worst]
        chains = chains[:1] if worst == (Score.READS, False) else chains
    # What no program accounts for, such as a changed PATH, leaves only the whole command to go by.
    whole = "" if "\n" in command else command
    kinds = [(_kind(chain) or "") if chain else whole for chain in chains or [()]]
    if whole in kinds and all(kinds):
        kinds = [whole] * len(kinds)
    return [
        Finding(
            Score.IRREVERSIBLE,
            "runs outside the sandbox",
            f"unsandboxed({kind})" if kind else "",
            network=True,
            commands=chain,
            unconfined=command,
        )
        for kind, chain in zip(kinds, chains or [()], strict=True)
    ]


def _kind(chain: tuple[CommandWords, ...]) -> str | None:
    """The outermost command with a name of its own stands for all that it runs, as `npm test` does."""
    return next((command.kind for command in chain if command.kind is not None), None)


def _only_passes_on(finding: Finding) -> bool:
    """As `uv run` does. The program that it runs has a finding of its own."""
    if not finding.commands or _kind(finding.commands) is not None:
        return False
    return rule_for(finding.commands[-1].words[0].rpartition("/")[2]) is not None
