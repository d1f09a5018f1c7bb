"""The ways in which a capture or a restore can fail."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from unstep.core.errors import SnapshotError
from unstep.core.text import one_line

NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
DISK_FULL = (*NO_SPACE, errno.EFBIG)


class CaptureCancelled(SnapshotError):
    """The caller asked a capture to stop."""

    def __init__(self) -> None:
        super().__init__("The snapshot was interrupted.")


class DamagedStore(SnapshotError):
    """Something in the store is missing or unreadable."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"The undo store is damaged: {what}.",
            hint="`agent doctor` repairs what it can.",
        )


class NewerFormat(SnapshotError):
    """A later release stored this."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} was written by a newer Unstep.", hint="Upgrade Unstep to use it.")


class DiskFull(SnapshotError):
    """There was no room for a write."""


def explain(error: OSError, failure: str, state: str = "") -> SnapshotError:
    where = f" ({one_line(error.filename, 200)})" if isinstance(error.filename, str) else ""
    message = f"{failure}: {error.strerror or error}{where}. {state}".strip()
    if error.errno in DISK_FULL:
        return DiskFull(message, hint="Free some space (`agent gc` prunes the history), then try again.")
    return SnapshotError(message, hint="Fix that and try again.")


@contextmanager
def explained(failure: str, state: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise explain(error, failure, state) from error
