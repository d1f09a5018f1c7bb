"""The shortcuts that large trees take, forced on small ones: other processes, reading in bulk, and the prescan."""

import os
import sys
import threading

import pytest

from tests.support.waiting import let_stamps_settle
from unstep.snapshots.capture import bulk, prescan, workers
from unstep.snapshots.capture.scan import Scan
from unstep.snapshots.errors import CaptureCancelled
from unstep.snapshots.store import Store
from unstep.snapshots.worktree import Worktree

ODDITIES = r"""
ln -s plain.txt link; ln numbers.txt lib/twin; mkfifo pipe; chmod 4755 lib/main.py; : > empty
head -c 5000000 /dev/zero > large; seq 1 5000 > $'odd\xff\nname'; mkdir hollow; cp plain.txt copy.txt
"""
LABEL = f"{sys.executable} -c \"import os; os.setxattr('%s', 'user.label', b'x')\""


@pytest.fixture
def shortcuts(monkeypatch):
    monkeypatch.setattr("unstep.snapshots.capture.tree_writer._WORTH_BULK", 0)
    monkeypatch.setattr(prescan, "_WORTH_A_PRESCAN", 1)
    monkeypatch.setattr(workers.WorkerPool, "grow", lambda self, size, grow=workers.WorkerPool.grow: grow(self, 2))
    monkeypatch.setattr(workers, "_spare_cores", lambda: 2)


@pytest.fixture
def workers_do_all(shortcuts, monkeypatch):
    monkeypatch.setattr(workers, "_claimed", lambda items, tickets: iter(()))  # in this process alone


@pytest.fixture
def no_workers(shortcuts, monkeypatch):
    monkeypatch.setattr(workers.WorkerPool, "grow", lambda self, size: None)


def captured_plainly(bench):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unstep.snapshots.capture.tree_writer._WORTH_BULK", sys.maxsize)
        worktree = Worktree(Store(bench.base / os.urandom(4).hex(), bench.settings), bench.root)
        snapshot = worktree.capture()
        worktree.close()
    return snapshot


def test_workers_store_just_what_one_process_would(project, workers_do_all, monkeypatch):
    bench = project(ODDITIES + (LABEL % "plain.txt" if sys.platform == "linux" else ""), git=True)
    let_stamps_settle(bench.root)
    stored, awaited = [], workers._awaited
    monkeypatch.setattr(workers, "_awaited", lambda *given: (stored.extend(r[0]) or r for r in awaited(*given)))

    snapshot = bench.capture()

    assert any("values.py" in files for _, files in stored)
    assert snapshot == captured_plainly(bench)
    bench.store.pin("s", "1", snapshot)
    assert bench.store.check() == []
    bench.fsck()


@pytest.mark.parametrize("program", ["/nowhere/python", "false"])
def test_a_worker_that_cannot_start_or_dies_loses_nothing(open_bench, workers_do_all, monkeypatch, program):
    bench = open_bench(False, ODDITIES)
    monkeypatch.setattr(sys, "executable", program)
    let_stamps_settle(bench.root)
    bench.round_trip("rm -r lib; echo more >> plain.txt")
    assert bench.capture() == captured_plainly(bench)


def test_cancelling_leaves_no_worker_behind(open_bench, workers_do_all, monkeypatch):
    bench, cancel, started = open_bench(False), threading.Event(), []
    pool = bench.worktree._capturer._pool
    with monkeypatch.context() as patch, pytest.raises(CaptureCancelled):
        patch.setattr(workers, "_claimed", lambda *_: started.extend(pool._workers) or cancel.set() or iter(()))
        bench.capture(cancel=cancel)
    assert started
    assert all(worker.returncode is not None for worker in started)
    assert bench.capture() == captured_plainly(bench)


def test_a_session_without_a_journal_keeps_its_workers_until_it_closes(open_bench, shortcuts):
    bench = open_bench(False)
    bench.capture()
    started = list(bench.worktree._capturer._pool._workers)
    bench.round_trip("echo more >> plain.txt")
    assert started and all(worker.poll() is None for worker in started)
    bench.worktree.close()
    assert all(worker.returncode is not None for worker in started)


def test_a_folder_swapped_for_a_symlink_before_it_is_read_is_not_followed(open_bench, no_workers, monkeypatch):
    bench, store = open_bench(False, "mkdir -p ../other/deep; echo 'N = 3' > ../other/deep/values.py"), bulk._store
    let_stamps_settle(bench.root)
    monkeypatch.setattr(bulk, "_store", lambda *given: (bench.sh("rm -r lib; ln -s ../other lib"), store(*given))[1])
    assert bench.store.read(bench.capture(), "lib/deep/values.py") is None


def test_workers_spare_the_scan_all_but_the_folder_that_changed(open_bench, workers_do_all, monkeypatch):
    bench = open_bench(False, "seq 1 9 > $'manual/odd\\xff'; touch manual/é")
    let_stamps_settle(bench.root)
    bench.capture()
    bench.sh("echo more >> lib/deep/values.py")
    visited, visit = [], Scan._visit
    monkeypatch.setattr(Scan, "_visit", lambda self, *given: visited.append(given[0].path) or visit(self, *given))
    assert bench.store.read(bench.capture(), "lib/deep/values.py") == b"N = 2\nmore\n"
    assert visited == ["lib/deep"]


@pytest.mark.parametrize(
    "script",
    [
        "cp -p lib/deep/values.py ../old; echo 'N = 3' > lib/deep/values.py; touch -r ../old lib/deep/values.py",
        "chmod 700 lib/deep",
        "chmod +x lib/deep/values.py",
        "mv lib/deep/values.py lib/deep/other.py",
        "rm -r lib/deep; echo file > lib/deep",
        "mv lib ../moved; ln -s ../moved lib",
        "mkdir lib/deep/hollow",
        "ln lib/deep/values.py manual/twin",
        "git commit -q --allow-empty -m second",
        *([LABEL % "lib/deep"] if sys.platform == "linux" else []),
    ],
)
def test_the_prescan_misses_no_change(open_bench, no_workers, monkeypatch, script):
    bench, spared, unchanged = open_bench(False, git=True), [], prescan.Prescan.unchanged_folders
    monkeypatch.setattr(prescan.Prescan, "unchanged_folders", lambda *a: spared.append(unchanged(*a)) or spared[-1])
    let_stamps_settle(bench.root)
    bench.capture()
    bench.capture()  # from here on, it remembers its digests
    bench.round_trip(script)
    assert any(spared)
    assert bench.capture() == captured_plainly(bench)
