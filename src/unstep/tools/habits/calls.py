"""Which of our tools a call means, and with what arguments. Only what has one clear meaning is translated."""

import re
from collections.abc import Callable

from unstep.core.errors import ToolError
from unstep.tools.arguments import ToolArguments, coerced, plain, take
from unstep.tools.habits.commands import as_command, as_job

Call = tuple[str, ToolArguments]

# Compared without case, `_` or `-`.
_OTHER_NAMES = {
    "bash": "shell sh terminal execcommand shellcommand localshell container.exec executebash executecommand "
    "runcommand runshellcommand runterminalcmd runterminalcommand runinterminal",
    "job": "bashoutput taskoutput writestdin",
    "stop_job": "killshell killbash taskstop",
    "read": "readfile view viewfile viewimage readimage readmediafile notebookread cat",
    "list": "ls listdir listdirectory listfiles",
    "write": "writefile writetofile createfile create",
    "edit": "editfile multiedit strreplace strreplacefile replace searchreplace replacestringinfile",
    "editor": "strreplaceeditor strreplacebasededittool texteditor fileeditor",
    "notebook_edit": "",
    "apply_patch": "patch",
    "grep": "rg ripgrep grepsearch grepfiles searchfilecontent",
    "glob": "find findfiles globfilesearch",
    "fetch": "webfetch fetchurl",
    "web_search": "searchweb googlewebsearch",
    "todo": "todowrite writetodos updateplan settodolist",
    "task": "agent subagent",
    "skill": "activateskill",
    "ask_user": "ask question askquestion askuserquestion askfollowupquestion requestuserinput",
}
_NAMES = {other: name for name, others in _OTHER_NAMES.items() for other in (plain(name), *others.split())}
_EDITOR_COMMANDS = {"view": "read", "create": "write", "str_replace": "edit", "insert": "insert"}
_STATUSES = {
    **dict.fromkeys(("inprogress", "active", "started"), "doing"),
    **dict.fromkeys(("completed", "complete", "finished"), "done"),
    **dict.fromkeys(("todo", "notstarted", "blocked"), "pending"),
}
_RANGE = re.compile(r"\s*(\d{1,9})\s*[-:,]\s*(\d{1,9}|-1|)\s*")


def meaning_of(name: str) -> str:
    """The name to look that tool up by, and to give to `translated`."""
    return _NAMES.get(plain(name)) or name.lower()


def is_translated(name: str) -> bool:
    return name in _TRANSLATIONS


def translated(name: str, arguments: ToolArguments) -> Call:
    """What it does not know stays as it is, for the tool to refuse."""
    return _TRANSLATIONS[name](dict(arguments)) if name in _TRANSLATIONS else (name, arguments)


def _editor(arguments: ToolArguments) -> Call:
    command = str(take(arguments, "command"))
    if command not in _EDITOR_COMMANDS:
        hint = "Call undo." if command == "undo_edit" else "Call read, write or edit."
        raise ToolError("That is not a command that the editor has here.", hint=hint)
    if command == "str_replace" and arguments.get("new_str") is None:  # that editor's way to delete
        arguments["new_str"] = ""
    unused: tuple[object, ...] = (None, "", [], 0)  # models fill in the other commands' arguments with these
    needed = {"create": "file_text", "str_replace": "new_str", "insert": "insert_line"}.get(command)
    return translated(_EDITOR_COMMANDS[command], {k: v for k, v in arguments.items() if k == needed or v not in unused})


def _read(arguments: ToolArguments) -> Call:
    take(arguments, "detail")
    span = coerced(take(arguments, "viewrange", "linerange", "range", "lines"), {"type": "array"})
    if isinstance(span, str) and (match := _RANGE.fullmatch(span)):
        span = [match[1], match[2] or -1]
    if isinstance(span, list) and len(span) == 2:
        arguments |= {"start_line": span[0], "end_line": span[1]}
    elif span is not None:
        arguments["lines"] = span
    first = take(arguments, "offset", "startline", "linestart", "start", "startlineoneindexed", "fromline")
    last = take(arguments, "endline", "lineend", "end", "endlineoneindexedinclusive", "toline")
    first, last = (coerced(each, {"type": "integer"}) for each in (first, last))
    if take(arguments, "shouldreadentirefile") is True:
        return "read", arguments
    if isinstance(last, int) and isinstance(first, int | None) and (first or 0) >= 0:
        if 0 < last < (first or 1):
            raise ToolError(f"The range ends at line {last}, before it starts.", hint="Give offset and limit.")
        arguments |= {"limit": last - (first or 1) + 1} if last > 0 else {}
    elif last is not None:
        arguments["end_line"] = last
    return "read", arguments | {"offset": first}


