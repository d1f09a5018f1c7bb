"""On a volume that ignores case and Unicode form. On Linux that takes FUSE, libfuse2 and UNSTEP_TEST_FOLDING=1."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model import call
from tests.support.project import ScratchProject
from tests.support.waiting import wait_for
from unstep.system.identity import project_folder
from unstep.system.spelling import folding

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"


@pytest.fixture
def volume(home):
    if (folding(home) or str)("A") == "a":  # a Mac's volume can keep case, too
        yield home
        return
    if not os.environ.get("UNSTEP_TEST_FOLDING"):
        pytest.skip("needs a volume that folds names")
    for name in ("backing", "volume"):
        (home / name).mkdir()
    arguments = Path(__file__).with_name("folding_volume.py"), home / "backing", home / "volume"
    with subprocess.Popen([sys.executable, *arguments]) as server:
        try:
            wait_for(lambda: os.path.ismount(home / "volume"))
            yield home / "volume"
        finally:
            server.terminate()


@pytest.fixture
def project(volume):
    project = ScratchProject(volume.resolve() / "project")
    project.env["HOME"] = str(volume)
    project.env["XDG_STATE_HOME"] = os.environ["XDG_STATE_HOME"] = str(Path.home() / "state")
    project.settings('[sandbox]\nbackend = "off"\n')
    yield project
    del os.environ["XDG_STATE_HOME"]
    project.model.close()


@pytest.mark.parametrize(
    ("old", "new"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED), ("notes", "NOTES"), ("dir/a", "DIR/a")]
)
def test_a_change_of_spelling_is_undone_and_redone(project, old, new):
    project.write(old, "kept")
    before, (source, target) = project.tree(), (name.partition("/")[0] for name in (old, new))
    project.agent("run", "--", f"mv {source} between; mv between {target}")
    after = project.tree()
    assert new in after

    project.agent("undo")
    assert project.tree() == before
    project.agent("redo")
    assert project.tree() == after


def test_a_name_in_the_way_under_another_spelling_is_a_conflict(project):
    project.agent("run", "--", "rm", "other.txt")
    project.write("OTHER.txt", "mine")
    mine = project.tree()

    assert "conflict in OTHER.txt" in project.agent("undo", exits=3)
    project.agent("undo", "--force")
    assert "other.txt" in project.tree() and project.read("other.txt") == "other\n"
    project.agent("redo")
    assert project.tree() == mine


def test_no_spelling_passes_a_guard(project, volume):
    project.write(volume / ".ssh/id_rsa", "made-up key")
    project.write("secret.txt", "made-up key")
    project.settings('[permissions]\ndeny = ["read(secret.txt)"]\n')
    reads = (call("read", path=path) for path in ("~/.SSH/id_rsa", "SECRET.txt"))
    project.model.script = [*reads, call("write", path=".UNSTEP/settings.toml", content="")]
    project.agent("-p", "go", exits=3)
    assert "made-up" not in project.model.heard() and not project.exists(".unstep")

    commands = "rm -rf ~/.config/Unstep", "RM -rf ~", f"rm -rf {volume}/PROJECT/src"
    assert [project.json("risk", command)["score"] for command in commands] == [4, 4, 1]


def test_a_project_has_one_history_under_any_spelling(project, volume):
    project.agent("-C", str(volume / "PROJECT"), "run", "--", "rm", "other.txt", "list.txt")
    project.agent("undo", "1", "OTHER.TXT")
    assert project.exists("other.txt") and not project.exists("list.txt")


def test_a_history_that_was_kept_under_another_spelling_still_opens(project, volume):
    project.agent("run", "--", "rm", "other.txt")
    project_folder(project.root).rename(project_folder(project.root.with_name("PROJECT")))
    assert project.json("log", "-C", str(volume / "PROJECT"))[0]["changed"] == ["other.txt"]
