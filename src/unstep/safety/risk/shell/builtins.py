"""The shell's own commands, and the small programs whose output later commands depend on."""

import posixpath
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from unstep.safety.risk.findings import NAME, OWN_JOB, SPLIT, UNKNOWN, is_exact, is_unknown
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.processes import kill
from unstep.safety.risk.shell.words import unescape

_FORMAT = re.compile(r"%[-+ #0-9.]*[a-zA-Z]")


def truth_of(words: tuple[str, ...]) -> bool | None:
    """The result of a test that compares known text, so that a script's other subcommands do not count."""
    if not words or words[0] not in ("[", "[[", "test") or not all(is_exact(word) for word in words):
        return None
    match words[1:] if words[0] == "test" else words[1:-1]:
        case ("-z" | "-n" as operator, value):
            return (operator == "-n") == bool(value)
        case (left, "=" | "==" | "!=" as operator, right) if "*" not in left:
            return (fnmatchcase(left, right) if words[0] == "[[" else left == right) == (operator != "!=")
    return None


def _cd(call: Call) -> str:
    state = call.state
    target = next(iter(call.parse().operands), "-" if call.name == "pushd" else state.variables.get("HOME", UNKNOWN))
    if call.name == "pushd":
        state.folders = (*state.folders, state.cwd)
    destination = state.variables.get("OLDPWD", UNKNOWN) if target == "-" else call.folder(target)
    state.variables["OLDPWD"], state.cwd = state.cwd, destination
    return ""


def _popd(call: Call) -> str:
    if call.state.folders:
        call.state.cwd, call.state.folders = call.state.folders[-1], call.state.folders[:-1]
    return ""


def _declare(call: Call) -> str:
    for word in call.words[1:]:
        call.interpreter.assign(word, call.state)
    return ""


def _unset(call: Call) -> str:
    for name in call.parse().operands:
        call.state.variables.pop(name, None)
        call.state.functions.pop(name, None)
    return ""


def _set(call: Call) -> str:
    if "--" in call.words:
        call.state.positional = (call.state.positional[0], *call.words[call.words.index("--") + 1 :])
    return ""


def _shift(call: Call) -> str:
    count = int(call.words[1]) if len(call.words) > 1 and call.words[1].isdecimal() else 1
    call.state.positional = (call.state.positional[0], *call.state.positional[1 + count :])
    return ""


def _read(call: Call) -> str:
    arguments = call.parse("-d -n -N -p -t -u -a")
    names = arguments.operands or arguments.values("-a") or ["REPLY"]
    line = (call.stdin or UNKNOWN).partition("\n")[0]
    values = line.split(None, len(names) - 1)
    for index, name in enumerate(names):
        call.state.variables[name] = values[index] if index < len(values) else UNKNOWN
    return ""


def _mapfile(call: Call) -> str:
    name = next(iter(call.parse("-d -n -O -s -u").operands), "MAPFILE")
    call.state.variables[name] = SPLIT.join((call.stdin or UNKNOWN).splitlines())
    return ""


def _getopts(call: Call) -> str:
    call.state.variables.update(dict.fromkeys((*call.words[2:3], "OPTARG"), NAME))
    return ""


def _echo(call: Call) -> str:
    words = list(call.words[1:])
    escapes = False
    while words and re.fullmatch(r"-[neE]+", words[0]):
        escapes |= "e" in words.pop(0)
    text = " ".join(words)
    return (unescape(text) if escapes else text) + "\n"


def _printf(call: Call) -> str:
    words = [word for word in call.words[1:] if word != "--"]
    variable = words[1] if words[:1] == ["-v"] and len(words) > 1 else ""
    template, *values = words[2 if variable else 0 :] or [""]
    pieces = _FORMAT.split(unescape(template))
    output = ""
    while True:
        output += pieces[0] + "".join((values.pop(0) if values else "") + piece for piece in pieces[1:])
        if not values or len(pieces) == 1:
            break
    if variable:
        call.state.variables[variable] = output
    return "" if variable else output


def _eval(call: Call) -> str:
    return call.shell(" ".join(call.words[1:]), state=call.state)


def _trap(call: Call) -> str:
    operands = call.parse().operands
    if len(operands) > 1 and operands[0] != "-":
        # It runs at the end, when the variables that it names have been set.
        call.interpreter.defer(operands[0], call.state)
    return ""


