"""A terminal coding agent whose every step can be undone.

The names in `__all__` are the Python API, which docs/python.md describes. Every module below this one is internal.
"""

__version__ = "0.1.0"
__all__ = [
    "Answer", "CallStreamed", "CaptureProgressed", "Changes", "Diff", "Event", "FileChange", "FileDiff", "History",
    "ModelError", "NothingToDo", "Noticed", "OutputStreamed", "Question", "ReasoningStreamed", "ReplyFinished",
    "RequestRetried", "RestoreReport", "Restored", "Session", "SessionError", "SettingsError", "SnapshotError",
    "Steered", "Step", "StepFinished", "StepStarted", "TextStreamed", "Todo", "TodosChanged", "Tool", "ToolError",
    "TurnFinished", "TurnStarted", "UnstepError", "Usage", "UsageError", "__version__", "open_history", "open_session",
]  # fmt: skip

TYPE_CHECKING = False  # importing `typing` for it would slow the start of every command
if TYPE_CHECKING:
    from unstep.api import History, Session, Step, Tool, open_history, open_session
    from unstep.core.approval import Answer, Question
    from unstep.core.changes import Changes, Diff, FileChange, FileDiff, RestoreReport
    from unstep.core.errors import (
        ModelError,
        NothingToDo,
        SessionError,
        SettingsError,
        SnapshotError,
        ToolError,
        UnstepError,
        UsageError,
    )
    from unstep.core.events import (
        CallStreamed,
        CaptureProgressed,
        Event,
        Noticed,
        OutputStreamed,
        ReasoningStreamed,
        ReplyFinished,
        RequestRetried,
        Restored,
        Steered,
        StepFinished,
        StepStarted,
        TextStreamed,
        Todo,
        TodosChanged,
        TurnFinished,
        TurnStarted,
    )
    from unstep.core.messages import Usage
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        modules = ("core.errors", "core.events", "core.approval", "core.changes", "core.messages", "api")
        for module in modules if name in __all__ else ():
            if found := getattr(import_module(f"unstep.{module}"), name, None):
                return found
        raise AttributeError(f"module 'unstep' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
