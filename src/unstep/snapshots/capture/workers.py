"""Spreads a large pass over the other processor cores, which threads cannot do.

Workers only ever save time. Whatever one of them fails to do is left for the caller to do in the usual way.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Generic, Self, TypeVar

from unstep.snapshots.storage.scratch import Scratch

Item = TypeVar("Item")
Result = TypeVar("Result")

_FILES_FOR_A_WORKER = 20_000  # fewer are done before it has started
_MOST_WORKERS = 3
_TICKETS = 256  # one byte each, so that reading one from a shared pipe is atomic
_SOURCES = Path(__file__).parents[3]
_WORKER = (
    "import sys; sys.path.append(sys.argv[1]); from unstep.snapshots.capture.workers import work; work(sys.argv[2])"
)


def workers_for(files: int) -> int:
    return min(files // _FILES_FOR_A_WORKER, _spare_cores(), _MOST_WORKERS)


def _spare_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0)) - 1
    return (os.cpu_count() or 1) - 1


def _claimed(items: Sequence[Item], tickets: int) -> Iterator[Item]:
    """Everyone draws from one pipe of tickets, so a slow start or a busy core holds nobody up."""
    share = -(-len(items) // _TICKETS)
    while ticket := os.read(tickets, 1):
        yield from items[ticket[0] * share : (ticket[0] + 1) * share]


def work(orders: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that unfinished files are removed
    task, items = pickle.loads(Path(orders).read_bytes())
    sys.stdout.buffer.write(pickle.dumps(task(_claimed(items, 0))))


class WorkerPool(Generic[Item, Result]):
    """Processes that each call `task` once, with the items that they can claim. It may import no installed package."""

    def __init__(
        self, size: int, task: Callable[[Iterator[Item]], Result], items: Sequence[Item], scratch: Scratch
    ) -> None:
        self._size, self._task, self._items, self._scratch = size, task, items, scratch
        self._workers: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._tickets, inlet = os.pipe()
            stack.callback(os.close, self._tickets)
            with open(inlet, "wb") as file:
                file.write(bytes(range(_TICKETS)))
            if self._size:
                with suppress(OSError):
                    self._start(stack)
            self._stack = stack.pop_all()
        return self

    def _start(self, stack: ExitStack) -> None:
        orders = stack.enter_context(self._scratch.name())
        Path(orders).write_bytes(pickle.dumps((self._task, self._items)))
        for _ in range(self._size):
            worker = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", "-c", _WORKER, _SOURCES, orders],
                stdin=self._tickets,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            self._workers.append(stack.enter_context(worker))
            stack.callback(worker.terminate)

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def own_share(self) -> Iterator[Item]:
        return _claimed(self._items, self._tickets)

    def results(self, waiting: Callable[[], None]) -> Iterator[Result]:
        """Those of the workers that came through. `waiting` is called now and then, and may raise."""
        for worker in self._workers:
            output = None
            while output is None:
                waiting()
                with suppress(subprocess.TimeoutExpired):
                    output = worker.communicate(timeout=0.02)[0]
            if worker.returncode == 0:
                yield pickle.loads(output)
