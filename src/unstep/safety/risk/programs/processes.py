"""Programs that find and end processes. Ending the session's own needs no question."""

import re
from collections.abc import Callable, Iterable

from unstep.core.approval import Score
from unstep.safety.risk.findings import OWN_JOB, is_exact
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.judging import judge

_SIGNAL = re.compile(r"-(\d+|(SIG)?[A-Z]{3,}\d?)|--signal=\w+")
_NARROWING = ("-f", "--full", "-x", "--exact", "-n", "-o", "-e", "-q", "-w", "-u", "--signal")
_UNLIKE_PYTHON = re.compile(r"\[:|\\[\w<>]|\(\?")  # pkill would read these in its own way
_PORT = re.compile(r"(?:-t?i)?(?:tcp|TCP)?:([\d,]+)")


def kill(call: Call) -> str:
    words = call.words[1:]
    targets = [word for word in words[2 if words[:1] in (("-s",), ("-n",)) else 0 :] if word != "--"]
    targets = targets[1:] if targets and targets[0].startswith("-") and len(targets) > 1 else targets
    if words[:1] in (("-0",), ("-l",), ("-L",)):
        return ""
    if "-1" in targets:
        call.note(Score.CATASTROPHIC, "kill -1 ends every process of yours")
    elif not all(_is_own(call, each.lstrip("-")) for target in targets for each in target.split()):
        call.irreversible("ends a process that this session did not start", kind="kill")
    else:
        _ends_own(call)
    return ""


def by_name(call: Call) -> str | None:
    """pgrep, pkill, pidof and killall."""
    arguments = call.rule.parse([word for word in call.words[1:] if not _SIGNAL.fullmatch(word)])
    parents, patterns = arguments.values("-P"), arguments.operands
    options = [name for name, _ in arguments.options if len(name) == 2 or name.startswith("--")]
    if parents and not patterns and options == ["-P"]:
        own = all(_is_own(call, parent) for parent in parents)
    elif not patterns or not set(options) <= set(_NARROWING) or not all(map(is_exact, patterns)):
        own = False
    elif call.name in ("killall", "pidof"):
        own = _matches_only_own(call, lambda name, _: name in patterns or name in (each[:15] for each in patterns))
    else:
        own = len(patterns) == 1 and _finds_only_own(call, patterns[0], full=arguments.has("-f", "--full"))
    return _own_jobs(call) if own else judge(call)


def lsof(call: Call) -> str | None:
    selecting = [word for word in call.words[1:] if not re.fullmatch(r"-[tinP]+|-s(TCP|tcp):LISTEN", word)]
    ports = [match[1] if (match := _PORT.fullmatch(word)) else "" for word in selecting]
    own = call.arguments.has("-t") and _are_own_ports(call, ",".join(ports).split(","))
    return _own_jobs(call) if own else judge(call)


def by_port(call: Call) -> str | None:
    """fuser and kill-port."""
    bare = call.name != "fuser" or call.arguments.value("-n") == "tcp"
    ports = [word.removesuffix("/tcp") if bare or word.endswith("/tcp") else "" for word in call.arguments.operands]
    return _own_jobs(call) if _are_own_ports(call, ports) else judge(call)


def _own_jobs(call: Call) -> str:
    if (
        call.rule.level(call.arguments)[0] == "ask"
    ):  # above 0, since on another machine the same words would mean others
        _ends_own(call)
    return f"{OWN_JOB}\n"


def _ends_own(call: Call) -> None:
    call.interpreter.found.ends_own = True
    call.note(Score.UNDOABLE, f"{call.name} ends a process of this session")


def _is_own(call: Call, process: str) -> bool:
    return process.startswith("%") or process in map(str, call.path_rules.scope.own_processes)


def _are_own_ports(call: Call, ports: list[str]) -> bool:
    return bool(ports) and set(ports) <= set(map(str, call.path_rules.scope.own_ports))


def _finds_only_own(call: Call, pattern: str, *, full: bool) -> bool:
    if _UNLIKE_PYTHON.search(pattern):
        return False
    try:
        expression = re.compile(pattern)
    except re.error:
        return False
    return _matches_only_own(call, lambda name, line: expression.search(line if full else name) is not None)


def _matches_only_own(call: Call, matches: Callable[[str, str], bool]) -> bool:
    """`pkill node` reaches the user's editor too, so what else it would match counts as much as what it is for."""
    lines = (*call.path_rules.scope.own_processes.values(), *call.interpreter.jobs)
    if not any(matches(line.partition(" ")[0].rpartition("/")[2], line) for line in lines):
        return False
    return not any(matches(name, line) for name, line in _other_processes(call))


def _other_processes(call: Call) -> Iterable[tuple[str, str]]:
    import psutil

    for process in psutil.process_iter(["name", "cmdline"]):
        if process.pid not in call.path_rules.scope.own_processes:
            name = process.info["name"] or ""
            yield name, " ".join(process.info["cmdline"] or [name])
