"""JSON Schemas in the plain form that providers and local servers accept."""

from typing import Any

from unstep.models.loose_json import mapping

Schema = dict[str, Any]

_MAX_DEPTH = 8
_MAX_EXPANSIONS = 200  # references can multiply at each level
_KEPT = ("type", "description", "enum", "required")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
# With the types that today's JSON Schema allows: older drafts have others, which providers refuse.
_CONSTRAINTS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(_BOUNDS, (int, float)),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), (int,)),
    **dict.fromkeys(("format", "pattern"), (str,)),
    "uniqueItems": (bool,),
    "default": (str, int, float, bool, list, dict),
}


def compact(schema: Schema, *, constraints: bool = False) -> Schema:
    """With references spelled out and optional values as plain ones.

    `constraints` keeps formats, bounds and defaults, for a tool whose description may not repeat them.
    """
    plain = _Compaction(schema, constraints).plain(schema, ())
    plain.pop("description", None)
    return {**plain, "type": "object", "properties": plain.get("properties", {})}


class _Compaction:
    def __init__(self, root: Schema, constraints: bool) -> None:
        self._constraints = constraints
        self._root = root
        self._expansions = 0

    def plain(self, schema: object, within: tuple[str, ...]) -> Schema:
        if not isinstance(schema, dict):
            return {}
        if isinstance(reference := schema.get("$ref"), str):
            self._expansions += 1
            if reference in within or len(within) > _MAX_DEPTH or self._expansions > _MAX_EXPANSIONS:
                return {"type": "object"}
            own = {key: value for key, value in schema.items() if key != "$ref"}
            return self.plain({**self._target(reference), **own}, (*within, reference))
        plain = {**self._combined(schema, within), **{key: schema[key] for key in _KEPT if key in schema}}
        if isinstance(plain.get("type"), list):
            kinds = [kind for kind in plain.pop("type") if kind != "null"]
            plain.update({"type": kinds[0]} if len(kinds) == 1 else {"anyOf": [{"type": kind} for kind in kinds]})
        if "const" in schema:
            plain["enum"] = [schema["const"]]
        if isinstance(schema.get("properties"), dict):
            own = {name: self.plain(value, within) for name, value in schema["properties"].items()}
            plain["properties"] = {**plain.get("properties", {}), **own}
        if plain.get("type") == "array":
            plain["items"] = self.plain(schema.get("items"), within) or plain.get("items", {})
        return _consistent(plain | self._limits(schema, plain, within) if self._constraints else plain)

    def _limits(self, schema: Schema, plain: Schema, within: tuple[str, ...]) -> Schema:
        limits = {key: schema[key] for key, types in _CONSTRAINTS.items() if type(schema.get(key)) in types}
        if values := self.plain(schema.get("additionalProperties"), within):
            limits["additionalProperties"] = values
        # Null for an optional value is the same as leaving it out, but for a required one it must be known.
        for name, given in mapping(schema.get("properties")).items():
            if name in _items(schema.get("required")) and _takes_null(mapping(given)):
                described = plain["properties"][name]
                described["description"] = f"{described.get('description', '')} May be null.".strip()
        return limits

    def _combined(self, schema: Schema, within: tuple[str, ...]) -> Schema:
        combined: Schema = {}
        for part in (self.plain(part, within) for part in _items(schema.get("allOf"))):
            properties = {**combined.get("properties", {}), **part.get("properties", {})}
            required = [*combined.get("required", ()), *part.get("required", ())]
            combined |= part | ({"properties": properties, "required": required} if properties else {})
        choices = [self.plain(choice, within) for choice in _items(schema.get("anyOf") or schema.get("oneOf"))]
        choices = [choice for choice in choices if choice and choice.get("type") != "null"]
        if len(choices) > 1 and schema is self._root:  # providers want a plain object at the top
            return {"properties": {k: v for choice in choices for k, v in choice.get("properties", {}).items()}}
        return combined | ({"anyOf": choices} if len(choices) > 1 else choices[0] if choices else {})

    def _target(self, reference: str) -> Schema:
        target: Any = self._root
        for name in reference.split("/")[1:]:
            target = target.get(name.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        return target if isinstance(target, dict) and reference.startswith("#") else {}


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _takes_null(schema: Schema) -> bool:
    choices = _items(schema.get("anyOf") or schema.get("oneOf"))
    return "null" in (*_items(schema.get("type")), *(mapping(choice).get("type") for choice in choices))


def _consistent(schema: Schema) -> Schema:
    """Gemini refuses a required name with no property, and an enum of anything but text."""
    names = _items(schema.pop("required", None))
    if required := [name for name in schema.get("properties", {}) if name in names]:
        schema["required"] = required
    choices = [choice for choice in _items(schema.pop("enum", None)) if choice is not None]
    if choices and all(isinstance(choice, str) for choice in choices):
        schema |= {"type": "string", "enum": choices}
    elif choices:
        schema["description"] = f"{schema.get('description', '')} One of {choices}.".strip()
    return schema
