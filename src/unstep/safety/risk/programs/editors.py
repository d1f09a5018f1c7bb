"""sed and awk, which only read unless their options or their programs say otherwise."""

import re

from unstep.safety.risk.findings import UNKNOWN, is_unknown
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.judging import pieces_of

_SED_SUBSTITUTION = re.compile(r"s([^\w\s\\])(?:\\.|(?!\1)[^\\])*\1(?:\\.|(?!\1)[^\\])*\1[gpiImM\d]*", re.S)
_SED_ADDRESS = re.compile(r"/(?:\\.|[^/\\\n])*/I?")
_SED_ACTION = re.compile(r"(?:^|[;{}\n])[\s\d,$!~+]*([wWe])\s*([^\n]*)")
_STRING = r'"((?:\\.|[^"\\])*)"'
_AWK_OUTPUT = re.compile(rf"\bprintf?\b(?:{_STRING}|\([^()]*\)|[^;{{}}\"\n(>|]){{0,200}}(>>?|\|)\s*(?:{_STRING})?")
_AWK_COMMAND = re.compile(rf"\bsystem\s*\(\s*(?:{_STRING}(\s*\))?)?|(?:{_STRING}\s*)?\|\s*getline")


def sed(call: Call) -> str | None:
    arguments = call.arguments
    files = [path for path in arguments.operands if path]  # BSD's `-i ''`
    scripts = arguments.values("-e", "--expression") + [
        call.input_from(each) for each in arguments.values("-f", "--file")
    ]
    if not scripts and files:
        scripts = [files.pop(0)]
    for script in scripts:
        for action, path in _SED_ACTION.findall(_SED_ADDRESS.sub("", _SED_SUBSTITUTION.sub(";", script))):
            if action == "e":
                call.opaque()
            else:
                call.write(path)
        if is_unknown(script[:1]):
            call.opaque()
    _use(call, files, in_place=arguments.has("-i", "-I", "--in-place"))
    could_climb = any(re.search(r"\.\.|~|\\/|[|#,@]/", script) for script in scripts)
    return None if files or could_climb else pieces_of(call)


def awk(call: Call) -> str | None:
    arguments = call.parse(stop=True)
    files = list(arguments.operands)
    programs = arguments.values("-e") + [call.input_from(path) for path in arguments.values("-f", "--file")]
    program = "\n".join(programs) if programs or not files else files.pop(0)
    for _, operator, target in _AWK_OUTPUT.findall(program):
        if not target:
            call.opaque()
        elif operator == "|":
            call.stdin = UNKNOWN
            call.shell(target)
        else:
            call.write(target)
    for command, closed, piped in _AWK_COMMAND.findall(program):
        call.opaque()
        if command or piped:
            call.shell((command + ("" if closed else UNKNOWN) if command else piped).replace('\\"', '"'))
    if is_unknown(program[:1]):
        call.opaque()
    _use(call, [path for path in files if "=" not in path], in_place="inplace" in arguments.values("-i"))
    return None if files or '"' in program else pieces_of(call)


def _use(call: Call, files: list[str], *, in_place: bool) -> None:
    for path in files:
        if in_place:
            call.write(path)
        else:
            call.read(path)
