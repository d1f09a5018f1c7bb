"""The scratch folder of a run, and how programs are run and timed in it."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

AGENT = str(Path(sys.executable).with_name("agent"))
ENOUGH_SECONDS = 12  # what has taken this long is not repeated

_GIT_CONFIG = "[user]\nname = Bench\nemail = bench@example.invalid\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n"


class Failed(Exception):
    """What was being timed did not do its job, so the time means nothing."""


def require(condition: object, failure: str) -> None:
    if not condition:
        raise Failed(failure)


class Home:
    """A new home folder, and so a new undo store. Nothing of the real user's settings or keys is seen from it."""

    def __init__(self, scratch: Path, settings: str = "") -> None:
        self.path = Path(tempfile.mkdtemp(prefix="home-", dir=scratch))
        (self.path / ".gitconfig").write_text(_GIT_CONFIG)
        (self.path / ".config/unstep").mkdir(parents=True)
        (self.path / ".config/unstep/settings.toml").write_text(settings)
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.path),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "UNSTEP_LOCAL_SERVERS": "none",
        }

    def run(self, folder: Path, *argv: str | Path, **variables: str) -> str:
        env = self.env | variables
        done = subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        require(done.returncode == 0, f"{' '.join(map(str, argv))} failed:\n{done.stderr}")
        return done.stdout

    def agent(self, folder: Path, *arguments: str) -> str:
        return self.run(folder, AGENT, *arguments)

    def store(self, project: Path) -> Path:
        return Path(self.agent(project, "store").strip())


def timed(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def in_turn(rounds: int, ways: Mapping[str, Callable[[], float]], enough: float = ENOUGH_SECONDS) -> dict[str, float]:
    """The median of each way. They take turns, so that load on the machine falls on all alike."""
    taken: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            if sum(taken[name]) < enough:
                taken[name].append(way())
    return {name: statistics.median(seconds) for name, seconds in taken.items()}


def remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder)


def memory(pid: int, field: str) -> int:
    """In bytes: VmRSS is the resident memory now, and VmHWM its peak."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))
