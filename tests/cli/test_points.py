"""Marks, past files and trees, and the commands that lead to a step."""

import pytest

from tests.support.model import bash
from unstep.cli.arguments import parse


def test_a_mark_made_before_any_session_can_be_read_run_and_returned_to(project):
    (project.root / "data.bin").write_bytes(b"\0\xff\r\n")
    project.agent("mark", "start")
    project.agent("run", "--", "echo step > other.txt; rm data.bin")
    project.agent("mark", "später")
    project.write("list.txt", "by hand\n")

    assert project.spawn("show", "start:data.bin", text=False).communicate()[0] == b"\0\xff\r\n"
    assert project.agent("show", "1:other.txt") + project.agent("show", "später:other.txt") == "other\nstep\n"
    script = "cat other.txt -; rm -r src; echo oops >&2; exit 7"
    project.agent("at", "start", "--", script, exits=7, stdin="piped\n")
    assert (project.stdout, project.stderr) == ("other\npiped\n", "oops\n") and project.exists("src/app.py")

    assert "There is no mark nope" in project.agent("show", "nope:a", exits=1)
    assert "No file src was saved" in project.agent("show", "start:src", exits=1)
    assert "not a number" in project.agent("mark", "12", exits=2)
    assert "--exact" in project.agent("rewind", "später", "--code", exits=1)
    assert "Mark später" in project.agent("log")

    project.agent("rewind", "start", "--code")
    assert project.sh("git status -s") == " M list.txt\n?? data.bin\n"
    project.agent("rewind", "start", "--exact")
    assert project.sh("git status -s") == "?? data.bin\n"


@pytest.mark.parametrize(
    "words",
    ["show me the tests", "mark the tests as slow", "at least try", "commit my work", "show http", "at 5 fix it"],
)
def test_a_sentence_that_starts_like_a_command_is_a_prompt(words):
    command, arguments = parse(words.split())

    assert command is None and arguments.prompt == words.split()


def test_a_bare_bisect_starts_where_the_test_last_passed_and_runs_only_the_test(project):
    project.write("src/test.sh", "test -e ../made && ! grep -q BUG ../list.txt\n")
    test = "sh test.sh"
    project.model.script = [
        bash(f"touch made && cd src && {test}"),
        bash("touch ../a"),
        bash("echo BUG >> ../list.txt"),
        bash(f"echo ran >> ../runs; {test}"),
    ]
    assert "passed at step 1" in project.agent("-p", "go")

    assert project.json("bisect")["step"] == 3
    assert project.json("log")[3]["check"] == {
        "command": test,
        "setup": "",
        "folder": "src",
        "passed": False,
        "last_passed": 1,
    }
    assert "Would rewind" in (said := project.agent("rewind", "1", "--dry-run")) and "went" not in said

    project.agent("rewind", "1", "--note", "BUG breaks it")
    assert "no test or build" in project.agent("bisect", exits=2)
    project.model.script = [bash("echo more >> other.txt")]
    project.agent("-c", "-p", "again")
    assert "BUG breaks it" in project.model.heard()
    assert "Committed" in project.agent("commit", "-m", "More")
