"""Follows a justfile's recipes into their dependencies and bodies."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from unstep.core.approval import Score
from unstep.safety.risk.findings import UNKNOWN
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.guessing import guess_unknown

_RECIPE = re.compile(r"^@?([\w-]+)((?: +[^:\n]*)?):(?!=)([^\n#]*).*\n?((?:[ \t]+.*\n?|\n)*)", re.M)
_VARIABLE = re.compile(r"^(?:export +)?([\w-]+) *:= *(.*)", re.M)
_ALIAS = re.compile(r"^alias +([\w-]+) *:= *([\w-]+)", re.M)
_PARAMETER = re.compile(r"""([+*]?)\$?([\w-]+)(?:=("[^"]*"|'[^']*'|\S+))?""")
_LISTING = ("-l", "--list", "--summary", "-n", "--dry-run", "-s", "--show", "--dump", "--fmt")


class _Recipe(NamedTuple):
    parameters: list[tuple[str, str, str]]
    dependencies: list[str]
    body: str


def just(call: Call) -> None:
    arguments = call.parse(stop=True)
    call.note(Score.UNDOABLE, kind="just")
    if arguments.has(*_LISTING):
        return
    path = arguments.value("-f", "--justfile") or call.disk.find_upward(
        call.state.cwd, "justfile", "Justfile", ".justfile"
    )
    justfile = _Justfile(call, call.folder(path) if path else "")
    words = list(arguments.operands) or list(justfile.recipes)[:1]
    while words:
        name, equals, value = words.pop(0).partition("=")
        if equals:
            justfile.variables[name] = value
        elif recipe := justfile.recipes.get(name):
            count = len(words) if any(many for many, _, _ in recipe.parameters) else len(recipe.parameters)
            justfile.run(name, words[:count])
            del words[:count]
        else:
            guess_unknown(call, [name, *words])


class _Justfile:
    def __init__(self, call: Call, path: str) -> None:
        text = (call.text_of(path) if path else None) or ""
        self._call = call
        self._folder = path.rpartition("/")[0]
        self._seen: set[str] = set()
        self.variables = {name: _literal(value) for name, value in _VARIABLE.findall(text)}
        self.recipes = {
            name: _Recipe(_PARAMETER.findall(parameters), re.findall(r"[\w-]+", dependencies), body)
            for name, parameters, dependencies, body in _RECIPE.findall(text)
        }
        self.recipes |= {alias: self.recipes[name] for alias, name in _ALIAS.findall(text) if name in self.recipes}

    def run(self, name: str, passed: Sequence[str]) -> None:
        if name in self._seen or name not in self.recipes:
            return
        self._seen.add(name)
        recipe = self.recipes[name]
        for dependency in recipe.dependencies:
            self.run(dependency, ())
        values = {**self.variables, "justfile_directory()": self._folder}
        for index, (many, parameter, default) in enumerate(recipe.parameters):
            given = " ".join(passed[index : None if many else index + 1])
            values[parameter] = given or values.get(default) or (_literal(default) if default or not many else "")
        body = re.sub(r"\{\{\s*(.*?)\s*\}\}", lambda match: values.get(match[1], UNKNOWN), recipe.body).strip()
        state = self._call.task(name, self._folder)
        if body.startswith("#!") and not re.match(r"#!.*sh\b", body):
            guess_unknown(self._call, [name])
        else:
            self._call.shell(re.sub(r"(?m)(?<!\\\n)^[ \t]*[@-]*", "", body), state=state)


def _literal(expression: str) -> str:
    match = re.fullmatch(r"""(["'])([^"']*)\1\s*(#.*)?""", expression.strip())
    return match[2] if match else UNKNOWN
