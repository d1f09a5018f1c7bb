"""Ways of signing in that take work for each request, or now and then: their keys expire."""

import asyncio
import subprocess
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from unstep.core.errors import ModelError
from unstep.core.text import first_line
from unstep.models.keys import clean_key

COMMAND_SECONDS = 120  # a password manager may wait for a fingerprint


class Credentials(ABC):
    """Makes the headers that prove who is asking."""

    source: str  # as in "the server rejected …"
    hint: str  # what to do when they are missing or rejected

    def __init__(self) -> None:
        self.secrets: set[str] = set()  # all that it has handed out

    @abstractmethod
    async def headers(self, method: str, url: str, content: bytes | None) -> dict[str, str]:
        """Raises `ModelError` if there are no credentials."""

    @abstractmethod
    def expire(self) -> None:
        """The server has rejected them, so the next request gets fresh ones."""


class KeyCommand(Credentials):
    """A key that a command of the user's prints. It is kept in memory until the server rejects it."""

    source = "the key from key_command"
    hint = "Run the command yourself, and check that it prints a valid key and nothing else."

    def __init__(self, command: str, *, as_api_key: bool) -> None:
        super().__init__()
        self._command = command
        self._as_api_key = as_api_key
        self._key = ""
        self._lock = asyncio.Lock()

    async def headers(self, method: str, url: str, content: bytes | None) -> dict[str, str]:
        async with self._lock:
            key = self._key = self._key or await self._run()
        self.secrets.add(key)
        return {"authorization": f"Bearer {key}"} | ({"x-api-key": key} if self._as_api_key else {})

    def expire(self) -> None:
        self._key = ""

    async def _run(self) -> str:
        # It runs outside the sandbox, so not in the project, where a step could have put a program of its name.
        pipe = subprocess.PIPE
        process = await asyncio.create_subprocess_shell(
            self._command, cwd=Path.home(), stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )
        try:
            printed, complaint = await asyncio.wait_for(process.communicate(), COMMAND_SECONDS)
        except TimeoutError:
            raise self._failed(f"did not finish in {COMMAND_SECONDS} s") from None
        finally:
            if process.returncode is None:
                _kill_tree(process.pid)
                await process.wait()
        if process.returncode:
            said = first_line(complaint.decode(errors="replace"), 200).rstrip(".")
            raise self._failed(f"exited with status {process.returncode}{': ' * bool(said)}{said}")
        if not (key := clean_key(printed.decode(errors="replace"), "the output of key_command")):
            raise self._failed("printed nothing")
        return key

    def _failed(self, how: str) -> ModelError:
        return ModelError(f"The provider's key_command {how}.", hint=self.hint)


def _kill_tree(pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        shell = psutil.Process(pid)
        for process in (*shell.children(recursive=True), shell):
            with suppress(psutil.Error):
                process.kill()
