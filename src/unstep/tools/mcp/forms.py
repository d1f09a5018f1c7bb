"""Elicitation: what a server asks of the user in the middle of a call."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from unstep.core.errors import UsageError
from unstep.core.text import one_line
from unstep.models.loose_json import Json, mapping, mappings, string


@dataclass(frozen=True)
class FormField:
    """One value that is asked for."""

    name: str
    schema: Json
    required: bool

    @property
    def label(self) -> str:
        title = string(self.schema.get("title")) or self.name
        return ": ".join(filter(None, (title, string(self.schema.get("description")))))

    @property
    def takes_several(self) -> bool:
        return self.schema.get("type") == "array"

    @property
    def choices(self) -> dict[Any, str]:
        """Values with their titles. Empty if the value is typed."""
        if self.schema.get("type") == "boolean":
            return {True: "yes", False: "no"}
        schema = mapping(self.schema.get("items")) if self.takes_several else self.schema
        values = schema["enum"] if isinstance(schema.get("enum"), list) else []
        titled = mappings(schema.get("oneOf") or schema.get("anyOf"))
        return {str(value): str(value) for value in values} | {
            string(each.get("const")): string(each.get("title") or each.get("const")) for each in titled
        }

    def parse(self, text: str) -> object:
        """Raises `UsageError` unless the text is a value that fits."""
        value: object = text
        if (kind := self.schema.get("type")) in ("integer", "number"):
            try:
                value = number = int(text) if kind == "integer" else float(text)
                if not math.isfinite(number):
                    raise ValueError(text)
            except (ValueError, OverflowError):
                raise UsageError(f"That is not a {'whole ' * (kind == 'integer')}number.") from None
        self.check(value)
        return value

    def check(self, value: object) -> None:
        from jsonschema import Draft202012Validator as Validator

        # Only bounds and formats: a reference would be fetched, and a pattern could take for ever.
        limits = {
            key: each for key, each in self.schema.items() if key[:3] in ("min", "max") and type(each) in (int, float)
        }
        validator = Validator(
            {**limits, "format": string(self.schema.get("format"))}, format_checker=Validator.FORMAT_CHECKER
        )
        for problem in validator.iter_errors(value):
            raise UsageError(f"{one_line(problem.message, 200)}.")


@dataclass(frozen=True)
class Form:
    """A question for the user: fields to fill in, or a page to visit."""

    server: str  # empty if the model asks
    message: str
    schema: Json = field(default_factory=dict)
    url: str = ""

    @property
    def fields(self) -> list[FormField]:
        required = self.schema.get("required") or ()
        properties = mapping(self.schema.get("properties"))
        return [FormField(name, mapping(schema), name in required) for name, schema in properties.items()]


@dataclass(frozen=True)
class FormAnswer:
    """The reply to a `Form`."""

    action: Literal["accept", "decline", "cancel"]
    content: Json | None = None

    def said(self) -> str:
        """All its values, as words."""
        given = (self.content or {}).values() if self.action == "accept" else ()
        return "; ".join(str(each) for one in given for each in (one if isinstance(one, list) else [one]) if each)


AskForm = Callable[[Form], Awaitable[FormAnswer]]
