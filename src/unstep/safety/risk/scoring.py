"""Scores a step before it runs, and applies the user's rules to the score."""

from pathlib import Path
from typing import NamedTuple

from unstep.core.approval import Client, Risk, Score
from unstep.core.effects import CallsFunction, CallsServer, Effect, FeedsJob, Fetches, Reads, Runs, Undoes, Writes
from unstep.core.text import one_line
from unstep.safety.risk.findings import Access, Finding, Findings, ScoringContext
from unstep.safety.risk.path_rules import PathRules
from unstep.safety.risk.permissions import parse_rule

__all__ = ["ScoringContext", "score", "score_in_turn"]

_MOST_REASONS = 6
_MOST_RULES = 8


class Scored(NamedTuple):
    """A step's risk, and what later steps are to be told of it."""

    risk: Risk
    new_scratch: frozenset[str] = frozenset()  # for `ScoringContext.own_scratch`, once it has run


def score(effect: Effect, scope: ScoringContext) -> Risk:
    """Never raises: a step that cannot be scored asks."""
    return score_in_turn(effect, scope).risk


def score_in_turn(effect: Effect, scope: ScoringContext) -> Scored:
    if isinstance(effect, Undoes) and effect.earlier_turn is not None:
        return _asks(Score.UNDOABLE, f"it takes back work of turn {effect.earlier_turn}")
    try:
        path_rules, found = PathRules(scope), Findings()
        _examine(effect, path_rules, found)
        return Scored(_verdict(found, path_rules), path_rules.new_scratch(found.accesses))
    except Exception as error:
        return _asks(Score.IRREVERSIBLE, f"it could not be checked ({type(error).__name__})")


def _asks(score: Score, reason: str) -> Scored:
    return Scored(Risk(score=score, reasons=(reason,), ask=True))


def _examine(effect: Effect, path_rules: PathRules, found: Findings) -> None:
    match effect:
        case Reads(path):
            _reads(path, path_rules, found)
        case Writes():
            for path in effect.paths:
                _writes(path, path_rules, found)
        case FeedsJob(job, text):
            _runs(job, path_rules, found, text)
            found.findings.append(Finding(Score.UNDOABLE))  # the job keeps the freedom that it started with
        case Runs():
            _runs(effect, path_rules, found)
        case Fetches(url):
            _fetches(url, path_rules.scope, found)
        case CallsFunction(tool, undoable):
            reason = f"{tool} can act outside the project"
            found.findings.append(Finding(Score.UNDOABLE) if undoable else Finding(Score.IRREVERSIBLE, reason))
        case CallsServer(server, tool, read_only):
            found.accesses.append(Access("mcp", f"{server}/{tool}"))
            if not read_only:
                reason = f"{tool} runs on the MCP server {server}, outside the sandbox"
                found.findings.append(Finding(Score.IRREVERSIBLE, reason, f"mcp({server}/{tool})"))


def _access(action: str, path: Path, path_rules: PathRules, found: Findings) -> str:
    """Rules match a link by its own name as well as by its target, which is returned."""
    target, link = (path_rules.disk.resolve(path.as_posix(), follow=follow) for follow in (True, False))
    found.accesses += (Access(action, target), Access(action, link))
    return target


def _reads(path: Path, path_rules: PathRules, found: Findings) -> None:
    target = _access("read", path, path_rules, found)
    if finding := path_rules.reading(target):  # the search tools pass over the credentials below a folder
        found.findings.append(finding)


def _writes(path: Path, path_rules: PathRules, found: Findings) -> None:
    target = _access("write", path, path_rules, found)
    if path_rules.disk.exists(target):  # a result may quote what the file held
        _access("read", path, path_rules, found)
    for finding in path_rules.changing([target]):
        found.findings.append(finding._replace(kind=finding.kind or f"write({target})"))


def _runs(effect: Runs, path_rules: PathRules, found: Findings, stdin: str | None = None) -> None:
    from unstep.safety.risk.shell.interpreter import Interpreter
    from unstep.safety.risk.unconfined import leave_sandbox

    Interpreter(path_rules, found).examine(effect.command, effect.cwd, effect.exports, stdin)
    if effect.unconfined:
        command = effect.command.strip()
        leaving = leave_sandbox(command, found)
        found.accesses.append(Access("unsandboxed", command))
        # The rules for leaving the sandbox name the opaque parts, which therefore need no others.
        found.findings[:] = (each for each in found.findings if each.score != Score.OPAQUE)
        found.findings += leaving
    else:
        _leave_to_sandbox(found, path_rules)


