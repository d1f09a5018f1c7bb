"""What is too large is uncovered: it is named, never read as absent, and never deleted."""

import pytest

from unstep.core.errors import SnapshotError
from unstep.snapshots.plan import Move
from unstep.snapshots.worktree import Worktree


def fill(path, kilobytes):
    return f'mkdir -p "$(dirname {path})"; head -c {kilobytes}K /dev/urandom > {path};'


def gaps(bench):
    return [gap.path for gap in bench.store.uncovered(bench.capture())]


@pytest.mark.parametrize(
    ("setup", "step", "named"),
    [
        (fill("data/big", 200), "rm data/big", ("data/big",)),
        (fill("data/big", 200), "echo x >> data/big", ("data/big",)),
        (fill("data/big", 200), "echo small > data/big", ("data/big",)),
        (fill("data/big", 200), "mv data/big data/moved", ("data/big", "data/moved")),
        ("mkdir data", fill("data/big", 200), ("data/big",)),
        ("", fill("data/big", 200), ("data/big",)),
        (fill("vendor/a/1", 90) + fill("vendor/b/2", 90), "rm vendor/a/1", ("vendor",)),
        ("", fill("vendor/a/1", 90) + fill("vendor/b/2", 90), ("vendor",)),
    ],
)
def test_a_step_that_touches_an_uncovered_path_is_reported_and_the_rest_is_undone(project, setup, step, named):
    bench = project(setup, max_file_mb=0.1, max_ignored_mb=0.15)
    undo = bench.step(f"rm plain.txt; {step}")
    after = bench.state()
    assert set(named) < set(bench.changes(undo).paths)
    bench.restore(undo, on_conflict="force")
    assert bench.last_plan.uncovered == named
    assert {path: facts for path, facts in bench.state().items() if path != "plain.txt"} == after
    assert bench.read("plain.txt") == "plain\n"


@pytest.mark.parametrize("step", [fill("plain.txt", 200), f"rm -r lib; {fill('lib', 200)}"])
def test_a_file_that_outgrew_the_budget_is_stored_after_all_to_make_way_for_the_old_one(project, step):
    project(max_file_mb=0.1).round_trip(step)


def test_a_file_that_outgrew_the_budget_and_was_changed_since_is_a_conflict(project):
    bench = project(max_file_mb=0.1)
    undo = bench.step(fill("plain.txt", 200))
    bench.sh("echo mine >> plain.txt")
    theirs = bench.state()
    assert bench.plan(undo).conflicts == ("plain.txt",)
    redo = bench.restore(undo, on_conflict="force")
    assert bench.read("plain.txt") == "plain\n"
    bench.restore(redo)
    assert bench.state() == theirs


