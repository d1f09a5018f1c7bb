"""A capture sees every change, also in each of the kernel journal's blind spots, and reads nothing else."""

import mmap
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.support.waiting import let_stamps_settle
from unstep.snapshots.capture import bulk, kernel
from unstep.snapshots.capture.scan import Scan
from unstep.snapshots.capture.tree_writer import TreeWriter
from unstep.snapshots.errors import CaptureCancelled

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="inotify and /proc")


def captured(bench, path):
    return bench.store.read(bench.capture(), path)


def settle(bench):
    """Capture once every stamp is old enough to be trusted."""
    let_stamps_settle(bench.root)
    return bench.capture(verify=True)


@pytest.fixture
def spy(monkeypatch):
    def record(owner, method):
        calls, original = [], getattr(owner, method)
        monkeypatch.setattr(owner, method, lambda self, *args: calls.append(args) or original(self, *args))
        return calls

    return record


@pytest.fixture
def large(monkeypatch):
    """As in a project too large for a watch on every file."""
    monkeypatch.setattr("unstep.snapshots.capture.inotify._PLAIN_FILE_WATCHES", 0)


def test_a_write_just_before_a_capture_is_in_it(project):
    bench = project()
    with open(bench.root / "plain.txt", "r+b", buffering=0) as file:
        for number in range(100):
            os.pwrite(file.fileno(), b"%05d\n" % number, 0)
            assert captured(bench, "plain.txt") == b"%05d\n" % number


def test_the_journal_spares_the_scan(open_bench, spy):
    bench = open_bench(True)
    settle(bench)
    scans, reads = spy(Scan, "everything"), spy(TreeWriter, "_read")
    assert bench.changes(bench.step("echo x > lib/deep/values.py")).paths == ("lib/deep/values.py",)
    assert (bench.worktree.method, scans, [path for *_, path in reads]) == ("inotify", [], ["lib/deep/values.py"])


def test_a_later_start_reads_only_what_changed(project, spy):
    bench = project("ln plain.txt twin; ln -s x link; git gc -q", git=True)
    before = settle(bench)
    bench.restart()
    reads = spy(TreeWriter, "_read")
    assert (bench.capture(), reads) == (before, [])
    bench.restart()
    bench.sh("echo x >> numbers.txt")
    assert bench.store.changes(before, bench.capture()).paths == ("numbers.txt",)
    assert [path for *_, path in reads] == ["numbers.txt"]


def test_a_stamp_as_new_as_the_capture_is_not_trusted(open_bench, spy, monkeypatch):
    bench = open_bench(False)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: (bench.root / ".gitignore").stat().st_ctime_ns)
        bench.capture()
    bench.restart()
    reads = spy(TreeWriter, "_read")
    bench.capture()
    assert ".gitignore" in [path for *_, path in reads]


def test_a_damaged_stat_cache_is_ignored(project):
    bench = project()
    before = settle(bench)
    bench.restart()
    (cache,) = bench.store.path.glob("work/*/cache")
    cache.write_bytes(cache.read_bytes().replace(b"f0644", b"f0755"))
    assert bench.capture() == before


def test_a_write_through_a_hard_link_from_outside(project, large):
    bench = project("ln plain.txt ../outside")
    settle(bench)
    bench.sh("echo new > ../outside")
    assert captured(bench, "plain.txt") == b"new\n"


def test_a_write_through_a_hard_link_made_since(project):
    bench = project()
    settle(bench)
    bench.sh("ln plain.txt ../outside; echo new > ../outside; rm ../outside")
    assert captured(bench, "plain.txt") == b"new\n"


def test_a_new_hard_link_in_a_large_project(project, large):
    project().round_trip("ln plain.txt lib/twin; echo more >> lib/twin")


def test_verifying_finds_what_no_event_told_of(open_bench, large):
    bench = open_bench(True)
    settle(bench)
    bench.sh("ln plain.txt ../outside; echo new > ../outside")
    assert bench.store.read(bench.capture(verify=True), "plain.txt") == b"new\n"


