import shutil
import stat
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.support.model import bash
from tests.support.project import KEY
from tests.tui.driver import BACKSPACE, DELETE, ENTER, ESC, LEFT, SHIFT_TAB, TAB, UP, ctrl


def last_prompt(project):
    return project.model.requests[-1]["messages"][-1]["content"]


def test_a_prompt_typed_before_the_engine_has_loaded_is_kept(project, start):
    start(wait="").press("early", ENTER).see("Done.")

    assert last_prompt(project) == "early"


def test_a_paste_is_one_prompt(project, start):
    agent = start().paste("one\r/undo\r\tthree\r").see("three")
    assert not project.model.requests
    agent.press(ENTER).see("Done.")
    assert last_prompt(project) == "one\n/undo\n\tthree"

    long = "\n".join(f"line {number}" for number in range(500))
    agent.press("see ").paste(long).drafts("see [text 1: 500 lines]").press(ENTER).see("Done.", 2)
    assert last_prompt(project) == f"see {long}"

    agent.press("a ").paste(long).press(LEFT, "b ").drafts("a b [text 2: 500 lines]").press(DELETE).drafts("a b")
    for key in (BACKSPACE, ctrl("w")):
        agent.paste(long).see("b [text").press(key).drafts("a b")
    agent.press(ctrl("u"))

    unmarked = [f"row {number:011}" for number in range(100)]  # each read of 1,024 bytes ends with an Enter
    agent.press("\r".join(unmarked), ENTER).see("Done.", 3)
    assert last_prompt(project) == "\n".join(unmarked)
    assert len(project.model.requests) == 3


def test_a_prompt_can_have_several_lines_or_come_from_the_editor(project, start):
    agent = start(env={"EDITOR": 'sh -c \'echo " edited" >> "$0"\''})
    agent.press("a", ESC, ENTER).drafts("a\n").press("b\\", ENTER).drafts("a\nb\n").press("c").drafts("a\nb\nc")
    agent.press(ctrl("g")).drafts("a\nb\nc edited").press(ENTER).see("Done.")

    assert last_prompt(project) == "a\nb\nc edited"


def test_a_draft_survives_shift_tab_resizing_and_esc_esc(project, start):
    agent = start().press("half a thought")
    for mode in ("ask", "plan", "review", "auto"):
        agent.press(SHIFT_TAB).until(lambda mode=mode: f"· {mode} ·" in agent.status)
    agent.press(ESC, ESC).drafts("").press(UP).drafts("half a thought")

    agent.resize(40, 40)
    agent.press(" that is longer than the forty columns").see("forty columns")
    assert agent.text.count("half a thought") == agent.text.count("scripted") == 1

    assert agent.press(ctrl("c")).drafts("").press(ctrl("c"), ctrl("c")).exit_status() == 0


def test_history_is_private_outlives_the_session_and_holds_no_key(project, start):
    agent = start().enter("fix the parser", "Done.").enter(f"my key is {KEY}", "Done.")
    agent.enter("try sk-abcdefghijklmnopqrstuvwxyz", "Done.").enter("and the lexer", "Done.")
    agent.press(ctrl("d")).exit_status()

    (file,) = Path(project.env["HOME"]).rglob("prompts.jsonl")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert KEY not in file.read_text() and "sk-" not in file.read_text()
    agent = start().press(ctrl("r"), "pars").see("fix the parser").press(ENTER).drafts("fix the parser")


def test_commands_and_files_complete_and_a_mention_attaches(project, start):
    project.write("docs/my notes.txt", "the secret word is plum\n")
    agent = start().press("/che").see("The same as /rewind").press(TAB).drafts("/checkpoint").press(ctrl("u"))
    agent.enter(f"{ESC}/rew", "Nothing to rewind").enter("/re", "Did you mean")

    agent.press("read @notes").see("docs/my notes.txt").press(TAB).see('@"docs/my notes.txt"')
    agent.press(ENTER).drafts('read @"docs/my notes.txt"').press(ENTER).see("Done.")

    assert "plum" in project.model.heard() and "Attached docs/my notes.txt" in agent.words


