"""The base of every immutable value."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """A value that cannot be changed."""

    # Validators are built on first use, so a command pays only for the types that it touches.
    model_config = ConfigDict(frozen=True, defer_build=True)
