"""Where one conversation's tools work."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from unstep.core.secrets import Secrets
from unstep.system.spelling import native
from unstep.tools.shell.jobs import Jobs

ROOMY_WINDOW = 100_000  # in tokens; in a smaller window, what a tool may give shrinks in step
LEAST_SHARE = 0.05


@dataclass
class Workspace:
    """The folders, variables and jobs that steps share."""

    root: Path
    cwd: Path  # under `root` as the model sees it, even when work is staged
    env: dict[str, str]  # for commands; holds no key of the agent's
    scratch: Path  # the session's own folder, for long output
    stage: Path | None = None  # in review mode, the copy that stands in for `root`
    stage_mounted: bool = False  # the sandbox shows `stage` at `root` to commands
    seen: dict[Path, bytes] = field(default_factory=dict)  # digests of files as the model last saw them
    jobs: Jobs = field(default_factory=Jobs)
    secrets: Secrets = field(default_factory=Secrets)
    exports: dict[str, str | None] = field(default_factory=dict)  # what commands have changed of `env`
    window: int | None = None  # the model's, in tokens
    # Whether only the model's own steps, and restores, led a file from one digest to another.
    is_own_change: Callable[[Path, bytes, bytes], bool] = lambda path, seen, now: False

    @property
    def share(self) -> float:
        """How much of its usual limit a result may use."""
        return max(LEAST_SHARE, min(1, (self.window or ROOMY_WINDOW) / ROOMY_WINDOW))

    def cap(self, usual: int) -> int:
        return int(usual * self.share)

    def exported(self) -> tuple[str, ...]:
        return tuple(name for name, value in self.exports.items() if value is not None)

    def withhold_keys(self) -> None:
        for name in self.secrets.variables_in(self.env):
            del self.env[name]

    def resolve(self, path: str) -> Path:
        """The absolute path that the model means. After `cd src`, with no `src/src`, `src/a.py` is that file."""
        other = self.from_root(path := native(path))
        if other and other.is_relative_to(self.cwd) and os.path.lexists(self.on_disk(other)):
            return other
        return self.cwd / os.path.expanduser(path)

    def from_root(self, path: str) -> Path | None:
        """The path taken from the top of the project, if its first name is a folder there and is nothing here."""
        first = path.replace(os.sep, "/").partition("/")[0]
        if self.cwd == self.root or first in ("", ".", "..") or os.path.lexists(self.on_disk(self.cwd / first)):
            return None
        return self.root / path if os.path.isdir(self.on_disk(self.root / first)) else None

    def on_disk(self, path: Path) -> Path:
        """Where that path's bytes are: in the stage, when work is staged."""
        if self.stage is None:
            return path
        path = Path(os.path.normpath(path))
        return self.stage / path.relative_to(self.root) if path.is_relative_to(self.root) else path

    def for_commands(self, path: Path) -> Path:
        """The name that a command knows that path by."""
        return path if self.stage_mounted else self.on_disk(path)

    def from_commands(self, path: Path) -> Path:
        """The model's name for a path that a command gave with its symlinks resolved."""
        for tree in filter(None, (self.stage, self.root)):
            if path.is_relative_to(real := os.path.realpath(tree)):
                return self.root / path.relative_to(real)
        return path
