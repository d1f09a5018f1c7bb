"""Task runners that keep plain lists of commands: Task, Deno and Composer."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from unstep.safety.risk.findings import UNKNOWN
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.documents import as_table, json_table
from unstep.safety.risk.programs.guessing import guess_unknown
from unstep.safety.risk.programs.judging import is_dry_run, judge
from unstep.safety.risk.programs.scripts import interpreter

_TASKFILES = ("Taskfile.yml", "Taskfile.yaml", "taskfile.yml", "taskfile.yaml")


def task(call: Call) -> str | None:
    path = call.disk.find_upward(call.state.cwd, *_TASKFILES)
    if not path or is_dry_run(call, call.arguments):
        return judge(call)
    import yaml

    try:
        tasks = as_table(as_table(yaml.safe_load(call.text_of(path) or "")).get("tasks"))
    except yaml.YAMLError:
        return judge(call)
    waiting = [word for word in call.arguments.operands if word not in call.arguments.passed] or ["default"]
    for name in waiting:
        if name not in tasks:
            guess_unknown(call, [name])
        for step in _steps(tasks.get(name)):
            if "task" not in step:
                source = re.sub(r"\{\{.*?\}\}", UNKNOWN, str(step.get("cmd", "")))
                call.shell(source, state=call.task(name, path.rpartition("/")[0]))
            elif str(step["task"]) not in waiting:
                waiting.append(str(step["task"]))
    return None


def deno(call: Call) -> str | None:
    if call.arguments.operands[:1] != ["task"] or len(call.arguments.operands) < 2:
        return interpreter(call)
    _, name, *passed = call.arguments.operands
    entry = as_table(json_table(call, "deno.json").get("tasks")).get(name)
    command = entry.get("command") if isinstance(entry, dict) else entry
    if isinstance(command, str):
        return call.shell(f"{command} {shlex.join(passed)}", state=call.task(name))
    guess_unknown(call, [name, *passed], network=True)
    return None


def composer(call: Call) -> str | None:
    name = next((word for word in call.arguments.operands if word not in ("run", "run-script")), "")
    script = as_table(json_table(call, "composer.json").get("scripts")).get(name)
    if script is None:
        return judge(call)
    for line in map(str, script if isinstance(script, list) else [script]):
        call.shell(re.sub(r"^@(php|composer)?", lambda at: at[1] or "composer run ", line), state=call.task(name))
    return None


def _steps(definition: object) -> Iterator[dict[str, Any]]:
    if not isinstance(definition, dict):
        definition = {"cmds": definition if isinstance(definition, list) else [definition or ""]}
    for key, entries in (("task", definition.get("deps")), ("cmd", definition.get("cmds") or [definition])):
        yield from (entry if isinstance(entry, dict) else {key: entry} for entry in entries or ())