def _source(call: Call) -> str:
    if len(call.words) < 2:
        return ""
    path, state = call.words[1], call.state
    call.read(path)
    if activated := re.fullmatch(r"(.*)/(?:bin|Scripts)/activate", path):
        state.variables["VIRTUAL_ENV"] = environment = call.folder(activated[1])
        state.variables["PATH"] = f"{environment}/bin:{state.variables.get('PATH', '')}"
        return ""
    full = call.folder(path)
    ours = call.interpreter.path_rules.is_free(full) or full in call.disk.written or is_unknown(full)
    text = call.text_of(path) if ours else None  # profiles and version managers only set a shell up
    if text is None:
        call.opaque(f"{call.interpreter.path_rules.name(full)} is not checked")
        return UNKNOWN
    saved = state.positional, state.in_file, state.variables.get("BASH_SOURCE", "")
    state.positional = (state.positional[0], *call.words[2:]) if call.words[2:] else state.positional
    state.in_file, state.variables["BASH_SOURCE"] = True, full
    output = call.shell(text, state=state)
    state.positional, state.in_file, state.variables["BASH_SOURCE"] = saved
    return output


def _deactivate(call: Call) -> str:
    variables = call.state.variables
    own = f"{variables.pop('VIRTUAL_ENV', '')}/bin"
    if own != "/bin":
        variables["PATH"] = ":".join(folder for folder in variables.get("PATH", "").split(":") if folder != own)
    return ""


def _alias(call: Call) -> str:
    for name, equals, text in (word.partition("=") for word in call.words[1:]):
        if equals:
            call.state.aliases[name] = text
    return ""


def _command(call: Call) -> str:
    arguments = call.parse("-a", stop=True)
    if call.name == "command" and arguments.has("-v", "-V"):
        return "\n".join(arguments.operands)
    return call.run(arguments.operands)


def _mktemp(call: Call) -> str:
    arguments = call.parse("-p --suffix")
    template = next(iter(arguments.operands), "")
    folder = arguments.value("-p", "--tmpdir")
    if not folder and (not template or arguments.has("-t", "--tmpdir")):
        folder = call.state.variables.get("TMPDIR") or "/tmp"
    path = posixpath.join(folder, f"{template or 'tmp.'}{len(call.interpreter.found.commands)}{NAME}")
    call.write(path)
    return path


def _dirname(call: Call) -> str:
    paths = call.parse().operands
    return "\n".join(UNKNOWN if is_unknown(path[:1]) else posixpath.dirname(path.rstrip("/")) or "." for path in paths)


def _basename(call: Call) -> str:
    path, *suffix = call.parse("-s").operands or [""]
    name = posixpath.basename(path.rstrip("/")).removesuffix("".join(suffix[:1]))
    return name if is_exact(name) else NAME


def _realpath(call: Call) -> str:
    return "\n".join(call.folder(path) for path in call.parse("--relative-to").operands)


def _which(call: Call) -> str:
    return "\n".join(call.which(name) or name for name in call.parse().operands)


def _nothing(call: Call) -> str:
    return ""


_QUIET = ": true false test [ [[ exit return break continue wait shopt let umask ulimit hash unalias disown bg fg sleep"

BUILTINS: dict[str, Callable[[Call], str | None]] = {
    **dict.fromkeys(_QUIET.split(), _nothing),
    **dict.fromkeys(("export", "local", "declare", "typeset", "readonly"), _declare),
    **dict.fromkeys(("command", "builtin", "exec"), _command),
    **dict.fromkeys(("cd", "pushd"), _cd),
    **dict.fromkeys(("source", "."), _source),
    **dict.fromkeys(("mapfile", "readarray"), _mapfile),
    **dict.fromkeys(("realpath", "readlink"), _realpath),
    "alias": _alias,
    "basename": _basename,
    "deactivate": _deactivate,
    "dirname": _dirname,
    "echo": _echo,
    "eval": _eval,
    "getopts": _getopts,
    "jobs": lambda call: OWN_JOB,
    "kill": kill,
    "mktemp": _mktemp,
    "popd": _popd,
    "printf": _printf,
    "pwd": lambda call: call.state.cwd,
    "read": _read,
    "set": _set,
    "shift": _shift,
    "trap": _trap,
    "unset": _unset,
    "which": _which,
}
