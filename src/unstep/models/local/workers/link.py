"""A worker's end of the line to the agent: one JSON order in, JSON reports out."""

import json
import os
import sys
import threading
from collections.abc import Callable

from unstep.models.loose_json import Json


class Link:
    """The order that a worker got, and its way to report."""

    def __init__(self) -> None:
        self.order: Json = json.loads(sys.stdin.buffer.readline())
        self._reports = os.dup(1)
        os.dup2(2, 1)  # libraries print

    def report(self, **fields: object) -> None:
        os.write(self._reports, json.dumps(fields).encode() + b"\n")

    def end_with_agent(self, tidy: Callable[[], None] | None = None) -> threading.Thread:
        """The system closes our input however the agent ends, even if it is killed."""

        def watch() -> None:
            while os.read(0, 1024):
                pass
            if tidy:
                tidy()
            os._exit(0)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        return watcher
