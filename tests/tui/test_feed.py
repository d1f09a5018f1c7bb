from types import SimpleNamespace

from unstep.core.changes import RestoreReport
from unstep.core.events import StepFinished
from unstep.tui import feed
from unstep.tui.diffs import report_lines
from unstep.tui.folds import Fold, Folds
from unstep.tui.lines import WARN, styled, text_of
from unstep.tui.plain import PlainTerminal
from unstep.tui.status import Status
from unstep.tui.steps import step_lines


def test_time_spent_on_a_question_is_not_shown_as_work(monkeypatch, tmp_path):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(feed, "time", clock)
    shown = feed.Feed(PlainTerminal(Status(), tmp_path))
    shown.begin()
    for now, waiting in ((3, False), (300, True), (302, False)):
        clock.monotonic = lambda now=now: now
        shown.tick(waiting=waiting)
    refused = StepFinished(step=1, tool="bash", title="git push", outcome="denied", output="", seconds=297)

    assert "Working · 5s" in text_of(shown.live(80, 10)[-1])
    assert text_of(step_lines(refused, 80)[0]).endswith("not run")


def test_files_that_a_restore_missed_stand_out():
    lines = report_lines(RestoreReport(kind="undo", subject="step 1", applied=True, missed=("locked.txt",)), 80)

    assert [style for line in lines for style, text in line if "locked.txt" in text] == [WARN]


def test_a_narrow_status_line_never_shows_a_bare_number():
    status = Status(model="scripted", mode="auto", branch="main", context=15, cost="cost unknown")

    assert "15 tokens" in text_of(status.line(47))


def test_folded_output_starts_with_text_and_keeps_its_last_line_whole():
    output = styled("1\n2\n3\n\n5\nThe sandbox kept python from connecting to localhost:5432.")

    shown = Folds("Ctrl-O").add(Fold.of(1, [], output), 3, 40, last=True, wrap=False)

    assert [text_of(line).strip() for line in shown] == [
        *("… 4 more lines (Ctrl-O)", "5", "The sandbox kept python from connecting", "to localhost:5432.")
    ]
