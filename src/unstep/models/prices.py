"""Prices and windows from the table in genai-prices. Its first use takes a third of a second, so call from a thread."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from unstep.core.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


class Published(NamedTuple):
    """What the price table knows of one model."""

    entry: "ModelInfo"

    @property
    def context_window(self) -> int | None:
        return self.entry.context_window

    def price(self, name: str) -> float | None:
        """Dollars for a million tokens or a thousand searches, at the lowest tier."""
        price = getattr(self.entry.get_prices(datetime.now(UTC)), name, None)
        return None if price is None else float(getattr(price, "base", price))

    @property
    def first_tier(self) -> int | None:
        """The input size past which every token of a request costs more."""
        tiers = getattr(self.entry.get_prices(datetime.now(UTC)).input_mtok, "tiers", ())
        return tiers[0].start if tiers else None

    def cost(self, usage: Usage) -> float | None:
        import genai_prices

        tokens = genai_prices.Usage(**usage.model_dump(exclude={"cost"}))
        try:
            return float(self.entry.get_prices(datetime.now(UTC)).calc_price(tokens)["total_price"])
        except ValueError:  # counts that contradict each other
            return None


def look_up(prices_id: str, model: str) -> Published | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return Published(get_snapshot().find_provider_model(model, None, prices_id, None)[1])
    except LookupError:
        return None
