"""Shells and other interpreters, and the files that they run."""

import re
from collections.abc import Sequence

from unstep.core.approval import Score
from unstep.safety.risk.findings import DOWNLOADED, UNKNOWN, is_unknown
from unstep.safety.risk.programs.arguments import ProgramArguments
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.guessing import guess_unknown
from unstep.safety.risk.programs.judging import judge
from unstep.safety.risk.programs.rules import rule_for

_SHELL_LINE = re.compile(r"#!.*\b(ba|da|z|k|a)?sh\b")
_PACKAGE_PROGRAM = re.compile(r"node_modules/(?:\.bin/)?([^/]+)")


def shell(call: Call) -> str | None:
    words = [word.replace("+", "-", 1) if re.fullmatch(r"\+[a-zA-Z]+", word) else word for word in call.words[1:]]
    arguments = ProgramArguments(words, call.rule.valued, stop_after=0)
    operands = arguments.operands
    if arguments.has("-n"):
        return ""
    state = call.state.fork()
    if arguments.has("-c"):
        state.positional = tuple(operands[1:]) or (call.name,)
        return call.shell("".join(operands[:1]), state=state)
    if operands and operands[0] != "-" and not arguments.has("-s"):
        if (output := run_file(call, operands, as_shell=True)) is None:
            guess_unknown(call, operands)
        return output
    source, call.stdin = call.stdin, None
    if source is None:
        call.note(Score.OPAQUE, f"{call.name} waits for commands")
    state.positional = (call.name, *operands)
    return call.shell(source or "", state=state)


def run_file(call: Call, words: Sequence[str], *, as_shell: bool = False) -> str | None:
    """Follows a script. None if it is missing or cannot be seen into."""
    path = call.folder(words[0])
    made_here = path in call.disk.written
    start = "" if made_here else (call.disk.head(path, 200) or b"").decode("utf-8", "replace")
    if not made_here and not as_shell and start.startswith("#!") and not _SHELL_LINE.match(start):
        return None
    rule = rule_for(path.rpartition("/")[2])
    if as_shell and not made_here and rule and rule.table.get("generated"):
        return call.run([path, *words[1:]])
    if is_unknown(path) and not made_here and not as_shell and "." not in path.rpartition("/")[2]:
        return None  # a build, in a folder that only running the command reveals
    text = call.text_of(words[0])
    if text is None or (text == UNKNOWN and not made_here and call.state.in_file):
        return None
    if text.startswith("#!") and not _SHELL_LINE.match(text) and not as_shell:
        _code(call, text)
        return None
    state = call.task(path.rpartition("/")[2])
    state.in_file = not made_here and not is_unknown(path)
    state.positional, state.variables["BASH_SOURCE"] = tuple(words), words[0]
    return call.shell(text, state=state)


def interpreter(call: Call) -> str | None:
    """Python, Node, Ruby, Perl and the like. The rule's `code` names the options that take a program."""
    code_options = call.rule.words("code")
    words = _through_module(call)
    arguments = call.rule.parse(words[1:], code_options, stop_after=0)
    operands = arguments.operands
    if operands[1:] and operands[0] in call.rule.words("skips"):
        operands = call.rule.parse(operands[1:], stop_after=0).operands
    if call.rule.level(arguments)[1] is not None:
        return judge(call)
    if module := arguments.value("-m") if call.rule.table.get("modules") else "":
        return _module(call, module, call.words[len(words) :])
    if code := arguments.values(*code_options):
        _code(call, "\n".join(code))
        for path in operands if arguments.has(*call.rule.words("in_place")) else ():
            call.write(path)
    elif operands[:1] == ["eval"] and call.name == "deno":
        _code(call, "\n".join(operands[1:]))
    elif not operands or operands[0] == "-":
        call.literal = False  # a rule for it would allow any script
        _code(call, call.stdin or "")
    else:
        return _script(call, operands)
    call.opaque()
    return None


def _through_module(call: Call) -> Sequence[str]:
    """What follows `-m NAME` belongs to the module."""
    if call.rule.table.get("modules"):
        for index, word in enumerate(call.words):
            if re.match(r"-[BEIOsSu]*m", word):
                return call.words[: index + (2 if re.fullmatch(r"-[BEIOsSu]*m", word) else 1)]
    return call.words


def _module(call: Call, module: str, rest: Sequence[str]) -> str | None:
    known = next((name for name in (f"python:{module}", module.removesuffix(".cli")) if rule_for(name)), None)
    if known is None:
        guess_unknown(call, [module.replace(".", "/"), *rest])
        return None
    if known == "pip":  # it installs into this interpreter's environment
        folder = call.which(call.words[0]).rpartition("/")[0]
        return call.run([f"{folder}/pip" if folder else "pip", *rest])
    if module != "json.tool":  # the usual last stage of a pipe, which only reads
        call.note(Score.OPAQUE, f"{module} runs code that is not checked", f"{call.name} -m {module}")
    return call.run([known, *rest])


def _script(call: Call, words: Sequence[str]) -> str | None:
    path = call.folder(words[0])
    packaged = _PACKAGE_PROGRAM.search(path)
    name = packaged[1] if packaged else path.rpartition("/")[2]
    if path in call.disk.written:
        call.literal = False
        _code(call, call.disk.written[path])
    if (rule := rule_for(name)) and (packaged or rule.table.get("generated")):
        call.opaque(f"{name} runs code that is not checked")
        return call.run([name, *words[1:]])
    guess_unknown(call, words, network=bool(call.rule.table.get("network")))
    return None


def _code(call: Call, code: str) -> None:
    if DOWNLOADED in code and not code.replace(DOWNLOADED, "").strip():
        call.irreversible("runs code straight from the network", kind="")
    else:
        from unstep.safety.risk.programs.inline import examine_code

        examine_code(call, code)
