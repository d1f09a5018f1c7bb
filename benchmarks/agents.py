"""The real `agent` process, with no terminal and in one."""

import json
import os
import select
import signal
import subprocess
import termios
import time
from contextlib import chdir, suppress
from typing import NamedTuple, Self

from benchmarks.lab import AGENT, Home, require
from benchmarks.model import PATIENCE, Model
from benchmarks.trees import Tree

PROMPT_MARK = "┃"


class StepTime(NamedTuple):
    whole: float  # from the model's reply to the next request
    recorded: float  # from the step's first event to its last: all but the exchange with the model


class Headless:
    """One turn of `agent -p`, which takes a step whenever it is told to."""

    def __init__(self, home: Home, tree: Tree) -> None:
        self.tree, self._model = tree, Model()
        self.process = subprocess.Popen(
            [AGENT, "-p", "Go", "--json"],
            cwd=tree.root,
            env=home.env | self._model.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        self._model.await_request()

    def _await_event(self, kind: str) -> bytes:
        line = next((line for line in self.process.stdout if f'"{kind}"'.encode() in line), b"")
        require(line, f"the agent ended before {kind}")
        return line

    def run(self, command: str) -> tuple[StepTime, dict]:
        replied = time.perf_counter()
        self._model.run(command)
        self._await_event("step_started")
        started = time.perf_counter()
        line = self._await_event("step_finished")
        finished = time.perf_counter()
        self._model.await_request()
        taken = StepTime(time.perf_counter() - replied, finished - started)
        require((event := json.loads(line))["outcome"] == "ok", f"a step failed: {event}")
        return taken, event

    def edit(self) -> StepTime:
        taken, event = self.run(self.tree.editing_command())
        require(event["changed"] == [self.tree.file], f"a step's change was not seen: {event}")
        return taken

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self.process.kill()
        else:
            self._model.say("Done.")
        self.process.communicate()
        self._model.close()


class Repl:
    """`agent` in a pseudo-terminal."""

    def __init__(self, home: Home, tree: Tree, *flags: str) -> None:
        self.model = Model()
        self._terminal, inner = os.openpty()
        termios.tcsetwinsize(inner, (40, 120))
        self._unread = b""
        actions = [(os.POSIX_SPAWN_OPEN, number, os.ttyname(inner), os.O_RDWR, 0) for number in range(3)]
        with chdir(tree.root):
            self.launched = time.perf_counter()
            self.pid = os.posix_spawn(
                AGENT, [AGENT, *flags], home.env | self.model.env, file_actions=actions, setsid=True
            )
        os.close(inner)
        self.see(PROMPT_MARK)

    def _read(self, seconds: float) -> bool:
        if not select.select([self._terminal], [], [], seconds)[0]:
            return False
        data = os.read(self._terminal, 1 << 16)
        if b"\x1b[6n" in data:  # a real terminal says where its cursor is
            os.write(self._terminal, b"\x1b[1;1R")
        self._unread += data
        return True

    def see(self, text: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while text.encode() not in self._unread:
            require(self._read(max(0, deadline - time.monotonic())), f"never saw {text!r} in {self._unread[-500:]!r}")

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._read(left)

    def press(self, keys: str, answer: str = "") -> float:
        """The seconds until the terminal shows the answer."""
        self._unread, start = b"", time.perf_counter()
        os.write(self._terminal, keys.encode())
        self.see(answer)
        return time.perf_counter() - start

    def enter(self, line: str, answer: str = "") -> float:
        self.press(line)
        self.wait(0.1)  # or Enter could be taken for part of a paste
        return self.press("\r", answer)

    def turn(self, command: str) -> None:
        self.enter("Go")
        self.model.await_request()
        self.model.run(command)
        self.see("●")
        self.model.await_request()
        self.model.say("Finished.")
        self.see("Finished.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.kill(self.pid, signal.SIGTERM)
        with suppress(OSError):  # the terminal closes
            while self._read(PATIENCE):
                pass
        os.waitpid(self.pid, 0)
        os.close(self._terminal)
        self.model.close()
