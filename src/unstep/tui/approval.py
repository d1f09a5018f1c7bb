"""The question before a step that must not run unasked."""

from unstep.core.approval import Answer, Question
from unstep.core.events import Category
from unstep.core.text import listed
from unstep.tui.dialogs import Choice, TextField
from unstep.tui.diffs import diff_lines, tightened
from unstep.tui.lines import BAD, BOLD, DIM, PLAIN, WARN, Line, indented, styled
from unstep.tui.status import shortened
from unstep.tui.terminal import Terminal

_SUBJECTS: dict[Category, str] = {
    "command": "Run this command?",
    "edit": "Make this change?",
    "read": "Read this file?",
    "fetch": "Fetch this address?",
}


def _body(question: Question) -> list[Line]:
    subject = _SUBJECTS.get(question.category, f"Allow this call to {question.tool}?")
    lines: list[Line] = [[(f"{WARN} {BOLD}", f"Connect {question.connection}?" if question.connection else subject)]]
    lines += [[(DIM, "This command is waiting:")]] * bool(question.connection)
    diffs = [tightened(diff.model_copy(update={"path": shortened(diff.path)})) for diff in question.diffs]
    named = not question.title or [diff.path for diff in diffs] == [shortened(question.title)]
    lines += indented([*([] if named else styled(question.title, BOLD)), *diff_lines(diffs)])
    why: list[Line] = [[(DIM, reason)] for reason in question.reasons]
    if not question.reversible:
        why = [[(f"{BAD} {BOLD}", "/undo can't reverse this:")], *([(PLAIN, f"  {each}")] for each in question.reasons)]
    if captured := [shortened(path) for path in question.captured]:
        why.append([(PLAIN, f"Saved first, so that /undo can bring it back: {listed(captured)}")])
    return [*lines, *[[]] * bool(why), *why]


async def ask_approval(terminal: Terminal, question: Question) -> Answer | None:
    """None when the user wants the whole turn to stop."""
    keys = {"y": "yes", "n": "no", "t": "no, and tell the model why"}
    if question.allow_rules:
        keys["a"] = f"always allow {listed(question.allow_rules, len(question.allow_rules))} in this project"
    if question.for_session:
        keys["a"] = f"yes to {question.for_session} in this session"
    while True:
        key = await terminal.ask(
            Choice(_body(question), keys, unexpected=True, colour=WARN if question.reversible else BAD)
        )
        if key is None:
            return None
        if key != "t":
            return Answer(approved=key in ("y", "a"), remember=key == "a", for_session=key == "a")
        comment = await terminal.ask(TextField("What should the model do instead?"))
        if comment is not None:
            return Answer(approved=False, comment=comment)
