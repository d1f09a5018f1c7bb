"""A tool's formats and bounds in words, for a server that does not take them as schema keywords."""

import json

from unstep.core.messages import ToolSpec
from unstep.models.loose_json import Json, mapping, mappings

_STRUCTURE = ("type", "description", "enum", "required", "properties", "items", "anyOf")


def in_words(tool: ToolSpec) -> ToolSpec:
    parameters = _folded(tool.parameters)
    parameters.pop("description", None)
    return tool.model_copy(update={"parameters": parameters})


def _folded(schema: Json) -> Json:
    plain = {key: value for key, value in schema.items() if key in _STRUCTURE}
    if "properties" in plain:
        plain["properties"] = {name: _folded(mapping(value)) for name, value in mapping(plain["properties"]).items()}
    if "items" in plain:
        plain["items"] = _folded(mapping(plain["items"]))
    if "anyOf" in plain:
        plain["anyOf"] = [_folded(choice) for choice in mappings(plain["anyOf"])]
    if notes := [
        f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in schema.items() if key not in plain
    ]:
        plain["description"] = f"{plain.get('description', '')} ({', '.join(notes)})".strip()
    return plain
