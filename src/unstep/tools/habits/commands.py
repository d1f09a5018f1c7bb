"""Other agents' ways to run a command and to follow it."""

import os
import re
import shlex

from unstep.core.errors import ToolError
from unstep.tools.arguments import ToolArguments, coerced, take
from unstep.tools.files.patches import BEGIN

_PROGRAM = r"apply_?patch"
_CD = r"""\s*(?:cd +(?:(?P<plain>[\w./@+-]+)|'(?P<single>[^']+)'|"(?P<double>[^"$`\\]+)") *&&\s*)?"""
_OPENING = r"""<<-? *\\?(?P<quote>['"]?)(?P<mark>[\w-]+)(?P=quote) *"""
_BODY = r"\r?\n(?P<patch>(?:(?!(?P=mark)\r?$)[^\n]*\n)*+)(?P=mark)\s*"
_PATCHES = [
    re.compile(rf"{_CD}{_PROGRAM} *{_OPENING}{_BODY}", re.MULTILINE),
    re.compile(rf"{_CD}cat *{_OPENING}\| *{_PROGRAM} *{_BODY}", re.MULTILINE),
    re.compile(rf"{_CD}{_PROGRAM} +'(?P<patch>[^']*)'\s*"),
]
_AMONG_COMMANDS = re.compile(rf"(?:^|[;&|\n]) *{_PROGRAM} *$")


def as_command(arguments: ToolArguments) -> tuple[str, ToolArguments]:
    command = take(arguments, "command", "cmd")
    workdir = take(arguments, "workdir", "cwd", "directory", "dir", "dirpath", "workingdirectory", "workingdir")
    if isinstance(command, list) and command and all(isinstance(word, str) for word in command):
        if len(command) == 2 and re.fullmatch(_PROGRAM, command[0]):
            return "apply_patch", {"input": command[1], "workdir": workdir}
        command = _command_line(command)
    if isinstance(command, str) and BEGIN in command and (patch := _patch_in(command, workdir)):
        return "apply_patch", patch
    # These say how to wait and how much to show. Here a command runs to its end, and long output is cut anyway.
    for wish in ("maxoutputtokens", "login", "prefixrule", "requiresapproval"):
        take(arguments, wish)
    patience = _seconds(take(arguments, "yieldtimems"))
    if timeout := _seconds(take(arguments, "timeoutms")) or (patience if patience > 120 else 0):
        arguments["timeout"] = timeout
    if take(arguments, "tty") is True:  # asked for in order to send input
        arguments["background"] = True
    if take(arguments, "sandboxpermissions") == "require_escalated":
        arguments["unsandboxed"] = True
    for name, usual in (("isinput", (False, "false")), ("restart", (False,)), ("shell", ("bash", "sh", "zsh"))):
        value = take(arguments, name)
        if value is not None and (os.path.basename(value) if isinstance(value, str) else value) not in usual:
            arguments[name] = value
    return "bash", arguments | {"command": command, "workdir": workdir}


def _command_line(words: list[str]) -> str:
    if len(words) == 3 and os.path.basename(words[0]) in ("bash", "sh") and words[1] in ("-c", "-lc"):
        return words[2]
    return words[0] if len(words) == 1 else shlex.join(words)


def _patch_in(command: str, workdir: object) -> ToolArguments | None:
    """The arguments for apply_patch, if the command is one. No such program is installed, so bash would only fail."""
    if match := next(filter(None, (pattern.fullmatch(command) for pattern in _PATCHES)), None):
        folders = (workdir, match["plain"] or match["single"] or match["double"])
        return {"input": match["patch"], "workdir": os.path.join("", *(str(each) for each in folders if each))}
    if "<<" in command and _AMONG_COMMANDS.search(command.partition("<<")[0]):
        hint = "Send the patch as a call of its own, and the other commands in another."
        raise ToolError("Nothing was run: apply_patch cannot be part of a longer command.", hint=hint)
    return None


def as_job(arguments: ToolArguments) -> tuple[str, ToolArguments]:
    take(arguments, "maxoutputtokens")
    if wait := _seconds(take(arguments, "yieldtimems", "timeoutms")):
        arguments["wait"] = wait
    if take(arguments, "block") is True:
        arguments["until"] = "exit"
    return "job", arguments


def _seconds(milliseconds: object) -> float:
    value = coerced(milliseconds, {"type": "number"})
    return min(value, 3_600_000) / 1000 if isinstance(value, int | float) else 0
