"""The session's model: which one it is, how large its window is, and what it has cost."""

import asyncio
import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from unstep.agent.limits import TurnLimits
from unstep.config.settings import Settings
from unstep.core.errors import ModelError, PolicyStop
from unstep.core.events import Emit, Event, Noticed, RequestRetried
from unstep.core.messages import AssistantMessage, Request, Usage
from unstep.core.options import Options
from unstep.models.model import Model, open_model
from unstep.models.providers import Providers, split_name, with_settings
from unstep.sessions.entries import UsageEntry
from unstep.sessions.file import SessionFile
from unstep.system.tasks import Background

WINDOW_TIMEOUT = 3.0
_TRAINED_ON_PATCHES = re.compile(r"gpt-?(4\.1|[5-9]|oss)|codex|(^|/)o[3-9]\b", re.IGNORECASE)


@dataclass(frozen=True)
class UsageSummary:
    """How full the context is, and what the session has cost."""

    context_tokens: int
    window: int | None
    cost: float | None
    by_model: dict[str, Usage]


def _total(usages: list[Usage]) -> Usage:
    costs = [usage.cost for usage in usages]
    return Usage(
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cache_read_tokens=sum(usage.cache_read_tokens for usage in usages),
        cache_write_tokens=sum(usage.cache_write_tokens for usage in usages),
        cost=None if None in costs else sum(filter(None, costs)),
    )


def _chosen(
    options: Options, settings: Settings, log: SessionFile, providers: Providers
) -> tuple[str | None, str | None]:
    """An address belongs to the model that it was given with: a key must not follow it to another provider's."""
    name = options.model or os.environ.get("UNSTEP_MODEL") or None
    address = options.base_url or os.environ.get("UNSTEP_BASE_URL") or None
    earlier = log.timeline.configured
    if not name and not address and earlier and earlier.model:
        return earlier.model, earlier.base_url
    name = name or settings.model
    named, usual = (split_name(each or "", providers)[0] for each in (name, settings.model))
    has_own_address = bool(named and named.address)
    if not address and (named == usual if settings.model else not has_own_address):
        address = settings.base_url
    return name, address


class SessionModel:
    """The model in use, or the reason why there is none."""

    def __init__(self, options: Options, settings: Settings, log: SessionFile, emit: Emit) -> None:
        earlier = log.timeline.configured
        self.effort = options.effort or (earlier and earlier.effort) or settings.effort
        self.limits = TurnLimits(options.max_steps or settings.max_steps, options.max_cost or settings.max_cost)
        self.current: Model | None = None
        self.error: ModelError | None = None
        self._log = log
        self._emit = emit
        self._set_window = settings.context_window
        self._found_window: int | None = None
        self._usable_window: int | None = None
        self._background = Background()
        self._options = options
        self._last: Model | None = None  # it stays the user's choice while it has no key
        self.policy_stop: PolicyStop | None = None  # ends the whole turn, though a subagent or a search met it
        self._open(settings)

    def _open(self, settings: Settings) -> None:
        self.providers = with_settings(settings.providers)
        variables = (name for provider in self.providers.values() for name in provider.key_variables)
        self._log.secrets.add((os.environ.get(name, "").strip() for name in variables), in_use=False)
        try:
            if self._last:
                self._adopt(self._last.reopened(self.providers))
            else:
                self._adopt(open_model(*_chosen(self._options, settings, self._log, self.providers), self.providers))
        except ModelError as error:
            self.error = error

    def _adopt(self, model: Model) -> None:
        self.current, self.error, self._found_window, self._usable_window = model, None, None, None
        self._last = model
        self._log.secrets.add(model.secrets)

    async def reopen(self, settings: Settings) -> None:
        """After a key or a provider has changed. The same model is kept, if it can still be used."""
        if old := self.current:
            self.current = None
            await self._background.stop()
            await old.close()
        await asyncio.to_thread(self._open, settings)

    def require(self) -> Model:
        if self.current is None:
            assert self.error is not None
            raise self.error
        return self.current

    async def use(self, name: str, base_url: str | None = None) -> None:
        old = self.current
        self._adopt(old.switch(name) if old and not base_url else open_model(name, base_url, self.providers))
        await self._background.stop()
        if old:
            await old.close()

    @property
    def window(self) -> int | None:
        return self._set_window or self._found_window

    @property
    def usable_window(self) -> int | None:
        """How much of the window a conversation should fill."""
        return self._set_window or min(filter(None, (self._found_window, self._usable_window)), default=None)

    def learn_window(self, window: int | None) -> None:
        self._found_window = window or self._found_window

    async def _look_up_window(self, model: Model) -> None:
        self.learn_window(await model.context_window())
        self._usable_window = await model.usable_window()

    async def find_window(self) -> None:
        """Before a large request, which cannot wait for the look-up that follows a reply."""
        if self.window is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._look_up_window(self.require()), WINDOW_TIMEOUT)

    @property
    def writes_patches(self) -> bool:
        return bool(self.current and _TRAINED_ON_PATCHES.search(self.current.endpoint.model))

    async def reply(self, request: Request, emit: Emit) -> AssistantMessage:
        model = self.require()
        self.check_policy()
        self.limits.check_cost()
        request = request.model_copy(update={"effort": self.effort, "cache_key": self._log.id})
        try:
            reply = await model.reply(request, emit)
        except PolicyStop as stop:
            self.policy_stop = stop if self.limits.in_force else None
            raise
        finally:  # a cloud's credentials are fetched with the request, and the user's commands may need them too
            self._log.secrets.add(model.secrets, in_use=False)
        self._background.start(self._look_up_window(model))
        if reply.usage.cost is None and self.limits.max_cost is not None and not self.limits.unpriced:
            text = f"The price of {model.name} is unknown, so the cost limit cannot hold. Set it, or use --max-steps."
            self._emit(Noticed(text=text, level="warning"))
        self.limits.spend(reply.usage)
        return reply

    def check_policy(self) -> None:
        if self.policy_stop:
            raise self.policy_stop

    def only_problems(self, event: Event) -> None:
        if isinstance(event, Noticed):
            self._emit(event)
        elif isinstance(event, RequestRetried):
            again = f"Trying again in {event.delay:.0f} s ({event.attempt} of {event.attempts})."
            self._emit(Noticed(text=f"{event.reason}. {again}"))

    async def reply_aside(self, request: Request) -> AssistantMessage:
        """A reply that is neither shown nor part of the conversation."""
        reply = await self.reply(request, self.only_problems)
        self.record(reply.usage)
        return reply

    def record(self, usage: Usage) -> None:
        self._log.append(UsageEntry(model=self.require().name, usage=usage))

    def usage(self, context_tokens: int) -> UsageSummary:
        usages = defaultdict(list)
        for model, usage in self._log.timeline.spending:
            if model:
                usages[model].append(usage)
        by_model = {model: _total(spent) for model, spent in usages.items()}
        return UsageSummary(context_tokens, self.window, _total(list(by_model.values())).cost, by_model)

    async def close(self) -> None:
        await self._background.stop()
        if self.current:
            await self.current.close()
