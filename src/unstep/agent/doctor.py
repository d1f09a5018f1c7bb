"""Checks the model, the store, what undo covers, and the sandbox."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass

from unstep.agent.model import SessionModel
from unstep.core.errors import UnstepError
from unstep.core.text import counted, listed, one_line, size
from unstep.history.history import History
from unstep.history.project import Project
from unstep.history.snapshotter import PROJECT
from unstep.safety.risk.permissions import rule_problem
from unstep.steps.executor import Executor
from unstep.steps.gate import Gate

MODEL_SECONDS = 15
LISTED_PATHS = 50


@dataclass(frozen=True)
class Check:
    """One part of the set-up, and how it stands."""

    topic: str
    ok: bool
    text: str


async def _model(chosen: SessionModel) -> tuple[bool, str]:
    model = chosen.require()
    try:
        names = [listing.name for listing in await asyncio.wait_for(model.available(), MODEL_SECONDS)]
    except TimeoutError:
        return False, f"{model.name}: the server did not answer in {MODEL_SECONDS} s."
    remark = "" if model.name in names else f", though this name is not among its {counted(len(names), 'model')}"
    return True, f"{model.name}: the server answers{remark}."


async def _store(project: Project) -> tuple[bool, str]:
    store = project.store
    if problems := await asyncio.to_thread(store.check):
        return (False, f"{store.path}: {problems[0]} If it is beyond repair, `agent gc --all` erases it.")
    limit = size(project.settings.snapshots.max_store_gb * 2**30)
    return True, f"{store.path}: {size(await asyncio.to_thread(store.size))} of at most {limit}."


async def _coverage(history: History) -> tuple[bool, str]:
    root = history.project.root
    uncovered = history.project.store.uncovered(await history.snapshotter.capture(PROJECT, verify=True))
    if not uncovered:
        return True, f"Undo covers everything under {root}."
    lines = [f"{one_line(item.path)} ({size(item.size)}): {item.reason}" for item in uncovered[:LISTED_PATHS]]
    if len(uncovered) > LISTED_PATHS:
        lines.append(f"and {len(uncovered) - LISTED_PATHS:,} more")
    return True, "\n".join([f"Undo covers everything under {root} except:", *lines])


async def _sandbox(gate: Gate) -> tuple[bool, str]:
    return True, f"{gate.sandbox.name}. {gate.sandbox.limits}".strip()


async def _settings(project: Project) -> tuple[bool, str]:
    rules = project.settings.permissions
    if problems := list(filter(None, map(rule_problem, rules.allow + rules.ask + rules.deny))):
        return False, "\n".join(problems)
    if project.warnings:
        return False, "\n".join(project.warnings)
    if withheld := project.withheld:
        return True, f"Valid. Withheld until you run `agent trust`: {listed([each.text for each in withheld])}."
    return True, "Valid."


async def _checked(topic: str, check: Awaitable[tuple[bool, str]]) -> Check:
    try:
        return Check(topic, *await check)
    except UnstepError as error:
        return Check(topic, False, str(error))


async def diagnose(executor: Executor, model: SessionModel) -> list[Check]:
    return [
        await _checked("model", _model(model)),
        await _checked("store", _store(executor.history.project)),
        await _checked("coverage", _coverage(executor.history)),
        await _checked("sandbox", _sandbox(executor.gate)),
        await _checked("settings", _settings(executor.history.project)),
    ]
