"""How many steps and how much money one turn may use, its subagents included."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from unstep.core.errors import LimitReached
from unstep.core.messages import Usage
from unstep.core.text import counted


@dataclass
class TurnLimits:
    """The limits, and what the present turn has used of them."""

    max_steps: int | None = None
    max_cost: float | None = None
    steps: int = 0
    cost: float = 0.0
    unpriced: bool = False
    denied: int = 0
    in_force: bool = False

    @contextmanager
    def turn(self) -> Iterator[None]:
        """The limits hold within this block, and the counts start from nothing."""
        self.steps, self.cost, self.unpriced, self.denied, self.in_force = 0, 0.0, False, 0, True
        try:
            yield
        finally:
            self.in_force = False

    def take_step(self) -> None:
        if self.max_steps is not None and self.steps >= self.max_steps:
            raise LimitReached(
                f"Stopped at the limit of {counted(self.max_steps, 'step')}.",
                hint="Prompt again to go on, or raise --max-steps.",
            )
        self.steps += 1

    def spend(self, usage: Usage) -> None:
        self.cost += usage.cost or 0.0
        self.unpriced |= usage.cost is None

    def check_cost(self) -> None:
        if self.in_force and self.max_cost is not None and self.cost >= self.max_cost:
            raise LimitReached(
                f"Stopped at the cost limit of ${self.max_cost:g}: this turn has cost ${self.cost:.4f}.",
                hint="Prompt again to go on, or raise --max-cost.",
            )
