"""What each wire format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from unstep.core.messages import Image, Message, Request
from unstep.models.endpoint import Endpoint
from unstep.models.loose_json import Json
from unstep.models.partial_reply import PartialReply
from unstep.models.quirks import ServerQuirks


@dataclass
class Exchange(ABC):
    """One attempt at a request: writes its body, and reads its reply into a `PartialReply`."""

    history_key = "messages"

    endpoint: Endpoint
    quirks: ServerQuirks
    reply: PartialReply
    opens: bool = True  # the messages that it is given next start the conversation

    @staticmethod
    def headers(endpoint: Endpoint) -> dict[str, str]:
        if not endpoint.key:
            return {}
        key = endpoint.key.value
        return {"api-key": key} if endpoint.provider.id == "azure" else {"authorization": f"Bearer {key}"}

    @property
    @abstractmethod
    def route(self) -> str: ...

    @abstractmethod
    def items(self, history: Iterable[Message]) -> list[Json]:
        """Those messages, as they stand in the body under `history_key`."""

    @abstractmethod
    def body(self, request: Request, history: Iterable[Message]) -> Json: ...

    @abstractmethod
    def take(self, event: Json) -> bool:
        """Read one event, and say whether it was the last. Raises `Failure` for one that reports an error."""


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"
