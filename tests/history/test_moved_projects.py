"""History belongs to a project, wherever that goes, and not to a path."""

import pytest

from tests.support.model import call
from unstep.history.root import find_root


@pytest.fixture
def stepped(project):
    project.agent("run", "--", "rm -r src; git commit -qam step; chmod 700 .")
    return project


def move(project, script, to):
    project.sh(f"cd ..; {script}")
    project.root = project.root.parent / to


@pytest.mark.parametrize(
    "how", ["mv project far/new", "cp -a project far/new; rm -rf project"], ids=["renamed", "to another disk"]
)
def test_history_follows_a_moved_project(stepped, how):
    move(stepped, f"mkdir far; {how}", "far/new")

    stepped.agent("undo")

    assert stepped.sh("git log --format=%s; git status --short; stat -c %a .") == "first\n755\n"


@pytest.mark.parametrize(
    "how", ["mkdir project; touch project/list.txt", "git clone -q moved project", "cp -a moved project"]
)
def test_another_project_at_the_old_path_has_a_history_of_its_own(stepped, how):
    move(stepped, f"mv project moved; {how}", "project")
    assert stepped.json("sessions") == []
    stepped.agent("run", "--", "touch", "own")

    move(stepped, "true", "moved")
    stepped.agent("undo")
    assert stepped.exists("src/app.py")
    move(stepped, "true", "project")
    assert [step["changed"] for step in stepped.json("log")] == [["own"]]


def test_a_project_made_where_one_was_deleted_inherits_nothing(stepped):
    move(stepped, "rm -rf project; mkdir project", "project")
    assert stepped.json("sessions") == []


def test_a_copy_leaves_the_history_with_the_original(stepped):
    move(stepped, "cp -a project copy", "copy")
    assert stepped.json("sessions") == []


def test_a_project_put_back_from_a_backup_keeps_its_history(stepped):
    move(stepped, "tar cf backup project; rm -rf project; tar xf backup", "project")
    assert len(stepped.json("log")) == 1


@pytest.mark.parametrize("step", ["cd ..; rm -rf project; mkdir project; touch project/new", "rm -rf $PWD"])
def test_a_step_that_replaced_the_folder_can_be_undone(project, step):
    before = project.tree()
    project.agent("run", "--", step)
    project.root.mkdir(exist_ok=True)

    project.agent("undo")

    assert project.tree() == before and project.json("log")[0]["undone"]


def test_staged_work_follows_a_renamed_project(project):
    project.model.script = [call("write", path="new", content="staged")]
    project.agent("-p", "go", "--mode", "review")
    move(project, "mv project renamed", "renamed")

    project.agent("review", "--apply")

    assert project.read("new") == "staged"


@pytest.mark.parametrize("index", ["true", "git update-index --index-version 4", "git update-index --split-index"])
def test_a_repository_that_tracks_nothing_in_a_folder_is_not_its_project(project, index):
    project.sh(f"mkdir -p app src/app; touch src/app/x; git add src; {index}")
    assert [find_root(project.root / name) for name in ("app", "src/app")] == [project.root / "app", project.root]


def test_a_new_repository_is_the_project_unless_it_spans_the_home_folder(project, home):
    project.sh("rm -rf .git; git init -q ~")
    assert find_root(project.root / "src") == project.root / "src"
    project.sh("git init -q")
    assert find_root(project.root / "src") == project.root
