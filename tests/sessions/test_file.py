import json
import stat

import pytest

from unstep.core.errors import SessionError
from unstep.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from unstep.sessions.catalog import find_session, list_sessions, newest_session
from unstep.sessions.entries import (
    ChangedPaths,
    NoteEntry,
    PromptEntry,
    ReplyEntry,
    RestoreEntry,
    StepEndEntry,
    StepStartEntry,
    ToolResultEntry,
)
from unstep.sessions.file import SessionFile
from unstep.sessions.transcript import NO_RESULT


def prompted(turn, text):
    return PromptEntry(turn=turn, text=text, message=UserMessage.of(text))


def texts(log):
    return [said.message.text for said in log.transcript()]


def test_a_session_in_which_nothing_happened_leaves_no_file(tmp_path):
    SessionFile(tmp_path, "a")
    assert list(tmp_path.iterdir()) == []


def test_only_the_user_can_read_a_session(tmp_path):
    log = SessionFile(tmp_path, "a")
    log.append(prompted(1, "one"))
    assert stat.S_IMODE(log.path.stat().st_mode) == 0o600


def test_a_line_torn_at_any_byte_is_dropped_and_the_session_goes_on(tmp_path):
    log = SessionFile(tmp_path, "a")
    log.append(prompted(1, "one"))
    whole = log.path.read_bytes()
    log.append(prompted(2, "two"))
    torn = log.path.read_bytes()
    for length in range(len(whole), len(torn)):
        log.path.write_bytes(torn[:length])
        SessionFile(tmp_path, "a").append(prompted(2, "again"))
        assert texts(SessionFile(tmp_path, "a")) == ["one", "again"]


def test_a_damaged_line_in_the_middle_costs_only_itself(tmp_path):
    log = SessionFile(tmp_path, "a")
    for turn, text in enumerate(["one", "two", "three"], 1):
        log.append(prompted(turn, text))
    lines = log.path.read_bytes().splitlines(keepends=True)
    log.path.write_bytes(b"".join([*lines[:2], b"\0\0\xff\n", *lines[3:]]))

    reopened = SessionFile(tmp_path, "a")

    assert (texts(reopened), reopened.damaged_lines) == (["one", "three"], 1)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"type": "opened", "id": 0, "version": 99}) + "\n")
    with pytest.raises(SessionError, match="newer Unstep"):
        SessionFile(tmp_path, "a")


def test_two_processes_append_to_one_chain(tmp_path):
    first, second = SessionFile(tmp_path, "a"), SessionFile(tmp_path, "a")
    first.append(prompted(1, "one"))
    second.append(prompted(2, "two"))
    first.append(prompted(3, "three"))
    assert texts(first) == ["one", "two", "three"]


def test_undecodable_file_names_survive(tmp_path):
    log = SessionFile(tmp_path, "a")
    log.append(StepStartEntry(step=1, turn=1, tool="bash", title="rm *"))
    log.append(StepEndEntry(step=1, outcome="ok", touched=ChangedPaths(deleted=("caf\udce9\n",))))
    assert SessionFile(tmp_path, "a").timeline.steps[1].changed == ("caf\udce9\n",)


def test_every_call_is_followed_by_a_result_whatever_was_logged_between(tmp_path):
    log = SessionFile(tmp_path, "a")
    log.append(prompted(1, "go"))
    calls = tuple(ToolCall(id=id, name="bash", arguments="{}") for id in "xy")
    log.append(ReplyEntry(message=AssistantMessage(parts=calls)))
    log.append(NoteEntry(message=UserMessage.of("a note")))
    log.append(ToolResultEntry(result=ToolResult(call_id="y", text="done")))
    assert texts(log) == ["go", "", NO_RESULT, "done", "a note"]


def test_undoing_in_an_old_session_does_not_make_it_the_newest(tmp_path):
    old, new = SessionFile(tmp_path, "old"), SessionFile(tmp_path, "new")
    old.append(prompted(1, "first"))
    new.append(prompted(1, "second"))
    old.append(RestoreEntry(kind="undo", action="undo step 1"))
    assert newest_session(tmp_path).id == "new"

    old.append(prompted(2, "resumed"))
    assert [(found.id, found.title, found.turns) for found in list_sessions(tmp_path)] == [
        ("old", "first", 2),
        ("new", "second", 1),
    ]


@pytest.mark.parametrize("name", ["../a", "*", "2026"])
def test_a_name_that_fits_no_one_session_is_refused(tmp_path, name):
    for session in ("2026-a", "2026-b"):
        SessionFile(tmp_path, session).append(prompted(1, "x"))
    with pytest.raises(SessionError):
        find_session(tmp_path, name)
