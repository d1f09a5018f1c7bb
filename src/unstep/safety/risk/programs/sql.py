"""Database clients: reading runs, and anything else asks."""

import re

from unstep.core.approval import Score
from unstep.safety.risk.findings import is_unknown
from unstep.safety.risk.programs.arguments import ProgramArguments
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.judging import judge
from unstep.safety.risk.programs.rules import vocabulary
from unstep.safety.risk.programs.scratch import has_own_service

_NOISE = re.compile(r"'(?:''|[^'])*'|\"[^\"]*\"|`[^`]*`|--[^\n]*|/\*(?!!).*?(?:\*/|\Z)", re.S)
_READING = re.compile(
    r"\(*\s*(select|with|show|describe|desc|explain|values|table|use|begin|start transaction|commit|rollback|end|exit"
    r"|quit|go|list|help|summarize|from|set (?!global|persist|password|cluster)|pragma \w+\s*(\(\w*\))?$"
    r"|\\?copy\b.*\bto\b(?! program)"
    r"|\\(d\w*|l|list|c|connect|conninfo|x|timing|pset|echo|q|z|s[fv]|[?hatG]|set)\+?(\s|$)"
    r"|\.(tables|schema|fullschema|indexes|indices|databases|dump|headers?|mode|width|quit|exit|dbinfo|timer|show))",
    re.I | re.S,
)
_WRITING = re.compile(
    r"\b(insert\s+into|(?<!for )update\s+\S+\s+set|delete\s+from|merge\s+into|into\s+\w|drop\s|truncate\s+\w|alter\s"
    r"|pg_(terminate|cancel|reload|drop|create|promote|switch|stat_reset|stat_statements_reset)\w*|setval|nextval"
    r"|dblink_exec|lo_unlink|drop_chunks)",
    re.I,
)
_MONGO_CALL = re.compile(r"\.\s*(\w+)\s*\(")
_SQLITE_OUTPUT = re.compile(
    r"(?:^\.(?:output|once|backup|save|clone)|\battach(?: database)?|\bvacuum into)\s+['\"]?([^'\"\s]+)", re.I | re.M
)


def changes_data(sql: str) -> bool:
    for statement in re.split(r";|\n(?=\s*[\\.])|(?<=\n)(?=\s*(?i:drop|delete|truncate)\b)", _NOISE.sub("''", sql)):
        first, _, rest = (statement := statement.strip()).partition("\n")
        if statement and not _READING.match(statement):
            return True
        if first[:1] in ("\\", ".") and rest and changes_data(rest):
            return True
        planned = re.match(r"(explain(?!.*\banaly[sz]e\b)|show)\b", statement, re.I | re.S)
        if _WRITING.search(statement) and not planned:
            return True
    return False


def client(call: Call) -> None:
    """The rule's `code` names the options that take statements, and `files` those that take a file of them."""
    statements = _statements(call)
    if call.arguments.has(*call.rule.words("lists")) and not statements:
        statements = "show"
    call.literal &= bool(statements)  # a rule for a bare client would allow any script
    _conclude(call, bool(statements) and not changes_data(statements))


def subcommand(call: Call) -> str | None:
    """For programs such as `bq query SQL`, where `statements` gives the subcommands that take SQL."""
    pattern = call.rule.fitting("statements", call.arguments)
    if pattern is None or call.arguments.has("--help", "--dry_run", "--dry-run"):
        return judge(call)
    statements = _statements(call) or "".join(call.arguments.operands[len(pattern.words) :][-1:])
    _conclude(call, bool(statements) and not changes_data(statements) and not call.arguments.has("--destination_table"))
    return None


def sqlite(call: Call) -> None:
    database, *given = call.parse(" ".join(call.rule.words("code", "files"))).operands or [":memory:"]
    statements = ";\n".join([*given, _statements(call)])
    call.note(Score.UNDOABLE)
    for path in _SQLITE_OUTPUT.findall(statements):
        call.write(path)
    for command in re.findall(r"^\.(?:shell|system)\s+(.*?);?$", statements, re.M):
        call.shell(command)
    if database.startswith("md:"):
        _conclude(call, not changes_data(statements))
    elif database != ":memory:" and not call.arguments.has("-readonly") and changes_data(statements):
        call.write(database.removeprefix("file:").partition("?")[0], capturable=False)  # it has a journal beside it


def redis(call: Call) -> None:
    arguments = call.parse(stop=True)
    lines = [" ".join(arguments.operands)] if arguments.operands else (call.stdin or "").splitlines()
    call.literal &= bool(lines)
    commands = [line.lower().split() for line in lines if line.strip()]
    known = vocabulary("redis_reads")
    reads = all(words[0] in known or "-".join(words[:2]) in known for words in commands)
    surveying = arguments.has("--scan", "--bigkeys", "--memkeys", "--stat", "--latency", "--hotkeys")
    _conclude(call, reads and (bool(commands) or surveying) and not arguments.has("--eval", "--cluster"))


def mongo(call: Call) -> None:
    scripts = [call.input_from(path) for path in call.parse("--eval").operands if path.endswith(".js")]
    code = "\n".join([_statements(call), *scripts]).strip()
    call.literal &= bool(code)
    methods = _MONGO_CALL.findall(code)
    reads = all(name in vocabulary("mongo_reads") or name.startswith(("get", "list", "print")) for name in methods)
    commands = re.findall(r"(?:run|admin)Command\(\s*\{?\s*['\"]?(\w+)", code)
    reads = reads and all(re.match(r"ping|hello|list|get|\w+(Status|Stats|Info)", name) for name in commands)
    _conclude(call, bool(code) and reads and not is_unknown(code) and not re.search(r"\$(out|merge)\b", code))


def _statements(call: Call) -> str:
    code, files = call.rule.words("code"), call.rule.words("files")
    words = (word for word in call.words[1:] if not word.startswith(tuple(call.rule.words("password"))))
    arguments = ProgramArguments(tuple(words), {*call.rule.valued, *code, *files})
    given = arguments.values(*code) + [call.input_from(path) for path in arguments.values(*files)]
    return ";\n".join(given) or call.stdin or ""


def _conclude(call: Call, reads: bool) -> None:
    if not reads:
        call.irreversible("may change a database", stoppable="connection" if has_own_service(call) else "")
        return
    # A function that a query calls can write, so this is not proof enough for plan mode.
    call.downloads(f"{call.name} reads from a database", call.exactly)
    for path in call.arguments.values(*call.rule.words("output")):
        call.write(path)
