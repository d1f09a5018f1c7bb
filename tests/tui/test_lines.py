from hypothesis import given, settings
from hypothesis import strategies as st

from unstep.tui.lines import GUTTER, clip, safe, text_of, width_of, wrap
from unstep.tui.status import Status
from unstep.tui.theme import ADDED

texts = st.text(st.sampled_from("ab \t\n\x1b\x9b日本é\u202e\udc80"), max_size=80)


@settings(derandomize=True, database=None, deadline=None)
@given(texts, st.integers(8, 40), st.sampled_from([[], [(f"{ADDED} {GUTTER}", "  ")]]))
def test_wrapping_fits_and_loses_nothing(text, width, gutter):
    rows = wrap([*gutter, ("", text)], width)

    assert all(width_of(row) <= width for row in rows)
    assert "".join(text_of(safe(row)) for row in rows).replace(" ", "") == text_of(safe([("", text)])).replace(" ", "")


@settings(derandomize=True, database=None, deadline=None)
@given(texts, st.integers(2, 40))
def test_a_clipped_line_fits_and_is_printable(text, width):
    line = clip([("", text)], width)

    assert width_of(line) <= width
    assert text_of(line).isprintable()


def test_a_narrow_status_line_keeps_all_five_facts():
    model, branch = "openrouter/anthropic/claude-sonnet-5.5", "feature/a-very-long-branch-name-indeed"
    status = Status(model, mode="review", branch=branch, context=50_000, window=200_000, cost="$1.25")

    assert text_of(status.line(57)) == "claude-sonnet-5.5 · review · feature/a-v… · 25% · $1.25"
