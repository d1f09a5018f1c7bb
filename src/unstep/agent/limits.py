"""How many steps and how much money one turn may use, its helpers included."""

from dataclasses import dataclass

from unstep.core.errors import LimitReached
from unstep.core.messages import Usage
from unstep.core.text import counted


@dataclass
class TurnLimits:
    max_steps: int | None = None
    max_cost: float | None = None
    steps: int = 0
    cost: float = 0.0
    unpriced: bool = False
    denied: int = 0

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
        if self.max_cost is not None and self.cost >= self.max_cost:
            raise LimitReached(
                f"Stopped at the cost limit of ${self.max_cost:g}: this turn has cost ${self.cost:.4f}.",
                hint="Prompt again to go on, or raise --max-cost.",
            )
