"""Scores a call by its program's rule."""

import re
from collections.abc import Sequence
from itertools import takewhile

from unstep.core.approval import Score
from unstep.safety.risk.addresses import address_of
from unstep.safety.risk.findings import DOWNLOADED, NAME, UNKNOWN, Finding, Stoppable, is_exact, is_unknown
from unstep.safety.risk.programs.arguments import ProgramArguments
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.guessing import guess_unknown, plainly_irreversible, verb_of
from unstep.safety.risk.programs.rules import LEVELS, vocabulary
from unstep.safety.risk.programs.scratch import has_own_service, has_scratch_home

_ACTION = re.compile(r"[a-zA-Z][a-zA-Z:._-]*\d?")  # no path, id or token
_OPEN_ENDED = (" run", " exec", " ssh", " shell", " console", " query")  # these can be asked to do anything
_NOT_DRY = ("false", "none", "no", "0")
_VERDICTS = {
    Score.READS: "only reads",
    Score.UNDOABLE: "changes only what undo covers",
    Score.OPAQUE: "runs code that is not checked",
}


def judge(call: Call) -> str | None:
    arguments, inner = call.wrapped
    for folder in arguments.values(*call.rule.words("folder")):
        call = call.within(re.sub(r"[^/]*\.(toml|xml)$", "", folder) or ".")  # it may name the folder's manifest
    level, named = classify(call, arguments)
    apply_level(call, arguments, level, named)
    if call.rule.fitting("subject", arguments) and (
        subject := arguments.values("--bin", "--project") + arguments.operands[1:]
    ):
        guess_unknown(call, [*subject, *(name for name, _ in arguments.options)], network=True)
    scripts = arguments.values(*call.rule.words("script"))
    for script in scripts:
        call.shell(script)
    if inner and not scripts:
        return call.shell(" ".join(inner)) if call.rule.table.get("joins") else call.run(inner)
    return _output(call, arguments)


def classify(call: Call, arguments: ProgramArguments) -> tuple[str, int]:
    """The level, and how many operands name the action."""
    level, pattern = call.rule.level(arguments)
    named = len(pattern.words) if pattern else 0
    if level == "verbs":
        level, named = verb_of(arguments.operands)
    elif level not in LEVELS:  # a task runner or a framework, whose tasks are the project's own
        tasks = takewhile(lambda task: task not in vocabulary("naming"), arguments.operands[:4])
        grave = next((at for at, task in enumerate(tasks) if plainly_irreversible(task)), None)
        level, named = (level.removeprefix("tasks-"), 1) if grave is None else ("ask", grave + 1)
    elif pattern is None:
        has_subcommands = any(key in call.rule.table for key in LEVELS) and "writes" not in call.rule.table
        named = 2 if level == "ask" else int(has_subcommands and "reads" not in call.rule.table)
    if LEVELS[level].score >= Score.IRREVERSIBLE:
        if (
            arguments.has("--help", "-help")
            or arguments.operands[:1] == ["help"]
            or call.words[1:] in (("-h",), ("version",))
        ):
            return "run", named
        if is_dry_run(call, arguments):
            return "online", named
        if call.rule.fitting("machine_only", arguments) and has_scratch_home(call):
            return "online", named
    return level, named


def is_dry_run(call: Call, arguments: ProgramArguments) -> bool:
    options = ("--dry-run", "--dryrun", "-dry-run", *call.rule.words("dry"))
    return any(name in options and (value or "").lower() not in _NOT_DRY for name, value in arguments.options)


