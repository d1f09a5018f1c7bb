"""Programs that find and end processes.

Ending the session's own needs no question, and ending a known stranger does. Any other signal is left to the sandbox,
if it stops those that leave the command.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from unstep.core.approval import Score
from unstep.safety.risk.findings import FOUND_PROCESS, OWN_SHELL, is_exact
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.judging import classify, judge

_SIGNAL = re.compile(r"-(\d+|(SIG)?[A-Z]{3,}\d?)|--signal=\w+")
_NARROWING = {"-f", "--full", "-x", "--exact", "-n", "-o", "-e", "-q", "-w", "-u", "--signal"}
_UNLIKE_PYTHON = re.compile(r"\[:|\\[\w<>]|\(\?")  # pkill would read these in its own way
_PORT = re.compile(r"(?:-t?i)?(?:tcp|TCP)?:([\d,]+)")
_SEARCHING = ("ps", "pgrep", "pidof", "lsof", "fuser", "ss", "netstat")
_THIS_COMMAND = 0  # among process ids, stands for the command's own, which do not exist yet


def kill(call: Call) -> str:
    words = call.words[1:]
    targets = [word for word in words[2 if words[:1] in (("-s",), ("-n",)) else 0 :] if word != "--"]
    targets = targets[1:] if targets and targets[0].startswith("-") and len(targets) > 1 else targets
    if words[:1] in (("-0",), ("-l",), ("-L",)) or words[:2] == ("-s", "0"):
        return ""
    if "-1" in targets:
        call.note(Score.CATASTROPHIC, "kill -1 ends every process of yours")
        return ""
    for target in (each.lstrip("-") for word in targets for each in word.split()):
        processes = {_THIS_COMMAND} if target == "0" else _named(call, target)
        _ends(call, processes, "may end a process that this session did not start", kind="kill")
    return ""


def by_name(call: Call) -> str | None:
    """pgrep, pkill, pidof and killall."""
    arguments = call.rule.parse([word for word in call.words[1:] if not _SIGNAL.fullmatch(word)])
    patterns = arguments.operands
    options = {name for name, _ in arguments.options if len(name) == 2 or name.startswith("--")}
    parents = arguments.values("-P") + [call.input_from(file).strip() for file in arguments.values("-F")]
    if len(parents) == 1 and options - _NARROWING in ({"-P"}, {"-F"}):
        return _selects(call, partial(_named, call, parents[0]))
    if not patterns or not options <= _NARROWING or not all(map(is_exact, patterns)):
        return judge(call)
    if call.name in ("killall", "pidof"):
        expression = "|".join(f"^{re.escape(name)}$" for pattern in patterns for name in (pattern, pattern[:15]))
    elif len(patterns) == 1 and not _UNLIKE_PYTHON.search(patterns[0]):
        expression = patterns[0]
    else:
        return judge(call)
    return _selects(call, partial(_matching, call, expression, full=arguments.has("-f", "--full")))


def lsof(call: Call) -> str | None:
    selecting = [word for word in call.words[1:] if not re.fullmatch(r"-[tinP]+|-s(TCP|tcp):LISTEN", word)]
    ports = ",".join(match[1] if (match := _PORT.fullmatch(word)) else "" for word in selecting).split(",")
    if not call.arguments.has("-t") or not all(map(str.isdecimal, ports)):
        return judge(call)
    # Unless it is told otherwise, it also lists the browser that is connected to the port.
    clients = not any(word.endswith(":LISTEN") for word in call.words)
    return _selects(call, partial(_using, set(map(int, ports)), clients=clients))


def by_port(call: Call) -> str | None:
    """fuser and kill-port."""
    bare = call.name != "fuser" or call.arguments.value("-n") == "tcp"
    ports = [word.removesuffix("/tcp") if bare or word.endswith("/tcp") else "" for word in call.arguments.operands]
    if not ports or not all(map(str.isdecimal, ports)):
        return judge(call)
    return _selects(call, partial(_using, set(map(int, ports)), clients=False))


def _selects(call: Call, search: Callable[[], set[int] | None]) -> str:
    """The machine's processes are looked at only once something is to be ended."""
    if classify(call, call.arguments)[0] == "ask":
        _ends(call, search(), call.rule.why)
    else:
        judge(call)
        call.interpreter.searches.append(search)
    return f"{FOUND_PROCESS}\n"


def _ends(call: Call, processes: set[int] | None, why: str, *, kind: str | None = None) -> None:
    """`processes` is None if they may be anybody's, and empty if there is no sign of any."""
    others = (processes or set()) - {_THIS_COMMAND}
    if not processes or (others and not others <= set(call.path_rules.scope.own_processes())):
        call.irreversible(why, kind=kind, stoppable="" if processes is None or others else "signal")
        return
    call.interpreter.found.ends_own |= bool(others)
    # Above 0, since on another machine the same words would mean others.
    call.note(Score.UNDOABLE, f"{call.name} ends a process of this session")


def _named(call: Call, process: str) -> set[int] | None:
    if process.startswith("%") or process == OWN_SHELL:
        return {_THIS_COMMAND}
    if process == FOUND_PROCESS:
        searches, call.interpreter.searches = call.interpreter.searches, []  # one may be about an earlier one's result
        results = [search() for search in searches]
        call.interpreter.searches = searches
        return None if None in results or not results else {pid for result in results for pid in result or ()}
    if process.isdecimal():
        import psutil

        return None if not int(process) else {int(process)} & set(psutil.pids())
    # What a search of the machine turned up is meant to be ended whoever's it is, and the sandbox would refuse.
    programs = (command.words[0].rpartition("/")[2] for command in call.interpreter.found.commands if command.words)
    return None if any(program in _SEARCHING for program in programs) else set()


def _matching(call: Call, pattern: str, *, full: bool) -> set[int] | None:
    import psutil

    try:
        expression = re.compile(pattern)
    except re.error:
        return None
    processes = [(_THIS_COMMAND, line.partition(" ")[0].rpartition("/")[2], line) for line in call.interpreter.jobs]
    for process in psutil.process_iter(["name", "cmdline"]):
        name = process.info["name"] or ""
        processes.append((process.pid or -1, name, " ".join(process.info["cmdline"] or [name])))
    # Linux keeps only the first 15 characters of a name.
    return {pid for pid, name, line in processes if any(map(expression.search, [line] if full else [name, name[:15]]))}


def _using(ports: set[int], *, clients: bool) -> set[int]:
    import psutil

    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            ends = (end for each in process.net_connections() for end in (each.laddr, each.raddr if clients else ()))
            if any(end and end[1] in ports for end in ends):
                found.add(process.pid or -1)
    return found
