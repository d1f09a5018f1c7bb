"""A process is killed at every point where it writes. The next one recovers, and nothing is lost.

UNSTEP_TEST_KILLS=1000 goes on, over larger steps, until that many processes have been killed.
"""

import itertools
import os
import shutil
import signal
import sys

import pytest

from tests.snapshots.bench import Bench, fingerprint
from unstep.snapshots.plan import Move
from unstep.snapshots.walker import OpenFolder

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

WRITERS = {
    *("open", "write", "writelines", "flush", "replace", "rename", "unlink", "mkdir", "rmdir", "link", "symlink"),
    *("chmod", "fchmod", "fchown", "utime", "ftruncate", "setxattr", "removexattr"),
}

# name: (setup, step, whether there is a repository)
SMALL = (
    "rm -r lib numbers.txt .gitignore; ln plain.txt ../outside",
    "echo s >> plain.txt; mv manual moved; echo s > manual",
    False,
)
LARGE = {
    "a file linked from outside": SMALL,
    "links and modes": (
        "ln plain.txt twin; ln -s lib l; chmod 555 lib/deep",
        "chmod -R 755 lib; rm -r lib l; echo s >> twin; chmod 700 manual; chmod 600 numbers.txt; mkdir -p l/e",
        False,
    ),
    "git state": (
        "git branch old; git gc -q; echo wip > plain.txt",
        "git stash -q; git switch -qc new; git rm -qr lib; git commit -qm s; git branch -D old; git config a.b c",
        True,
    ),
    "git deleted": ("git gc -q", "rm -rf .git lib", True),
    "git made": ("", "git init -q --template=; git add lib; git commit -qm s", False),
}


def is_write(function, frame):
    name = getattr(function, "__name__", "")
    return name in WRITERS and (name != "open" or "CREATE" in frame.f_code.co_names or "a" in frame.f_code.co_consts)


def killed_at(point, action):
    """Run an action in a process that is killed just before its write of that number. False if it had fewer."""
    if (child := os.fork()) == 0:
        writes = itertools.count()

        def watch(frame, event, function):
            if event == "c_call" and is_write(function, frame) and next(writes) == point:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.setprofile(watch)
            action()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def each_kill(base, scenario, watch, trial):
    """Run a trial on a fresh project for each write point in turn. Returns the number of kills."""
    setup, step, git = scenario
    for point in itertools.count():
        (base / "trial").mkdir()
        bench = Bench(base / "trial", watch, setup, git=git)
        killed = trial(bench, step, point)
        bench.worktree.close()
        if os.geteuid():
            bench.sh("chmod -R u+rwx .")
        shutil.rmtree(base / "trial")
        if not killed:
            break
    return point


def in_new_process(bench, action):
    def run():
        bench.open()
        action()
        bench.worktree.close()

    bench.worktree.close()
    return run


def assert_sound(bench):
    assert bench.store.check() == []
    bench.store.prune([])
    assert not list(bench.store.path.glob("tmp/*"))


def restore_trial(bench, step, point):
    original = bench.state()
    undo = bench.step(step)
    stepped = bench.state()
    bench.store.pin("s", "1", undo.target)
    if not killed_at(point, in_new_process(bench, lambda: bench.restore(undo))):
        return False
    bench.open()
    bench.store.prune([])
    if finished := bench.recover():
        part, recovered = finished
        assert (recovered.skipped, bench.state()) == ((), original)
        bench.restore(Move(recovered.after, part.before))
        assert bench.state() == stepped
    else:
        assert bench.state() in (stepped, original)
    assert_sound(bench)
    return True


def capture_trial(bench, step, point):
    original = bench.state()
    if not killed_at(point, in_new_process(bench, lambda: bench.store.pin("s", "1", bench.capture()))):
        return False
    bench.open()
    assert bench.state() == original
    bench.restore(bench.step(step))
    assert bench.state() == original
    assert_sound(bench)
    return True


def prune_trial(bench, step, point):
    bench.sh("mkdir many; cd many; seq 205 | split -l 1")
    bench.store.pin("old", "1", old := bench.capture())
    bench.sh("rm -r many")
    original = bench.state()
    undo = bench.step(step)
    bench.store.pin("s", "1", undo.target)
    bench.store.pin("s", "1-after", undo.source)
    if not killed_at(point, in_new_process(bench, lambda: bench.store.prune(["old"]))):
        return False
    bench.open()
    if bench.store.has(old):
        bench.store.pin("old", "1", old)  # so that it is checked
    bench.restore(undo)
    assert bench.state() == original
    assert_sound(bench)
    return True


@pytest.mark.parametrize(("trial", "least"), [(capture_trial, 30), (restore_trial, 30), (prune_trial, 10)])
def test_a_kill_at_any_write_loses_nothing(tmp_path, trial, least):
    assert each_kill(tmp_path, SMALL, False, trial) >= least


@pytest.mark.skipif("UNSTEP_TEST_KILLS" not in os.environ, reason="opt-in: set UNSTEP_TEST_KILLS")
def test_many_kills_lose_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_TEST_FSYNC", "0")
    rounds = itertools.product([True, False], [restore_trial, capture_trial], LARGE.items())
    kills = 0
    for watch, trial, (name, scenario) in itertools.cycle(rounds):
        kills += each_kill(tmp_path, scenario, watch, trial)
        print(f"{kills} kills, through {trial.__name__} of {name}", flush=True)
        if kills >= int(os.environ["UNSTEP_TEST_KILLS"]):
            return


def interrupt(bench, undo, renames):
    """Kill a restore once it has moved that many files into place."""

    def run():
        rename, count = OpenFolder.rename, itertools.count()
        OpenFolder.rename = lambda *args: (
            rename(*args) if next(count) < renames else os.kill(os.getpid(), signal.SIGKILL)
        )
        bench.restore(undo)

    assert killed_at(-1, in_new_process(bench, run))
    bench.open()


def test_edits_made_after_the_crash_survive_the_recovery(project):
    bench = project("echo z > z")
    interrupt(bench, bench.step("echo s > .gitignore; sed -i 1d numbers.txt; echo s > plain.txt; rm z"), 1)
    bench.sh("echo u >> numbers.txt; echo u > plain.txt")
    part, recovered = bench.recover()
    assert recovered.skipped == ("plain.txt",)
    assert bench.sh("head -1 numbers.txt; tail -1 numbers.txt; cat plain.txt z").split() == ["1", "u", "u", "z"]
    assert bench.store.read(part.found, "numbers.txt").startswith(b"2\n")
    assert not [name for name in fingerprint(bench.root) if "unstep" in name]


def test_hard_links_that_the_crash_parted_are_joined(project):
    bench = project("ln plain.txt twin")
    original = bench.state()
    interrupt(bench, bench.step("echo s >> twin"), 1)
    bench.recover()
    assert bench.state() == original
