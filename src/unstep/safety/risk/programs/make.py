"""Follows a Makefile's targets into their prerequisites and recipes."""

import re
from collections.abc import Sequence

from unstep.core.approval import Score
from unstep.safety.risk.findings import NAME, UNKNOWN, Unreadable, is_exact
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.guessing import guess_unknown

_FILES = ("GNUmakefile", "makefile", "Makefile")
_ASSIGNMENT = re.compile(r"(?:(?:export|override)\s+)*([\w.-]+)\s*(\?|\+|!|:{1,3})?=\s*(.*)")
_RULE = re.compile(r"((?:\$\([^)]*\)|[^:=#])+)::?(?!=)([^;#]*)(?:;(.*))?")
_INCLUDE = re.compile(r"[-s]?include\s+(.*)")
_GENERATED = re.compile(r"generated (by|file)|do not edit", re.I)
_DEFAULTS = {"MAKE": "make", "RM": "rm -f", "CC": "cc", "CXX": "c++", "AR": "ar", "SHELL": "sh"}
_MOST_EXPANSIONS = 20_000
_DEEPEST = 20


def make(call: Call) -> None:
    arguments = call.arguments
    for folder in arguments.values("-C", "--directory"):
        call = call.within(folder)
    call.note(Score.UNDOABLE, kind="make")
    if arguments.has("-n", "--dry-run", "--just-print", "-q", "--question"):
        return
    call.changes_folder()
    given = dict(word.split("=", 1) for word in arguments.operands if "=" in word)
    targets = [word for word in arguments.operands if "=" not in word and not word.isdecimal() and word != NAME]
    makefile = _Makefile(call, given)
    named = arguments.values("-f", "--file", "--makefile")
    for path in named or [name for name in _FILES if call.disk.exists(call.state.path(name))][:1]:
        makefile.load(path)
    for target in targets or makefile.default_goal():
        if target in makefile.rules:
            makefile.build(target)
        elif target in ("install", "uninstall") and not given.keys() & {"DESTDIR", "PREFIX", "prefix"}:
            call.irreversible(f"{target} changes what is installed on this machine", machine_only=True)
        else:
            guess_unknown(call, [target])
    for name in given.keys() & {"DESTDIR", "PREFIX", "prefix"} if "install" in targets else ():
        call.changes_folder(given[name] if "DESTDIR" not in given else given["DESTDIR"])


