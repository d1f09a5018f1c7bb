"""Spreads a large pass over the other processor cores, which threads cannot do.

Workers only ever save time. Whatever one of them fails to do is left for the caller to do in the usual way.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from unstep.snapshots.storage.scratch import Scratch

Item = TypeVar("Item")
Result = TypeVar("Result")

FILES_FOR_A_WORKER = 20_000  # fewer are done before it has started
_MOST_WORKERS = 3
_TICKETS = 256
_SOURCES = Path(__file__).parents[3]
_WORKER = "import sys; sys.path.append(sys.argv[1]); from unstep.snapshots.capture.workers import work; work()"


def _spare_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0)) - 1
    return (os.cpu_count() or 1) - 1


def _claimed(items: Sequence[Item], tickets: str) -> Iterator[Item]:
    """Everyone draws a ticket by adding a byte to one file, so a slow start or a busy core holds nobody up."""
    share = -(-len(items) // _TICKETS)
    with open(tickets, "ab", buffering=0) as file:
        while file.write(b".") and (claimed := items[(file.tell() - 2) * share : (file.tell() - 1) * share]):
            yield from claimed


def work() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that unfinished files are removed
    with suppress(EOFError):
        while True:
            task, items, tickets = pickle.load(sys.stdin.buffer)
            sys.stdout.buffer.write(pickle.dumps(task(_claimed(items, tickets))))
            sys.stdout.buffer.flush()


class Shares(NamedTuple, Generic[Item, Result]):
    """The items that fall to the caller, and afterwards the results of those workers that came through."""

    own: Iterator[Item]
    results: Iterator[Result]


class WorkerPool:
    """Processes that start when a pass first needs them, and wait for the next until the pool is closed."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._workers: list[subprocess.Popen[bytes]] = []

    def grow(self, size: int) -> None:
        command = [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", "-c", _WORKER, str(_SOURCES)]
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        with suppress(OSError):
            while len(self._workers) < min(size, _spare_cores(), _MOST_WORKERS):
                self._workers.append(
                    subprocess.Popen(
                        command, stdin=pipe, stdout=pipe, stderr=quiet, cwd=_SOURCES, start_new_session=True
                    )
                )

    @contextmanager
    def share(
        self, task: Callable[[Iterator[Item]], Result], items: Sequence[Item], waiting: Callable[[], None]
    ) -> Iterator[Shares[Item, Result]]:
        """Each worker calls `task` once. It may import no installed package. `waiting` may raise."""
        results: list[Result] = []
        with ExitStack() as stack:
            threads: list[threading.Thread] = []
            if self._workers and (tickets := self._tickets(stack)):
                order = pickle.dumps((task, items, tickets))
                threads = [threading.Thread(target=_exchange, args=(each, order, results)) for each in self._workers]
            for thread in threads:
                thread.start()
            try:
                yield Shares(_claimed(items, tickets) if threads else iter(items), _awaited(threads, results, waiting))
            finally:
                if len(results) < len(threads):
                    self._end(threads)

    def _tickets(self, stack: ExitStack) -> str:
        with suppress(OSError):
            path = stack.enter_context(self._scratch.name())
            Path(path).write_bytes(b".")  # a full disk shows now, and not at a later byte
            return path
        return ""

    def close(self) -> None:
        self._end([])

    def _end(self, threads: list[threading.Thread]) -> None:
        for worker in self._workers:
            worker.terminate()
        for thread in threads:
            thread.join()
        while self._workers:
            with suppress(OSError), self._workers.pop():
                pass


def _exchange(worker: subprocess.Popen[bytes], order: bytes, results: list[Any]) -> None:
    assert worker.stdin and worker.stdout
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        worker.stdin.write(order)
        worker.stdin.flush()
        results.append(pickle.load(worker.stdout))


def _awaited(threads: list[threading.Thread], results: list[Result], waiting: Callable[[], None]) -> Iterator[Result]:
    for thread in threads:
        while thread.is_alive():
            waiting()
            thread.join(0.02)
    yield from results
