import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support.model import bash, call
from tests.support.waiting import wait_for, wait_until
from unstep.history.credit import MARGIN_SECONDS

# Runs `agent`, and kills it at the nth time that it changes anything on disk.
DYING = """
import os, sys
from unstep.cli.main import main
left = int(sys.argv.pop(1))
def hook(event, arguments):
    global left
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not str(arguments[0]).endswith(".lock")
    if writes or event in ("os.rename", "os.remove", "os.rmdir", "os.link"):
        left -= 1
        if left == 0:
            os.kill(os.getpid(), 9)
sys.addaudithook(hook)
sys.exit(main())
"""


def test_a_step_cut_off_by_a_kill_is_not_credited_with_a_later_sessions_work(project):
    project.model.script = [bash("rm -r src; sleep 60")]
    process = project.spawn("-p", "go")
    wait_for(lambda: not project.exists("src"))
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    (killed,) = project.json("sessions")

    project.model.script = [bash("touch later")]
    assert "was cut off" in project.agent("-p", "something else")
    project.agent("undo", "--session", killed["id"])

    assert project.exists("src/app.py") and project.exists("later")


def test_an_undo_killed_at_any_write_happens_whole_or_not_at_all(project, home):
    project.sh("echo old > ~/outside")
    before = project.tree(), "old\n"
    project.agent("run", "--", "rm other.txt; touch new; echo new > ~/outside")
    after = project.tree(), "new\n"
    stride = 1 if os.environ.get("UNSTEP_TEST_KILLS") else 7

    for point in range(1, 500, stride):
        dying = subprocess.run([sys.executable, "-Bc", DYING, str(point), "undo"], cwd=project.root, env=project.env)
        (step,) = project.json("log")
        assert (project.tree(), (home / "outside").read_text()) == (before if step["undone"] else after), point
        if dying.returncode == 0:
            break
        if step["undone"]:
            project.agent("redo")
    assert point > 8 and step["undone"]


def test_undo_in_one_session_spares_what_another_did_during_its_step(project):
    project.model.scripts = {
        "slow": [
            bash("touch mine; until [ -e theirs ]; do sleep 0.02; done; until [ -e ~/proceed ]; do sleep 0.02; done")
        ],
        "quick": [call("write", path="theirs", content="")],
    }
    slow = project.spawn("-p", "slow")
    wait_for(lambda: project.exists("mine"))
    (session,) = project.json("sessions")
    assert "another process" in project.agent("-c", "-p", "quick", exits=1)
    project.agent("-p", "quick")
    project.sh("touch ~/proceed")
    slow.communicate()

    project.agent("undo", "--session", session["id"])

    assert project.exists("theirs") and not project.exists("mine")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties a child to its parent")
def test_the_users_command_dies_with_a_killed_agent(project):
    process = project.spawn("run", "--", "sh", "-c", "touch begun; exec sleep 600")
    wait_for(lambda: project.exists("begun"))
    process.kill()
    process.communicate(timeout=60)  # the pipes close only once the command is gone too
    project.agent("undo")
    assert not project.exists("begun")


def test_two_sessions_that_overlap_in_one_file_each_undo_their_own_lines(project):
    wait = "touch begun; until [ -e ~/proceed ]; do sleep 0.02; done"
    project.model.scripts = {
        "slow": [bash(f"sed -i.bak 1d list.txt; {wait}; echo last >> list.txt; touch out/mine")],
        "quick": [
            call("edit", path="list.txt", old_text="15", new_text="theirs"),
            call("write", path="out/a", content=""),
        ],
    }
    slow = project.spawn("-p", "slow")
    wait_for(lambda: project.exists("begun"))
    (session,) = project.json("sessions")
    project.agent("-p", "quick")
    project.sh("touch ~/proceed")
    slow.communicate()

    project.agent("undo", "--session", session["id"])

    assert project.read("list.txt").split()[::14] == ["1", "theirs", "29"] and "last" not in project.read("list.txt")
    assert project.exists("out/a") and not project.exists("out/mine")


def test_what_the_user_does_after_a_crash_is_not_undone_with_the_dead_step(project):
    project.model.script = [bash("rm -r src; touch made; sleep 60")]
    process = project.spawn("-p", "go")
    wait_for(lambda: project.exists("made"))
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    wait_until(time.time() + MARGIN_SECONDS + 0.02)  # a file's clock may lag by a tick
    project.sh("echo mine | tee mine >> other.txt; git add mine; git commit -qm mine")

    project.agent("undo")

    assert project.sh("git log -1 --format=%s; git status --short") == "mine\n M other.txt\n"


def test_a_key_in_the_users_own_command_is_not_stored(project, home):
    project.env["ANTHROPIC_API_KEY"] = "another-key-for-tests"
    project.agent("run", "--", "echo", "another-key-for-tests")
    assert "another-key" not in project.agent("log")


def test_repeating_an_undo_that_was_killed_does_not_undo_a_second_step(project):
    project.agent("run", "--", "touch", "kept")
    project.agent("run", "--", "touch", "a", "b")
    dying = DYING.replace("if left == 0:", "if not (os.path.exists('a') and os.path.exists('b')):")
    assert subprocess.run([sys.executable, "-Bc", dying, "0", "undo"], cwd=project.root, env=project.env).returncode

    assert "cut off" in project.agent("undo")

    assert [project.exists(name) for name in ("kept", "a", "b")] == [True, False, False]
