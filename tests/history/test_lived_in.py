"""Undo among caches, generated trees, databases, other worktrees and running programs."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from tests.support.model import bash, call
from tests.support.waiting import wait_for
from unstep.core.approval import Answer
from unstep.core.reports import describe_restore

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="open files are known only on Linux")


@pytest.fixture(autouse=True)
def ignore_rules(project):
    project.sh(
        "printf '%s\\n' __pycache__/ '*.log' node_modules/ .cache/ '*.db*' >> .gitignore; git commit -qam ignore"
    )


async def did(project, *commands):
    async def approve(question):
        return Answer(approved=True)

    session = await project.start(
        *(bash(each) if isinstance(each, str) else each for each in commands), approver=approve
    )
    await session.prompt("go")
    return session.history


@contextmanager
def running(project, code, sign):
    with subprocess.Popen([sys.executable, "-c", code], cwd=project.root) as process:
        try:
            wait_for(lambda: project.exists(sign))
            yield
        finally:
            process.kill()


async def test_a_bare_undo_reaches_the_edit_behind_a_test_run_and_python_sees_it(project):
    project.sh("python -c 'import src.app'")
    edit = call("edit", path="src/app.py", old_text="app", new_text="bad")
    history = await did(project, edit, "python -c 'import src.app'; echo ran > run.log")
    project.sh("python -c 'import src.app'; echo mine >> run.log")

    report = await history.undo()

    assert report.steps == (1, 2) and project.read("run.log") == "ran\nmine\n"
    assert project.sh("python -c 'import src.app'") == "app\n"
    await history.redo()
    assert project.sh("python -c 'import src.app'") == "bad\n"


async def test_a_step_that_only_wrote_caches_is_undone_alone_when_there_is_no_other(project):
    before = project.tree()
    history = await did(project, "python -c 'import src.app'")
    assert project.tree() != before
    await history.undo()
    assert project.tree() == before


async def test_a_new_package_goes_with_the_cache_that_the_user_made_in_it(project):
    history = await did(project, "mkdir pkg; echo 'x = 1' > pkg/m.py")
    project.sh("python -c 'import pkg.m'")
    await history.undo()
    assert not project.exists("pkg")


async def test_a_deleted_cache_comes_back_around_a_newer_one(project):
    project.sh("mkdir .cache; echo old > .cache/a; echo old > .cache/b")
    history = await did(project, "rm -r .cache")
    project.sh("mkdir .cache; echo new > .cache/b")
    await history.undo()
    assert project.sh("cat .cache/*") == "old\nnew\n"


async def test_a_generated_tree_is_taken_or_left_whole(project):
    history = await did(project, "mkdir -p node_modules/a; seq 9 | tee node_modules/a/{1,2} > package-lock.json")
    project.sh("echo patched >> node_modules/a/2")
    installed = project.sh("tail node_modules/a/*")

    assert (await history.undo()).conflicts == ("node_modules",)
    await history.undo(on_conflict="skip")
    assert project.sh("tail node_modules/a/*") == installed and not project.exists("package-lock.json")
    await history.undo(1, on_conflict="force")
    assert not project.exists("node_modules")


async def test_the_model_hears_of_work_first_and_of_a_tree_in_one_line(project):
    install = "mkdir -p node_modules/a; touch node_modules/a/{1..300} x.log; echo 1 > package-lock.json"
    await did(project, f"{install}; echo A=1 > .env; mv docs manual")
    assert project.model.last_result().endswith(
        "created .env, package-lock.json; renamed docs/ → manual/ (1 file);"
        " created node_modules/ (300 files); 1 cache or log file]"
    )


async def test_force_works_beside_a_file_that_keeps_changing_and_redo_returns_all_of_it(project):
    history = await did(project, "echo step > out.txt")
    writer = "for n in range(10**9):\n with open('out.txt', 'a') as f: print(n, file=f)\n open('up', 'a').close()"
    with running(project, writer, "up"):
        report = await history.undo(on_conflict="force")
    assert report.applied and not report.held_back
    rest = project.read("out.txt").split() if project.exists("out.txt") else []
    await history.redo(on_conflict="force")

    first, *numbers = project.read("out.txt").split() + rest
    # One line may have been on its way into the file as it went.
    assert first == "step" and int(numbers[-1]) + 1 - len(numbers) <= 1


CONNECT = "import sqlite3, os, time; c = sqlite3.connect('app.db'); "
SEED = CONNECT + "c.executemany('insert into t values(?)', [('{}' * 50,)] * 99); c.commit()"


def rows(project):
    with closing(sqlite3.connect(project.root / "app.db")) as database:
        assert database.execute("pragma integrity_check").fetchone() == ("ok",)
        return {text[:4] for (text,) in database.execute("select x from t")}


@pytest.fixture
def database(project):
    with closing(sqlite3.connect(project.root / "app.db")) as database:
        database.executescript("pragma journal_mode=wal; create table t(x)")
    project.write("seed.py", SEED.format("seed") + "; c.close()")
    project.write("server.py", SEED.format("mine") + "; os._exit(0)")


@pytest.mark.parametrize(
    ("on_conflict", "left"), [("stop", {"seed", "mine"}), ("skip", {"seed", "mine"}), ("force", set())]
)
async def test_a_database_goes_back_with_its_log_or_not_at_all(project, database, on_conflict, left):
    history = await did(project, "python seed.py")
    project.sh("python server.py")
    await history.undo(on_conflict=on_conflict)
    assert rows(project) == left


async def test_a_log_that_the_step_left_goes_with_the_database(project, database):
    history = await did(project, "python server.py")
    await history.undo(1, ["app.db-wal"])
    assert not project.exists("app.db-shm") and rows(project) == set()


@on_linux
async def test_undo_under_a_process_that_has_the_database_open_warns_first(project, database):
    history = await did(project, "python seed.py")
    reader = CONNECT + "c.execute('select * from t'); open('up', 'w').close(); time.sleep(99)"
    with running(project, reader, "up"):
        report = await history.undo()
    assert report.conflicts == ("app.db",) and "app.db is open in python" in describe_restore(report)
    assert (await history.undo()).applied and rows(project) == set()


@pytest.mark.parametrize(
    ("step", "user"),
    [
        ("git branch feature", "git worktree add -q ../wt feature"),
        ("git switch -qc feature", "git worktree add -q ../wt main"),
        ("git commit -q --allow-empty -m step", "git switch -qc mine; git worktree add -q .worktrees/a main"),
    ],
)
async def test_a_branch_that_is_checked_out_elsewhere_is_a_conflict(project, step, user):
    history = await did(project, step)
    project.sh(user)
    assert any("refs/heads/" in path for path in (await history.undo()).conflicts)


async def test_a_reset_is_undone_in_a_worktree_of_a_bare_clone(project):
    project.sh("git clone -q --bare . ../bare; git -C ../bare worktree add -q ../wt main")
    project.root = project.root.parent / "wt"
    history = await did(project, "git reset -q --hard HEAD~1")
    await history.undo()
    assert project.sh("git log -1 --format=%s; git status --short") == "ignore\n"


@pytest.mark.parametrize("exact", [False, True])
async def test_a_push_is_never_called_undone(project, exact):
    project.sh("git init -q --bare ../remote; git remote add origin ../remote")
    history = await did(project, "touch a", "git push -qu origin main")

    said = describe_restore(await history.undo())
    rewound = await history.rewind(history.turn_entry(1), exact=exact)

    assert "Undid" not in said and "stays done" in said and "git push" in rewound.irreversible[0]
    assert project.sh("git branch -r").strip() == "origin/main" and not project.exists("a")


@pytest.mark.skipif(not shutil.which("jj"), reason="needs jj")
@pytest.mark.parametrize("on_conflict", ["skip", "force"])
async def test_a_jj_repository_stays_loadable(project, on_conflict):
    project.sh("jj git init --colocate")
    history = await did(project, "echo bad >> list.txt; jj status")
    project.sh("echo mine >> other.txt; jj status")
    await history.undo(on_conflict=on_conflict)
    assert "bad" not in project.read("list.txt") and project.sh("git gc -q --prune=now; jj op log; jj log")
