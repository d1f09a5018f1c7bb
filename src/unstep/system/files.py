"""Writing and removing Unstep's own files."""

import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from unstep.core.errors import UnstepError
from unstep.system.folders import make_private
from unstep.system.syncing import sync_file, sync_paths

PLENTY_OF_INODES = 1_000_000


def free_inodes(folder: Path) -> int:
    """How many more files its disk can take, however small they are."""
    if sys.platform != "win32" and (disk := os.statvfs(folder)).f_files:  # else it makes them as needed
        return disk.f_favail
    return PLENTY_OF_INODES


def write_atomically(path: Path, data: bytes) -> None:
    """All or nothing, and synced. A new file is private. A symlink, as dotfile managers make, stays one."""
    target = Path(os.path.realpath(path))
    descriptor, partial = tempfile.mkstemp(dir=make_private(target.parent), prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            sync_file(descriptor)
        if target.exists():
            shutil.copymode(target, partial)
        os.replace(partial, target)
        sync_paths([target.parent])
    finally:
        Path(partial).unlink(missing_ok=True)


def nameless_file(content: bytes) -> IO[bytes]:
    """In memory where that is possible, so that commands still start on a full disk."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        file: IO[bytes] = open(os.memfd_create("unstep"), "r+b")  # noqa: SIM115
    else:
        file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(content)
    file.flush()
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    return file


def erase(folder: Path) -> None:
    """Remove a folder, though it holds copies of read-only files and folders."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
    try:
        shutil.rmtree(folder)
    except OSError as error:
        raise UnstepError(f"Cannot remove {folder}: {error.strerror}.", hint="Remove it by hand.") from error
