"""A question of the model's or of an MCP server's, put to the user one field at a time."""

from dataclasses import replace
from typing import Any

from unstep.core.errors import UnstepError, UsageError
from unstep.core.text import one_line
from unstep.system.browser import open_page
from unstep.tools.mcp.forms import Form, FormAnswer, FormField
from unstep.tui.dialogs import Choice, TextField
from unstep.tui.lines import BOLD, WARN, Line, indented, styled
from unstep.tui.picker import Option, Picker
from unstep.tui.terminal import Terminal

LONGEST_MESSAGE = 2000


class _BackedOut(Exception):
    """The user pressed Esc."""


async def ask_form(terminal: Terminal, form: Form) -> FormAnswer:
    if not form.server:
        return await _models_question(terminal, form)
    body: list[Line] = [[(f"{WARN} {BOLD}", f"MCP server {one_line(form.server, 60)} asks:")]]
    body += indented(styled(form.message[:LONGEST_MESSAGE]))
    body += indented(styled(one_line(form.url), BOLD)) if form.url else []
    yes = "open this page" if form.url else "answer" if form.fields else "accept"
    key = await terminal.ask(Choice(body, {"y": yes, "n": "decline"}, unexpected=True, colour=WARN))
    if key != "y":
        return FormAnswer("decline" if key else "cancel")
    try:
        if form.url:
            await open_page(form.url)
            return FormAnswer("accept")
        values = {field.name: await _value(terminal, field) for field in form.fields}
    except UnstepError as error:
        terminal.complain(error)
        return FormAnswer("cancel")
    except _BackedOut:
        return FormAnswer("cancel")
    return FormAnswer("accept", {name: value for name, value in values.items() if value is not None})


async def _models_question(terminal: Terminal, form: Form) -> FormAnswer:
    """Its options, if it has any, and then a way to answer in words."""
    *choices, words = (replace(field, schema=field.schema | {"title": form.message}) for field in form.fields)
    try:
        for field in choices:
            options = field.choices | {None: "Something else…"}
            if picked := await (
                _several(terminal, field) if field.takes_several else _pick(terminal, field, options, 0)
            ):
                return FormAnswer("accept", {field.name: picked})
        question = TextField(one_line(form.message, LONGEST_MESSAGE))
        question.unexpected = not choices
        text = await terminal.ask(question)
        return FormAnswer("cancel") if text is None else FormAnswer("accept", {words.name: text})
    except _BackedOut:
        return FormAnswer("cancel")


async def _value(terminal: Terminal, field: FormField) -> object:
    """None for an optional one that is left out."""
    while True:
        try:
            if field.takes_several:
                return await _several(terminal, field)
            return await (_one(terminal, field) if field.choices else _typed(terminal, field))
        except UsageError as error:
            terminal.complain(error)


async def _typed(terminal: Terminal, field: FormField) -> object:
    default = field.schema.get("default")
    remark = f" (default: {default})" if default is not None else "" if field.required else " (optional)"
    text = await terminal.ask(TextField(one_line(field.label + remark, 300)))
    if text is None:
        raise _BackedOut
    if not text and default is None and field.required:
        raise UsageError("This one is required.")
    return field.parse(text) if text else default


async def _one(terminal: Terminal, field: FormField) -> object:
    choices = field.choices | ({} if field.required else {None: "(leave out)"})
    default = field.schema.get("default")
    return await _pick(terminal, field, choices, next((n for n, each in enumerate(choices) if each == default), 0))


async def _several(terminal: Terminal, field: FormField) -> object:
    default, values = field.schema.get("default"), list(field.choices)
    chosen, row = [each for each in values if isinstance(default, list) and each in default], 0
    while True:
        marked = {value: f"[{'x' if value in chosen else ' '}] {title}" for value, title in field.choices.items()}
        if (value := await _pick(terminal, field, marked | {None: "Done"}, row)) is None:
            break
        chosen, row = [each for each in values if (each in chosen) != (each == value)], values.index(value)
    if not chosen and not field.required:
        return None
    field.check(chosen)
    return chosen


async def _pick(terminal: Terminal, field: FormField, choices: dict[Any, str], selected: int) -> object:
    options = [Option((value,), one_line(title, 200)) for value, title in choices.items()]  # None means Esc
    picker = Picker(one_line(field.label, LONGEST_MESSAGE), options, selected=selected)
    picker.unexpected = True
    picked = await terminal.ask(picker)
    if picked is None:
        raise _BackedOut
    return picked[0]