def _list(arguments: ToolArguments) -> Call:
    take(arguments, "depth", "ignore")
    path = take(arguments, "path", "dirpath", "directory", "dir", "targetdirectory", "relativeworkspacepath") or "."
    if take(arguments, "recursive") in (True, "true"):
        return "glob", arguments | {"pattern": "**", "path": path}
    return "read", arguments | {"path": path}


def _edit(arguments: ToolArguments) -> Call:
    take(arguments, "instruction")
    if take(arguments, "expectedreplacements") not in (None, 1, "1"):
        arguments["replace_all"] = True
    edits = coerced(take(arguments, "edits", "edit", "replacements"), {"type": "array"})
    return "edit", arguments | {"edits": [edits] if isinstance(edits, dict) else edits}


def _grep(arguments: ToolArguments) -> Call:
    for flag in ("linenumbers", "linenumber", "recursive", "r"):
        take(arguments, flag)
    if isinstance(sensitive := take(arguments, "casesensitive"), bool):
        arguments["ignore_case"] = not sensitive
    if take(arguments, "count") is True:
        arguments["output_mode"] = "count"
    if arguments.get("output_mode") in ("files", "count_matches"):
        arguments["output_mode"] = "files_with_matches" if arguments["output_mode"] == "files" else "count"
    if "-c" in arguments and isinstance(arguments["-c"], bool):  # not -C
        arguments["output_mode"] = "count" if arguments.pop("-c") else arguments.get("output_mode")
    return "grep", arguments


def _without(tool: str, *ignored: str) -> Callable[[ToolArguments], Call]:
    return lambda arguments: (tool, {name: value for name, value in arguments.items() if plain(name) not in ignored})


def _todo(arguments: ToolArguments) -> Call:
    if arguments.get("merge") is False:
        del arguments["merge"]
    items = coerced(take(arguments, "todos", "plan", "items", "todolist"), {"type": "array"})
    if isinstance(items, list):
        items = [item for item in map(_todo_item, items) if item]
    return "todo", arguments | {"todos": items}


def _todo_item(item: object) -> object:
    """None for one that was given up."""
    if not isinstance(item, dict):
        return {"text": item}
    fields, status = dict(item), plain(str(item.get("status") or "pending"))
    text = take(fields, "text") or take(fields, "content", "step", "title", "task") or take(fields, "description")
    return None if status in ("cancelled", "canceled") else {"text": text, "status": _STATUSES.get(status, status)}


def _ask(arguments: ToolArguments) -> Call:
    questions = coerced(take(arguments, "questions"), {"type": "array"})
    first, *more = map(_question, questions if isinstance(questions, list) and questions else [arguments])
    return "ask_user", first | {"more": more}


def _question(given: object) -> ToolArguments:
    fields = dict(given) if isinstance(given, dict) else {"question": given}
    options = coerced(take(fields, "options", "choices", "followup"), {"type": "array"})
    return {
        "question": take(fields, "question", "prompt", "text"),
        "options": [_option(option) for option in options] if isinstance(options, list) else options or [],
        "multiple": take(fields, "multiple", "multiselect", "allowmultiple") or False,
    }


def _option(option: object) -> object:
    if isinstance(option, dict) and (
        words := [str(option[key]) for key in ("label", "description") if option.get(key)]
    ):
        return ": ".join(words)
    return str(option) if isinstance(option, int | float) else option


_TRANSLATIONS: dict[str, Callable[[ToolArguments], Call]] = {
    "bash": as_command,
    "job": as_job,
    "stop_job": lambda arguments: ("job", arguments | {"stop": True}),
    "editor": _editor,
    "read": _read,
    "list": _list,
    "edit": _edit,
    "grep": _grep,
    "fetch": _without("fetch", "prompt", "format", "timeout"),  # the model gets the page, and answers its own question
    "task": _without("task", "model", "runinbackground", "maxturns", "name"),  # the report is the same without them
    "todo": _todo,
    "ask_user": _ask,
    "skill": _without("skill", "args"),  # the model has them already
}
