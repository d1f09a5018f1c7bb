"""Checks the model, the store, what undo covers, and the sandbox. A damaged store is repaired."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass

from unstep.agent.model import SessionModel
from unstep.core.errors import ModelError, UnstepError
from unstep.core.events import Event, Noticed
from unstep.core.messages import AssistantMessage, Request, ToolSpec, UserMessage
from unstep.core.text import counted, listed, one_line, size
from unstep.history.history import History
from unstep.history.project import Project
from unstep.history.snapshotter import PROJECT
from unstep.models.failures import NO_RETRIES
from unstep.models.loose_json import parsed_object
from unstep.models.model import Model
from unstep.models.providers import CLOUDS
from unstep.safety.risk.permissions import rule_problem
from unstep.steps.executor import Executor
from unstep.steps.gate import Gate
from unstep.system.network import proxy_for

MODEL_SECONDS = 15
REPLY_SECONDS = 180
LISTED_PATHS = 50
PROBE = Request(
    system="This is a test of the connection.",
    messages=(UserMessage.of('Call the echo tool with the word "ready". Say nothing else.'),),
    tools=(
        ToolSpec(
            name="echo",
            description="Repeat a word.",
            parameters={"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
        ),
    ),
)


@dataclass(frozen=True)
class Diagnosis:
    """One part of the set-up, and how it stands."""

    topic: str
    ok: bool
    text: str
    warning: bool = False  # it works, with less than is promised


async def _model(chosen: SessionModel) -> tuple[bool, str]:
    model = chosen.require()
    if model.provider.built_in in CLOUDS:
        return True, f"{model.name}: set up, but only --live can tell whether it answers.{_route(model)}"
    try:
        names = [listing.name for listing in await asyncio.wait_for(model.available(), MODEL_SECONDS)]
    except TimeoutError:
        return False, f"{model.name}: the server did not answer in {MODEL_SECONDS} s.{_route(model)}"
    except ModelError as error:
        return False, f"{error}{_route(model)}"
    remark = "" if model.name in names else f", though this name is not among its {counted(len(names), 'model')}"
    return True, f"{model.name}: the server answers{remark}.{_route(model)}"


async def _live_model(chosen: SessionModel) -> tuple[bool, str]:
    """One request as a turn would make it, with the same effort, but with one small tool and no retry."""
    model, seen = chosen.require(), list[Event]()
    try:
        async with asyncio.timeout(REPLY_SECONDS):
            reply = await model.reply(PROBE.model_copy(update={"effort": chosen.effort}), seen.append, NO_RETRIES)
        ok, verdict = _judged(reply)
        cost = "" if reply.usage.cost is None else f", ${reply.usage.cost:.4f}"
        verdict = (
            f"{model.name}: {verdict} ({reply.usage.input_tokens:,} tokens in, {reply.usage.output_tokens:,} out{cost})"
        )
    except TimeoutError:
        ok, verdict = False, f"{model.name}: no whole reply came in {REPLY_SECONDS} s."
    except ModelError as error:
        ok, verdict = False, str(error)
    warnings = [event.text for event in seen if isinstance(event, Noticed) and event.level == "warning"]
    return ok, model.endpoint.redact("\n".join([verdict, *warnings])) + _route(model)


def _judged(reply: AssistantMessage) -> tuple[bool, str]:
    if reply.stop != "done":
        how = "hit the output limit" if reply.stop == "length" else f"was refused {one_line(reply.stop_detail, 200)}"
        return False, f"the reply {how.strip()}."
    if not reply.calls:
        said = one_line(reply.text.strip(), 120)
        return False, f'it answered "{said}" and called no tool. Choose a model, and a server, that can call tools.'
    call = reply.calls[0]
    if call.name != PROBE.tools[0].name or "word" not in (parsed_object(call.arguments) or {}):
        made = one_line(f"{call.name}({call.arguments})", 120)
        return False, f"it garbled the tool call, as {made}. Check the server's tool-call parser or chat template."
    return True, "it answered with the tool call that was asked for."


def _route(model: Model) -> str:
    """A line on where requests go and with what, since a wrong variable is the usual fault."""
    endpoint = model.endpoint
    if not endpoint.base_url:
        return ""
    credentials = endpoint.credentials.source if endpoint.credentials else "no key"
    facts = [f"the key in {endpoint.key.source}" if endpoint.key else credentials]
    if endpoint.headers:
        facts.append(f"headers {listed(list(endpoint.headers))}")
    if proxy := proxy_for(endpoint.base_url):
        facts.append(f"through the proxy {proxy.rpartition('@')[2]}")
    return f"\n{endpoint.address} ({endpoint.provider.protocol}), with {', '.join(facts)}."


async def _store(history: History) -> tuple[bool, str]:
    project, store = history.project, history.project.store
    if (repaired := await history.repair()).damaged:
        return not any(repaired.losses), f"{store.path} was damaged. {repaired}"
    limit = size(project.settings.snapshots.max_store_gb * 2**30)
    return True, f"{store.path}: {size(await asyncio.to_thread(store.size))} of at most {limit}."


async def _coverage(history: History) -> tuple[bool, str, bool]:
    root = history.project.root
    uncovered = history.project.store.uncovered(await history.snapshotter.capture(PROJECT, verify=True))
    if not uncovered:
        return True, f"Undo covers everything under {root}.", False
    lines = [f"{one_line(item.path)} ({size(item.size)}): {item.reason}" for item in uncovered[:LISTED_PATHS]]
    if len(uncovered) > LISTED_PATHS:
        lines.append(f"and {len(uncovered) - LISTED_PATHS:,} more")
    return True, "\n".join([f"Undo covers everything under {root} except:", *lines]), True


def _sandbox(gate: Gate) -> Diagnosis:
    sandbox = gate.sandbox
    return Diagnosis("sandbox", True, f"{sandbox.name}. {sandbox.limits}".strip(), warning=bool(sandbox.limits))


async def _settings(project: Project) -> tuple[bool, str]:
    rules = project.settings.permissions
    if problems := list(filter(None, map(rule_problem, rules.allow + rules.ask + rules.deny))):
        return False, "\n".join(problems)
    if project.warnings:
        return False, "\n".join(project.warnings)
    if withheld := project.withheld:
        return True, f"Valid. Withheld until you run `agent trust`: {listed([each.text for each in withheld])}."
    return True, "Valid."


async def _checked(topic: str, check: Awaitable[tuple[bool, str] | tuple[bool, str, bool]]) -> Diagnosis:
    try:
        return Diagnosis(topic, *await check)
    except UnstepError as error:
        return Diagnosis(topic, False, str(error))


async def diagnose(executor: Executor, model: SessionModel, *, live: bool = False) -> list[Diagnosis]:
    """`live` sends the model a request, which may cost a little."""
    return [
        await _checked("model", _live_model(model) if live else _model(model)),
        await _checked("store", _store(executor.history)),
        await _checked("coverage", _coverage(executor.history)),
        _sandbox(executor.gate),
        await _checked("settings", _settings(executor.history.project)),
    ]
