"""Git state goes back by meaning, and only where the step changed it."""

import pytest

from tests.snapshots.bench import fingerprint, shell
from tests.support.waiting import wait_until
from unstep.snapshots.plan import Move
from unstep.snapshots.restore.writer import Writer

COMMIT = "git add -A; git commit -qm more;"
SIDE = f"git switch -qc side; echo side > plain.txt; {COMMIT} git switch -q main;"
DIVERGED = f"{SIDE} echo main > plain.txt; {COMMIT}"
NESTED = f"git init -q --template= inner; (cd inner; echo i > i; {COMMIT} echo wip >> i);"
UPSTREAM = f"git init -q --template= ../up; (cd ../up; echo u > u; {COMMIT});"
ADD_SUBMODULE = "git -c protocol.file.allow=always submodule -q add ../up sub;"
SUBMODULE = f"{UPSTREAM} {ADD_SUBMODULE} {COMMIT}"
STAGE = "echo a >> plain.txt; git rm -q numbers.txt; echo n > new; git add plain.txt new"
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"

# name: (setup, step, what the user does afterwards)
CASES = {
    "commit": ("echo wip > plain.txt", "git commit -qam step", ""),
    "amend": ("", "git commit -q --amend -m other", ""),
    "hard reset": (f"{SIDE} {STAGE}; echo b >> new", "git reset -q --hard side", ""),
    "switch": (SIDE, "git switch -q side", ""),
    "detach": (SIDE, "git switch -q --detach side", ""),
    "packed branch and tag deleted": (
        f"{SIDE} git tag -am t v1; git pack-refs --all",
        "git branch -D side; git tag -d v1",
        "",
    ),
    "branch made and packed": ("git tag -am t v1", "git branch new; git pack-refs --all", ""),
    "branch becomes a folder of branches": ("git branch a", "git branch -D a; git branch a/b", ""),
    "branch deleted and pruned": (SIDE, f"git branch -D side; {PRUNE}", ""),
    "branch deleted, then the user prunes": (SIDE, "git branch -D side", PRUNE),
    "gc, then the user commits": (SIDE, f"git branch -D side; {PRUNE}", f"echo u > u; {COMMIT}"),
    "stash": ("echo wip > plain.txt; echo u > u", "git stash -qu", ""),
    "older stash dropped": ("for i in 1 2; do echo $i > plain.txt; git stash -q; done", "git stash drop -q 1", ""),
    "stash, then the user stashes": (
        "",
        "echo s > plain.txt; git stash -qm s",
        "echo u > numbers.txt; git stash -qm u",
    ),
    "stash cleared, then the user stashes": (
        "echo s > plain.txt; git stash -qm s",
        "git stash clear",
        "echo u > numbers.txt; git stash -qm u",
    ),
    "merge left in conflict": (DIVERGED, "git merge side || true", ""),
    "merge aborted": (f"{DIVERGED} git merge side || true", "git merge --abort", ""),
    "rebase left in conflict": (DIVERGED, "git rebase side || true", ""),
    "rebase aborted": (f"{DIVERGED} git rebase side || true", "git rebase --abort", ""),
    "staging, then the user stages": ("", STAGE, "echo u >> lib/main.py; git add lib"),
    "intent to add and skip-worktree": ("echo n > n", "git add -N n; git update-index --skip-worktree plain.txt", ""),
    "index deleted": (STAGE, "rm .git/index", ""),
    "index overwritten": (STAGE, "echo junk > .git/index", ""),
    "index version 4": ("git update-index --index-version 4", STAGE, "echo u >> lib/main.py; git add lib"),
    "split index": (
        "git config core.splitIndex true; git config splitIndex.maxPercentChange 100; git update-index --split-index",
        STAGE,
        "echo u >> lib/main.py; git add lib",
    ),
    "sparse index": ("git sparse-checkout set --sparse-index lib", STAGE, "echo u >> lib/main.py; git add lib"),
    "sparse checkout turned on": ("", "git sparse-checkout set --sparse-index lib", ""),
    "config, then the user's config": ("", "git remote add a /a; git config core.bare 0", "git config x.y z"),
    "hook installed": ("", "mkdir .git/hooks; echo true > .git/hooks/pre-push; chmod +x .git/hooks/*", ""),
    "tag, then the user commits": ("", "git tag v1", f"echo u > u; {COMMIT}"),
    "repository deleted": (f"{SIDE} git gc -q; {STAGE}", "rm -rf .git", ""),
    "repository emptied": (f"{SIDE} git gc -q; {STAGE}", "rm -rf .git/*", ""),
    "repository made afresh": (SIDE, f"rm -rf .git; git init -q --template=; {COMMIT}", ""),
    "objects overwritten": (
        "git gc -q; " + STAGE,
        "chmod -R u+w .git; find .git/objects -type f | xargs truncate -s 5",
        "",
    ),
    "line ends are converted": (rf"git config core.autocrlf true; printf 'a\r\n' > w; {COMMIT}", "rm w", ""),
    "nested repository committed to": (NESTED, f"cd inner; {COMMIT}", ""),
    "nested repository deleted": (NESTED, "rm -rf inner", ""),
    "repository cloned": (UPSTREAM, "git clone -q ../up clone", ""),
    "submodule added": (UPSTREAM, ADD_SUBMODULE, ""),
    "submodule committed to": (SUBMODULE, f"cd sub; echo s > s; {COMMIT}", ""),
    "submodule removed": (SUBMODULE, "git submodule -q deinit -f sub; git rm -q sub; rm -rf .git/modules", ""),
    "worktree added": ("", "git worktree add -q vendor/w", ""),
    "worktree committed to": ("git worktree add -q vendor/w", f"cd vendor/w; echo w > w; {COMMIT}", ""),
}


