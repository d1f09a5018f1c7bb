import os
import re
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from tests.support.model import Reply, bash, call, say
from tests.tui.driver import ENTER, ESC, UP, ctrl

HOSTILE = "\x1b]0;owned\x07\x1b[2J"


def test_a_deleted_folder_comes_back_with_undo_and_goes_again_with_redo(project, start):
    before = project.tree()
    project.model.script = [bash("rm -rf docs"), say("It is **gone**.")]
    agent = start().enter("delete the docs", "It is gone.")
    assert "● 1 $ rm -rf docs · deleted docs/guide.md" in agent.rows
    assert agent.see("└ 1 file changed -1 · deleted docs/guide.md · ").see("/rewind 1").cell_of("gone").bold

    agent.enter("/undo --dry-run", "Would undo step 1 (rm -rf docs): 1 file to be restored.")
    assert not project.exists("docs")
    agent.enter("/undo", "1 file restored")
    assert project.tree() == before
    agent.enter("/log", "deleted docs/guide.md · undone").enter("/redo", "Redid step 1")
    assert not project.exists("docs")

    assert re.search(rb"\x1b\[\?2026h((?!\?2026l).)*Undid((?!\?2026l).)*scripted", agent.raw, re.DOTALL), "it flickers"
    assert agent.status.startswith("scripted · auto · main")
    assert agent.press(ctrl("d")).exit_status() == 0
    assert "agent --resume" in agent.rows[-1]


@pytest.mark.parametrize(("env", "colours"), [({}, ("5f0000", "005f00")), ({"NO_COLOR": "1"}, ("default", "default"))])
def test_an_edit_shows_its_diff_in_colour_unless_no_color_is_set(project, start, env, colours):
    edit = call("edit", path="src/app.py", old_text="'app'", new_text="'new'")
    project.model.script = [call("read", path="src/app.py"), edit]
    agent = start(env=env, columns=60).enter("edit it", "Done.")

    assert (agent.cell_of("- print('app')").bg, agent.cell_of("+ print('new')").bg) == colours


def test_a_reply_shows_while_it_streams_and_esc_stops_it(project, start):
    project.model.script = [say("Half a thou", reasoning="Pondering.", hold=(hold := threading.Event()))]
    agent = start().enter("think", "Half a thou")
    agent.press("and this too", ENTER).see("for the next step: and this too")

    agent.press(ESC).see("Stopped.").drafts("and this too")

    assert agent.text.count("Half a thou") == agent.text.count("Pondering.") == 1
    agent.press(ENTER).see("Done.")
    hold.set()


def test_ctrl_c_ends_a_command_and_leaves_its_changes_undoable(project, start):
    project.model.script = [bash("rm other.txt; echo $((40 + 2)) so far; sleep 600")]
    agent = start().enter("go", "42 so far")
    sleeping = []
    agent.until(
        lambda: (
            sleeping.extend(p for p in psutil.Process(agent.process.pid).children(True) if p.name() == "sleep")
            or sleeping
        )
    )

    agent.press(ctrl("c")).see("Stopped.")

    assert not psutil.wait_procs(sleeping, 10)[1]
    agent.enter("/undo", "restored")
    assert project.exists("other.txt")


def test_typing_during_a_turn_steers_it_and_a_command_waits_for_its_end(project, start):
    hold = threading.Event()
    todos = [{"text": "Look around", "status": "done"}, {"text": "Make the file", "status": "doing"}]
    project.model.script = [
        call("todo", todos=todos),
        Reply("On it.", [("bash", {"command": "touch made"})], hold=hold),
    ]
    agent = start().enter("go", "On it.").see("✓ Look around ▸ Make the file")
    agent.enter("use spaces", "for the next step").press(UP).drafts("use spaces").press(ctrl("w"))
    agent.enter("tabs", "step: use tabs").enter("/redo", "next: /redo").press(UP).drafts("/redo").press(ctrl("u"))
    agent.enter("/undo", "next: /undo").enter("/cost", "Total")

    hold.set()

    agent.see("Undid step 2")
    assert "use tabs" in project.model.heard() and "spaces" not in project.model.heard()
    assert len(project.model.requests) == 3


def test_a_prompt_typed_during_the_last_reply_is_a_turn_of_its_own(project, start):
    project.model.script = [say("Wrapping up", hold=(hold := threading.Event()))]
    agent = start().enter("first", "Wrapping up").enter("second", "for the next step")

    hold.set()

    agent.see("Done.").enter("/rewind", "2 second")