class _Makefile:
    """Both sides of every conditional count."""

    def __init__(self, call: Call, given: dict[str, str]) -> None:
        self._call = call
        self._given = given
        self._variables = {**_DEFAULTS, **call.state.variables, "CURDIR": call.state.cwd, "PWD": call.state.cwd}
        self._seen: set[str] = set()
        self._expansions = 0
        self._one_shell = False
        self.rules: dict[str, tuple[list[str], list[str]]] = {}

    def load(self, path: str) -> None:
        text = self._call.input_from(path)
        if f"file {path}" in self._seen or _GENERATED.search(text[:300]):  # CMake's and automake's go by target names
            return
        self._seen.add(f"file {path}")
        self._variables.setdefault("MAKEFILE_LIST", path)
        self._one_shell |= ".ONESHELL" in text
        text = re.sub(
            r"^define\s+([\w.-]+).*\n((?s:.*?))^endef", self._define, re.sub(r"\\\n\s*", " ", text), flags=re.M
        )
        recipes: list[list[str]] = []
        for line in text.splitlines():
            if line.startswith("\t") and recipes:
                for recipe in recipes:
                    recipe.append(line.strip())
            elif match := _ASSIGNMENT.fullmatch(line.strip()):
                self._assign(match[1], match[2] or "", re.sub(r"\s+#.*", "", match[3]))
            elif match := _INCLUDE.match(line):
                for included in filter(is_exact, self._expand(match[1]).split()):
                    self.load(included)
            elif not line.lstrip().startswith(("ifeq", "ifneq")) and (match := _RULE.match(line)):
                recipes = self._rule(match)

    def default_goal(self) -> list[str]:
        named = self._variables.get(".DEFAULT_GOAL", "").split()
        return named or [target for target in self.rules if target[0] != "." and "%" not in target][:1]

    def build(self, target: str) -> None:
        if target in self._seen or target not in self.rules:
            return
        self._seen.add(target)
        prerequisites, recipe = self.rules[target]
        if not recipe or any(each not in self.rules for each in prerequisites):
            self._call.note(Score.OPAQUE, "make may use rules that are not checked", "make (implicit rules)")
        for prerequisite in prerequisites:
            self.build(prerequisite)
        automatic = {"@": target, "<": "".join(prerequisites[:1]), "^": " ".join(prerequisites), "*": NAME, "?": NAME}
        self._variables.update(automatic, **{"@D": target.rpartition("/")[0] or "."})
        lines = [re.sub(r"(?m)^[\s@+-]+", "", self._expand(line)) for line in recipe if not line.startswith("#")]
        for source in ["\n".join(lines)] if self._one_shell else lines:
            state = self._call.task(target)
            state.variables.update(self._given)
            self._call.shell(source, state=state)

    def _define(self, match: re.Match[str]) -> str:
        self._variables[match[1]] = match[2]
        return ""

    def _assign(self, name: str, operator: str, value: str) -> None:
        if operator == "!":
            value = f"$(shell {value})"
        if operator.startswith(":"):
            value = self._expand(value).replace("$", "$$")
        if operator == "+":
            self._variables[name] = f"{self._variables.get(name, '')} {value}"
        elif operator != "?" or name not in self._variables:
            self._variables[name] = value

    def _rule(self, match: re.Match[str]) -> list[list[str]]:
        if "=" in match[2]:  # a variable for this target alone
            return []
        entries = [self.rules.setdefault(target, ([], [])) for target in self._expand(match[1]).split()]
        for prerequisites, recipe in entries:
            prerequisites += self._expand(match[2]).split()
            recipe += [match[3]] if match[3] else []
        return [recipe for _, recipe in entries]

    def _expand(self, text: str, depth: int = 0) -> str:
        self._expansions += 1
        if self._expansions > _MOST_EXPANSIONS:
            raise Unreadable("the Makefile is too involved to check")
        result = ""
        while (start := text.find("$")) >= 0 and start + 1 < len(text):
            end = _reference_end(text, start + 1)
            name = text[start + 2 : end - 1] if text[start + 1] in "({" else text[start + 1]
            value = "$" if name == "$" else self._reference(name, depth + 1) if depth < _DEEPEST else UNKNOWN
            result, text = result + text[:start] + value, text[end:]
        return result + text

    def _reference(self, name: str, depth: int) -> str:
        function, space, rest = name.partition(" ")
        if space:
            return self._function(function, _arguments(rest), depth)
        name, _, substitution = self._expand(name, depth).partition(":")
        value = self._expand(self._given.get(name, self._variables.get(name, "")), depth)
        if not value and name not in self._variables:
            return UNKNOWN if re.search(r"DIR|PATH|ROOT", name) and name != "DESTDIR" else ""
        old, _, new = substitution.partition("=")
        return _substitute(old if "%" in old else f"%{old}", new if "%" in old else f"%{new}", value) if old else value

    def _function(self, name: str, arguments: Sequence[str], depth: int) -> str:
        values = [self._expand(argument, depth) for argument in arguments]
        match name, values:
            case "shell", _:
                return " ".join(self._call.shell(",".join(values), state=self._call.task("make")).split())
            case "call", [macro, *passed]:
                self._variables.update({str(index): value for index, value in enumerate(passed, 1)})
                return self._reference(macro.strip(), depth)
            case "patsubst", [old, new, text]:
                return _substitute(old.strip(), new.strip(), text)
            case "subst", [old, new, text]:
                return text.replace(old, new)
            case "addprefix", [prefix, text]:
                return _substitute("%", f"{prefix}%", text)
            case "dir", [text]:
                return " ".join(f"{word.rpartition('/')[0] or '.'}/" for word in text.split())
            case "if", [condition, chosen, *other]:
                return chosen if condition.strip() else "".join(other)
            case "info" | "warning" | "error" | "eval", _:
                return ""
        return values[-1]  # the rest select from their last argument, or reshape it a little


def _reference_end(text: str, opening: int) -> int:
    closer = {"(": ")", "{": "}"}.get(text[opening])
    depth = 0
    for index in range(opening, len(text)) if closer else ():
        depth += (text[index] == text[opening]) - (text[index] == closer)
        if depth == 0:
            return index + 1
    return opening + 1


def _arguments(text: str) -> list[str]:
    arguments, depth = [""], 0
    for character in text:
        depth += (character in "({") - (character in ")}")
        if character == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += character
    return arguments


def _substitute(old: str, new: str, text: str) -> str:
    pattern = re.compile(re.escape(old).replace("%", "(.*)", 1) if "%" in old else f"{re.escape(old)}()")
    matches = ((word, pattern.fullmatch(word)) for word in text.split())
    return " ".join(new.replace("%", match[1], 1) if match else word for word, match in matches)
