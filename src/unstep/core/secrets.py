"""Keeps the agent's keys out of what it stores, shows and hands to commands."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

Value = TypeVar("Value", bound=BaseModel)

# A shorter "key" is a placeholder for a local server, such as "ollama". Hiding it would mangle ordinary text.
SHORTEST_KEY = 12
HIDDEN = "[key hidden]"


class Secrets:
    """The keys to hide."""

    def __init__(self) -> None:
        self._keys: set[str] = set()
        self._in_use: set[str] = set()

    def add(self, keys: Iterable[str], *, in_use: bool = True) -> None:
        """A key that the agent is not using is hidden too, but left to commands, which may need it."""
        keys = [key for key in keys if len(key) >= SHORTEST_KEY]
        self._keys.update(keys)
        self._in_use.update(keys if in_use else ())

    def hide_in_bytes(self, data: bytes) -> bytes:
        for key in self._keys:
            data = data.replace(key.encode(errors="replace"), HIDDEN.encode())
        return data

    def hide(self, value: Value) -> Value:
        if not self._keys:
            return value
        fields = value.model_dump()
        hidden = self._hide_in(fields)
        return value if hidden == fields else value.model_validate(hidden)

    def _hide_in(self, data: Any) -> Any:
        if isinstance(data, str):
            for key in self._keys:
                data = data.replace(key, HIDDEN)
        elif isinstance(data, dict):
            return {name: self._hide_in(item) for name, item in data.items()}
        elif isinstance(data, tuple | list):
            return type(data)(map(self._hide_in, data))
        return data

    def variables_in(self, env: Mapping[str, str]) -> list[str]:
        return [name for name, value in env.items() if name == "UNSTEP_API_KEY" or value.strip() in self._in_use]
