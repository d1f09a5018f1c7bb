"""What the timeline offers besides going back, and the commands that lead into it."""

from tests.support.model import bash, call, say, together
from tests.tui.driver import ENTER, ESC, RIGHT, UP, ctrl

TWO_HUNKS = "sed -i.bak -e 's/^2$/two/' -e 's/^29$/late/' list.txt; rm list.txt.bak; echo new > other.txt"


def closed(agent):
    return agent.press(ESC).drafts("")


def test_a_hunk_a_file_a_step_and_a_turn_can_each_be_undone_alone(project, start):
    original = project.read("list.txt")
    project.model.script = [bash(TWO_HUNKS), bash("echo hello from $((1 + 1)); touch a"), bash("touch b"), say("Did.")]
    agent = start().enter("go", "Did.").see("2 - 2 2 + two").idle().enter("/timeline", "Timeline ·")

    agent.press(RIGHT * 6).until(lambda: agent.selected.startswith("hunk at line 2"))
    agent.select("hunk at line 29").press(ENTER).see("❯ u. Undo only this hunk").see("29 + 29")
    agent.press(ENTER).see("line 29 undone")
    assert project.read("list.txt") == original.replace("\n2\n", "\ntwo\n")

    agent.select("other.txt").press(ENTER).see("Undo only this file").press("u").see("other.txt undone")
    assert project.read("other.txt") == "other\n" and "two" in project.read("list.txt")

    agent.select("2 $ echo").press(ENTER).see("Never mind").press("o").see("touch a hello from 2 Esc back")
    agent.press(ESC).see("Never mind").press("u").see("Undid step 2").drafts("")
    agent.see("Undid hunk 2 of list.txt").see("Undid other.txt of step 1")
    assert not project.exists("a") and project.exists("b")

    agent.enter("/diff --stat", "list.txt +1 -1").press(ESC, ESC, ENTER).see("Undo only this turn").press("u")
    agent.see("Undid turn 1")
    assert project.sh("git status --porcelain") == ""
    for _ in range(4):
        agent.enter("/redo", "Redid")
    assert "late" in project.read("list.txt") and project.exists("a")


def test_a_test_that_begins_to_fail_is_named_and_bisected_from_the_offer_and_from_its_row(project, start):
    project.write("test.sh", "if grep -q BUG list.txt; then echo 1 failed; exit 1; fi; echo 1 passed\n")
    steps = ("sh test.sh", "touch a", "echo BUG >> list.txt", "touch b", "sh test.sh 2>&1 | tail -1")
    project.model.script = [*map(bash, steps), say("All good.")]
    agent = start().enter("go", "sh test.sh passed at step 1 and now fails.").see("✓ 1 $ sh test.sh · passed")

    agent.see("find the step that broke it").enter("y", "Undo only step 3?").enter("n", "/undo 3 takes back")
    agent.enter("/rewind", "Timeline ·").press("failed").select("5 $ sh").press(ENTER).see("Bisect:").press("b")
    agent.see("Undo only step 3?").enter("y", "Undid step 3").enter("/bisect", "The command passes now.")

    assert "BUG" not in project.read("list.txt") and project.exists("b")


def test_steps_are_grouped_and_counted_and_the_receipt_calls_out_what_matters(project, start):
    project.write(".env", "KEY=private\n")
    project.model.scripts["look"] = [call("glob", pattern="*.txt"), say("Two.")]
    project.model.script = [
        together(*(call("read", path=name) for name in ("list.txt", "other.txt", "src/app.py"))),
        call("grep", pattern="^[12]$"),
        call("task", prompt="look"),
        call("read", path="lisst.txt"),
        bash("sleep 5", timeout=0.1),
        bash("echo A=1 >> .env; rm other.txt"),
        bash("for n in 1 2 3 4 5 6 7; do seq $n 40 > f$n.txt; done"),
        say("Ready."),
    ]
    agent = start(columns=120, rows=70).enter("go", "/rewind 1 takes it back")

    for row in ("● 1-3 read list.txt, other.txt, src/app.py", "● 4 grep ^[12]$ · 2 matches in 1 file"):
        assert row in agent.rows
    assert agent.rows[agent.rows.index("● 5 task look") + 1] == "    ● 6 glob *.txt · 2 paths"
    assert "9 files changed +260 -1 · changed .env · deleted other.txt" in agent.words
    assert "f1.txt +40 created" in agent.words and "/diff 10 has every file" in agent.words
    assert "Timed out" in agent.text and "`timeout`" not in agent.text and "private" not in agent.text

    agent.enter("/diff", "Changes · 9 files +260")
    agent.press("f7").select("f7.txt").press(ENTER).see("34 + 40").press(ESC).see("Enter open")
    assert "34 + 40" not in closed(agent).text, "it is left in the scrollback"
    agent.enter("claim a fix", "no files changed").idle().enter("/rewind", "Timeline ·").resize(50, 20)
    agent.until(lambda: "───" in agent.text and agent.rows[0].startswith("┃ Timeline"), "the diff below the list")
    assert agent.press(ctrl("d")).exit_status() == 0
    assert not agent.read() and agent.raw.count(b"\x1b[?1049h") == agent.raw.count(b"\x1b[?1049l") == 2


