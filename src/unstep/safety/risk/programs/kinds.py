"""What a person would call a command: its program and subcommand, whatever the files and options."""

import re

from unstep.safety.risk.findings import is_exact
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.git import GLOBAL_VALUED
from unstep.safety.risk.programs.rules import rule_for, vocabulary

_SUBCOMMAND = re.compile(r"[a-zA-Z:][a-zA-Z:_-]*(\d[a-zA-Z:_-]*)?")  # no path, id or token
_WRAPPERS = ("wrappers.env", "node.npx", "node.concurrently", "find_xargs.")
_INTERPRETERS = ("scripts.interpreter", "scripts.shell", "tasks.deno")


def kind_of(call: Call) -> str | None:
    """None if the command that it runs says more, and empty if it runs whatever code it is handed."""
    handler = call.rule.table.get("handler", "")
    wraps = call.wrapped[1] or call.arguments.has(*call.rule.words("script"))
    if handler.startswith(_WRAPPERS) or call.name in vocabulary("passing") or wraps:
        return None
    if not is_exact(call.words[0]) or _is_new(call, call.words[0]):
        return ""
    if handler in _INTERPRETERS or call.name == "bun":
        return _of_interpreter(call, shell=handler == "scripts.shell")
    if call.name in ("source", "."):
        script = "".join(call.words[1:2])
        return f"source {script}" if is_exact(script) and not _is_new(call, script) else ""
    if handler.startswith("editors."):  # their first operand is a program
        return call.exactly
    if call.is_known and not call.rule.has_subcommands:
        return call.words[0]
    arguments = call.parse(" ".join(GLOBAL_VALUED) if handler == "git.git" else "")
    operands = [word for word in arguments.operands if not word.startswith("+")]  # as in `cargo +nightly test`
    return _with_subcommand([call.words[0]], operands, every=handler in ("make.make", "just.just"))


def _of_interpreter(call: Call, *, shell: bool) -> str | None:
    code = ["-c"] if shell else call.rule.words("code")
    arguments = call.parse(" ".join(code), stop=True)
    if module := arguments.value("-m") if call.rule.table.get("modules") else "":
        return None if rule_for(module) else _with_subcommand([call.name, "-m", module], arguments.operands)
    operands = arguments.operands
    named = 1 + (operands[:1] in (["run"], ["task"], ["watch"]))
    if named > 1:
        operands = [operands[0], *call.rule.parse(operands[1:], stop_after=0).operands]
    script = "".join(operands[named - 1 : named])
    if arguments.has(*code) or script == "eval":
        return None if shell else call.exactly
    if arguments.has("--test"):
        return f"{call.name} --test"
    if script in ("", "-", "/dev/stdin") or (shell and arguments.has("-s")):
        return None if shell and call.stdin else ""
    if not is_exact(script) or _is_new(call, script):
        return ""
    return _with_subcommand([call.name, *operands[:named]], operands[named:] if "." in script else [])


def _with_subcommand(words: list[str], operands: list[str], *, every: bool = False) -> str:
    for word in operands:
        if not _SUBCOMMAND.fullmatch(word):
            break
        words.append(word)
        if not every and word not in vocabulary("grouping"):
            break
    return "" if words[1:] and words[-1] in vocabulary("prompting") else " ".join(words)


def _is_new(call: Call, script: str) -> bool:
    """A script that the same command writes could hold anything the next time."""
    return call.folder(script) in call.disk.written
