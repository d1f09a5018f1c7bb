"""Ctrl+Z in the middle of a command: the command stops too, and what changes until `fg` is the user's."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from unstep.tools.shell.process import ProcessTree

STOPPING_SECONDS = 0.5  # an editor tidies the screen first


def _terminal_stopped_all() -> bool:
    """The command of `agent run` gets the key itself, and may choose to go on."""
    import psutil

    def is_running(process: psutil.Process) -> bool:
        if sys.platform != "win32":
            with suppress(OSError, psutil.Error):
                return os.getpgid(process.pid) == os.getpgrp() and process.status() not in ("stopped", "zombie")
        return False

    deadline = time.monotonic() + STOPPING_SECONDS
    while any(map(is_running, psutil.Process().children(recursive=True))):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


@contextmanager
def suspending_with(pause: Callable[[], AbstractContextManager[None]]) -> Iterator[None]:
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    if signal.getsignal(signal.SIGTSTP) != signal.SIG_DFL:  # the program around us has its own idea
        yield
        return

    def suspend(*_: object) -> None:
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        with ProcessTree.commands_stopped(), pause() if _terminal_stopped_all() else nullcontext():
            os.kill(os.getpid(), signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, suspend)

    signal.signal(signal.SIGTSTP, suspend)
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
