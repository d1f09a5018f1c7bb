"""The prompts that Up and Ctrl-R bring back: one JSON object a line, in a file that only the user can read."""

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from prompt_toolkit.history import History

from unstep.system.folders import make_private

VERSION = 1
KEPT_BYTES = 256 * 1024
_KEY_SHAPES = r"\b(sk-|gsk_|xai-|hf_|gh[pousr]_|github_pat_|AIza|AKIA)[\w-]{16,}|-----BEGIN [A-Z ]*PRIVATE KEY"
_KEY_VARIABLES = ("_KEY", "_TOKEN", "_SECRET", "_PASSWORD")


class PromptHistory(History):
    """A history that cannot be read or written is only a lost convenience, so that is never an error."""

    def __init__(self, path: Path, secrets: Collection[str]) -> None:
        super().__init__()
        self._path = path
        self._secrets = secrets

    def load_history_strings(self) -> Iterator[str]:
        with contextlib.suppress(OSError):
            for line in reversed(self._tail().splitlines()):
                with contextlib.suppress(ValueError):
                    match json.loads(line):
                        case {"version": version, "text": str(text)} if version == VERSION:
                            yield text

    def store_string(self, string: str) -> None:
        record = json.dumps({"version": VERSION, "text": string}).encode() + b"\n"
        if self._holds_key(string) or len(record) > KEPT_BYTES // 4:
            return
        with contextlib.suppress(OSError):
            make_private(self._path.parent)
            with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                if file.tell() > 2 * KEPT_BYTES:
                    record = self._tail().partition(b"\n")[2] + record
                    file.truncate(0)
                file.write(record)

    def _tail(self) -> bytes:
        with self._path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - KEPT_BYTES, 0))
            return file.read()

    def _holds_key(self, text: str) -> bool:
        keys = [*self._secrets, *(value for name, value in os.environ.items() if name.endswith(_KEY_VARIABLES))]
        return any(len(key) >= 8 and key in text for key in keys) or re.search(_KEY_SHAPES, text) is not None
