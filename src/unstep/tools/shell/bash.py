"""The `bash` tool."""

import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from unstep.core.effects import Runs
from unstep.core.errors import ToolError
from unstep.core.text import listed, one_line
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.files.location import PathText, locate, missing
from unstep.tools.shell.job_tool import job_report
from unstep.tools.shell.launch import FinalState, command_file, final_state, seconds_in, shell_launch
from unstep.tools.shell.process import Finished, run_process
from unstep.tools.workspace import Workspace

DEFAULT_SECONDS = 120
KEPT_SPILLS = 20


class Bash(Tool):
    """Run a bash command. cd and exported variables last. No terminal."""

    name = "bash"
    category = "command"

    command: str
    workdir: PathText | None = Field(default=None, description="For this command only")
    timeout: float | None = Field(default=None, description=f"Seconds, default {DEFAULT_SECONDS}")
    background: bool = Field(default=False, description="Keep running as a job (servers, watchers)")
    writable: str | None = Field(default=None, description="An outside folder that the sandbox blocked; asks the user")
    unsandboxed: bool = Field(default=False, description="Only after the sandbox blocked it; asks the user")

    def title(self) -> str:
        folder = self.workdir or "."
        return self.command if folder == "." else f"cd {shlex.quote(folder)} && {self.command}"

    def effect(self, workspace: Workspace) -> Runs:
        folder = locate(workspace, self.workdir).path if self.workdir else workspace.cwd
        writable = workspace.resolve(self.writable) if self.writable else None
        return Runs(self.command, folder, self.unsandboxed, self.background, writable, dict(workspace.exports))

    async def run(self, step: StepContext) -> Output:
        workspace = step.workspace
        if moved := _leave_missing_folder(workspace):
            # The command was written, and scored, for the other folder: `rm -rf *` must not run in its parent.
            raise ToolError(f"{moved} The command was not run.", hint="Send it again if it suits that folder.")
        runs = self.effect(workspace)
        if self.workdir and not os.path.isdir(workspace.on_disk(runs.cwd)):
            hint = missing(workspace, locate(workspace, self.workdir), "Name another, or leave workdir out.").hint
            raise ToolError(f"The workdir {one_line(self.workdir)} is not a folder, so nothing was run.", hint=hint)
        launch = step.confine(shell_launch(workspace.for_commands(runs.cwd), workspace.env, background=self.background))
        if self.background:
            job = await workspace.jobs.start(runs, launch, step.stream, workspace.share)
            job.first_words = job.take_output()
            return job_report(job, job.first_words)
        with command_file(self.command, runs.exports) as script, _spill(step) as spill:
            finished = await run_process(
                launch, timeout=self._seconds(), stream=step.stream, spill=spill, stdin=script, share=workspace.share
            )
            state = final_state(script)
        moved = _follow(workspace, state.folder if state and not self.workdir else None)
        exported = _keep_exports(workspace, state) if state else ""
        printed, status = finished.output.rstrip("\n"), finished.exit_status
        text = (printed or "(no output)") + (f"\n[Exit status {status}.]" if status and not finished.timed_out else "")
        ending, advice = self._ending(finished)
        text += "".join(f"\n[{note}]" for note in (f"{ending} {advice}".strip(), moved, exported) if note)
        display = "\n".join(filter(None, (printed, ending, moved)))
        return Output(text, (), finished.timed_out or status != 0, status, None if text == display else display)

    def _seconds(self) -> float:
        return seconds_in(self.timeout) or DEFAULT_SECONDS

    def _ending(self, finished: Finished) -> tuple[str, str]:
        """What happened, and advice for the model."""
        if finished.timed_out:
            return (
                f"Timed out after {self._seconds():g} s and was ended.",
                "Give a longer `timeout`, or use `background`.",
            )
        if finished.stragglers:
            return "It left processes running, and they were ended.", "To keep one running, use `background`."
        return "", ""


def _follow(workspace: Workspace, folder: Path | None) -> str:
    """Move to where the shell ended. Says so if that is somewhere new."""
    before = workspace.cwd
    if folder and folder != (started := workspace.for_commands(before)) and folder != Path(os.path.realpath(started)):
        workspace.cwd = workspace.from_commands(folder)
    moved = f"The working directory is now {workspace.cwd}." if workspace.cwd != before else ""
    return _leave_missing_folder(workspace) or moved


def _keep_exports(workspace: Workspace, state: FinalState) -> str:
    """Names what is new, but never a value: it may be a password."""
    new = [name for name, value in state.exports.items() if value is not None and workspace.exports.get(name) != value]
    workspace.exports.clear()
    workspace.exports.update(state.exports)
    notes = [f"Exported for later commands: {listed(new, 8)}."] if new else []
    return " ".join(notes + [f"Too long to keep for later commands: {listed(state.too_long)}."] * bool(state.too_long))


def _leave_missing_folder(workspace: Workspace) -> str:
    """If the working directory has gone, move to its nearest parent and say so."""
    lost = workspace.cwd
    for folder in (lost, *lost.parents):
        if os.path.isdir(on_disk := workspace.on_disk(folder)) and os.access(on_disk, os.X_OK):
            break
        if folder == workspace.root:
            if lost == folder:
                return ""  # starting the command will name the cause, and undo brings the project back
            break
    workspace.cwd = folder
    return f"{lost} is gone, so the working directory is now {folder}." if folder != lost else ""


@contextlib.contextmanager
def _spill(step: StepContext) -> Iterator[Path]:
    """Where this step's output goes if it is long. Makes room by removing the oldest."""
    folder = step.workspace.scratch / "output"
    with contextlib.suppress(OSError):
        for old in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True)[KEPT_SPILLS - 1 :]:
            old.unlink()
    file = folder / f"step-{step.number}.txt"
    try:
        yield file
    finally:
        with contextlib.suppress(OSError):
            if (hidden := step.workspace.secrets.hide_in_bytes(output := file.read_bytes())) != output:
                file.write_bytes(hidden)
