"""Turns words into the arguments that a program would get. Globs stay as they are written."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase, translate

from unstep.safety.risk.findings import NAME, OWN_JOB, OWN_SHELL, SPLIT, UNKNOWN, Unreadable, is_exact, is_unknown
from unstep.safety.risk.shell.state import ShellState
from unstep.safety.risk.shell.tokens import Arithmetic, Array, Parameter, Part, PlainText, Substitution, Word

_MOST_FIELDS = 1024
_MOST_CHARACTERS = 1 << 20
_LONGEST_TRIMMED = 1024
_HOLE = "\ufdd4"
_HOLES = re.compile(f"{_HOLE}(\\d+){_HOLE}")
_BRACES = re.compile(r"\{([^{},]*,[^{}]*|-?\w+\.\.-?\w+(?:\.\.-?\d+)?)\}")
_TILDE = re.compile(r"^((?:\w+=)?)~([\w.+-]*)(?=/|$)")
_SET_BY_THE_SHELL = re.compile(r"[?-]|S?RANDOM|PPID|E?UID|LINENO|SECONDS|EPOCH\w+|HOSTNAME|\w+TYPE|USER")


class Expander:
    """Expands words in one shell's state."""

    def __init__(self, state: ShellState, substitute: Callable[[Substitution], str]) -> None:
        self._state = state
        self._substitute = substitute
        self._size = 0

    def fields(self, word: Word) -> list[str]:
        values: list[str] = []
        template = ""
        for part in word:
            if isinstance(part, PlainText) and not part.quoted:
                template += part.text
                continue
            value = self._value(part)
            splits = isinstance(part, Parameter | Substitution) and not part.quoted
            template += f"{_HOLE}{len(values)}{_HOLE}"
            values.append(re.sub(r"[ \t\n\0]+", SPLIT, value) if splits else value)
        filled = (_HOLES.sub(lambda hole: values[int(hole[1])], self._tilde(each)) for each in _braces(template))
        fields = [field for each in filled for field in each.split(SPLIT) if field]
        return fields or ([""] if any(map(_stays_when_empty, word)) else [])

    def text(self, word: Word) -> str:
        """One value with no splitting, as in an assignment."""
        values = [self._value(part) for part in word]
        if word and isinstance(word[0], PlainText) and not word[0].quoted:
            values[0] = self._tilde(values[0])
        return "".join(values)

    def _value(self, part: Part) -> str:
        value = self._unmeasured(part)
        self._size += len(value)
        if self._size > _MOST_CHARACTERS:
            raise Unreadable("it is too long to check")
        return value

    def _unmeasured(self, part: Part) -> str:
        match part:
            case PlainText():
                return part.text
            case Parameter():
                return self._parameter(part)
            case Substitution():
                return self._substitute(part)
            case Arithmetic():
                self.text(part.inner)
                return NAME
            case Array():
                return SPLIT.join(field for item in part.items for field in self.fields(item))

    def _tilde(self, text: str) -> str:
        match = _TILDE.match(text)
        if not match:
            return text
        home = self._state.variables.get("HOME", UNKNOWN)
        known = {"": home, "+": self._state.cwd, "-": self._state.variables.get("OLDPWD", UNKNOWN)}
        known.setdefault(self._state.variables.get("USER", ""), home)
        return match[1] + known.get(match[2], f"/home/{match[2]}") + text[match.end() :]

    def _parameter(self, part: Parameter) -> str:
        value = self._lookup(part.name)
        operand = self.text(part.operand)
        if part.prefix == "#":
            return NAME
        if part.prefix == "!":
            value = NAME if part.subscript else self._lookup(value or "")
        elif value and part.name not in "@*" and part.subscript not in ("@", "*"):
            items = value.split(SPLIT)
            index = part.subscript or "0"
            value = items[int(index)] if index.isdecimal() and int(index) < len(items) else value
        if part.operator.lstrip(":") in ("-", "=", "+"):
            return self._alternative(part, value, operand)
        if value is None:
            return UNKNOWN  # it would be empty, but whoever wrote the command thought otherwise
        if part.name in "@*" and part.operator == ":" and operand.isdecimal():
            return SPLIT.join(self._state.positional[int(operand) :])
        value = SPLIT.join(_edited(item, part.operator, operand) for item in value.split(SPLIT))
        return value.replace(SPLIT, " ") if part.quoted and "*" in (part.name, part.subscript) else value

    def _alternative(self, part: Parameter, value: str | None, operand: str) -> str:
        missing = value is None or (not value and part.operator[0] == ":")
        if part.operator[-1] == "+":
            return "" if missing else operand
        if missing and part.operator[-1] == "=":
            self._state.variables[part.name] = operand
        return operand if missing else value or ""

    def _lookup(self, name: str) -> str | None:
        state = self._state
        if name.isdecimal():
            return state.positional[int(name)] if int(name) < len(state.positional) else ""
        if name in ("@", "*"):
            return SPLIT.join(state.positional[1:])
        given = {"PWD": state.cwd, "!": OWN_JOB, "$": OWN_SHELL, "BASHPID": OWN_SHELL, "#": NAME}
        if name in given:
            return given[name]
        return state.variables.get(name, NAME if _SET_BY_THE_SHELL.fullmatch(name) else None)


def _stays_when_empty(part: Part) -> bool:
    if isinstance(part, Parameter):
        return part.quoted and "@" not in (part.name, part.subscript)
    return isinstance(part, PlainText | Substitution) and part.quoted


def _braces(text: str) -> list[str]:
    done: dict[str, None] = {}
    waiting = [text]
    for _ in range(_MOST_FIELDS * 4):
        if not waiting:
            return list(done)
        text = waiting.pop()
        if match := _BRACES.search(text):
            choices = match[1].split(",") if "," in match[1] else [NAME]
            if len(choices) > _MOST_FIELDS:
                break
            waiting += (text[: match.start()] + choice + text[match.end() :] for choice in reversed(choices))
        else:
            done[text] = None
    raise Unreadable("it expands to too many words to check")


def _edited(value: str, operator: str, operand: str) -> str:
    if operator in ("", "?", ":?", "@"):
        return value
    if operator == "##" and operand == "*/" and not is_exact(value):
        return NAME
    if is_unknown(value) or len(value) > _LONGEST_TRIMMED:
        return UNKNOWN
    if operator[0] in "#%":
        return _trimmed(value, operator, operand)
    if operator[0] == "/":
        old, _, new = operand.partition("/")
        pattern = translate(old)[:-2]  # without the anchor at its end
        pattern = {"/#": f"^{pattern}", "/%": f"{pattern}$"}.get(operator, pattern)
        return re.sub(pattern, lambda _: new, value, count=0 if operator == "//" else 1) if old else value
    if operator == ":":
        return UNKNOWN if "/" in value else NAME
    return value.upper() if operator[0] == "^" else value.lower()


def _trimmed(value: str, operator: str, pattern: str) -> str:
    cuts = range(len(value) + 1)
    for cut in reversed(cuts) if operator in ("##", "%") else cuts:
        gone, kept = (value[:cut], value[cut:]) if operator[0] == "#" else (value[cut:], value[:cut])
        if fnmatchcase(gone, pattern):
            return kept
    return value
