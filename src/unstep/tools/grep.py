"""The grep tool."""

from pydantic import Field

from unstep.core.effects import Effect, Reads
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.files.location import PathText
from unstep.tools.search.running import query_at, run_search
from unstep.tools.workspace import Workspace

MAX_MATCHES = 500
MAX_CONTEXT = 30


class Grep(Tool):
    """Search file contents by regular expression, line by line. Skips git-ignored and binary files."""

    name = "grep"
    category = "search"
    pattern: str = Field(min_length=1, max_length=10_000)
    path: PathText = Field(".", description="File or folder")
    glob: str = Field("", max_length=1000, description="Only these files, e.g. *.{ts,tsx}")
    ignore_case: bool = False
    context: int = Field(0, ge=0, description="Lines around each match")
    files_only: bool = False
    ignored: bool = Field(False, description="Include git-ignored files")
    limit: int = Field(100, ge=0)

    def title(self) -> str:
        where = " ".join(part for part in (self.path, self.glob) if part not in ("", "."))
        return f"{self.pattern} in {where}" if where else self.pattern

    def effect(self, workspace: Workspace) -> Effect:
        return Reads(workspace.resolve(self.path))

    async def run(self, step: StepContext) -> Output:
        query = query_at(step.workspace, self.path)._replace(
            regex=self.pattern,
            glob=self.glob,
            ignore_case=self.ignore_case,
            context=min(self.context, MAX_CONTEXT),
            files_only=self.files_only,
            ignored=self.ignored,
            limit=min(self.limit or MAX_MATCHES, MAX_MATCHES),
        )
        return await run_search(query)
