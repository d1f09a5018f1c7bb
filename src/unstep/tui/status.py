"""The line under the input box."""

from dataclasses import dataclass
from pathlib import Path

from unstep.core.text import counted
from unstep.tui.lines import ACCENT, DIM, GOOD, WARN, Line, clip, joined, width_of

_MODE_STYLES = {"ask": GOOD, "plan": ACCENT, "review": "ansimagenta"}
NEARLY_FULL = 0.8


def tokens(count: int) -> str:
    if count >= 1_000_000:
        return f"{count / 1_000_000:.1f}M".replace(".0M", "M")
    return f"{count / 1000:.0f}k" if count >= 1000 else str(count)


def dollars(cost: float) -> str:
    return f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:,.2f}"


def shortened(path: Path | str) -> str:
    return str("~" / Path(path).relative_to(Path.home())) if Path(path).is_relative_to(Path.home()) else str(path)


@dataclass
class Status:
    """What the status line shows."""

    model: str = ""
    effort: str = ""
    mode: str = ""
    approve_all: bool = False
    branch: str = ""
    context: int = 0
    window: int | None = None
    cost: str = ""
    jobs: int = 0

    def line(self, width: int) -> Line:
        """In a narrow terminal the long names are shortened first, and then the least useful parts go."""
        for most in (width, 24, 12):
            parts = self._parts(most)
            if width_of(joined(parts.values())) <= width:
                break
        for name in ("jobs", "effort", "branch", "cost", "context"):
            if width_of(joined(parts.values())) > width:
                del parts[name]
        return clip(joined(parts.values()), width)

    def _parts(self, most: int) -> dict[str, Line]:
        model = self.model if len(self.model) <= max(most, 24) else self.model.rpartition("/")[2]
        full = self.window is not None and self.context > NEARLY_FULL * self.window
        parts = {
            "model": (DIM, model),
            "effort": (DIM, self.effort and f"effort {self.effort}"),
            "mode": (_MODE_STYLES.get(self.mode, DIM), self.mode),
            "approvals": (WARN, "approves all" if self.approve_all else ""),
            "branch": (DIM, self.branch if len(self.branch) <= most else self.branch[: most - 1] + "…"),
            "context": (WARN if full else DIM, self._context(brief=most < 24)),
            "cost": (DIM, self.cost),
            "jobs": (DIM, counted(self.jobs, "job") if self.jobs else ""),
        }
        return {name: [span] if span[1] else [] for name, span in parts.items()}

    def _context(self, *, brief: bool) -> str:
        if not self.context:
            return ""
        if not self.window:
            return f"{tokens(self.context)} tokens"
        return f"{self.context / self.window:.0%}{'' if brief else ' context'}"
