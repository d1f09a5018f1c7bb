"""The older part of a conversation, kept as it went over the wire, so that a request costs what is new in it."""

import copy
import json
from collections.abc import Sequence

from unstep.core.messages import Message
from unstep.models.fitting import fit_messages
from unstep.models.loose_json import Json
from unstep.models.protocols.base import Exchange

_BATCH = 16  # messages
_OPEN_ROUNDS = 3  # the newest ones carry marks for the provider's cache, which move on with each request


def _encoded(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "replace")


def _starts_a_round(messages: Sequence[Message], index: int) -> bool:
    """Every protocol writes the messages before such a point without regard to those after it."""
    message = messages[index]
    return message.role == "assistant" and bool(message.calls) and messages[index - 1].role == "tool"


class EncodedPrefix:
    """Follows one conversation for as long as it only grows."""

    def __init__(self) -> None:
        self._terms: object = None
        self._messages: tuple[Message, ...] = ()
        self._pieces: list[bytes] = []
        self.call_ids: set[str] = set()

    def rest(self, exchange: Exchange, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        """Extends the prefix as far as it can, and returns the messages after it."""
        terms = type(exchange), exchange.endpoint, exchange.quirks
        if terms != self._terms or messages[: len(self._messages)] != self._messages:
            self._terms = (*terms[:2], copy.deepcopy(exchange.quirks))
            self._messages, self._pieces, self.call_ids = (), [], set()
        start = len(self._messages)
        exchange.opens = not start
        rounds = [index for index in range(start + _BATCH, len(messages)) if _starts_a_round(messages, index)]
        if len(rounds) >= _OPEN_ROUNDS:
            self._messages = messages[: rounds[-_OPEN_ROUNDS]]
            batch = self._messages[start:]
            items = exchange.items(fit_messages(batch, exchange.endpoint.name, exchange.quirks))
            self._pieces.append(_encoded(items)[1:-1] + b",")
            self.call_ids.update(message.call_id for message in batch if message.role == "tool")
        exchange.opens = not self._messages
        return messages[len(self._messages) :]

    def encode(self, exchange: Exchange, body: Json) -> bytes:
        """`body` holds only the `rest` of the messages."""
        if not self._pieces:
            return _encoded(body)
        items = body[exchange.history_key]
        system = [item for item in items[:1] if item.get("role") == "system"]
        # Moving the history to the end of the body lets the prefix go in without a search.
        head = _encoded({**{k: v for k, v in body.items() if k != exchange.history_key}, exchange.history_key: system})
        return b"".join([head[:-2], b"," * len(system), *self._pieces, _encoded(items[len(system) :])[1:], b"}"])