def test_a_custom_command_expands_and_its_template_attaches_nothing(project, start):
    project.write("../private.txt", "not for the model\n")
    project.write(".unstep/commands/dev.md", "---\ndescription: Say hello\n---\nGreet $ARGUMENTS. @../private.txt")
    agent = start().enter("/help", "/dev Say hello").enter("/dev the world", "Done.")

    assert last_prompt(project) == "Greet the world. @../private.txt"
    assert "› /dev the world" in agent.rows


def test_the_kitty_protocol_is_on_only_while_we_read_and_stray_sequences_do_nothing(project, start):
    project.model.script = [bash("echo $((40 + 2)); until [ -e go ]; do sleep 0.01; done")]
    agent = start(env={"EDITOR": "true"}).press("\x1b[?0u")
    agent.until(lambda: b"\x1b[>5u" in agent.raw).press("a\x1b[13;2ub", "\x1b[103;5u")  # Shift+Enter, Ctrl-G
    agent.until(lambda: agent.raw.count(b"\x1b[>5u") == 2 and agent.raw.count(b"\x1b[<u") == 1).press(ENTER).see("42")

    agent.press("\x1b[O\x1b[I\x1b[<0;5;5M\x1b]10;rgb:0/0/0\x07\x1b[57428u\x1b[1;3B", "c").drafts("c")
    project.write("go", "")

    assert agent.see("Done.") and "Stopped" not in agent.text
    assert project.model.requests[0]["messages"][-1]["content"] == "a\nb"
    assert agent.press("\x1b[99;5u\x1b[100;5u").exit_status() == 0  # Ctrl-C, Ctrl-D
    agent.read()
    assert agent.raw.count(b"\x1b[<u") == 2


def test_dropped_and_clipboard_images_are_attached(project, start, tmp_path):
    Image.new("RGB", (2, 2)).save(shot := tmp_path / "my shot.png")
    (tool := tmp_path / "xclip").write_text(f"#!/bin/sh\ncat '{shot}'\n")
    tool.chmod(0o755)
    agent = start(env={"PATH": f"{tmp_path}:{project.env['PATH']}", "DISPLAY": ":none"})

    agent.press("see").paste(shot.as_uri()).drafts("see[image 1: my shot.png]").enter("", "(image)").see("Done.")
    agent.enter(f"and {str(shot).replace(' ', chr(92) + ' ')}", "(image)").see("Done.", 2)
    if sys.platform == "linux":
        agent.press(ctrl("v")).see("[image 2:").enter("", "(image)").see("Done.", 3)

    assert project.model.heard().count("data:image/png") == 2 + (sys.platform == "linux")


@pytest.mark.parametrize("name", ["bash", "zsh", "fish"])
def test_a_bang_command_knows_the_users_shell(project, start, home, name):
    if (shell := shutil.which(name)) is None:
        pytest.skip(f"{name} is not installed")
    function = "function twice; echo $argv$argv; end" if name == "fish" else "twice() { echo $1$1; }"
    files = {"bash": ".bashrc", "zsh": ".zshrc", "fish": ".config/fish/config.fish"}
    project.write(home / files[name], f"echo WELCOME; alias gone='rm other.txt'; {function}; cd /\n")
    agent = start(env={"SHELL": shell}).enter("!gone", "deleted other.txt").enter("!twice ab", "abab")

    agent.enter("!cd src; export KEPT=yes", "is now").enter("!echo $KEPT-$(basename $PWD); false", "yes-src").see(
        "exit 1"
    )
    assert "WELCOME" not in agent.text and "job control" not in agent.text
    project.write(home / files[name], "exec true\n")
    agent.enter("!expr 40 + 2", "42")
