"""Follows mise's tasks, in its settings and in task files, into their dependencies and commands."""

import re
import shlex
import tomllib
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import groupby
from typing import Any, NamedTuple

from unstep.core.approval import Score
from unstep.core.paths import ancestors
from unstep.safety.risk.findings import UNKNOWN
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.documents import as_table
from unstep.safety.risk.programs.guessing import guess_unknown
from unstep.safety.risk.programs.judging import is_dry_run, judge

# In one folder, the earlier wins.
_SETTINGS = """mise.local.toml .mise.local.toml mise.toml .mise.toml mise/config.toml .mise/config.toml
.config/mise.toml .config/mise/config.toml"""
_TASK_FOLDERS = "mise-tasks .mise-tasks mise/tasks .mise/tasks .config/mise/tasks"
_HEADER = re.compile(r"^(?:#|//) ?\[?(?:MISE|mise)\]? +(.*)", re.M)
_TEMPLATE = re.compile(r"\{\{\s*(.*?)\s*\}\}|\{%.*?%\}", re.S)


class _Task(NamedTuple):
    table: dict[str, Any]
    folder: str
    settings: dict[str, Any]


def mise(call: Call) -> str | None:
    arguments = call.parse(stop=True)
    words = arguments.operands[arguments.operands[:2] in (["tasks", "run"], ["tasks", "r"]) :]
    if words[:1] in (["run"], ["r"], ["watch"], ["w"]):
        leading = call.words[1 : -len(arguments.operands)]
        arguments = call.rule.parse([*leading, *words[1:]], stop_after=0)
    elif words[:1] in (["exec"], ["x"]) and (script := call.parse().value("-c", "--command")) and "--" not in words:
        return call.shell(script)
    elif call.rule.level(call.arguments)[1] is not None or not words:  # any other word is the name of a task
        return judge(call)
    call.note(Score.UNDOABLE, kind="mise run")
    if not is_dry_run(call, arguments) and not arguments.has("-h", "--help"):
        tasks = _Tasks(call.within(arguments.value(*call.rule.words("folder")) or "."))
        for between, group in groupby(arguments.operands or ["default"], ":::".__eq__):
            if not between:
                tasks.run([word for word in group if word != "--"])
    return None


class _Tasks:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._seen: set[tuple[str, ...]] = set()
        self._tasks: dict[str, _Task] = {}
        for folder in (call.state.cwd, *ancestors(call.state.cwd)):
            for name, task in self._defined_in(folder):
                for each in (name, *_listed(task.table.get("alias"))):
                    self._tasks.setdefault(str(each), task)

    def run(self, words: Sequence[str]) -> None:
        if not words or tuple(words) in self._seen:
            return
        self._seen.add(tuple(words))
        names = [name for name in self._tasks if fnmatchcase(name, words[0])]
        for name in names:
            self._run_one(name, self._tasks[name], words[1:])
        if not names:
            guess_unknown(self._call, words)

    def _run_one(self, name: str, task: _Task, passed: Sequence[str]) -> None:
        steps = _listed(task.table.get("run"))
        others = [each for key in ("depends", "depends_post") for each in _listed(task.table.get(key))]
        for other in (*others, *(step for step in steps if isinstance(step, dict))):
            if isinstance(other, dict):
                for each in _listed(other.get("task") or other.get("tasks")):
                    self.run([*str(each).split(), *map(str, _listed(other.get("args")))])
            else:
                self.run(" ".join(map(str, _listed(other))).split())
        commands = [step.strip() for step in steps if isinstance(step, str)]
        commands += [shlex.quote(f"{task.folder}/{task.table['file']}")] if "file" in task.table else []
        for index, command in enumerate(commands, 1):
            state = self._call.task(name, task.folder)
            state.cwd = self._call.disk.resolve(state.path(_filled(task.table.get("dir", "."), task)))
            state.variables |= dict.fromkeys(("MISE_PROJECT_ROOT", "MISE_CONFIG_ROOT"), task.folder)
            for key, value in (as_table(task.settings.get("env")) | as_table(task.table.get("env"))).items():
                state.variables[key] = _filled(value, task)
            state.positional = (name, *passed)
            runner = command.partition("\n")[0] if command.startswith("#!") else str(task.table.get("shell", "sh"))
            if not re.search(r"sh\b", runner):
                guess_unknown(self._call, [name])
                continue
            last = index == len(commands) and not command.startswith("#!")
            self._call.shell(f"{_filled(command, task)} {shlex.join(passed) if last else ''}", state=state)

    def _defined_in(self, folder: str) -> Iterator[tuple[str, _Task]]:
        disk = self._call.disk
        files = [_parsed(disk.text(f"{folder}/{name}") or "") for name in _SETTINGS.split()]
        shared = {key: dict(ChainMap(*(as_table(file.get(key)) for file in files))) for key in ("env", "vars")}
        included = [str(each) for file in files for each in _listed(as_table(file.get("task_config")).get("includes"))]
        tables = [as_table(file.get("tasks")) for file in files]
        tables += (_parsed(disk.text(f"{folder}/{name}") or "") for name in included if name.endswith(".toml"))
        for name, entry in (item for table in tables for item in table.items()):
            yield name, _Task(entry if isinstance(entry, dict) else {"run": entry}, folder, shared)
        for place in (*_TASK_FOLDERS.split(), *included):
            for path in (each for depth in range(1, 4) for each in disk.matches(f"{folder}/{place}" + "/*" * depth)):
                if head := disk.head(path, 4096):
                    header = _parsed("\n".join(_HEADER.findall(head.decode(errors="replace"))))
                    name = path.removeprefix(f"{folder}/{place}/").removesuffix("/_default").replace("/", ":")
                    task = _Task(header | {"file": path.removeprefix(f"{folder}/")}, folder, shared)
                    yield from ((each, task) for each in (name, re.sub(r"\.\w+$", "", name)))


def _filled(text: object, task: _Task) -> str:
    values = {f"vars.{name}": str(value) for name, value in task.settings["vars"].items()}
    values |= dict.fromkeys(("config_root", "cwd"), task.folder)
    return _TEMPLATE.sub(lambda match: values.get(match[1], UNKNOWN) if match[1] else "", str(text))


def _parsed(text: str) -> dict[str, Any]:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text)
    return {}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
