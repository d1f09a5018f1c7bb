"""Undo applies to today's tree: later work is kept, merged, or named as a conflict."""

import os

import pytest

from unstep.core.errors import SnapshotError
from unstep.snapshots.plan import Move
from unstep.snapshots.restore.writer import Writer

# name: (setup, step, what the user does afterwards)
KEPT = {
    "another file": ("", "rm -r manual", "echo u >> plain.txt; echo u > lib/new"),
    "other lines": ("", "sed -i 2s/.*/step/ numbers.txt", "sed -i 20s/.*/user/ numbers.txt"),
    "lines in a legacy encoding with CRLF": (
        r"(printf '\xe9\r\n'; seq 9; printf '\xff') > old",
        "sed -i 3s/.*/step/ old",
        r"printf '\xfe' >> old",
    ),
    "the mode of an edited file": ("", "echo step > plain.txt", "chmod 600 plain.txt"),
    "the text of a file whose mode changed": ("", "chmod 755 plain.txt", "echo user > plain.txt"),
    "a file in the step's folder": ("", "mkdir -p out/a; echo s > out/a/s", "mkdir -p out/a; echo u > out/a/u"),
    "a folder made again": ("", "rm -r lib", "mkdir -p lib; echo u > lib/u"),
    "the step's file, deleted already": ("", "echo s > s; echo s > t", "rm -f s"),
}

# name: (step, what the user does afterwards, the conflict)
CONFLICTS = {
    "same line": ("sed -i 2s/.*/step/ numbers.txt", "sed -i 2s/.*/user/ numbers.txt", "numbers.txt"),
    "created, then edited": ("echo s > s", "echo u >> s", "s"),
    "edited, then deleted": ("echo s > plain.txt", "rm plain.txt", "plain.txt"),
    "deleted, then made again": ("rm plain.txt", "echo u > plain.txt", "plain.txt"),
    "binary": (r"sed -i '1s/.*/\x00/' numbers.txt", "echo u >> numbers.txt", "numbers.txt"),
    "modes": ("chmod 700 plain.txt", "chmod 600 plain.txt", "plain.txt"),
    "a file where a folder must go": ("rm -r lib", "echo u > lib", "lib"),
    "a folder where a file must go": ("rm plain.txt", "mkdir plain.txt; echo u > plain.txt/u", "plain.txt"),
    "the user's file in a folder that must go": ("rm plain.txt; mkdir plain.txt", "echo u > plain.txt/u", "plain.txt"),
    "a symlinked parent": ("rm lib/main.py", "mv lib ../elsewhere; ln -s ../elsewhere lib", "lib"),
    "a deleted parent": ("echo s > lib/main.py", "rm -r lib", "lib/main.py"),
}


@pytest.mark.parametrize("name", KEPT)
def test_later_work_is_kept(project, name):
    setup, step, user = KEPT[name]
    project(setup).round_trip(step, user)


@pytest.mark.parametrize("name", CONFLICTS)
def test_a_conflict_changes_nothing_until_it_is_skipped_or_forced(project, name):
    step, user, path = CONFLICTS[name]
    bench = project()
    original = bench.state()
    undo = bench.step(f"{step}; rm manual/start.md")
    bench.sh(user)
    theirs = bench.state()

    plan = bench.plan(undo)
    assert plan.conflicts == (path,)
    with pytest.raises(SnapshotError, match="No files were changed"):
        bench.apply(plan)
    assert bench.state() == theirs

    redo = bench.restore(undo, on_conflict="skip")
    assert (bench.last_plan.skipped, bench.last_plan.changes.paths) == ((path,), ("manual/start.md",))
    bench.restore(redo)

    redo = bench.restore(undo, on_conflict="force")
    assert bench.state().get(path) == original.get(path)
    assert not (bench.base / "elsewhere/main.py").exists()
    bench.restore(redo)
    assert bench.state() == theirs


def test_a_merged_file_is_named(project):
    bench = project()
    undo = bench.step("sed -i 1d numbers.txt; rm plain.txt")
    bench.sh("echo u >> numbers.txt")
    assert bench.plan(undo).merged == ("numbers.txt",)


def test_several_steps_go_back_at_once_around_the_users_edit(project):
    bench = project()
    first = bench.step("sed -i 1d numbers.txt; mv lib src")
    bench.sh("echo u >> numbers.txt")
    second = bench.step("rm -r src numbers.txt")
    bench.restore(second, first)
    assert bench.sh("head -1 numbers.txt; tail -1 numbers.txt; cat lib/main.py; ls").split() == [
        *("1", "u", "run()"),
        *("lib", "manual", "numbers.txt", "plain.txt"),
    ]


def test_an_exact_rewind_takes_the_users_changes_too(project):
    bench = project(git=True)
    original, start = bench.state(), bench.capture()
    bench.sh("rm -r lib; echo u > plain.txt; git commit -qam u; mkdir new")
    bench.restore(Move(bench.capture(), start))
    assert bench.state() == original


def test_some_paths_of_a_step_go_back(project):
    bench = project()
    undo = bench.step("rm -r lib manual; mkdir out; touch out/a out/b")
    bench.restore(Move(undo.source, undo.target, only=("lib/deep/", "out/a", "manual/none")))
    assert bench.sh("find lib out manual -type f 2>/dev/null || echo no manual").split("\n")[:-1] == [
        *("lib/deep/values.py", "out/b", "no manual")
    ]
    bench.restore(Move(undo.source, undo.target, skip=("lib/main.py", "out")))
    assert sorted(bench.sh("find lib out manual -type f").split()) == ["lib/deep/values.py", "manual/start.md", "out/b"]


def test_a_file_edited_between_plan_and_apply_is_not_overwritten(project):
    bench = project()
    plan = bench.plan(bench.step("echo s > plain.txt; rm numbers.txt"))
    bench.sh("echo late > plain.txt")
    with pytest.raises(SnapshotError, match=r"plain\.txt changed"):
        bench.apply(plan)
    assert bench.read("plain.txt") == "late\n"
    assert not (bench.root / "numbers.txt").exists()
    assert bench.recover() is None


def test_another_file_edited_between_plan_and_apply_is_not_the_restores(project):
    bench = project()
    plan = bench.plan(bench.step("rm numbers.txt"))
    bench.sh("echo late > plain.txt")
    after = bench.apply(plan)
    assert bench.store.changes(plan.current, after).paths == ("numbers.txt",)
    assert bench.read("plain.txt") == "late\n"


def test_files_written_during_the_restore_are_left_alone(project, monkeypatch):
    bench = project()
    undo = bench.step("echo s > plain.txt; echo s > new; rm numbers.txt lib/main.py")
    commit = Writer.commit

    def commit_late(writer):
        bench.sh("for name in plain.txt new numbers.txt; do echo late > $name; done")
        return commit(writer)

    monkeypatch.setattr(Writer, "commit", commit_late)
    bench.restore(undo)
    assert sorted(bench.last_plan.skipped) == ["new", "numbers.txt", "plain.txt"]
    assert bench.sh("cat plain.txt new numbers.txt lib/main.py") == "late\nlate\nlate\nrun()\n"
    assert not [name for name in os.listdir(bench.root) if name.startswith(".unstep")]
