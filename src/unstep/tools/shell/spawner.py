"""A small process that starts commands on POSIX, and sees to it that nothing of them outlives its welcome.

The agent is large and has threads, so it cannot fork and then run Python. The spawner can, in about a millisecond.
Each command has a supervisor to itself, forked from the spawner. On Linux that adopts the command's orphans, so
neither `setsid` nor a double fork hides a process from it. It ends them all when told to, or when the agent dies.
Once nothing of a command is left, its supervisor offers to take the next one, and forks for it ahead of time.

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
MONITOR_SECONDS = 0.05  # on older kernels, a monitor is not told that its processes have gone
KILL_SECONDS = 5.0  # a process stuck in the kernel cannot be waited out
IDLE = b"+"  # what a supervisor sends when it can take a command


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
    """Fork a supervisor for each message, until the agent hangs up.

    A message carries descriptors: the supervisor's own channel, on which later commands come, and then a command. That
    is the pickled request, an order pipe, a report pipe, input, output, `pass_fds`, and the monitor's channel.
    The one order is a number of seconds, the grace between SIGTERM and SIGKILL; a closed pipe means the same.
    Reports are lines: `pid COMMAND SUPERVISOR`, `error TEXT`, and last `exit STATUS STRAGGLERS`.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while received := _receive(channel):
        own, pickled, _, reports, *_ = received
        try:
            _unpickled(pickled)  # so that what it needs is imported once, and not by each supervisor
            if os.fork() == 0:
                channel.close()
                _supervise(socket.socket(fileno=own), received[1:])
        except Exception as error:
            _report(reports, f"error {error}")
        _close(*received)


def hand_over(channel: socket.socket, descriptors: Sequence[int]) -> None:
    socket.send_fds(channel, [b"."], descriptors)
    if sys.platform == "darwin":  # which can lose a descriptor that is closed while it is on its way
        channel.recv(1)


def _receive(channel: socket.socket) -> list[int]:
    received = socket.recv_fds(channel, 1, MOST_DESCRIPTORS)[1]
    if sys.platform == "darwin" and received:
        channel.send(b".")
    return received


def _unpickled(descriptor: int) -> SpawnRequest:
    request: SpawnRequest = pickle.loads(os.pread(descriptor, os.fstat(descriptor).st_size, 0))
    return request


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _report(reports: int, line: str) -> None:
    with contextlib.suppress(OSError):  # the agent is gone
        os.write(reports, line.replace("\n", " ").encode(errors="replace") + b"\n")


def _supervise(channel: socket.socket, command: list[int]) -> NoReturn:
    try:
        if sys.platform == "linux":
            _prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        supervisor, leader = Supervisor(), None
        while command and _run(command, supervisor, leader):
            channel.send(IDLE)
            leader = _fork_leader()
            command = _receive(channel)
    finally:
        os._exit(0)


class _Leader(NamedTuple):
    """A process that waits to become a command."""

    pid: int
    channel: socket.socket


def _fork_leader() -> _Leader:
    ours, theirs = socket.socketpair()
    with theirs:
        if (pid := os.fork()) == 0:
            _lead(theirs)
    return _Leader(pid, ours)


def _started(command: list[int], reports: int, waiting: _Leader | None) -> _Leader:
    leader = waiting or _fork_leader()
    _report(reports, f"pid {leader.pid} {os.getpid()}")  # first, since the command may kill this process
    try:
        hand_over(leader.channel, command)
    except OSError:
        leader.channel.close()
        if waiting:  # it was killed meanwhile
            return _started(command, reports, None)
        raise
    return leader


def _run(command: list[int], supervisor: "Supervisor", leader: _Leader | None) -> bool:
    """Says whether nothing of it is left."""
    pickled, orders, reports, *inherited = command
    try:
        leader = _started(command, reports, leader)
        request, monitor = _unpickled(pickled), None
        inherited, monitors = inherited[: 2 + len(request.pass_fds)], inherited[2 + len(request.pass_fds) :]
        _close(pickled, *inherited)
        with leader.channel:
            if request.monitor and (received := socket.recv_fds(leader.channel, 1, 1)[1]):
                monitor = threading.Thread(target=request.monitor.serve, args=(received[0], *monitors), daemon=True)
                monitor.start()
            else:
                _close(*monitors)
        stragglers = supervisor.see_out(leader.pid, orders, request.background)
    except Exception as error:
        _report(reports, f"error {error}")
        return False
    _report(reports, f"exit {supervisor.status} {int(stragglers)}")
    _close(orders, reports)
    if monitor:
        monitor.join(MONITOR_SECONDS)
    return not (supervisor.alive() or (monitor and monitor.is_alive()))


def _lead(supervisor: socket.socket) -> NoReturn:
    try:
        os.setsid()  # no controlling terminal, so nothing can prompt on /dev/tty
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        os.closerange(3, supervisor.fileno())
        os.closerange(supervisor.fileno() + 1, 4 * MOST_DESCRIPTORS)
        if command := _receive(supervisor):
            _become(command, supervisor.fileno())
    finally:
        os._exit(127)


def _become(command: list[int], supervisor: int) -> None:
    pickled, orders, reports, *inherited = command
    try:
        request = _unpickled(pickled)
        targets = [0, 1, *request.pass_fds]
        _close(pickled, orders, *inherited[len(targets) :])
        kept, highest = (reports, supervisor, *inherited[: len(targets)]), max(2, *targets)
        reports, supervisor, *sources = (_move_above(highest, descriptor) for descriptor in kept)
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


def _move_above(number: int, descriptor: int) -> int:
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, number + 1)
    os.close(descriptor)
    return moved


class Supervisor:
    """Waits for a command's first process, and all that descend from it."""

    def __init__(self) -> None:
        self.leader = 0
        self.status: int | None = None
        self._wakeups, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._poll = select.poll()
        self._poll.register(self._wakeups, select.POLLIN)

    def see_out(self, leader: int, orders: int, background: bool) -> bool:
        """Wait for the command, then end what is left of it. Says whether it had left processes behind."""
        self.leader, self.status = leader, None
        self._poll.register(orders, select.POLLIN)
        ordered = False
        while not ordered and self.alive() and (background or self.status is None):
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
        self.alive()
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
        while self.alive():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self._sleep(left)
        return True

    def _sleep(self, seconds: float | None) -> list[int]:
        ready = [descriptor for descriptor, _ in self._poll.poll(None if seconds is None else seconds * 1000)]
        if self._wakeups in ready:
            os.read(self._wakeups, 4096)
        return ready

    def alive(self) -> bool:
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
