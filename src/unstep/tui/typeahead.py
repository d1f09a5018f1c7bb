"""Tells an answer to an unexpected question from typing that was meant for the input box."""

import asyncio
import time

from prompt_toolkit.buffer import Buffer

from unstep.tui.dialogs import CANCEL, ENTER, PASTE, Choice

PAUSE = 0.8  # keys closer together than this are one burst of typing
LONGEST_WAIT = 1.5  # for a pause, before the question shows regardless
ALONE = 0.2  # a letter answers once no other has followed it for this long
ALONE_WITH_DRAFT = 0.5
ALONE_FOR_OFFER = 0.7  # which comes just when a prompt is likely to be typed, and slowly at first


def _is_typing(key: str) -> bool:
    return len(key) == 1 or key in (PASTE, "c-h")


class TypeAhead:
    """Follows the timing of keys."""

    def __init__(self, draft: Buffer) -> None:
        self._draft = draft
        self._typed_at = float("-inf")
        self._held: tuple[str, asyncio.TimerHandle] | None = None

    def note_typing(self) -> None:
        self._typed_at = time.monotonic() if self._draft.text else float("-inf")

    def _until_pause(self) -> float:
        return self._typed_at + PAUSE - time.monotonic()

    async def pause(self) -> None:
        deadline = time.monotonic() + LONGEST_WAIT
        while (delay := min(self._until_pause(), deadline - time.monotonic())) > 0:
            await asyncio.sleep(delay)

    def press(self, choice: Choice, key: str, data: str) -> None:
        held = self.release()
        if key in CANCEL:
            choice.press(key, data)
        elif key in ENTER:
            choice.press(held or key, data)
        elif not held and key.lower() in choice.keys and self._until_pause() <= 0:
            delay = (
                ALONE_FOR_OFFER
                if choice.optional and key.lower() != "n"
                else ALONE_WITH_DRAFT
                if self._draft.text
                else ALONE
            )
            self._held = key, asyncio.get_running_loop().call_later(delay, choice.press, key, data)
        elif _is_typing(key):
            self._type(key, held + data)
            choice.remark = "That went to your draft. Pause, then press one letter."
            if choice.optional:
                choice.finish(None)

    def takes(self, key: str, data: str) -> bool:
        """Whether a key is kept from a list, where a digit or Enter would choose."""
        in_burst = self._until_pause() > 0
        if _is_typing(key) and (in_burst or not key.isdigit()):
            self._type(key, data)
            return True
        if key not in ENTER:
            self._typed_at = float("-inf")  # whoever moves in the list has seen it
        return in_burst and key in ENTER

    def _type(self, key: str, text: str) -> None:
        self._draft.insert_text(text[:-1] if key == "c-h" else text.replace("\r", "\n"))
        if key == "c-h":
            self._draft.delete_before_cursor()
        self.note_typing()

    def release(self) -> str:
        """The letter that was about to answer, if there is one."""
        if self._held is None:
            return ""
        (key, timer), self._held = self._held, None
        timer.cancel()
        return key
