"""A session's model, mode and effort, as the pickers that an editor shows."""

import asyncio
from contextlib import suppress

from acp import schema

from unstep.agent.session import Session
from unstep.core.errors import ModelError, UsageError
from unstep.core.options import EFFORTS, MODES, Mode
from unstep.core.text import one_line
from unstep.models.keys import providers_with_keys

DEFAULT_EFFORT = "default"
MEANINGS: dict[Mode, str] = {
    "auto": "Asks only before what undo cannot reverse",
    "ask": "Asks before every change",
    "plan": "Only reads",
    "review": "Stages its work until you apply it",
}

Picker = schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean


def as_mode(text: object) -> Mode:
    if mode := next((known for known in MODES if known == text), None):
        return mode
    raise UsageError(f"There is no mode '{one_line(str(text), 40)}'.", hint=f"Choose {', '.join(MODES)}.")


class ConfigOptions:
    """The list of models comes later than the rest, since it takes a request."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._models: list[str] = []

    def pickers(self) -> list[Picker]:
        session = self._session
        modes = [_choice(mode, mode.capitalize(), MEANINGS[mode]) for mode in MODES]
        efforts = [_choice(effort, effort.capitalize()) for effort in (DEFAULT_EFFORT, *EFFORTS)]
        pickers = [_picker("mode", "mode", session.mode, modes)]
        if model := session.model.current:
            names = self._models if model.name in self._models else [model.name, *self._models]
            pickers.append(_picker("model", "model", model.name, [_choice(name, name) for name in names]))
        return [*pickers, _picker("effort", "thought_level", session.model.effort or DEFAULT_EFFORT, efforts)]

    async def list_models(self) -> None:
        """Those of the present provider, and the default of each other one that has a key."""
        chosen, names = self._session.model, list[str]()
        with suppress(ModelError):  # the first prompt will say what is wrong
            names += [listing.name for listing in await chosen.require().available()]
        with suppress(ModelError):
            for provider in await asyncio.to_thread(providers_with_keys, chosen.providers):
                names += [f"{provider.id}/{name}" for name in (provider.default_model, *dict(provider.models)) if name]
        self._models = [name for name in dict.fromkeys(names) if name.isprintable()]

    async def choose(self, option: str, value: str | bool) -> None:
        if option == "mode":
            self._session.mode = as_mode(value)
        elif option == "model" and isinstance(value, str) and value.strip():
            await self._session.use_model(value)
        elif option == "effort" and value in (DEFAULT_EFFORT, *EFFORTS):
            self._session.model.effort = next((known for known in EFFORTS if known == value), None)
        else:
            problem = f"'{one_line(option, 40)}' cannot be set to '{one_line(str(value), 40)}'."
            raise UsageError(problem, hint="Choose one of the values that the session lists.")


def _choice(value: str, name: str, description: str | None = None) -> schema.SessionConfigSelectOption:
    return schema.SessionConfigSelectOption(value=value, name=one_line(name), description=description)


def _picker(name: str, category: str, value: str, choices: list[schema.SessionConfigSelectOption]) -> Picker:
    return schema.SessionConfigOptionSelect(
        id=name, name=name.capitalize(), category=category, current_value=value, options=choices
    )
