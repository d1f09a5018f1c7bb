"""The store stays small, private and whole, beside other processes and after damage."""

import os
import shutil
import stat
import subprocess
import sys
import threading

import pytest

from tests.support.waiting import let_stamps_settle
from unstep.core.errors import SnapshotError
from unstep.snapshots.errors import DamagedStore
from unstep.snapshots.plan import Move
from unstep.snapshots.store import Store
from unstep.snapshots.worktree import Worktree

NOISE = "head -c 300000 /dev/urandom"
MANY = "mkdir many; (cd many; head -c 300000 /dev/urandom | split -b 1000);"


def test_the_store_is_private_and_takes_no_settings_from_git(project, home, monkeypatch):
    bench = project(r"printf 'a\r\n' > crlf; echo '* text=auto merge=union' > .gitattributes")
    (home / ".gitconfig").write_text("[broken")
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", "/nowhere")
    undo = bench.step("sed -i 1d numbers.txt; rm crlf")
    bench.sh("echo u >> numbers.txt")
    bench.restore(undo)
    assert (bench.root / "crlf").read_bytes() == b"a\r\n"
    assert stat.S_IMODE(bench.store.path.stat().st_mode) == 0o700


def test_capture_writes_nothing_to_the_project(project):
    bench = project("git gc -q", git=True)
    listing = "find . -printf '%p %C@ %n\n'"
    before = bench.sh(listing)
    bench.capture()
    assert bench.sh(listing) == before


def test_an_edit_in_a_folder_of_thousands_costs_a_few_kilobytes(open_bench):
    bench = open_bench(True, "mkdir wide; cd wide; seq 4500 | split -l 1 -a 3")
    bench.capture()
    bench.restart()
    size = bench.store.size()
    undo = bench.step("echo x >> wide/xbcd")
    assert bench.store.size() - size < 4096
    assert bench.changes(undo).paths == ("wide/xbcd",)
    bench.restore(bench.step("rm wide/x[a-f]*"))
    assert not bench.store.changes(undo.source, bench.capture())


def test_committed_files_are_not_stored_twice_and_outlive_the_users_pack(open_bench):
    bench = open_bench(False, f"{MANY} git add -A; git commit -qm many; git gc -q", git=True)
    bench.store.pin("s", "1", bench.capture())
    assert bench.store.size() < 500_000
    bench.round_trip("chmod -R u+w .git; truncate -s 0 .git/objects/pack/*; rm -rf many .git")
    bench.fsck()


def test_a_corrupt_pack_of_the_users_is_not_relied_on(open_bench):
    corrupt = (
        "for p in .git/objects/pack/*.pack; do chmod u+w $p; printf XXXX | dd of=$p bs=1 seek=99999 conv=notrunc; done"
    )
    bench = open_bench(False, f"{MANY} git add -A; git commit -qm many; git gc -q; {corrupt}", git=True)
    before = bench.state(git=False)
    bench.restore(bench.step("rm -r many"))
    assert bench.state(git=False) == before


@pytest.mark.parametrize(
    "setup",
    [f"{NOISE} > many", MANY, f"{MANY} git add -A; git commit -qm m; git gc -q"],
    ids=["loose", "packed", "borrowed"],
)
def test_pruning_frees_what_only_the_dropped_session_needed(project, setup):
    bench = project(setup, git=True)
    bench.store.pin("old", "1", old := bench.capture())
    bench.sh("rm -rf many .git")
    bench.store.pin("new", "1", new := bench.capture())
    assert bench.store.prune([]) < 10_000 and bench.store.has(old)

    assert bench.store.prune(["old"]) > 290_000

    assert bench.store.size() < 30_000
    assert (bench.store.has(old), bench.store.pinned("old"), bench.store.pinned("new")) == (False, {}, {"1": new})
    with pytest.raises(SnapshotError, match="no longer"):
        bench.store.changes(old, new)
    bench.fsck()
    bench.round_trip("rm -r lib")


def test_unpinned_steps_are_pruned(open_bench):
    bench = open_bench(False)
    undo = bench.step("rm plain.txt")
    bench.store.pin("s", "1", undo.target)
    bench.store.pin("s", "1-after", undo.source)
    bench.sh(f"git --git-dir={bench.store.path} pack-refs --all")
    bench.store.unpin("s", ["1"])
    bench.store.prune([])
    assert (bench.store.has(undo.target), list(bench.store.pinned("s"))) == (False, ["1-after"])


def test_many_small_packs_become_one(open_bench):
    bench = open_bench(False)
    for number in range(9):
        bench.sh(f"mkdir {number}; cd {number}; seq {number}000 {number}210 | split -l 1")
        bench.store.pin("s", str(number), bench.capture())
    bench.store.prune([])
    assert len(list(bench.store.path.glob("objects/pack/*.pack"))) == 1
    bench.fsck()


def prune_in_another_process(bench, *sessions):
    script = (
        "import sys, pathlib, types; from unstep.snapshots.store import Store;"
        "Store(pathlib.Path(sys.argv[1]), None).prune(sys.argv[2:])"
    )
    subprocess.run([sys.executable, "-c", script, bench.store.path, *sessions], check=True)