def _leave_to_sandbox(found: Findings, path_rules: PathRules) -> None:
    """If the sandbox would stop all that asks, and neither an allow rule nor the ending of a job would loosen it."""
    grave = [each for each in found.findings if each.score >= Score.IRREVERSIBLE]
    if not grave or found.ends_own or not all(each.stoppable for each in grave):
        return
    allowing = map(parse_rule, path_rules.scope.permissions.allow)
    allowed = any(rule.allows(each, path_rules) for rule in allowing for each in grave)
    if allowed or not all(map(path_rules.scope.stops, {each.stoppable for each in grave})):
        return
    programs = {each.commands[-1].words[0].rpartition("/")[2] for each in grave}
    found.clients[:] = (client for client in found.clients if client.program not in programs)
    reason = "the sandbox keeps it from reaching other processes"
    found.findings[:] = (
        each._replace(score=Score.OPAQUE, reason=reason, network=False) if each.stoppable else each
        for each in found.findings
    )


def _fetches(url: str, scope: ScoringContext, found: Findings) -> None:
    from unstep.safety.risk.addresses import address_of

    address = address_of(url)
    found.accesses.append(Access("fetch", str(address)))
    own = address.reach == "loopback" and address.port in scope.own_ports()
    if not address.host:
        found.findings.append(Finding(Score.IRREVERSIBLE, "the address names no host", network=True))
    elif address.reach == "public" or own or address.is_among(scope.named_hosts):
        found.findings.append(Finding(Score.READS, network=True))
    else:
        reason = f"{address.host} is a {address.reach} address that you did not name"
        found.findings.append(Finding(Score.IRREVERSIBLE, reason, f"fetch({address})", network=True))


def _verdict(found: Findings, path_rules: PathRules) -> Risk:
    permissions = path_rules.scope.permissions
    findings = found.findings
    worst = max((finding.score for finding in findings), default=Score.READS)
    grave = [finding for finding in findings if finding.score >= Score.IRREVERSIBLE]
    denying = [text for text in permissions.deny if parse_rule(text).catches(found, path_rules)]
    asking = [text for text in permissions.ask if parse_rule(text).catches(found, path_rules)]

    # An approved step leaves the sandbox whole, so the opaque programs chained to it need a rule as well.
    least = Score.OPAQUE if grave else max(worst, Score.UNDOABLE)
    needing = [finding for finding in findings if finding.score >= least]
    allowing = [parse_rule(text) for text in permissions.allow]
    unmet = [each for each in needing if not any(rule.allows(each, path_rules) for rule in allowing)]
    negotiable = worst < Score.CATASTROPHIC and not denying and not asking
    allowed = negotiable and bool(needing) and not unmet
    kinds = tuple(dict.fromkeys(finding.kind for finding in unmet or needing))
    memorable = negotiable and len(kinds) <= _MOST_RULES and all(kind and "*" not in kind for kind in kinds)

    reasons = [f"the rule “{text}” denies it" for text in denying] + [f"the rule “{text}” asks" for text in asking]
    telling = grave or [finding for finding in findings if finding.score == worst]
    reasons += (finding.reason for finding in sorted(telling, key=lambda each: -each.score) if finding.reason)
    return Risk(
        score=worst,
        reasons=_shortened(reasons),
        network=any(finding.network for finding in findings),
        clients=_clients(found),
        outside=tuple(dict.fromkeys(path for finding in grave for path in finding.outside)),
        only_outside=worst == Score.IRREVERSIBLE and all(finding.outside for finding in needing),
        saved=path_rules.moved_in(found.accesses),
        ends_own=found.ends_own,
        syntax_error=found.syntax_error,
        allow_rules=kinds if memorable else (),
        allowed=allowed,
        denied=bool(denying),
        ask=bool(denying or asking or (grave and not allowed)),
    )


def _clients(found: Findings) -> tuple[Client, ...]:
    """Each once. The sandbox knows them only by name, so what one run of a program may do, all may."""
    local = {client.program for client in found.clients if client.local} - found.senders
    return tuple(dict.fromkeys(Client(program=each.program, local=each.program in local) for each in found.clients))


def _shortened(reasons: list[str]) -> tuple[str, ...]:
    distinct = list(dict.fromkeys(one_line(reason, 200) for reason in reasons))
    if len(distinct) > _MOST_REASONS:
        distinct[_MOST_REASONS - 1 :] = [f"and {len(distinct) - _MOST_REASONS + 1} more"]
    return tuple(distinct)
