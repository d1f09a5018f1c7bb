"""The fetch tool."""

import asyncio
import re
from importlib import import_module
from typing import TYPE_CHECKING

from pydantic import Field, field_validator

from unstep.core.effects import Effect, Fetches
from unstep.core.errors import ToolError
from unstep.core.text import one_line, size
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.files.images import as_image, media_type
from unstep.tools.workspace import Workspace

if TYPE_CHECKING:
    from unstep.tools.web.download import Download

MAX_CHARACTERS = 30_000
_MAX_ERROR_CHARACTERS = 2000


class Fetch(Tool):
    """Get a web page as Markdown."""

    name = "fetch"
    category = "fetch"
    url: str = Field(min_length=1, max_length=8000)
    offset: int = Field(0, ge=0, description="Characters to skip")

    @field_validator("url")
    @classmethod
    def _with_scheme(cls, url: str) -> str:
        """Done before scoring, so that the URL judged is the URL fetched."""
        url = url.strip()
        if re.match(r"[a-zA-Z][\w+.-]*:(?!\d)", url):
            return url
        return f"{'http' if re.match(r'(localhost|[0-9.]+)(:|/|$)', url) else 'https'}://{url}"

    def title(self) -> str:
        return self.url

    def effect(self, workspace: Workspace) -> Effect:
        return Fetches(self.url)

    async def run(self, step: StepContext) -> Output:
        await asyncio.to_thread(import_module, "unstep.tools.web.pages")
        from unstep.tools.web.download import download

        return await asyncio.to_thread(self._shown, await download(self.url), step.workspace.cap(MAX_CHARACTERS))

    def _shown(self, got: "Download", room: int) -> Output:
        from unstep.tools.web.pages import as_text

        url, response = one_line(str(got.url), 300), got.response
        if not response.is_success:
            status = f"{response.status_code} {one_line(response.reason_phrase, 80)}".strip()
            text = (as_text(got) or "")[:_MAX_ERROR_CHARACTERS]
            return Output(f"{url} answered {status}.\n\n{text}".strip(), failed=True)
        if media_type(got.body):
            return Output(f"{url} is an image.", images=(as_image(got.body, url),))
        page = as_text(got)
        if page is None:
            kind = one_line(response.headers.get("content-type", "unknown type"), 80)
            return Output(f"{url} is binary ({kind}, {'over ' * got.cut}{size(len(got.body))}).")
        if not page.strip():
            return Output(f"{url} has no text. It may need JavaScript.")
        moved = f"[Redirected to {url}]\n" if got.url != self.url else ""
        return Output(moved + self._part(page, got, room))

    def _part(self, page: str, got: "Download", room: int) -> str:
        end = self.offset + room
        if self.offset >= len(page):
            raise ToolError(f"The page has only {len(page):,} characters.", hint="Use a smaller offset.")
        if end < len(page):
            return f"{page[self.offset : end]}\n[{len(page) - end:,} more characters. Continue with offset={end}.]"
        return page[self.offset :] + f"\n[The download stopped at {size(len(got.body))}.]" * got.cut
