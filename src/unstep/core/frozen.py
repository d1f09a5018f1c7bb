from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """The base of every immutable value."""

    # Validators are built on first use, so a command pays only for the types that it touches.
    model_config = ConfigDict(frozen=True, defer_build=True)
