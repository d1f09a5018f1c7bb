"""A llama.cpp server of the agent's own, for `local/PATH.gguf`."""

import asyncio
import os
import re
import secrets
import sys
from pathlib import Path

from unstep.core.errors import ModelError
from unstep.core.events import Emit, Noticed
from unstep.core.text import one_line
from unstep.models.keys import Key
from unstep.models.local.download import require_extra
from unstep.models.local.worker import Worker
from unstep.models.loose_json import count

_USUAL_WINDOW = 32_768  # most models can take more, but memory grows with it
_HEADER_BYTES = 1024 * 1024


class LocalServer:
    """Starts and stops the process that serves a model file."""

    def __init__(self, file: str) -> None:
        require_extra()
        self.path = _find(file)
        self.key = Key(secrets.token_urlsafe(24), "memory")
        self.window = _window(self.path)
        self._template = _template()
        self._worker: Worker | None = None
        self._address = ""
        self._starting = asyncio.Lock()

    async def start(self, emit: Emit) -> str:
        """Its base URL. Starts it unless it is running, and so starts it again after a crash."""
        async with self._starting:
            if not (self._worker and self._worker.running):
                self.stop()
                emit(Noticed(text=f"Loading {one_line(self.path.name)}…"))
                try:
                    self._address = await self._launch()
                except BaseException:
                    self.stop()
                    raise
            return f"{self._address}/v1"

    def stop(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.stop()

    async def _launch(self) -> str:
        order = {"path": str(self.path), "window": self.window, "template": self._template, "key": self.key.value}
        worker = self._worker = Worker("serve", {**order, "threads": _threads()})
        if address := (await worker.report()).get("address"):
            return str(address)
        lines = worker.log_tail() if worker is self._worker else []
        cause = next((line for line in lines if "error" in line.lower()), "".join(lines[-1:]) or "it ended at once")
        raise ModelError(
            f"llama.cpp cannot load {one_line(self.path.name)}: {one_line(cause.rpartition(': ')[2], 200)}.",
            hint="Check that the file is whole and fits in memory; UNSTEP_LOCAL_WINDOW=8192 needs less.",
        )


def _find(file: str) -> Path:
    path = Path(os.path.expanduser(file))
    # "local/" followed by an absolute path is often typed with one slash.
    for candidate in (path, Path("/") / path):
        if file and os.path.isfile(candidate):
            return candidate.absolute()
    raise ModelError(
        f"There is no model file {one_line(file, 200)}." if file else "The name local needs a file after it.",
        hint="Give --model local/PATH.gguf, or download a model with /model.",
    )


def _window(path: Path) -> int:
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
    except OSError as error:
        raise ModelError(f"Cannot read {one_line(str(path))}: {error.strerror}.", hint="Check the file.") from None
    if not header.startswith(b"GGUF"):
        raise ModelError(f"{one_line(str(path))} is not a GGUF file.", hint="Download the model in that format.")
    if chosen := os.environ.get("UNSTEP_LOCAL_WINDOW", "").strip():
        if not 256 <= count(chosen) < 2**31:
            raise ModelError("UNSTEP_LOCAL_WINDOW is not a window size.", hint="Give a number of tokens, such as 8192.")
        return count(chosen)
    # In the header, a key is followed by its type (4 is uint32) and its value.
    found = re.search(rb"\.context_length\x04\0\0\0(.{4})", header, re.S)
    return min(int.from_bytes(found[1], "little") or _USUAL_WINDOW, _USUAL_WINDOW) if found else _USUAL_WINDOW


def _template() -> str:
    if not (named := os.environ.get("UNSTEP_CHAT_TEMPLATE")):
        return ""  # the file's own
    try:
        return Path(os.path.expanduser(named)).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise ModelError(
            f"Cannot read the chat template {one_line(named)}: {error.strerror}.", hint="Check UNSTEP_CHAT_TEMPLATE."
        ) from None


def _threads() -> int:
    """llama.cpp slows to a crawl with more threads than it has cores, as happens in a container."""
    import psutil

    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if sys.platform == "linux":
        cores = min(cores, len(os.sched_getaffinity(0)))
    return cores
