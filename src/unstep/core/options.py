"""The choices that flags, settings and the REPL share. Imports nothing heavy."""

from pathlib import Path
from typing import Literal, NamedTuple, get_args

Mode = Literal["auto", "ask", "plan", "review"]
Effort = Literal["none", "low", "medium", "high", "max"]
ProtocolName = Literal["chat", "messages", "responses"]
OnConflict = Literal["stop", "force", "skip"]

MODES: tuple[Mode, ...] = get_args(Mode)
EFFORTS: tuple[Effort, ...] = get_args(Effort)


NEWEST = "newest"
PICK = "pick"


class Options(NamedTuple):
    """How a session is to be opened."""

    folder: Path
    prompt: str = ""
    model: str | None = None
    base_url: str | None = None
    effort: Effort | None = None
    mode: Mode | None = None
    session: str | None = None  # an id or the start of one, NEWEST, PICK, or None for a new session
    fork: bool = False
    approve_all: bool = False
    max_steps: int | None = None
    max_cost: float | None = None
    login: bool = False  # only sign in, and leave