@pytest.mark.parametrize("mapped_first", [True, False])
def test_writes_through_a_mapping_that_stays_open(project, large, mapped_first):
    bench = project()
    if not mapped_first:
        settle(bench)
    with open(bench.root / "plain.txt", "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    for letter in b"ABC":  # only the first write to a page changes the file's times
        mapping[0] = letter
        let_stamps_settle(bench.root)
        assert captured(bench, "plain.txt") == b"%clain\n" % letter
    mapping[0] = ord("D")
    mapping.close()
    assert captured(bench, "plain.txt") == b"Dlain\n"


def test_a_mapping_of_a_file_that_has_long_been_open(project, large):
    bench = project()
    settle(bench)
    with open(bench.root / "plain.txt", "r+b") as file:
        settle(bench)
        with mmap.mmap(file.fileno(), 0) as mapping:
            for letter in b"AB":
                mapping[0] = letter
                let_stamps_settle(bench.root)
                assert captured(bench, "plain.txt") == b"%clain\n" % letter


def test_changes_after_the_queue_overflowed(open_bench, spy):
    bench = open_bench(True)
    settle(bench)
    scans = spy(Scan, "everything")
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
        os.utime(bench.root / ("plain.txt", "numbers.txt")[number % 2])
    bench.sh("mkdir new; echo 1 > new/file")
    assert (captured(bench, "new/file"), len(scans)) == (b"1\n", 1)
    bench.sh("echo 2 > new/file")
    assert (captured(bench, "new/file"), len(scans)) == (b"2\n", 1)


@pytest.mark.parametrize("watches", [0, 3])
def test_changes_when_the_watches_ran_out(open_bench, monkeypatch, watches):
    monkeypatch.setattr("unstep.snapshots.capture.inotify._Allowance.covers", lambda self, wanted: wanted <= watches)
    bench = open_bench(True, "ln plain.txt ../outside")
    for number in range(3):
        undo = bench.step(f"echo {number} | tee lib/deep/values.py ../outside")
        assert bench.changes(undo).paths == ("lib/deep/values.py", "plain.txt")


@pytest.mark.parametrize("mount_point", ["", "/lib"])
def test_a_network_mount_is_always_scanned(open_bench, monkeypatch, large, mount_point):
    bench = open_bench(True)
    table = kernel.mount_table() + f"99 1 0:99 / {bench.root}{mount_point} rw - nfs4 server:/ rw\n".encode()
    monkeypatch.setattr(kernel, "mount_table", lambda: table)
    for number in range(2):
        settle(bench)
        # Like a write from another machine, this raises no event in the project.
        bench.sh(f"ln lib/deep/values.py ../remote; echo {number} > ../remote; rm ../remote")
        assert captured(bench, "lib/deep/values.py") == b"%d\n" % number


def test_a_folder_that_left_and_came_back_changed(project, large):
    bench = project()
    bench.step("mv lib ../away")
    bench.step("echo 1 > ../away/deep/values.py; mv ../away back")
    assert captured(bench, "back/deep/values.py") == b"1\n"
    assert bench.changes(bench.step("echo 2 > back/deep/values.py")).paths == ("back/deep/values.py",)


def test_another_folder_in_the_projects_place(project):
    bench = project()
    undo = bench.step("cd ..; mv project old; cp -a old project; echo new > project/lib/main.py")
    assert bench.changes(undo).paths == ("lib/main.py",)
    assert bench.changes(bench.step("rm plain.txt")).paths == ("plain.txt",)


def test_a_cancelled_capture_reports_progress_and_keeps_its_work(project, spy, monkeypatch):
    bench = project("mkdir many; cd many; for n in $(seq 600); do echo $n > $n; done")
    let_stamps_settle(bench.root)
    cancel, seen, reads = threading.Event(), [], spy(bulk, "_store_file")
    monkeypatch.setattr(time, "monotonic", lambda: len(seen) + 1.0)

    def progress(files, size):
        seen.append((files, size))
        if len(reads) >= 200:
            cancel.set()

    with pytest.raises(CaptureCancelled):
        bench.capture(progress=progress, cancel=cancel)
    assert seen == sorted(seen) and seen[-1][0] > 600 > len(reads)
    one_by_one = spy(TreeWriter, "_read")
    bench.store.pin("s", "1", bench.capture())
    assert len(reads) + len(one_by_one) < 610
    bench.fsck()


def test_captures_beside_a_busy_writer_are_whole(project):
    bench = project()
    churn = "while :; do mkdir -p a/b; seq 999 > a/b/f; : > a/b/f; rm -r a; ln -s lib a; rm a; echo > a; rm a; done"
    writer = subprocess.Popen(["bash", "-c", churn], cwd=bench.root, stderr=subprocess.PIPE)
    try:
        for number in range(60):
            bench.store.pin("s", str(number), bench.capture())
    finally:
        writer.kill()
        writer.communicate()  # its children all hold stderr, even one whose output goes to a file
    assert not bench.store.changes(bench.capture(), bench.capture(verify=True))
    bench.fsck()


@pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")
def test_all_agents_together_leave_most_watches_to_the_user(monkeypatch):
    from unstep.snapshots.capture.inotify import _Allowance

    monkeypatch.setattr("os.getuid", lambda: f"test-{os.getpid()}")  # apart from the other tests' agents
    first, second = _Allowance(), _Allowance()
    most = first.total * 3 // 4
    assert first.covers(most) and not second.covers(most) and second.covers(first.total // 8)
    first.close()
    second.close()
    assert _Allowance().covers(most)
