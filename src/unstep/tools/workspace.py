"""Where one conversation's tools work."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from unstep.core.secrets import Secrets
from unstep.tools.shell.jobs import Jobs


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

    def withhold_keys(self) -> None:
        for name in self.secrets.variables_in(self.env):
            del self.env[name]

    def resolve(self, path: str) -> Path:
        """The absolute path that the model means."""
        return self.cwd / os.path.expanduser(path)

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