def test_marks_past_files_and_commits(project, start):
    project.model.script = [bash("echo one > a.txt"), say("One."), bash("echo two > other.txt"), say("Two.")]
    agent = start().enter("add a", "One.").enter("/mark safe", "Marked").enter("change other", "Two.")
    agent.enter("/show safe:other.txt", "other.txt other").enter("/at 2 -- cat other.txt; rm a.txt", "other exit 0")

    agent.enter("/commit", "Commit these turns").press(" ").see("[ ] 2").press(ENTER).see("› Add a")
    agent.enter(" file", "Committed")
    assert project.sh("git log -1 --format=%s --name-only; git status -s").split("\n")[:4] == [
        *("Add a file", "", "a.txt", " M other.txt")
    ]
    agent.enter("/rewind", "Timeline ·").select("change other", UP).press(ENTER).see("Commit this").press("c")
    agent.see("› Change other").enter("", "Committed")
    assert project.sh("git status -s") == ""

    agent.enter("/rewind", "Timeline ·").select("safe", UP).press(ENTER).see("Never mind").press("d", "1").see("y yes")
    agent.press("y").see("Rewound to the mark safe")
    assert project.sh("git log --format=%s; git status -s; cat other.txt") == "first\n?? a.txt\nother\n"


def test_a_plan_is_accepted_and_the_small_commands_answer(project, start):
    project.model.script = [say("Hm."), say("1. Touch it."), bash("touch made"), say("Made.")]
    agent = start("--mode", "plan", env={"SSH_CONNECTION": "remote"}).enter("plan it", "y accept and start")
    agent.press(ESC, ESC).see("Timeline ·").press(ESC).drafts("").enter("go on", "y accept and start")

    agent.enter("y", "1 file changed")
    assert project.exists("made") and "· auto ·" in agent.status

    agent.enter("/copy", "Sent the last reply").enter("/context", "Your prompts").enter("/rename my work", "is now")
    agent.enter("/status", "3 turns, 1 step").enter("/init mind the tests", "Done.").press(ctrl("d")).exit_status()
    assert b"\x1b]52;c;TWFkZS4=" in agent.raw
    assert "AGENTS.md" in project.model.heard() and "mind the tests" in project.model.heard()
    assert project.json("sessions")[0]["title"] == "my work"


def test_diffs_are_tinted_for_the_terminals_background_with_the_changed_word_marked(project, start):
    project.model.script = [bash("echo \"import os; print('new')\" > src/app.py"), say("Ok.")]
    project.write("src/app.py", "import os; print('app')\n")
    agent = start(env={"COLORTERM": "truecolor"}).press("\x1b]11;rgb:ffff/ffff/ffff\x1b\\").enter("go", "Ok.")

    row = next(index for index, row in enumerate(agent.rows) if "1 + import" in row)
    keyword, word, edge = (agent.cell(row, column) for column in (agent.rows[row].index("import"), 28, 95))
    assert (keyword.fg, word.data) == ("magenta", "n")
    assert keyword.bg == edge.bg == "e0f1e3" and word.bg not in ("default", edge.bg)
    assert agent.cell_of("changed src").fg == "875f00", "yellow is faint on white"


def test_a_turns_diff_and_answer_open_from_its_row_and_it_is_bisected_with_a_typed_command(project, start):
    project.model.script = [bash("touch a"), bash(TWO_HUNKS), say("Did both.")]
    agent = start(columns=60, rows=24).enter("go", "Did both.").idle().enter("/timeline", "Timeline ·")

    agent.press(ENTER).see("c. Commit this turn").press("d").see("go · 3 files +3 -3").press("other", ENTER)
    agent.see("1 - other 1 + new Esc back").press(ESC).see("Enter open").press(ESC).see("Never mind")
    agent.press("o").see("Turn 1 go Did both.").press(ESC).see("Never mind")
    agent.press("b").see("this command fails").enter("grep -q other other.txt", "Undo only step 2?")

    agent.enter("y", "Undid step 2")
    assert project.read("other.txt") == "other\n" and project.exists("a")


def test_a_failed_tests_summary_is_in_view_beside_its_row(project, start):
    project.write("test.sh", "for n in $(seq 30); do seq -s ' ' 60; done; echo 2 failed, 5 passed; exit 1\n")
    project.model.script = [bash("sh test.sh")]
    agent = start(columns=120, rows=24).enter("go", "no files changed").idle().enter("/timeline", "Timeline ·")

    agent.press(RIGHT * 2).until(lambda: any("│ 2 failed, 5 passed" in row for row in agent.rows), "the summary")

    assert agent.selected.startswith("✗ 1 $ sh test.sh")