@pytest.mark.parametrize("name", CASES)
def test_undo_and_redo_are_exact(project, name):
    setup, step, user = CASES[name]
    project(setup, git=True).round_trip(step, user)


def test_git_init_is_undone(project):
    project().round_trip(f"git init -q; {COMMIT}")


def test_the_first_commit_is_undone(project):
    project("git init -q").round_trip(COMMIT)


def test_a_sha256_repository_keeps_undo(project):
    bench = project(f"git init -q --object-format=sha256; {COMMIT} git gc -q")
    bench.round_trip(STAGE, user="echo u >> lib/main.py; git add lib")
    bench.store.pin("s", "1", bench.capture())
    bench.fsck()


def test_a_reftable_goes_back_whole_or_conflicts(project):
    bench = project(
        "mkdir .git/reftable; echo 1.ref > .git/reftable/tables.list; echo a > .git/reftable/1.ref", git=True
    )
    undo = bench.step("cd .git/reftable; rm 1.ref; echo b > 2.ref; echo 2.ref > tables.list")
    assert bench.changes(undo).git == ("refs changed",)
    redo = bench.restore(undo)
    assert bench.sh("cd .git/reftable; ls; cat tables.list") == "1.ref\ntables.list\n1.ref\n"
    bench.sh("cd .git/reftable; echo c > 3.ref; echo 3.ref >> tables.list")
    assert bench.plan(redo).conflicts == (".git/reftable",)


@pytest.mark.parametrize(
    "step",
    ["touch plain.txt; git status", "git pack-refs --all", "echo x | git hash-object -w --stdin", "git switch -q main"],
)
def test_housekeeping_is_no_change(project, step):
    bench = project(git=True)
    assert not bench.changes(bench.step(step))


def test_changes_say_what_happened(open_bench):
    bench = open_bench(False, NESTED, git=True)
    undo = bench.step("git switch -qc new; echo x > plain.txt; git commit -qam x; git -C inner tag v1")
    assert bench.changes(undo).git == (
        "branch new created",
        "switched to new",
        "index changed (1 path)",
        "inner: tag v1 created",
    )


