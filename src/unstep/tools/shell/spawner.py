"""A small process that starts commands on POSIX, and sees to it that nothing of them outlives its welcome.

The agent is large and has threads, so it cannot fork and then run Python. The spawner can, in about a millisecond.
Each command gets a supervisor, forked from the spawner. On Linux that adopts the command's orphans, so
neither `setsid` nor a double fork hides a process from it. It ends them all when told to, or when the agent dies.

Imports only the standard library.
"""

import contextlib
import fcntl
import os
import pickle
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, NoReturn

if TYPE_CHECKING:
    from unstep.core.launch import Monitor

assert sys.platform != "win32"

if sys.platform == "linux":
    import ctypes

    _prctl = ctypes.CDLL(None).prctl

PR_SET_CHILD_SUBREAPER = 36
MOST_DESCRIPTORS = 32
STRAGGLER_SECONDS = 0.2  # lets the `tee` of `> >(tee log)` finish
KILL_SECONDS = 5.0  # a process stuck in the kernel cannot be waited out


class SpawnRequest(NamedTuple):
    """A launch, as it is sent to the spawner."""

    argv: Sequence[bytes]
    cwd: bytes
    env: dict[bytes, bytes]
    pass_fds: Sequence[int]
    prepare: Sequence[Callable[[], None]]
    background: bool
    monitor: "Monitor | None"


