"""What can be set, and the defaults."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, model_validator

from unstep.core.destinations import parse_grant
from unstep.core.options import Effort, Mode, ProtocolName


def _tidied(text: str) -> str:
    """Text pasted from a web page brings no-break spaces, with which a deny rule would silently match nothing."""
    if not (text := text.replace("\xa0", " ").strip()):
        raise ValueError("is empty")
    return text


def _grantable(text: str) -> str:
    parse_grant(text)
    return text


def _matching(pattern: str, problem: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(problem)
        return text

    return AfterValidator(check)


Words = Annotated[str, AfterValidator(_tidied)]
ProviderName = Annotated[str, _matching(r"(?!(local|custom)$)[a-z][a-z0-9_-]*", "needs another name, in lower case")]
VariableName = Annotated[str, _matching(r"[A-Za-z_][A-Za-z0-9_]*", "should be the name of a variable, not its value")]


class Section(BaseModel):
    """A table of the settings file."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, populate_by_name=True, allow_inf_nan=False)


class Permissions(Section):
    """The user's rules for what runs, asks or is refused."""

    allow: tuple[Words, ...] = ()
    ask: tuple[Words, ...] = ()
    deny: tuple[Words, ...] = ()


class SandboxSettings(Section):
    """Which sandbox, and what else it may write to and connect to."""

    backend: Literal["auto", "bubblewrap", "landlock", "seatbelt", "off"] = "auto"
    writable: tuple[Words, ...] = ()
    connect: tuple[Annotated[Words, AfterValidator(_grantable)], ...] = ()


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
    # For an OAuth server that does not let clients register themselves.
    client_id: Words | None = None
    client_secret: Words | None = None
    callback_port: int = Field(0, ge=0, lt=65536)

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if not self.disabled and bool(self.command) == bool(self.url):
            raise ValueError("needs either a command or a url")
        return self


class ModelSettings(Section):
    """One model's figures, in place of the published ones. Prices are in dollars for a million tokens."""

    context_window: int | None = Field(None, gt=0)
    input_price: float | None = Field(None, ge=0)
    output_price: float | None = Field(None, ge=0)
    cache_read_price: float | None = Field(None, ge=0)
    cache_write_price: float | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _has_both_prices(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("needs both input_price and output_price")
        return self


class ProviderSettings(Section):
    """A provider of the user's own, or changes to a built-in one."""

    protocol: ProtocolName | None = None
    base_url: Words | None = None
    key_env: VariableName | None = None
    key_command: Words | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    models: dict[str, ModelSettings] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if self.key_env and self.key_command:
            raise ValueError("takes key_env or key_command, not both")
        return self


class Settings(Section):
    """The whole of a settings file."""

    version: Literal[1] = 1
    model: Words | None = None
    base_url: Words | None = None
    effort: Effort | None = None
    context_window: int | None = Field(None, gt=0)
    web_search: bool = False
    mode: Mode = "auto"
    max_steps: int | None = Field(None, gt=0)
    max_cost: float | None = Field(None, gt=0)
    notify: Literal["bell", "desktop", "off"] = "bell"
    permissions: Permissions = Field(default_factory=Permissions.model_construct)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings.model_construct)
    snapshots: SnapshotSettings = Field(default_factory=SnapshotSettings.model_construct)
    hooks: Hooks = Field(default_factory=Hooks.model_construct)
    providers: dict[ProviderName, ProviderSettings] = Field(default_factory=dict)
    mcp_servers: dict[str, McpServer] = Field(default_factory=dict, alias="mcpServers")