@pytest.mark.parametrize(
    ("step", "user", "conflict"),
    [
        (f"echo s > s; {COMMIT}", f"echo u > u; {COMMIT}", ".git/refs/heads/main"),
        ("git branch new", "git switch -q new", ".git/refs/heads/new"),
        ("git branch -D side", "git branch side/x", ".git/refs/heads/side/x"),
        ("git rm -q --cached plain.txt", "echo u > plain.txt; git add plain.txt", ".git/index"),
        ("git config a.b 1", "git config a.b 2", ".git/config"),
        ("git init -q inner", f"cd inner; echo u > u; {COMMIT}", "inner/.git"),
        ("rm -rf .git", f"git init -q; {COMMIT}", ".git"),
    ],
)
def test_the_users_later_git_work_is_a_conflict_that_force_and_redo_get_past(project, step, user, conflict):
    bench = project(SIDE, git=True)
    undo = bench.step(step)
    bench.sh(user)
    theirs = bench.state()
    assert bench.plan(undo).conflicts == (conflict,)
    assert not bench.plan(undo, on_conflict="skip").changes.git
    redo = bench.restore(undo, on_conflict="force")
    assert bench.state() != theirs
    bench.restore(redo)
    assert bench.state() == theirs


def test_git_status_sees_an_edit_that_is_as_old_as_the_index(project):
    bench = project("echo AAAA > f; git add f; echo BBBB > f", git=True)
    wait_until(int((bench.root / "f").stat().st_mtime) + 1.02)  # git may go by whole seconds
    bench.restore(bench.step("echo n > n; git update-index --add n"))
    assert bench.sh("git status --porcelain") == "AM f\n"


def test_an_editor_that_refreshes_the_index_during_a_restore_does_not_hold_it_back(project, monkeypatch):
    bench = project(git=True)
    original, undo, commit = bench.state(), bench.step(f"{STAGE}; git commit -qm s"), Writer.commit

    def commit_late(writer):
        monkeypatch.setattr(Writer, "commit", commit)
        bench.sh("touch -d 2020-01-01 lib/main.py; git status")
        return commit(writer)

    monkeypatch.setattr(Writer, "commit", commit_late)
    bench.restore(undo)
    assert (bench.last_plan.skipped, bench.state()) == ((), original)


def test_undoing_some_files_leaves_git_alone(project):
    bench = project(git=True)
    undo = bench.step(f"echo x > plain.txt; rm numbers.txt; {COMMIT}")
    bench.restore(Move(undo.source, undo.target, only=("plain.txt",)))
    assert bench.sh("git status --porcelain; git rev-list --count HEAD") == " M plain.txt\n2\n"


def test_a_stale_lock_is_not_brought_back(project):
    bench = project("touch .git/index.lock", git=True)
    bench.restore(bench.step("rm -rf .git"))
    bench.sh("git rm -q plain.txt")


@pytest.mark.parametrize(
    ("setup", "root"),
    [("git worktree add -q ../linked", "linked"), (SUBMODULE, "project/sub")],
    ids=["worktree", "submodule"],
)
class TestGitDirectoryOutsideTheProject:
    def test_a_commit_is_undone(self, project, setup, root):
        project(setup, git=True, root=root).round_trip(f"echo s > s; {COMMIT} git tag t")

    def test_deleting_the_pointer_is_undone_and_costs_the_repository_nothing(self, project, setup, root):
        project(setup, git=True, root=root).round_trip("rm .git")

    def test_an_export_is_a_repository_of_its_own(self, open_bench, setup, root):
        bench = open_bench(False, setup, git=True, root=root)
        before, real, copy = bench.capture(), fingerprint(bench.base / "project"), bench.base / "copy"
        bench.store.export(before, copy)
        assert shell("git status --porcelain; git rev-parse --show-toplevel", copy) == f"{copy}\n"
        shell(f"echo c > c; {COMMIT} git tag t; git worktree prune; git gc -q", copy)
        assert fingerprint(bench.base / "project") == real
        assert not bench.store.changes(before, bench.capture())


@pytest.mark.parametrize(("root", "other"), [("linked", "project"), ("project", "linked")])
def test_work_in_another_worktree_during_a_step_is_not_the_steps(project, root, other):
    bench = project("git worktree add -q ../linked", git=True, root=root)
    undo = bench.step(f"echo s > s; {COMMIT} cd ../{other}; echo o > o; {COMMIT}")
    bench.restore(undo)
    report = "git status --porcelain; git rev-list --count HEAD"
    assert (bench.sh(report), shell(report, bench.base / other)) == ("1\n", "2\n")
