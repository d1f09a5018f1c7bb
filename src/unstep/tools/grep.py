"""The grep tool."""

import re
from typing import Literal

from pydantic import Field

from unstep.core.effects import Effect, Reads
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.files.location import PathText
from unstep.tools.search.running import query_at, run_search
from unstep.tools.workspace import Workspace

MAX_MATCHES = 500
MAX_CONTEXT = 30
# Kinds of file whose name is not simply their one extension.
_TYPES = {
    "py python": "py,pyi", "js javascript": "js,jsx,mjs,cjs,vue", "ts typescript": "ts,tsx,mts,cts", "rust": "rs",
    "c": "c,h", "cpp c++": "cpp,cc,cxx,hpp,hh,hxx,h,inl", "csharp": "cs", "golang": "go", "kotlin": "kt,kts",
    "ruby": "rb,rake,gemspec", "perl": "pl,pm", "haskell": "hs", "elixir": "ex,exs", "erlang": "erl,hrl",
    "sh shell bash": "sh,bash,zsh", "yaml yml": "yaml,yml", "md markdown": "md,markdown,mdx", "html": "html,htm",
    "css": "css,scss", "protobuf": "proto", "terraform": "tf", "jupyter": "ipynb", "objc": "m,h", "julia": "jl",
}  # fmt: skip
_NAMED = {"make": "{Makefile,makefile,GNUmakefile,*.mk}", "docker": "*Dockerfile*", "cmake": "{CMakeLists.txt,*.cmake}"}


class Grep(Tool):
    """Search file contents by regular expression. Skips git-ignored and binary files."""

    name = "grep"
    category = "search"
    unlisted = ("before", "after", "type", "output_mode", "offset", "literal", "only_matching")
    pattern: str = Field(min_length=1, max_length=10_000)
    path: PathText = Field(".", description="File or folder")
    glob: str = Field("", max_length=1000, description="Only these files, e.g. *.{ts,tsx}")
    ignore_case: bool = False
    context: int = Field(0, ge=0, description="Lines around each match")
    files_only: bool = False
    multiline: bool = False
    ignored: bool = Field(False, description="Include git-ignored files")
    limit: int = Field(100, ge=0)
    before: int | None = Field(None, ge=0)
    after: int | None = Field(None, ge=0)
    type: str = Field("", pattern=r"^[\w.+-]{0,30}$")
    output_mode: Literal["content", "files_with_matches", "count"] = "content"
    offset: int = Field(0, ge=0)
    literal: bool = False
    only_matching: bool = False

    def title(self) -> str:
        where = " ".join(part for part in (self.path, self.glob) if part not in ("", "."))
        return f"{self.pattern} in {where}" if where else self.pattern

    def effect(self, workspace: Workspace) -> Effect:
        return Reads(workspace.resolve(self.path))

    async def run(self, step: StepContext) -> Output:
        query = query_at(step.workspace, self.path)._replace(
            regex=re.escape(self.pattern) if self.literal else self.pattern,
            glob=self.glob,
            ignore_case=self.ignore_case,
            multiline=self.multiline,
            only_matching=self.only_matching,
            before=min(self.context if self.before is None else self.before, MAX_CONTEXT),
            after=min(self.context if self.after is None else self.after, MAX_CONTEXT),
            files_only=self.files_only or self.output_mode == "files_with_matches",
            counts=self.output_mode == "count",
            types=_glob_for(self.type.lower().lstrip(".")) if self.type else "",
            skip=self.offset,
            ignored=self.ignored,
            limit=min(self.limit or MAX_MATCHES, MAX_MATCHES),
        )
        return await run_search(query, step.workspace)


def _glob_for(kind: str) -> str:
    extensions = next((listed for names, listed in _TYPES.items() if kind in names.split()), kind)
    return _NAMED.get(kind) or (f"*.{{{extensions}}}" if "," in extensions else f"*.{extensions}")
