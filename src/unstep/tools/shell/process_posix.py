"""The agent's side of a command that the spawner runs."""

# ruff: noqa: E402  (the type checker must see the platform before the imports that depend on it)

import asyncio
import contextlib
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, ClassVar

assert sys.platform != "win32"

from unstep.core.launch import Launch
from unstep.system.files import nameless_file
from unstep.system.processes import descendants
from unstep.tools.shell.spawner import IDLE, SpawnRequest, hand_over

KEPT_SUPERVISORS = 3
CHUNK = 65536
LARGEST_PIPE = 1 << 20
SPAWNER = (
    "import socket, sys; sys.path.append(sys.argv[1]); from unstep.tools.shell.spawner import serve;"
    "serve(socket.socket(fileno=0))"
)


class _Spawner:
    """Started on first use and again if it dies. It ends when this process does, and so do its supervisors."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._channel: socket.socket | None = None
        self._supervisors: list[socket.socket] = []  # each ends once it is idle and its channel is closed

    def send(self, descriptors: list[int], *, job: bool) -> None:
        with self._lock:
            supervisor = self._to_idle_supervisor(descriptors) or self._to_new_supervisor(descriptors)
            # A job is known by its supervisor's process id, so that has to end with it.
            if job or len(self._supervisors) >= KEPT_SUPERVISORS:
                supervisor.close()
            else:
                self._supervisors.append(supervisor)

    def _to_idle_supervisor(self, descriptors: list[int]) -> socket.socket | None:
        for channel in self._supervisors[::-1]:
            try:
                said = channel.recv(1, socket.MSG_DONTWAIT)
            except BlockingIOError:  # it is busy
                continue
            except OSError:
                said = b""
            self._supervisors.remove(channel)
            if said == IDLE:
                with contextlib.suppress(OSError):
                    hand_over(channel, descriptors)
                    return channel
            channel.close()
        return None

    def _to_new_supervisor(self, descriptors: list[int]) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            if self._channel is not None:
                try:
                    hand_over(self._channel, [theirs.fileno(), *descriptors])
                    return ours
                except OSError:
                    self._channel.close()
            self._channel = self._start()
            hand_over(self._channel, [theirs.fileno(), *descriptors])
        return ours

    def _start(self) -> socket.socket:
        import subprocess

        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", SPAWNER, Path(__file__).parents[3]],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")},
                start_new_session=True,
            )
        threading.Thread(target=process.wait, name="spawner", daemon=True).start()
        return ours


_spawner = _Spawner()


def _pickled(launch: Launch) -> bytes:
    argv = [os.fsencode(argument) for argument in launch.argv]
    env = {os.fsencode(name): os.fsencode(value) for name, value in launch.env.items()}
    return pickle.dumps(
        SpawnRequest(
            argv, os.fsencode(launch.cwd), env, launch.pass_fds, launch.prepare, launch.background, launch.monitor
        )
    )


class ProcessTree:
    """A command and every process that it starts."""

    _commands: ClassVar[set["ProcessTree"]] = set()  # those that are running, and are not jobs

    def __init__(self, launch: Launch, stdin: IO[bytes], receive: Callable[[bytes], None]) -> None:
        self.ended = asyncio.Event()
        self.waits = launch.waits
        self.exit_status = 128 + signal.SIGKILL
        self.stragglers = False
        self.error = ""
        self._receive = receive
        self._reported = b""
        self._loop = asyncio.get_running_loop()
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            orders, self._orders = _pipe(theirs, ours)
            self._reports, reports = _pipe(ours, theirs)
            self._output, output = _pipe(ours, theirs)
            request = theirs.enter_context(nameless_file(_pickled(launch)))
            monitors = [theirs.enter_context(launch.channel).fileno()] if launch.channel else []
            inherited = [stdin.fileno(), output, *launch.pass_fds, *monitors]
            _spawner.send([request.fileno(), orders, reports, *inherited], job=launch.background)
            self._descriptors = ours.pop_all()
        os.set_blocking(self._output, False)
        self._loop.add_reader(self._output, self._read_output, CHUNK)
        self._loop.add_reader(self._reports, self._read_report)
        if not launch.background:
            self._commands.add(self)

    @classmethod
    @contextlib.contextmanager
    def commands_stopped(cls) -> Iterator[None]:
        """They have no terminal, so Ctrl+Z does not reach them."""
        stopped: set[int] = set()
        with contextlib.ExitStack() as stack:
            for tree in cls._commands:
                stack.enter_context(tree.waits.excused())
            supervisors = [int(pid) for tree in cls._commands for pid in tree._said().get("pid", "").split()[1:]]
            while forked := {*descendants(supervisors)} - stopped:
                stopped |= forked
                _signal_all(forked, signal.SIGSTOP)
            stack.callback(_signal_all, stopped, signal.SIGCONT)
            yield

    def _said(self) -> dict[str, str]:
        lines = self._reported.decode(errors="replace").split("\n")[:-1]
        return {kind: rest for kind, _, rest in (line.partition(" ") for line in lines)}

    def stop(self, grace: float) -> None:
        """Ask every process to end, and kill those that are still there after `grace` seconds."""
        if not self.ended.is_set():
            with contextlib.suppress(BrokenPipeError):
                os.write(self._orders, f"{grace}\n".encode())

    def _read_output(self, most: int) -> None:
        with contextlib.suppress(BlockingIOError):
            if chunk := os.read(self._output, most):
                self._receive(chunk)
            else:
                self._loop.remove_reader(self._output)

    def _read_report(self) -> None:
        chunk = os.read(self._reports, CHUNK)
        self._reported += chunk
        reports = self._said()
        if "exit" in reports:
            status, stragglers = reports["exit"].split()
            self.exit_status, self.stragglers = int(status), stragglers == "1"
        elif chunk:
            return
        elif "pid" in reports:  # something killed the supervisor
            with contextlib.suppress(OSError):
                os.killpg(int(reports["pid"].split()[0]), signal.SIGKILL)
        self.error = reports.get("error", "" if reports else "the process that starts commands has died")
        self._finish()

    def _finish(self) -> None:
        try:
            self._read_output(LARGEST_PIPE)  # one read, with no wait for the end: a stranger may hold the pipe
        finally:
            self._loop.remove_reader(self._output)
            self._loop.remove_reader(self._reports)
            self._descriptors.close()
            self._commands.discard(self)
            self.ended.set()


def _signal_all(pids: set[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    """A pipe whose ends are closed by these two owners."""
    read_end, write_end = os.pipe()
    reader.callback(os.close, read_end)
    writer.callback(os.close, write_end)
    return read_end, write_end
