"""Errors that a person or a model can act on. Any other exception is a bug."""

HELD_BACK = 3  # the exit status when a step lacked approval, or a restore could not be done in full
STATE_FOLDER_HINT = "Make it writable, with space to spare, or point XDG_STATE_HOME at a folder that is."


class UnstepError(Exception):
    """Says what happened and what state things are in; `hint` says what to do next."""

    exit_status = 1

    def __init__(self, message: str, *, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class UsageError(UnstepError):
    """The arguments make no sense."""

    exit_status = 2


class SettingsError(UnstepError):
    """A settings file cannot be read or saved."""


class SessionError(UnstepError):
    """A session cannot be found, read or saved, or is in use."""


class SnapshotError(UnstepError):
    """A snapshot cannot be taken, read or restored."""


class ToolError(UnstepError):
    """Goes back to the model as the call's result."""


class ModelError(UnstepError):
    """The model is not set up, or did not answer."""


class NoModel(ModelError):
    """No model was named, and no provider's key was found."""


class NoWorkspace(ModelError):
    """The key belongs to no one workspace, and none was named."""


class PolicyStop(ModelError):
    """The provider forbids going on with this work."""


class UnfinishedReply(ModelError):
    """The provider ended a reply that the model had not finished. `text` is what there is of it."""

    def __init__(self, message: str, *, hint: str = "", text: str = "") -> None:
        super().__init__(message, hint=hint)
        self.text = text


class SignInError(UnstepError):
    """A sign-in in the browser did not go through."""


class ContextOverflow(ModelError):
    """The request does not fit the model's window."""

    def __init__(self, message: str, *, hint: str = "", window: int | None = None) -> None:
        super().__init__(message, hint=hint)
        self.window = window


class NothingToDo(UnstepError):
    """There is nothing to undo, redo, apply or summarize."""


class LimitReached(UnstepError):
    """The turn used up its steps or its money."""
