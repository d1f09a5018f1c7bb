"""Decides what scores a program: its own text, a handler, its rule, or a guess."""

import re
from importlib import import_module

from unstep.core.approval import Score
from unstep.safety.risk.disk import is_pattern, within
from unstep.safety.risk.findings import DOWNLOADED, is_exact
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.guessing import guess_unknown
from unstep.safety.risk.programs.judging import judge

_INSTALLED = re.compile(r"/(node_modules|\.?venv|vendor|\.tox)/")
# Shells whose language the scorer does not read, and programs that reach all over Windows and macOS.
_FOREIGN = re.compile(
    r"(cmd|powershell(_ise)?|pwsh|wsl|start|[cw]script|mshta|rundll32|regsvr32|msiexec|robocopy|xcopy|schtasks|format"
    r"|diskpart|bcdedit|vssadmin|wmic|sc|net(sh)?|icacls|takeown|attrib|cipher|fsutil|mklink|forfiles|runas|dism|sfc"
    r"|osascript|automator|shortcuts|fish|nu|t?csh|xonsh|elvish)(\.(exe|com))?|.+\.(ps1|vbs|msi|command)",
    re.IGNORECASE,
).fullmatch


def dispatch(call: Call) -> str | None:
    if DOWNLOADED in call.name:
        call.irreversible("runs code straight from the network", kind="", bare=True)
    elif not is_exact(call.name) or is_pattern(call.name):
        call.unresolved("runs a command that is not known until then")
    elif _is_foreign(call) and not call.path_rules.scope.is_confined():
        call.irreversible("can change anything on this machine, and there is no sandbox to hold it")
    elif "/" in call.words[0] and _is_local(call):
        return _local_program(call)
    elif call.is_known:
        return by_rule(call)
    else:
        guess_unknown(call)
    return None


def by_rule(call: Call) -> str | None:
    if call.words[1:] in (("--help",), ("--version",)):
        return None
    module, _, function = call.rule.table.get("handler", "").partition(".")
    if not module:
        return judge(call)
    output: str | None = getattr(import_module(f"unstep.safety.risk.programs.{module}"), function)(call)
    return output


def _is_foreign(call: Call) -> bool:
    return bool(_FOREIGN(call.name)) or (call.name.lower().endswith((".bat", ".cmd")) and not call.is_known)


def _is_local(call: Call) -> bool:
    """Whether a program named by its path is somebody's script or build, not the one that its name suggests."""
    path = call.folder(call.words[0])
    return not call.is_known or within(path, call.path_rules.root) or call.path_rules.is_free(path)


def _local_program(call: Call) -> str | None:
    from unstep.safety.risk.programs.scripts import run_file

    path = call.which(call.words[0])
    generated = call.rule.table.get("generated") or _INSTALLED.search(path) is not None
    if (not generated or path in call.disk.written) and (output := run_file(call, call.words)) is not None:
        return output
    if not call.is_known:
        guess_unknown(call)
        return None
    if generated:
        return by_rule(call)
    call.note(Score.OPAQUE, f"{call.words[0]} is not checked", call.exactly)
    clients = list(call.interpreter.found.clients)
    output = by_rule(call)
    if call.rule.table.get("handler") != "python.pip":  # pip lives in environments; others may share only a name
        call.interpreter.found.clients = clients
    return output
