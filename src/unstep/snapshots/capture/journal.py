"""Which paths may have changed? The portable answer is "any", and a kernel journal can do better."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field

from unstep.snapshots.walker import OpenFolder


@dataclass
class DirtyPaths:
    """The paths that may have changed."""

    everything: bool = False
    paths: set[str] = field(default_factory=set)  # a folder stands for all that is below it
    mappings: bool = False  # some file may have been mapped into memory


class Journal:
    """Knows nothing, so every capture scans. A kernel journal is told what to watch as the scan finds it."""

    name = "scan"
    watches = False
    wants_files = False  # whether to offer it the files that a scan found unchanged

    def take(self) -> DirtyPaths:
        """Whatever has changed since the last call is among these."""
        return DirtyPaths(everything=True)

    def watch_folder(self, path: str, place: OpenFolder, *, local: bool) -> None:
        """Called before the folder is listed. One that is not `local` can change without this kernel's knowing."""

    def watch_files(self, folder: str, place: OpenFolder, names: Iterable[str], linked: Iterable[str]) -> None:
        """Called before the files are read. Those that are `linked` have other names, perhaps outside the project."""

    def close(self) -> None:
        pass


def open_journal() -> Journal:
    if sys.platform == "linux":
        from unstep.snapshots.capture.inotify import Inotify

        try:
            return Inotify()
        except OSError:
            pass  # the user's other programs have used up the instances
    return Journal()
