"""The power is cut at every point where a command writes or syncs. Afterwards there is the old state or the new one.

The project and the store are on two disk images, so that syncing one does nothing for the other. A cut is the call that
file systems offer for such tests: it drops whatever has not reached the disk. Half of the cuts first let the journal
commit, which leaves new names with no data behind them.

UNSTEP_TEST_POWER_CUTS=200 goes on until there have been that many cuts. It needs root and mkfs.ext4.
"""

import fcntl
import itertools
import os
import signal
import struct
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.project import tree
from unstep.cli.main import main
from unstep.core.options import NEWEST
from unstep.history.project import Project
from unstep.history.repair import named_snapshots
from unstep.snapshots.upkeep import Upkeep

pytestmark = [
    pytest.mark.skipif("UNSTEP_TEST_POWER_CUTS" not in os.environ, reason="opt-in: set UNSTEP_TEST_POWER_CUTS"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

SHUTDOWN, COMMIT_THE_JOURNAL, DROP_THE_JOURNAL = 0x8004587D, 1, 2
OPTIONS = "loop,noauto_da_alloc,commit=300"  # ext4 then syncs nothing of its own accord
STRIDE = 4  # each round takes every fourth point, so that a short run still meets every command
FILES = """mkdir -p src/deep many; seq 5000 > thesis.txt; seq 30 > list.txt; touch src/deep/x; echo build > .gitignore
git init -q --template=; git add -A; git commit -qm first; git gc -q; cd many; seq 210 | split -l 1"""
STEP = "rm -r thesis.txt src many; echo step > list.txt; echo new > new; git commit -qam step; sync -f ."


def sh(script, folder):
    subprocess.run(["bash", "-ec", script], cwd=folder, check=True, stdin=subprocess.DEVNULL)


def count_losses():
    project = Project(Path(sys.argv[2]))
    (upkeep := Upkeep(project.store)).read_everything()
    paths, snapshots = upkeep.give_up_lost([*named_snapshots(project)])
    return len(paths) + snapshots


class Machine:
    """Two disks, and the command run on them."""

    def __init__(self, base):
        self.base, self.disks = base, [base / "files", base / "state"]
        self.root = base / "files/project"
        self.turn = 0  # how often every scenario has been gone through

    def each(self, script):
        sh("; ".join(script.format(disk.name) for disk in self.disks), self.base)

    @contextmanager
    def running(self):
        try:
            self.each(f"mkdir -p {{0}}; mount -o {OPTIONS} {{0}}.image {{0}}")
            yield
        finally:
            # Any new mount namespace may keep the old mount alive, so the next one is of a copy.
            self.each("sync -f {0} 2>&- || true; umount -l {0} || true")
            self.each("cp --sparse=always {0}.image copy; mv copy {0}.image")

    def agent(self, *arguments, cut_at=None, entry=main):
        """Its exit status, or None if the power was cut. That happens at its end at the latest."""
        if (child := os.fork()) == 0:
            try:
                os.chdir(self.base)
                os.dup2(os.open("output", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
                os.dup2(1, 2)
                sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
                sys.argv = ["agent", "-C", str(self.root), *arguments]
                if cut_at is not None:
                    self._cut_at(cut_at)
                os._exit(entry())
            finally:
                os._exit(99)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if cut_at is not None and status != -signal.SIGKILL:
            self._cut(cut_at)
        return None if status == -signal.SIGKILL else status

    def _cut_at(self, point):
        count, fsync = itertools.count(), os.fsync

        def tick():
            if next(count) == point:
                self._cut(point)
                os.kill(os.getpid(), signal.SIGKILL)

        def hook(event, arguments):
            creates = event == "open" and arguments[2] & os.O_WRONLY
            if creates or event in ("os.rename", "os.remove", "os.rmdir", "os.link", "subprocess.Popen"):
                tick()

        os.fsync = lambda descriptor: tick() or fsync(descriptor)
        sys.addaudithook(hook)

    def _cut(self, point):
        for number, disk in enumerate(self.disks):
            way = COMMIT_THE_JOURNAL if (point + self.turn) >> number & 1 else DROP_THE_JOURNAL
            fcntl.ioctl(descriptor := os.open(disk, os.O_RDONLY), SHUTDOWN, struct.pack("I", way))
            os.close(descriptor)

    def state(self):
        head = subprocess.run(["git", "log", "--format=%s"], cwd=self.root, capture_output=True, text=True).stdout
        return tree(self.root), head

    def steps(self):
        assert self.agent("log") == 0
        return list(Project(self.root).session_to_read(NEWEST).timeline.steps.values())


def first_step(machine):
    old = machine.state()

    def check():
        assert machine.agent("undo", "--force") in (0, 1)  # 1: it had not begun
        assert machine.state() == old

    return ("run", "--", STEP), check


def later_step(machine):
    assert machine.agent("run", "--", "touch earlier") == 0
    sh("echo mine > thesis.txt; echo mine >> many/xaa", machine.root)
    old = machine.state()

    def check():
        machine.agent("undo", "2", "--force")
        assert machine.state() == old

    return ("run", "--", STEP), check


def forced_undo(machine):
    old = machine.state()
    assert machine.agent("run", "--", STEP.replace(" many", "")) == 0
    sh("echo mine > list.txt; echo mine > thesis.txt", machine.root)
    mine = machine.state()

    def check():
        if machine.steps()[0].undone:
            assert machine.state() == old
            assert machine.agent("redo") == 0
        assert machine.state() == mine

    return ("undo", "--force"), check


def pruning(machine):
    assert machine.agent("run", "--", "rm -r many/xa*; mkdir build") == 0
    old = machine.state()
    for command in ("rm thesis.txt", *["head -c 600000 /dev/urandom > build/out"] * 3):
        assert machine.agent("run", "--", command) == 0
    settings = machine.base.home() / ".config/unstep/settings.toml"
    settings.write_text("[snapshots]\nmax_store_gb = 0.0015")

    def check():
        assert (machine.agent("undo", "2"), machine.agent("undo", "5")) == (0, 0)
        assert machine.state()[0]["thesis.txt"] == old[0]["thesis.txt"]

    return ("gc",), check


def cut_everywhere(machine, scenario):
    """Returns the number of cuts."""
    sh("rm -rf *.image ~/.config/unstep", machine.base)
    machine.each("truncate -s 24M {0}.image; mkfs.ext4 -q {0}.image")
    with machine.running():
        sh(f"mkdir {machine.root}; cd {machine.root}; {FILES}", machine.base)
        command, check = scenario(machine)
    machine.each("mv {0}.image {0}.prepared")
    cuts = 0
    for point in itertools.count(machine.turn % STRIDE, STRIDE):
        cuts += 1
        machine.each("cp --sparse=always {0}.prepared {0}.image; : > output")
        with machine.running():
            status = machine.agent(*command, cut_at=point)
        with machine.running():
            try:
                check()
                assert machine.agent("run", "--", "true") == machine.agent("gc") == 0
                assert machine.agent(entry=count_losses) == 0
                sh("git fsck --connectivity-only --no-dangling", machine.root)
            except Exception as error:
                error.add_note(f"{scenario.__name__}, cut at {point}:\n{(machine.base / 'output').read_text()}")
                raise
        if status is not None:
            break
    return cuts


def test_a_power_cut_loses_nothing(tmp_path, monkeypatch):
    (tmp_path / "warm").mkdir()
    for command in (["run", "--", "touch a"], ["undo"]):  # so that no forked process has to load anything
        monkeypatch.setattr(sys, "argv", ["agent", "-C", str(tmp_path / "warm"), *command])
        main()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    machine, cuts = Machine(tmp_path), 0
    scenarios = forced_undo, pruning, later_step, first_step
    for done, scenario in enumerate(itertools.cycle(scenarios)):
        if done >= len(scenarios) and cuts >= int(os.environ["UNSTEP_TEST_POWER_CUTS"]):
            return
        machine.turn = done // len(scenarios)
        cuts += cut_everywhere(machine, scenario)
        print(f"{cuts} cuts, through {scenario.__name__}", flush=True)