def test_an_untouched_uncovered_path_is_no_obstacle(project):
    bench = project(
        fill("lib/big", 200) + fill("vendor/1", 90) + fill("vendor/2", 90), max_file_mb=0.1, max_ignored_mb=0.15
    )
    assert [(gap.path, gap.size // 1024) for gap in bench.store.uncovered(bench.capture())] == [
        ("lib/big", 200),
        ("vendor", 180),
    ]
    bench.round_trip("rm lib/main.py")
    before = bench.capture()
    bench.restart()
    assert not bench.store.changes(before, bench.capture())


def test_a_deleted_folder_comes_back_around_what_was_uncovered(project):
    bench = project(fill("lib/big", 200), max_file_mb=0.1)
    bench.restore(bench.step("rm -r lib"))
    assert (bench.last_plan.uncovered, bench.sh("ls lib")) == (("lib/big",), "deep\nmain.py\n")


def test_force_does_not_remove_a_folder_that_holds_an_uncovered_file(project):
    bench = project(max_file_mb=0.1)
    undo = bench.step("rm plain.txt")
    bench.sh(fill("plain.txt/big", 200))
    bench.restore(undo, on_conflict="force")
    assert bench.last_plan.uncovered == ("plain.txt",)
    assert (bench.root / "plain.txt/big").exists()


def test_the_smallest_ignored_trees_are_covered(project):
    setup = (
        fill("vendor/1", 400) + fill("lib/vendor/1", 300) + fill("a.tmp", 200) + fill("b.tmp", 600) + fill("kept", 900)
    )
    assert gaps(project(setup, max_ignored_mb=0.6)) == ["b.tmp", "vendor"]


def test_an_install_past_the_budget_does_not_cost_what_was_covered(project):
    bench = project(fill("vendor/old/1", 90), max_ignored_mb=0.15)
    old = bench.state()["vendor/old/1"]
    bench.restore(bench.step("echo x > vendor/old/1; echo s > .env;" + fill("vendor/new/1", 200)))
    assert bench.last_plan.uncovered == ("vendor/new",)
    assert bench.state()["vendor/old/1"] == old
    assert not (bench.root / ".env").exists()


def test_changing_an_ignore_rule_changes_nothing_that_is_protected(project):
    bench = project(fill("data/1", 300) + fill("vendor/1", 300), max_ignored_mb=0.15)
    bench.capture()
    bench.sh("echo data > .gitignore; echo x >> vendor/1")
    bench.restart()
    assert gaps(bench) == ["vendor"]
    bench.round_trip("echo x >> data/1")


def test_a_tree_that_shrinks_is_covered_again(project):
    bench = project(fill("vendor/a/big", 300) + fill("vendor/b/small", 1), max_ignored_mb=0.15)
    assert gaps(bench) == ["vendor"]
    bench.sh("rm -r vendor/a")
    assert gaps(bench) == []
    bench.round_trip("rm -r vendor")


def test_a_home_folder_keeps_its_small_folders_and_not_the_agents_own_state(project):
    bench = project(fill("media/films/1", 900) + fill("media/notes/1", 100) + fill("state/log", 1), max_store_gb=0.001)
    bench.worktree = Worktree(bench.store, bench.root, watch=bench.watch, exclude=[bench.root / "state"])
    assert gaps(bench) == ["media/films"]
    assert not bench.changes(bench.step("echo x >> state/log"))
    bench.round_trip("rm -r media/notes")


def test_past_max_files_ignored_trees_go_first_and_few_paths_are_named(project):
    bench = project("for d in $(seq 70); do echo vendor/$d/{a,b,c}; done | xargs mkdir -p", max_files=100)
    assert gaps(bench) == ["vendor"]
    bench.round_trip("rm -r lib")
    undo = bench.step("rm -r vendor")
    assert bench.plan(undo).uncovered == ("vendor",)


def test_a_root_with_too_many_names_is_refused(project):
    with pytest.raises(SnapshotError, match="max_files"):
        project(max_files=3).capture()


def test_a_pack_past_the_file_budget_still_comes_back(project):
    bench = project(
        fill("a", 60) + fill("b", 60) + "git add -A; git commit -qm ab; git gc -q", git=True, max_file_mb=0.1
    )
    assert gaps(bench) == []
    bench.round_trip("rm -rf .git a")


def test_places_outside_the_project_are_captured_by_name(open_bench):
    bench = open_bench(False)
    places = Worktree(bench.store, bench.root, only=["lib/main.py", "manual", "new/deep/file"])
    before = places.capture()
    bench.sh("rm -r lib/main.py manual plain.txt; mkdir -p new/deep; echo x > new/deep/file; echo y > lib/other")
    after = places.capture()
    assert bench.store.changes(before, after).paths == ("lib/main.py", "manual/start.md", "new/deep/file")
    later = Worktree(bench.store, bench.root, only=["lib/main.py", "manual", "new/deep/file"])
    bench.apply(later.plan(later.capture(), [Move(after, before)]), later)
    assert bench.sh("ls . lib manual").split() == [
        *(".:", "lib", "manual", "numbers.txt"),
        *("lib:", "deep", "main.py", "other", "manual:", "start.md"),
    ]
