"""The pipe through which a job gets its command, and then whatever the model types."""

import contextlib
import os
import queue
import threading


class JobInput:
    """A thread does the writing, since a job that does not read would block it."""

    def __init__(self, first: bytes) -> None:
        reading, writing = os.pipe()
        self.reader = os.fdopen(reading, "rb")  # to be closed once the job has its own copy
        self.closed = False
        self._pending: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._pending.put(first)
        threading.Thread(target=self._pass_on, args=(writing,), name="job input", daemon=True).start()

    def send(self, data: bytes) -> None:
        self._pending.put(data)

    def close(self) -> None:
        self.closed = True
        self._pending.put(None)

    def _pass_on(self, descriptor: int) -> None:
        with contextlib.suppress(OSError), os.fdopen(descriptor, "wb") as pipe:
            for data in iter(self._pending.get, None):
                pipe.write(data)
                pipe.flush()
        self.closed = True
