"""What can be set, and the defaults."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, model_validator

from unstep.core.options import Effort, Mode


def _tidied(text: str) -> str:
    """Text pasted from a web page brings no-break spaces, with which a deny rule would silently match nothing."""
    if not (text := text.replace("\xa0", " ").strip()):
        raise ValueError("is empty")
    return text


Words = Annotated[str, AfterValidator(_tidied)]


class Section(BaseModel):
    """A table of the settings file."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, populate_by_name=True, allow_inf_nan=False)


class Permissions(Section):
    """The user's rules for what runs, asks or is refused."""

    allow: tuple[Words, ...] = ()
    ask: tuple[Words, ...] = ()
    deny: tuple[Words, ...] = ()


class SandboxSettings(Section):
    """Which sandbox, and what else it may write to."""

    backend: Literal["auto", "bubblewrap", "landlock", "seatbelt", "off"] = "auto"
    writable: tuple[Words, ...] = ()


class SnapshotSettings(Section):
    """How much is captured, and how long it is kept."""

    max_file_mb: float = Field(512, gt=0)
    max_ignored_mb: float = Field(2048, ge=0)
    max_files: int = Field(1_200_000, gt=0)
    keep_days: float = Field(30, ge=0)
    max_store_gb: float = Field(10, gt=0)
    repository_refs: bool = True
    journal: bool = True


class Hook(Section):
    """A command of the user's that runs around steps."""

    command: Words
    tools: tuple[Words, ...] = ()  # none means every tool
    timeout: float = Field(60, gt=0)


class Hooks(Section):
    """The hooks, by when they run."""

    before_step: tuple[Hook, ...] = ()
    after_step: tuple[Hook, ...] = ()
    turn_end: tuple[Hook, ...] = ()


class McpServer(Section):
    """How to start or reach one MCP server."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: Words | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str | None = None
    url: Words | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = Field(default_factory=dict)
    type: str | None = Field(None, validation_alias=AliasChoices("type", "transport"))  # only "sse" matters
    disabled: bool = False
    call_timeout: float = Field(600, gt=0)

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if not self.disabled and bool(self.command) == bool(self.url):
            raise ValueError("needs either a command or a url")
        return self


class Settings(Section):
    """The whole of a settings file."""

    version: Literal[1] = 1
    model: Words | None = None
    base_url: Words | None = None
    effort: Effort | None = None
    context_window: int | None = Field(None, gt=0)
    mode: Mode = "auto"
    max_steps: int | None = Field(None, gt=0)
    max_cost: float | None = Field(None, gt=0)
    notify: Literal["bell", "desktop", "off"] = "bell"
    permissions: Permissions = Field(default_factory=Permissions.model_construct)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings.model_construct)
    snapshots: SnapshotSettings = Field(default_factory=SnapshotSettings.model_construct)
    hooks: Hooks = Field(default_factory=Hooks.model_construct)
    mcp_servers: dict[str, McpServer] = Field(default_factory=dict, alias="mcpServers")
