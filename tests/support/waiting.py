"""Waiting for a condition. The limit only keeps a broken test from hanging."""

import asyncio
import os
import shutil
import tempfile
import time
import weakref
from pathlib import Path

from unstep.snapshots.capture.folder import settles_at

LIMIT = 60


async def until(condition):
    async with asyncio.timeout(LIMIT):
        while not condition():
            await asyncio.sleep(0.005)


def wait_for(condition):
    deadline = time.monotonic() + LIMIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def wait_until(moment):
    """For behaviour that goes by a file's time: until the clock has passed `moment`."""
    wait_for(lambda: time.time() > moment)


def let_stamps_settle(root):
    """Until a capture can trust the times of all the files below `root`."""
    paths = [os.path.join(folder, name) for folder, *names in os.walk(root) for name in ("", *names[0], *names[1])]
    newest = max(settles_at(os.lstat(path)) for path in paths)
    wait_for(lambda: time.time_ns() > newest)


class Gates:
    """Points at which a command waits for the test. They are files in the temporary folder, which it may write."""

    def __init__(self):
        self.folder = Path(tempfile.gettempdir(), f"gates-{os.urandom(6).hex()}")
        self.folder.mkdir()
        weakref.finalize(self, shutil.rmtree, self.folder, True)

    def wait(self, name=0):
        return f"touch {self.folder}/at-{name}; until [ -e {self.folder}/go-{name} ]; do sleep 0.01; done"

    def is_reached(self, name=0):
        return (self.folder / f"at-{name}").exists()

    async def reached(self, name=0):
        await until(lambda: self.is_reached(name))

    def open(self, name=0):
        (self.folder / f"go-{name}").touch()
