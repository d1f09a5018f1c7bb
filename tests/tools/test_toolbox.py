import json

import pytest

from tests.tools.desk import TOOLS
from unstep.config.skills import find_skills
from unstep.core.errors import ToolError
from unstep.core.messages import ToolCall
from unstep.tools.edit import Edit
from unstep.tools.grep import Grep
from unstep.tools.read import Read
from unstep.tools.schemas import compact
from unstep.tools.skill import skill_tools
from unstep.tools.toolbox import Toolbox


def parse(name, arguments):
    return Toolbox(TOOLS).parse(ToolCall(id="1", name=name, arguments=arguments))


def test_schemas_are_small_and_plain():
    text = json.dumps([spec.model_dump() for spec in Toolbox(TOOLS[:6]).specs()], separators=(",", ":"))
    assert len(text) < 2550
    assert not any(word in text for word in ('"title"', "anyOf", "$defs", "null", '"default"'))


@pytest.mark.parametrize(
    ("name", "arguments", "meant"),
    [
        ("Read", '{"file_path": "f", "offset": "3", "limit": null}', Read(path="f", offset=3)),
        ("functions.read", json.dumps('{"filePath": "f", "limit": 2.0, "offset": ""}'), Read(path="f", limit=2)),
        (
            "edit",
            '{"path": "f", "old_string": 17, "new_string": "", "replaceAll": "true", "explanation": "why"}',
            Edit(path="f", old_text="17", new_text="", replace_all=True),
        ),
        (
            "grep",
            '{"query": "x", "-i": true, "path": "", "include": "*.c"}',
            Grep(pattern="x", ignore_case=True, glob="*.c"),
        ),
    ],
)
def test_sloppy_but_clear_calls_are_understood(name, arguments, meant):
    assert parse(name, arguments) == meant


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("reed", "{}", "The tools are read, "),
        ("read", "", "path is missing. Call it as read(path: string, offset?: integer, limit?: integer)"),
        ("write", '{"path": "f", "content": "cut of', "not valid JSON"),
        ("write", '{"path": "f", "content": "a"}{"path": "g"}', "not valid JSON"),
        ("write", '{"path": "f", "content": null}', "content is missing"),
        ("write", '{"path": "f", "content": "x", "append": true}', "append is not an argument"),
        ("write", '{"path": "f", "file_path": "g", "content": "x"}', "file_path is not an argument"),
        ("read", '["f"]', "must be a JSON object"),
        ("read", '{"path": "a\\u0000b"}', "not a usable path"),
        ("read", '{"path": "\\ud800"}', "path"),
        ("read", '{"path": "f", "offset": "soon"}', "offset should be a valid integer"),
        pytest.param("read", "[" * 100_000, "not valid JSON", id="nested"),
    ],
)
def test_a_bad_call_says_what_is_valid(name, arguments, said):
    with pytest.raises(ToolError) as caught:
        parse(name, arguments)
    assert said in str(caught.value)


def test_a_foreign_schema_is_made_plain_without_losing_arguments():
    node = {"type": "object", "properties": {"child": {"$ref": "#/$defs/Node"}}, "additionalProperties": False}
    schema = {
        "$schema": "draft",
        "$defs": {"Node": node},
        "required": ["title", "ghost"],
        "properties": {
            "title": {"type": ["string", "null"], "title": "Title"},
            "tree": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}], "description": "A tree"},
            "level": {"type": "integer", "enum": [1, 2]},
            "tags": {"type": "array"},
        },
    }
    assert compact(schema) == {
        "type": "object",
        "required": ["title"],
        "properties": {
            "title": {"type": "string"},
            "tree": {"type": "object", "description": "A tree", "properties": {"child": {"type": "object"}}},
            "level": {"type": "integer", "description": "One of [1, 2]."},
            "tags": {"type": "array", "items": {}},
        },
    }


async def test_skills_are_offered_only_when_there_are_some_and_load_on_demand(desk):
    assert skill_tools(find_skills(desk.root)) == []
    desk.put(".agents/skills/release/SKILL.md", "---\ndescription: Cut a release\n---\nRun ./tag.sh")
    desk.toolbox = Toolbox(skill_tools(find_skills(desk.root)))
    (spec,) = desk.toolbox.specs()
    assert "[release] Cut a release" in spec.description
    assert "tag.sh" not in spec.description
    assert (await desk.call("skill", name="release")).endswith("skills/release.\n\nRun ./tag.sh")
    assert "The skills are: release" in await desk.refusal("skill", skill="deploy")