def test_another_process_prunes_nothing_that_this_one_holds(project):
    bench = project(MANY)
    bench.store.pin("s", "1", bench.capture())
    bench.sh("mv many ../many")
    original = bench.state()
    undo = bench.step("rm -r lib")

    prune_in_another_process(bench, "s")

    bench.restore(undo)
    assert bench.state() == original
    bench.sh("mv ../many many")  # its pack is gone, though this process had it open
    bench.round_trip("rm -r many")


def test_a_stat_cache_outlives_the_pruning_of_its_snapshot(project):
    bench = project(f"{MANY} git gc -q", git=True)
    let_stamps_settle(bench.root)
    bench.store.pin("s", "1", bench.capture())
    bench.restart()
    assert bench.store.prune(["s"]) > 300_000
    bench.round_trip("rm -rf many .git")
    assert bench.store.check() == []


@pytest.mark.parametrize("restart", [True, False])
def test_the_store_can_be_erased(project, restart):
    bench = project(MANY)
    let_stamps_settle(bench.root)
    old = bench.capture()
    shutil.rmtree(bench.store.path)
    if restart:
        bench.restart()
    assert not bench.store.has(old)
    bench.round_trip("rm -r many")


def test_sessions_capture_and_prune_side_by_side(project):
    bench = project()
    failures = []

    def session(name):
        try:
            store = Store(bench.store.path, bench.settings)
            worktree = Worktree(store, bench.root, watch=bench.watch)
            for number in range(8):
                before = worktree.capture()
                (bench.root / f"{name}{number}").write_text(name * number)
                after = worktree.capture()
                store.prune([])
                store.pin(name, str(number), before)
                assert store.read(after, f"{name}{number}") == name.encode() * number
            worktree.close()
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=session, args=(name,)) for name in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (failures, bench.store.check()) == ([], [])


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 20)], ids=["missing", "cut short"])
def test_a_damaged_store_is_found_before_any_file_is_touched(project, damage):
    bench = project()
    oid = bench.sh("git hash-object numbers.txt").strip()
    undo = bench.step("rm -r lib numbers.txt; echo s > plain.txt; echo s > new")
    bench.store.pin("s", "1", undo.target)
    after = bench.state()
    damage(bench.store.path / "objects" / oid[:2] / oid[2:])
    with pytest.raises(DamagedStore):
        bench.restore(undo)
    assert bench.state() == after
    assert bench.recover() is None
    assert len(bench.store.check()) == 1


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 9999)], ids=["missing", "cut short"])
def test_files_in_a_lost_pack_are_stored_again_at_the_next_start(open_bench, damage):
    bench = open_bench(False, MANY)
    let_stamps_settle(bench.root)
    bench.capture()
    bench.worktree.close()
    damage(next(bench.store.path.glob("objects/pack/*.pack")))
    bench.open()
    bench.round_trip("rm -r many")


def test_nothing_is_pruned_while_a_kept_tree_is_there_and_cannot_be_read(open_bench):
    bench = open_bench(False)
    bench.store.pin("s", "1", bench.capture())
    os.truncate(tree := bench.store.objects.loose_path(bench.store.load(bench.capture()).root.oid), 20)
    bench.store.objects.inventory.note(tree)  # as a failing disk would have it, with no change of stamp
    with pytest.raises(SnapshotError, match="Nothing was pruned"):
        bench.store.prune([])


def test_a_newer_store_is_refused(open_bench):
    bench = open_bench(False)
    config = bench.store.path / "config"
    config.write_text(config.read_text().replace("format = 1", "format = 2"))
    with pytest.raises(SnapshotError, match="newer Unstep"):
        bench.open()


@pytest.mark.parametrize("name", ["../x", "a b", "", "x.lock", "-", "a\n"])
def test_a_name_that_is_no_ref_is_refused(open_bench, name):
    bench = open_bench(False)
    with pytest.raises(SnapshotError, match="ref's name"):
        bench.store.pin(name, "1", bench.capture())


def test_work_in_an_exported_copy_can_be_applied_to_the_project(project):
    bench = project(
        f"{NOISE} > big; ln plain.txt twin; git worktree add -q ../linked; git worktree add -q vendor/w",
        git=True,
        max_file_mb=0.2,
    )
    base, linked = bench.capture(), bench.sh("git -C ../linked status; git -C vendor/w status")
    bench.store.export(base, bench.base / "stage")
    stage = Worktree(bench.store, bench.base / "stage")
    assert not bench.store.changes(base, stage.capture())

    bench.sh("cd ../stage; echo s >> twin; rm -r lib; git worktree prune; git -C vendor/w tag only-staged")
    assert bench.sh("git tag") == ""
    staged = stage.capture()
    assert bench.store.changes(base, staged).paths == ("lib/deep/values.py", "lib/main.py", "plain.txt", "twin")
    bench.restore(Move(base, staged))

    assert bench.last_plan.uncovered == ()
    assert bench.sh("ls big; cat plain.txt; git tag; stat -c %h twin").split() == [
        "big",
        "plain",
        "s",
        "only-staged",
        "2",
    ]
    assert bench.sh("git -C ../linked status; git -C vendor/w status") == linked
