import threading

from tests.support.model import Reply, bash, say
from tests.tui.driver import ENTER, ctrl


def test_piped_lines_are_entries(project):
    project.model.script = [bash("rm other.txt"), say("Gone.\x1b[2J")]

    shown = project.agent(stdin="remove it\n\n/undo\n!touch made\n/log")

    assert project.exists("other.txt") and project.exists("made")
    assert "deleted other.txt · undone" in shown
    assert "\x1b" not in shown


def test_a_piped_line_never_approves(project):
    project.sh("git init -q --bare ../remote.git && git remote add origin ../remote.git")
    project.model.script = [bash("git push origin main")]

    project.agent(stdin="push\ny\n", exits=3)

    assert not project.sh("git ls-remote origin")


def test_a_dumb_terminal_gets_plain_questions_that_typing_ahead_does_not_answer(project, start):
    hold = threading.Event()
    project.model.script = [Reply("One.\n\nTwo.\n", [("bash", {"command": "rm other.txt"})], hold=hold)]
    agent = start("--mode", "ask", env={"TERM": "dumb"}).see("scripted · ask").enter("remove it", "One.")
    agent.press("y", ENTER).see("One. y")
    hold.set()

    agent.see("y: yes").enter("", "y: yes")
    assert project.exists("other.txt")
    agent.enter("y", "Done.").enter("/rewind", "1. turn 1 remove it").enter("1", "Never mind").enter("1", "y: yes")
    agent.enter("y", "1 file restored")

    assert project.exists("other.txt")
    assert agent.press(ctrl("d")).exit_status() == 0
    assert b"\x1b" not in agent.raw


def test_yes_is_no_answer_to_a_conflict(project, start):
    agent = start(env={"TERM": "dumb"}).enter("!echo step | tee other.txt list.txt", "changed list.txt")
    project.write("other.txt", "mine\n")

    agent.enter("/undo", "n: do nothing").enter("yes", "Done.")

    assert project.read("list.txt") == "step\n"
