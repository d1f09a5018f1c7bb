"""What the harness knows for certain, which a summary may have lost or got wrong."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from unstep.agent.results import Answered
from unstep.agent.system_prompt import MODE_NOTES, spell_out
from unstep.agent.todos import latest_todos
from unstep.config.instructions import nested_instructions
from unstep.core.errors import ToolError
from unstep.core.reports import describe_changes
from unstep.core.text import first_line, listed
from unstep.sessions.log import Log
from unstep.sessions.timeline import Timeline
from unstep.tools.toolbox import Toolbox
from unstep.tools.workspace import Workspace

MOST_STEPS = 30
REPEATED_CHARACTERS = 30_000  # of skills and instructions, in a roomy window


@dataclass(frozen=True)
class Briefing:
    """Writes that down for one conversation."""

    log: Log
    timeline: Timeline
    toolbox: Toolbox
    workspace: Workspace
    helper: int | None

    def text(self, lost: Sequence[Answered]) -> tuple[str, tuple[str, ...]]:
        """With the instruction files that it repeats. `lost` are the results that the summary stands in for."""
        workspace, mode = self.workspace, self.log.believed().mode
        lines = [f"The working directory is {workspace.cwd}.", *([MODE_NOTES[mode]] if mode != "auto" else [])]
        if names := workspace.exported():
            lines.append(f"Exported for commands: {listed(names, 20)}.")
        lines += [f"Job {job.id} is running: {first_line(job.command, 120)}" for job in workspace.jobs.running()]
        if todos := latest_todos(self.log, self.toolbox):
            lines += ["Your plan:", *(f"- [{todo.status}] {first_line(todo.text, 200)}" for todo in todos)]
        repeated, files = self._repeated(lost)
        return "\n".join(["[Facts at the time of this summary:]", *lines, *self._steps()]) + repeated, files

    def _steps(self) -> list[str]:
        steps = self.timeline.steps.values()
        steps_here = [step for step in steps if step.undoable and step.outline and self.helper in (None, step.helper)]
        shown = steps_here[-max(5, self.workspace.cap(MOST_STEPS)) :]
        heading = f"Steps that changed something (paths from {self.workspace.root}):"
        earlier = [f"- {len(steps_here) - len(shown)} earlier ones"] * (len(shown) < len(steps_here))
        rows = [f"- {step.name}: {describe_changes(step.touched)}" for step in shown]
        return [heading, *earlier, *rows] if shown else []

    def _repeated(self, lost: Sequence[Answered]) -> tuple[str, tuple[str, ...]]:
        """Skills and folders' instructions: the newest word for word, and by name those that there is no room for."""
        texts, files, named, done = [], [], [], set[str]()
        room = self.workspace.cap(REPEATED_CHARACTERS)
        for name, path, text in (each for result in reversed(lost) for each in self._guidance(result)):
            if name not in done and len(text) <= room:
                texts.append(text)
                files += [path] if path else []
                room -= len(text)
            elif name not in done:
                named.append(name)
            done.add(name)
        again = f"\nLoad again what you still need of: {listed(named, 20)}." if named else ""
        return again + "".join(reversed(texts)), tuple(files)

    def _guidance(self, result: Answered) -> list[tuple[str, str, str]]:
        """What it brought: each with a name, the path if it is an instruction file, and the text."""
        paths = result.entry.instructions
        files = (file for path in paths for file in nested_instructions(self.workspace.root, Path(path).parent))
        found = [(str(file.path), str(file.path), spell_out([file])) for file in files if str(file.path) in paths]
        if (tool := self.toolbox.find(result.call)) and tool.name == "skill" and not result.entry.result.is_error:
            with suppress(ToolError):
                name = self.toolbox.parse(result.call).title()
                found.append((f"the skill {name}", "", f"\n\n# The skill {name}, which you loaded\n{result.output}"))
        return found
