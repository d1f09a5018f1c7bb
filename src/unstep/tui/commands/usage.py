"""/context and /cost."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from typing import TYPE_CHECKING

from unstep.agent.summaries import CHARACTERS_PER_TOKEN, estimate_tokens
from unstep.core.messages import AssistantMessage, ToolResult
from unstep.tui.lines import ACCENT, BOLD, DIM, PLAIN, Line, clip, table
from unstep.tui.status import dollars

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

COST_COLUMN = 8
BAR_CELLS = 20
_KINDS = {AssistantMessage: "Replies", ToolResult: "Results"}


async def context(repl: Repl, given: Namespace) -> None:
    conversation, terminal, window = repl.session.conversation, repl.terminal, repl.session.usage().window
    instructions = sum(len(file.text) for file in conversation.system.instructions)
    tools = sum(len(tool.description) + len(str(tool.parameters)) for tool in conversation.toolbox.specs())
    characters = {
        "System prompt": len(conversation.system.conduct() + conversation.system.situation()) - instructions,
        "Instructions": instructions,
        "Tools": tools + len(conversation.toolbox.instructions()),
    }
    parts = Counter({name: int(count / CHARACTERS_PER_TOKEN) for name, count in characters.items()})
    for message in conversation.messages():
        parts[_KINDS.get(type(message), "Your prompts")] += estimate_tokens(message)
    total = parts.total()
    for name, count in (+parts).items():
        cells = max(round(BAR_CELLS * count / total), 1)
        bar: Line = [(ACCENT, "━" * cells), (DIM, "─" * (BAR_CELLS - cells))]
        terminal.print([clip([(PLAIN, f"{name:14}{count:>9,}  "), *bar], terminal.width)])
    share = f", {total / window:.0%} of the window of {window:,}" if window else ""
    terminal.say(f"About {total:,} tokens{share}.", BOLD)
    counted_too = f"The provider's last count was {conversation.tokens():,}. " * bool(repl.session.usage().by_model)
    terminal.say(f"{counted_too}/compact frees some.", DIM)


def _price(cost: float | None) -> str:
    return "unknown" if cost is None else dollars(cost)


async def cost(repl: Repl, given: Namespace) -> None:
    spent, terminal = repl.session.usage(), repl.terminal
    for name, usage in spent.by_model.items():
        cached = f" ({usage.cache_read_tokens:,} read from cache, {usage.cache_write_tokens:,} written)"
        rows = {
            "  input": f"{usage.input_tokens:,} tokens"
            + cached * bool(usage.cache_read_tokens + usage.cache_write_tokens),
            "  output": f"{usage.output_tokens:,} tokens",
            "  cost": _price(usage.cost),
        }
        terminal.say(name, BOLD)
        terminal.print(table(rows.items(), terminal.width, DIM, least=COST_COLUMN))
    window = f" of {spent.window:,} ({spent.context_tokens / spent.window:.0%})" if spent.window else ", window unknown"
    total = _price(spent.cost) if spent.by_model else "nothing spent yet"
    terminal.print(
        table(
            [("Total", total), ("Context", f"{spent.context_tokens:,} tokens{window}")],
            terminal.width,
            BOLD,
            least=COST_COLUMN,
        )
    )
