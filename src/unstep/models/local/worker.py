"""The agent's end of a program in workers/."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import IO, cast

from unstep.models.loose_json import Json, parsed_object


class Worker:
    """A child process that takes one order and sends reports."""

    def __init__(self, name: str, order: Json) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the worker)
        self._process = subprocess.Popen(
            # -P: the current folder is someone's project, and must not supply our imports.
            [sys.executable, "-P", "-m", f"unstep.models.local.workers.{name}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            start_new_session=True,  # Ctrl-C at the terminal is not meant for it
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._input, self._output = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        with suppress(OSError):  # it has already died, which `report` shows
            self._input.write(json.dumps(order).encode() + b"\n")  # not in arguments, which other users can see

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    async def report(self) -> Json:
        """Its next report, or an empty one when it has ended. After a cancelled call, `stop` must follow."""
        return await asyncio.to_thread(self._read_report)

    def _read_report(self) -> Json:
        with suppress(ValueError, OSError):  # it was stopped meanwhile
            for line in self._output:
                if report := parsed_object(line.decode("utf-8", "replace")):  # else a library printed on import
                    return report
        return {}

    def log_tail(self) -> list[str]:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 8192))
        return [line for line in self._log.read().decode("utf-8", "replace").splitlines() if line.strip()]

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for file in (self._input, self._output, self._log):
            file.close()