def serve(channel: socket.socket) -> None:
    """Start a command for each message, until the agent hangs up.

    A message carries descriptors: the pickled request, an order pipe, a report pipe, input, output, `pass_fds`,
    then the monitor's channel.
    The one order is a number of seconds, the grace between SIGTERM and SIGKILL; a closed pipe means the same.
    Reports are lines: `pid COMMAND SUPERVISOR`, `error TEXT`, and last `exit STATUS STRAGGLERS`.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while received := socket.recv_fds(channel, 1, MOST_DESCRIPTORS)[1]:
        if sys.platform == "darwin":
            channel.send(b".")
        pickled, orders, reports, *inherited = received
        try:
            with open(pickled, "rb") as file:
                request = pickle.load(file)
            if os.fork() == 0:
                channel.close()
                _supervise(request, orders, reports, inherited)
        except Exception as error:
            _report(reports, f"error {error}")
        for descriptor in received[1:]:
            os.close(descriptor)


def _report(reports: int, line: str) -> None:
    with contextlib.suppress(OSError):  # the agent is gone
        os.write(reports, line.replace("\n", " ").encode(errors="replace") + b"\n")


def _supervise(request: SpawnRequest, orders: int, reports: int, inherited: list[int]) -> NoReturn:
    try:
        if sys.platform == "linux":
            _prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        inherited, monitors = inherited[: 2 + len(request.pass_fds)], inherited[2 + len(request.pass_fds) :]
        ours, theirs = (end.detach() for end in socket.socketpair())
        leader = os.fork()
        if leader == 0:
            for descriptor in (orders, ours, *monitors):
                os.close(descriptor)
            _become(request, reports, theirs, inherited)
        _report(reports, f"pid {leader} {os.getpid()}")
        for descriptor in (theirs, *inherited):
            os.close(descriptor)
        if request.monitor and (received := socket.recv_fds(socket.socket(fileno=ours), 1, 1)[1]):
            threading.Thread(target=request.monitor.serve, args=(received[0], *monitors), daemon=True).start()
        supervisor = Supervisor(leader)
        stragglers = supervisor.see_out(orders, request.background)
        _report(reports, f"exit {supervisor.status} {int(stragglers)}")
    except Exception as error:
        _report(reports, f"error {error}")
    finally:
        os._exit(0)


def _become(request: SpawnRequest, reports: int, supervisor: int, inherited: list[int]) -> NoReturn:
    try:
        os.setsid()  # no controlling terminal, so nothing can prompt on /dev/tty
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        targets = [0, 1, *request.pass_fds]
        moved = (_move_above(max(2, *targets), descriptor) for descriptor in (reports, supervisor, *inherited))
        reports, supervisor, *sources = moved
        for source, target in zip(sources, targets, strict=True):
            os.dup2(source, target)
        os.dup2(1, 2)
        for step in request.prepare:
            step()
        os.chdir(request.cwd)  # only now, since `prepare` may have mounted something over it
        if request.monitor:
            request.monitor.install(supervisor)
        os.execvpe(request.argv[0], list(request.argv), request.env)
    except Exception as error:
        name = getattr(error, "filename", None)
        _report(reports, f"error {os.fsdecode(name)}: {error.args[-1]}" if name else f"error {error}")
    finally:
        os._exit(127)


def _move_above(number: int, descriptor: int) -> int:
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, number + 1)
    os.close(descriptor)
    return moved


class Supervisor:
    """A command's first process, and all that descend from it."""

    def __init__(self, leader: int) -> None:
        self.leader = leader
        self.status: int | None = None
        self._wakeups, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._poll = select.poll()
        self._poll.register(self._wakeups, select.POLLIN)

    def see_out(self, orders: int, background: bool) -> bool:
        """Wait for the command, then end what is left of it. Says whether it had left processes behind."""
        self._poll.register(orders, select.POLLIN)
        ordered = False
        while not ordered and self._alive() and (background or self.status is None):
            ordered = orders in self._sleep(None if self.status is None else 1.0)
        self._poll.unregister(orders)
        if not ordered and self._gone_within(STRAGGLER_SECONDS):
            return False
        order = os.read(orders, 32).split() if ordered else []
        self._end(float(order[0]) if order else STRAGGLER_SECONDS)
        return not ordered

    def _end(self, grace: float) -> None:
        self._signal(signal.SIGTERM)  # git removes its lock files on this one
        if self._gone_within(grace):
            return
        deadline = time.monotonic() + KILL_SECONDS
        while self._signal(signal.SIGKILL) and not self._gone_within(0.02) and time.monotonic() < deadline:
            pass
        self._alive()
        if self.status is None:
            self.status = 128 + signal.SIGKILL

    def _signal(self, number: int) -> bool:
        """Says whether any process could be signalled: those that sudo started cannot."""
        reached = False
        for pid in _descendants(os.getpid()) if sys.platform == "linux" else [*_descendants(os.getpid()), -self.leader]:
            with contextlib.suppress(OSError):
                os.kill(pid, number)
                reached = True
        return reached

    def _gone_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._alive():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self._sleep(left)
        return True

    def _sleep(self, seconds: float | None) -> list[int]:
        ready = [descriptor for descriptor, _ in self._poll.poll(None if seconds is None else seconds * 1000)]
        if self._wakeups in ready:
            os.read(self._wakeups, 4096)
        return ready

    def _alive(self) -> bool:
        """Collect the dead, and say whether any process is left."""
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.leader:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self.status = code if code >= 0 else 128 - code
            return True
        if sys.platform != "linux":  # orphans go to init there, and only their group gives them away
            with contextlib.suppress(OSError):
                os.killpg(self.leader, 0)
                return True
        return False


def _descendants(ancestor: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents():
        children.setdefault(parent, []).append(pid)
    found = children.pop(ancestor, [])
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found


def _parents() -> list[tuple[int, int]]:
    """Every process with its parent. Needed only when something has to be ended by force."""
    if sys.platform != "linux":
        import subprocess

        with subprocess.Popen(["/bin/ps", "-axo", "pid=,ppid="], stdout=subprocess.PIPE) as ps:
            rows = map(bytes.split, ps.communicate()[0].splitlines())
        return [(int(pid), int(parent)) for pid, parent in rows if int(pid) != ps.pid]
    pairs = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as stat:
            pairs.append((int(name), int(stat.read(512).rpartition(b")")[2].split()[1])))
    return pairs