def apply_level(call: Call, arguments: ProgramArguments, level: str, named: int) -> None:
    score, network, changes_folder = LEVELS[level]
    following = "".join(arguments.operands[named : named + 1])
    if following in vocabulary("changing") | vocabulary("shipping") | vocabulary("altering"):
        named += score >= Score.IRREVERSIBLE  # `migrate reset` is not the kind that `migrate deploy` is
    action = " ".join([call.name, *(word for word in arguments.operands[:named] if _ACTION.fullmatch(word))])
    if score >= Score.IRREVERSIBLE:
        why = call.rule.choice("because", arguments) or call.rule.why
        vague = call.rule.table.get("exact") or action == call.name or action.endswith(_OPEN_ENDED)
        kind = call.exactly if vague else " ".join([action, *_escalations(call, arguments, action)])
        machine_only = call.rule.fitting("machine_only", arguments) is not None
        stoppable: Stoppable = "connection" if has_own_service(call) else ""
        call.add(Finding(score, f"{action} {why}", kind, network=True, machine_only=machine_only, stoppable=stoppable))
        return
    score = Score.OPAQUE if call.rule.table.get("opaque") else score
    verdict = "downloads" if network and score == Score.UNDOABLE else _VERDICTS[score]
    bare_interpreter = action == call.name and "code" in call.rule.table  # as a rule, that would allow any script
    call.note(score, f"{action} {verdict}", call.exactly if bare_interpreter else action, network=network)
    if network and not call.rule.fitting("hosts_code", arguments):
        call.connects(local=level in ("query", "download") and _reads_local_service(call))
    _paths(call, arguments, changes_folder, named)
    if score > Score.READS and not call.rule.table.get("wraps", "").startswith((".", "*")):
        call.writes_by_convention()


def _reads_local_service(call: Call) -> bool:
    addresses = (address_of(word.rpartition("=")[2]) for word in call.words[1:] if not word.isdecimal())
    return call.rule.default == "verbs" or any(address.reach == "loopback" for address in addresses)


def _escalations(call: Call, arguments: ProgramArguments, action: str) -> list[str]:
    """The options and words that make a command a graver kind than the same one without them."""
    pattern = call.rule.level(arguments)[1]
    graver = {*vocabulary("graver"), *call.rule.words("graver"), *(pattern.options_in(arguments) if pattern else ())}
    found = {name for name, _ in arguments.options if name in graver}
    found |= {word for word in re.split(r"[\s=]", " ".join(call.words)) if word in ("prod", "production")}
    return sorted(found - set(action.split()))


def _paths(call: Call, arguments: ProgramArguments, changes: bool, named: int) -> None:
    rule, operands = call.rule, arguments.operands
    for path in arguments.values(*rule.words("output")):
        if rule.fitting("inspects", arguments):
            call.read(path)
        elif path != "-":
            call.write(path)
    if reads := rule.table.get("reads"):
        searching = "pattern" in rule.table and not arguments.has(*rule.words("pattern"))
        for path in operands[searching:]:
            call.read(path, deep=reads == "trees")
    written = _written(rule.table.get("writes", ""), operands, named) if changes else []
    for path in written:
        call.write(path, capturable=not rule.table.get("siblings"))
    if changes and not written and not arguments.values(*rule.words("output")):
        call.changes_folder()


def _written(role: str, operands: Sequence[str], named: int) -> Sequence[str]:
    rest = operands[named:]
    return {"all": rest, "first": rest[:1], "rest": rest[1:], "last": rest[-1:]}.get(role, ())


def _output(call: Call, arguments: ProgramArguments) -> str | None:
    operands = arguments.operands
    match call.rule.choice("prints", arguments):
        case "name":
            return NAME
        case "setup":
            return ""
        case "root":
            return (call.disk.find_upward(call.state.cwd, ".git") or f"{call.path_rules.root}/").rpartition("/")[0]
        case "store":
            return "/".join([call.disk.find_upward(call.state.cwd, ".git") or UNKNOWN, *operands[1:2]])
        case "tracked":
            return f"./**/{NAME}\n"
        case "matches":
            return "".join(
                _below(call, path) for path in operands[0 if arguments.has("-e", "--files") else 1 :] or ["."]
            )
        case "entries":
            return "".join(
                f"{NAME if call.disk.is_folder(call.state.path(each)) and not arguments.has('-d') else each}\n"
                for each in operands or ["."]
            )
        case "pieces":
            return pieces_of(call)
        case "files" if operands:
            return "".join(call.input_from(path) for path in operands)
        case "input" | "files" if call.stdin is not None:
            return call.stdin
    if call.stdin and DOWNLOADED in call.stdin:
        return DOWNLOADED
    return None


def pieces_of(call: Call) -> str | None:
    """What is cut out of a list of relative paths is taken to be more of them."""
    words = (call.stdin or UNKNOWN).split()
    relative = all(not word.startswith(("/", "~")) and ".." not in word and not is_unknown(word) for word in words)
    return f"./**/{NAME}\n" if relative else None


def _below(call: Call, path: str) -> str:
    return f"{path}/**/{NAME}\n" if is_exact(path) and call.disk.is_folder(call.state.path(path)) else f"{path}\n"
