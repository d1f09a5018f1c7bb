"""The glob tool."""

import os
import re

from pydantic import Field

from unstep.core.effects import Effect, Reads
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.files.location import PathText, locate
from unstep.tools.search.running import query_at, run_search
from unstep.tools.workspace import Workspace

MAX_PATHS = 300


class Glob(Tool):
    """List paths that match a pattern, e.g. src/**/*.py. Skips git-ignored files."""

    name = "glob"
    category = "search"
    unlisted = ("limit",)
    pattern: PathText
    path: PathText = "."
    ignored: bool = Field(False, description="Include git-ignored files")
    limit: int = Field(0, ge=0)

    def title(self) -> str:
        return self.pattern if self.path == "." else f"{self.pattern} in {self.path}"

    def effect(self, workspace: Workspace) -> Effect:
        return Reads(workspace.resolve(self._split(workspace)[0]))

    async def run(self, step: StepContext) -> Output:
        folder, pattern = self._split(step.workspace)
        query, limit = query_at(step.workspace, folder), min(self.limit or MAX_PATHS, MAX_PATHS)
        return await run_search(query._replace(glob=pattern, ignored=self.ignored, limit=limit), step.workspace)

    def _split(self, workspace: Workspace) -> tuple[str, str]:
        """The folder that the pattern's plain start names, and the rest. `app/[id]` is plain if it exists."""
        pattern = os.path.expanduser(self.pattern).replace(os.sep, "/")
        folder = self.path
        while match := re.match(r"([^/]*/)(?=.)", pattern):
            inner = os.path.join(folder, match[1])
            if re.search(r"[*?\[{!]", match[1]) and not os.path.isdir(locate(workspace, inner).disk):
                break
            folder, pattern = inner, pattern[match.end() :].lstrip("/") or "*"
        return folder.removeprefix("./") or ".", pattern
