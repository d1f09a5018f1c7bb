"""What a released version stored must open whole in every later one. Never remake an archive: add a new one.

v1 holds a project and its state folder after two turns. The first deleted `src`, `link` and `.env`, committed that, and
made `extra`, which was undone. The second staged a change to `other.txt`.

v2 holds a session in which a job deleted `other.txt`, a connection was granted for good, a mark was set, and a command
changed `list.txt`.

restore-v1 and restore-v2 hold an undo that was killed after it had put back `a`, and before `b`. In restore-v2, two
earlier steps wrote `build/out`, whose first version was pruned for size.
"""

import shutil
import subprocess
from pathlib import Path

import pytest

from unstep.config.records import remembered_rules
from unstep.system.folders import make_private
from unstep.system.identity import project_folder


def unpack(project, home, sample):
    shutil.rmtree(project.root)
    archive = Path(__file__).parent / sample / "project-and-state.tar.gz"
    subprocess.run(["tar", "-xpf", archive, "--no-same-owner", "-C", home], check=True)
    state = project_folder(project.root)
    (home / "state").rename(make_private(state.parent) / state.name)


@pytest.mark.parametrize("sample", ["restore-v1", "restore-v2"])
def test_a_restore_that_was_cut_off_is_finished(project, home, sample):
    unpack(project, home, sample)

    assert "Finished a restore" in project.agent("log")

    assert project.sh("cat a b; ls") == "old\nold\na\nb\nbuild\nkept\n"
    assert not list(home.rglob("restore*.json"))
    project.agent("redo")
    assert project.sh("cat a b") == "new\nnew\n"


def test_version_1_stand_ins_and_identity_still_open(project, home):
    unpack(project, home, "restore-v2")
    state = project_folder(project.root)
    state.rename(state.with_name("found-by-its-identity"))

    assert "not brought back: build" in project.agent("undo", "2", exits=3)


def test_version_1_sessions_snapshots_and_staged_work_still_open(project, home):
    unpack(project, home, "v1")

    assert [step["undone"] for step in project.json("log")] == [False, False, False, True, False]
    assert "+staged" in project.agent("review")
    project.agent("-c", "-p", "go on", "--mode", "auto")
    assert "tidy up" in project.model.heard() and "Removed." in project.model.heard()
    project.agent("redo")
    assert project.exists("extra")

    project.agent("rewind", "1")

    assert project.sh("git log --format=%s; git status --short; cat .env; readlink link").splitlines() == [
        "first",
        "?? link",
        "KEY=old",
        "list.txt",
    ]


def test_version_2_sessions_and_grants_still_open(project, home):
    unpack(project, home, "v2")

    assert [step["changed"] for step in project.json("log")] == [["other.txt"], [], [], ["list.txt"]]
    assert project.agent("show", "tidy:list.txt").startswith("1\n2\n")
    assert "connect(localhost:" in "".join(remembered_rules(project.root))
    project.agent("-c", "-p", "go on")
    assert "start the job" in project.model.heard()

    assert "python connected to localhost" in project.agent("rewind", "1", "--code")
    assert project.sh("git status --short") == "?? t.py\n"
