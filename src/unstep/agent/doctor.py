"""Checks the model, the store, what undo covers, and the sandbox."""

import asyncio
from dataclasses import dataclass

from unstep.agent.session import Session
from unstep.core.errors import UnstepError
from unstep.core.text import counted, listed, one_line, size
from unstep.history.snapshotter import PROJECT
from unstep.safety.risk.permissions import rule_problem

MODEL_SECONDS = 15
LISTED_PATHS = 50


@dataclass(frozen=True)
class Check:
    topic: str
    ok: bool
    text: str


async def _model(session: Session) -> tuple[bool, str]:
    model = session.connection.require_model()
    try:
        names = [listing.name for listing in await asyncio.wait_for(model.available(), MODEL_SECONDS)]
    except TimeoutError:
        return False, f"{model.name}: the server did not answer in {MODEL_SECONDS} s."
    remark = "" if model.name in names else f", though this name is not among its {counted(len(names), 'model')}"
    return True, f"{model.name}: the server answers{remark}."


async def _store(session: Session) -> tuple[bool, str]:
    store = session.project.store
    if problems := await asyncio.to_thread(store.check):
        return (
            False,
            f"{store.path}: {problems[0]} If it is beyond repair, `agent gc --all` erases it.",
        )
    limit = size(session.project.settings.snapshots.max_store_gb * 2**30)
    return True, f"{store.path}: {size(await asyncio.to_thread(store.size))} of at most {limit}."


async def _coverage(session: Session) -> tuple[bool, str]:
    root = session.project.root
    uncovered = session.project.store.uncovered(await session.recorder.trees.capture(PROJECT, verify=True))
    if not uncovered:
        return True, f"Undo covers everything under {root}."
    lines = [f"{one_line(item.path)} ({size(item.size)}): {item.reason}" for item in uncovered[:LISTED_PATHS]]
    if len(uncovered) > LISTED_PATHS:
        lines.append(f"and {len(uncovered) - LISTED_PATHS:,} more")
    return True, "\n".join([f"Undo covers everything under {root} except:", *lines])


async def _sandbox(session: Session) -> tuple[bool, str]:
    return True, f"{session.sandbox.name}. {session.sandbox.limits}".strip()


async def _settings(session: Session) -> tuple[bool, str]:
    rules = session.project.settings.permissions
    if problems := list(filter(None, map(rule_problem, rules.allow + rules.ask + rules.deny))):
        return False, "\n".join(problems)
    if withheld := session.project.withheld:
        return True, f"Valid. Withheld until you run `agent trust`: {listed(withheld)}."
    return True, "Valid."


async def diagnose(session: Session) -> list[Check]:
    checks = {"model": _model, "store": _store, "coverage": _coverage, "sandbox": _sandbox, "settings": _settings}
    findings = []
    for topic, check in checks.items():
        try:
            findings.append(Check(topic, *await check(session)))
        except UnstepError as error:
            findings.append(Check(topic, False, str(error)))
    return findings