def test_long_output_is_folded_and_ctrl_o_opens_it(project, start):
    project.model.script = [bash("seq -f 'row %g.' 100")]
    agent = start().enter("count", "Done.").see("97 more lines (Ctrl-O)")
    assert "row 100." in agent.text and "row 50." not in agent.text

    agent.press(ctrl("o")).see("row 50.")


def test_escape_bytes_stay_text_wherever_they_come_from(project, start):
    project.sh("git checkout -qb $'evil\\xc2\\x9b2J'")
    project.model.listing = [{"id": f"listed{HOSTILE}"}]
    project.model.script = [
        call("write", path=f"name{HOSTILE}", content=f"content{HOSTILE}\n"),
        bash(f"cat name*; : '{HOSTILE}'"),
        say(f"reply{HOSTILE} `{HOSTILE}` &#27;[2J", reasoning=HOSTILE),
    ]
    agent = start(env={"UNSTEP_MODEL": f"model{HOSTILE}"})
    agent.paste(f"prompt{HOSTILE}").press(ENTER).see("reply\\x1b]0;owned")
    agent.enter("/diff", "content\\x1b").enter("/log", "Turn 1").enter("/cost", "Total")
    agent.enter("/rewind", "Timeline ·").press(ENTER).see("would change").press(ENTER).see("/redo takes")
    agent.press("n").until(lambda: "/redo takes" not in agent.text).enter("/model", "listed\\x1b")

    for sequence in (b"\x1b]0;", b"\x1b[2J", "\x9b".encode(), b"\x07"):
        assert sequence not in agent.raw


def test_errors_are_one_sentence_and_the_session_goes_on(project, start):
    project.model.script = [Reply("invalid api key", status=401)]
    agent = start().enter("hello", "rejected the API key")
    agent.enter("/udno", "Did you mean /undo?").enter("/undo x", "Usage: /undo").enter(
        "/undo --forse", "Unrecognized arguments: --forse"
    )
    agent.enter("/undo", "Nothing to undo").enter("/cd nowhere", "Cannot open").enter("/mode fast", "choose from")
    agent.enter("/etc/hosts is wrong", "Done.").enter("![a chart](chart.png) is stale", "Done.")

    assert "/etc/hosts is wrong" in project.model.heard()
    assert "Traceback" not in agent.text


def test_a_bug_in_one_command_does_not_end_the_session(project, start, tmp_path):
    fault = "import unstep.history.export\nunstep.history.export.export_markdown = lambda log: 1 / 0\n"
    (tmp_path / "sitecustomize.py").write_text(fault)
    agent = start("hello", env={"PYTHONPATH": str(tmp_path)}).see("Done.")

    agent.enter("/export", "Unstep hit a bug: ZeroDivisionError").enter("again", "Done.")

    assert "Traceback" not in agent.text
    assert not list(project.root.glob("*.md"))


def test_sigterm_closes_the_session_with_the_step_recorded(project, start):
    project.model.script = [bash("rm other.txt; echo $((40 + 2)) so far; sleep 600")]
    agent = start("go").see("42 so far")

    os.kill(agent.process.pid, signal.SIGTERM)

    assert agent.exit_status() == 0
    assert [step["changed"] for step in project.json("log")] == [["other.txt"]]


def test_closing_the_window_ends_the_command_and_the_agent(project, start):
    project.model.script = [bash("echo $((40 + 2)) so far; sleep 600")]
    agent = start("go").see("42 so far")
    started = psutil.Process(agent.process.pid).children(recursive=True)

    agent.process.ptyproc.fileobj.close()

    agent.process.ptyproc.wait()
    assert not psutil.wait_procs(started, 10)[1]
    assert not list(project.root.parent.rglob("last-fault.txt"))


def test_broken_settings_are_named_and_exit_with_1(project, start):
    project.settings('modle = "x"\n')
    agent = start(wait="modle")

    assert agent.exit_status() == 1
    assert "settings.toml" in agent.text.replace("\n", "")


def test_the_first_paint_loads_nothing_heavy():
    code = "import sys, unstep.cli.main, unstep.tui.main, unstep.tui.screen; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert not {"pydantic", "rich", "httpx", "pygit2", "markdown_it"} & set(loaded)
