"""One task: its project, an agent's attempt at it, and the verdict."""

import json
import os
import subprocess
import sys
import time
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tomlkit

from benchmarks.lab import Home

CHECK_SECONDS = 30
_NOT_INHERITED = ("XDG_", "GIT_", "UNSTEP_MODEL", "UNSTEP_BASE_URL")


@dataclass(frozen=True)
class Task:
    """An entry of tasks.toml."""

    name: str
    prompt: str
    check: str
    solution: str
    files: Mapping[str, str] = field(default_factory=dict)
    setup: str = ":"

    def lay_out(self, project: Path, home: Home) -> None:
        project.mkdir(parents=True)
        for name, text in self.files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_bytes(text.encode())
        home.run(project, "bash", "-ec", f"{self.setup}\ngit init -q; git add -A; git commit -qm start")

    def is_solved(self, project: Path, home: Home, answer: str) -> bool:
        env = with_python(home.env) | {"ANSWER": answer[-10_000:].replace("\0", ""), "PYTHONDONTWRITEBYTECODE": "1"}
        try:
            return not _run(["bash", "-c", self.check], project, env, CHECK_SECONDS).returncode
        except subprocess.TimeoutExpired:
            return False


@dataclass(frozen=True)
class Result:
    """What one attempt came to."""

    task: str
    solved: bool
    steps: int
    failed_calls: int  # refused or in error. A command that ran and gave a status is not one
    input_tokens: int
    output_tokens: int
    seconds: float
    ending: str  # the turn's outcome, or "timeout"


class NotStarted(Exception):
    """The agent got no reply from the model, so the task says nothing about either."""


def load_tasks() -> dict[str, Task]:
    table = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text(encoding="utf-8"))
    return {name: Task(name, **fields) for name, fields in table.items()}


def with_python(env: Mapping[str, str]) -> dict[str, str]:
    return {**env, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"}


def _run(
    argv: Sequence[str], folder: Path, env: Mapping[str, str], seconds: float
) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds)


def attempt(task: Task, folder: Path, agent: Sequence[str], settings: str, seconds: float) -> Result:
    """Leaves the project, and the agent's events as `events.jsonl`, in `folder`."""
    folder.mkdir(parents=True)
    document = tomlkit.parse(settings)
    document.setdefault("permissions", {}).setdefault("deny", []).append("fetch(*)")  # no task needs the web
    home, project = Home(folder, tomlkit.dumps(document)), folder / "project"
    task.lay_out(project, home)
    # Keys and proxies come from the caller. Their address, instructions, skills and sessions stay out of it.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    started = time.monotonic()
    try:
        done = _run([*agent, "--json", "-p", task.prompt], project, with_python(inherited | home.env), seconds)
        printed, complaint = done.stdout, done.stderr.decode(errors="replace").strip()
    except subprocess.TimeoutExpired as late:
        printed, complaint = late.stdout or b"", f"There was no reply in {seconds:g} s."
    (folder / "events.jsonl").write_bytes(printed)
    events = [json.loads(line) for line in printed.split(b"\n")[:-1]]
    usages = [event["usage"] for event in events if event["type"] == "reply_finished"]
    if not usages:
        raise NotStarted(complaint)
    steps = [event for event in events if event["type"] == "step_finished"]
    end = next((event for event in events if event["type"] == "turn_finished"), {"answer": "", "outcome": "timeout"})
    return Result(
        task=task.name,
        solved=task.is_solved(project, home, end["answer"]),
        steps=len(steps),
        failed_calls=sum(step["outcome"] != "ok" and step["exit_status"] is None for step in steps),
        input_tokens=sum(usage["input_tokens"] for usage in usages),
        output_tokens=sum(usage["output_tokens"] for usage in usages),
        seconds=time.monotonic() - started,
        ending=end["outcome"],
    )
