"""A session's present branch as Markdown, and its steps as a list."""

import time
from collections.abc import Sequence

from unstep.core.reports import describe_changes
from unstep.core.text import fenced, first_line, printable
from unstep.history.marks import marks_in
from unstep.sessions.file import SessionFile
from unstep.sessions.timeline import StepRecord


def export_markdown(log: SessionFile) -> str:
    blocks = [f"# Session {log.id}"]
    for entry in log.branch:
        if entry.type == "prompted":
            blocks += [f"## Turn {entry.turn}, {time.strftime('%Y-%m-%d %H:%M', time.localtime(entry.time))}"]
            blocks += ["\n".join(f"> {line}" for line in entry.text.splitlines())]
        elif entry.type == "noted" and entry.typed:
            blocks += ["\n".join(f"> {line}" for line in entry.typed.splitlines())]
        elif entry.type == "replied" and entry.message.text.strip():
            blocks += [entry.message.text.strip()]
        elif entry.type == "step_began":
            step = log.timeline.steps[entry.step]
            facts = [step.outcome or "running", describe_changes(step.touched, 20), "undone" if step.undone else ""]
            blocks += [f"**Step {step.number}: {step.tool}** ({'; '.join(filter(None, facts))})", fenced(step.title)]
        elif entry.type == "answered":
            blocks += [f"<details><summary>Result</summary>\n\n{fenced(entry.result.text)}\n\n</details>"]
        elif entry.type == "reverted":
            blocks += [f"*{entry.action}*"]
        elif entry.type == "summarized":
            blocks += [entry.text]
    return printable("\n\n".join(blocks)) + "\n"


def _step_lines(step: StepRecord) -> str:
    marks = {
        step.outcome or "running": step.outcome != "ok",
        f"for task {step.helper}": step.helper is not None,
        "passed": bool(step.check and step.check.passed),
        "failed": step.outcome == "failed" or bool(step.check and not step.check.passed),
        "staged": step.staged,
        "local changes undone" if step.irreversible else "undone": step.undone,
        "partly undone": bool(step.reversal.paths or step.reversal.hunks),
        "cannot be undone": bool(step.irreversible),
    }
    marked = ", ".join(mark for mark, applies in marks.items() if applies)
    line = f"{step.number:>4}  {step.tool} {first_line(step.title)}" + (f"  [{marked}]" if marked else "")
    return f"{line}\n      {describe_changes(step.touched)}" if step.spans else line


def describe_log(log: SessionFile, steps: Sequence[StepRecord]) -> str:
    present = {turn.number for turn in log.turns()}
    lines = {
        turn: [f"Turn {turn}: {first_line(prompt.text)}{'' if turn in present else '  [rewound]'}"]
        for turn, prompt in log.timeline.prompts.items()
    }
    for step in steps:
        lines.setdefault(step.turn, []).append(_step_lines(step))
    for name, mark in marks_in(log).items():
        lines.setdefault(mark.turn, []).append(f"Mark {name}")
    return "\n".join(line for _, turn in sorted(lines.items()) for line in turn) or "No steps yet."
