"""Files appear in the store whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from unstep.system.syncing import Unsynced, sync_file

BINARY: int = getattr(os, "O_BINARY", 0)
CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY
CHUNK = 1 << 20


def write_all(descriptor: int, data: bytes) -> None:
    done = os.write(descriptor, data)
    while done < len(data):
        done += os.write(descriptor, memoryview(data)[done:])


def chunks_of(descriptor: int) -> Iterator[bytes]:
    os.lseek(descriptor, 0, os.SEEK_SET)
    while chunk := os.read(descriptor, CHUNK):
        yield chunk


class Scratch:
    """The store's folder of unfinished files. Pruning sweeps up what a dead process left there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.unsynced = Unsynced()

    def new_name(self) -> str:
        return f"{self.folder}/{os.urandom(8).hex()}"

    @contextmanager
    def name(self) -> Iterator[str]:
        """A name that is removed again if the caller has not moved it."""
        path = self.new_name()
        try:
            yield path
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)

    def move(self, source: str, destination: str | Path) -> None:
        try:
            os.replace(source, destination)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(destination), exist_ok=True)
            self.unsynced.add(*Path(destination).parents[1:3])
            os.replace(source, destination)

    def sync_later(self, path: str | Path) -> None:
        self.unsynced.add(path, os.path.dirname(path))

    def publish(self, destination: str | Path, data: bytes, *, durable: bool = False) -> None:
        """If `durable`, a power cut too leaves the old file or the new one, once the store has next been synced."""
        path = self.new_name()
        descriptor = os.open(path, CREATE, 0o600)
        try:
            try:
                write_all(descriptor, data)
                if durable:
                    sync_file(descriptor)
            finally:
                os.close(descriptor)
            self.move(path, destination)
        except OSError:
            os.unlink(path)
            raise
        if durable:
            self.unsynced.add(os.path.dirname(destination))
