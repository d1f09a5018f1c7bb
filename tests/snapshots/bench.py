"""A scratch project with its store, and a fingerprint of all that undo promises to bring back."""

import hashlib
import os
import stat
import subprocess
from pathlib import Path

from unstep.config.settings import SnapshotSettings
from unstep.core.errors import SnapshotError
from unstep.snapshots.plan import Move
from unstep.snapshots.restore.intent import Intent
from unstep.snapshots.store import Store
from unstep.snapshots.worktree import Worktree

SEED = r"""
mkdir -p lib/deep manual
echo 'run()' > lib/main.py; echo 'N = 2' > lib/deep/values.py; echo '# Manual' > manual/start.md
seq 1 30 > numbers.txt; echo plain > plain.txt
printf '.env\nvendor/\n*.tmp\n' > .gitignore
"""
INIT = "git init -q --template=; git add -A; git commit -qm first\n"

GIT_QUESTIONS = r"""
git --no-optional-locks status --porcelain=2 --branch --ignore-submodules
git show-ref; git ls-files --stage -v; git config --local --list
git fsck --connectivity-only --no-dangling >/dev/null; echo fsck $?
if [ -d .git ]; then cd .git; else cd "$(git rev-parse --git-dir)"; fi
shopt -s nullglob; echo MERGE_HEA[D] CHERRY_PICK_HEA[D] rebase-* hooks/* worktrees/*
[ -f logs/refs/stash ] && git log -g --format='%H %gs' refs/stash
"""


def shell(script, cwd):
    done = subprocess.run(["bash", "-ec", script], cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return os.fsdecode(done.stdout)


def _describe(path):
    info = os.lstat(path)
    facts = [stat.filemode(info.st_mode), info.st_uid, info.st_gid]
    if stat.S_ISLNK(info.st_mode):
        return [*facts, os.readlink(path)]
    if stat.S_ISREG(info.st_mode):
        facts += [info.st_nlink, hashlib.sha1(Path(path).read_bytes()).hexdigest()]
    if hasattr(os, "listxattr"):
        facts += [(name, os.getxattr(path, name)) for name in sorted(os.listxattr(path))]
    return facts


def fingerprint(root, git=True):
    state, inodes = {".": _describe(root)}, {}
    for folder, folders, files in os.walk(root):
        if ".git" in folders + files:
            (folders if ".git" in folders else files).remove(".git")
            if git:
                answers = subprocess.run(["bash", "-c", GIT_QUESTIONS], cwd=folder, capture_output=True).stdout
                lines = os.fsdecode(answers).splitlines()
                state[f"git in {os.path.relpath(folder, root)}"] = [line for line in lines if "refs/agent/" not in line]
        for name in folders + files:
            path = os.path.join(folder, name)
            state[os.path.relpath(path, root)] = _describe(path)
            inodes.setdefault(os.lstat(path).st_ino, []).append(os.path.relpath(path, root))
    state["hard links"] = sorted(sorted(paths) for paths in inodes.values() if len(paths) > 1)
    return state


class Bench:
    def __init__(self, base, watch, setup="", *, git=False, root="project", **settings):
        self.base, self.watch = base, watch
        (base / "project").mkdir()
        shell(SEED + (INIT if git else "") + setup, base / "project")
        self.root = base / root
        self.settings = SnapshotSettings(**settings)
        self.open()

    def open(self):
        self.store = Store(self.base / "store.git", self.settings)
        self.worktree = Worktree(self.store, self.root, watch=self.watch)

    def restart(self):
        self.worktree.close()
        self.open()

    def sh(self, script):
        return shell(script, self.root)

    def read(self, path):
        return (self.root / path).read_text()

    def state(self, git=True):
        return fingerprint(self.root, git)

    def capture(self, **options):
        return self.worktree.capture(**options)

    def step(self, script):
        """Run a script between two captures. Returns the move that undoes it."""
        before = self.capture()
        self.sh(script)
        return Move(self.capture(), before)

    def changes(self, undo):
        return self.store.changes(undo.target, undo.source)

    def plan(self, *moves, on_conflict="stop"):
        return self.worktree.plan(self.capture(), moves, on_conflict)

    def restore(self, *moves, on_conflict="stop"):
        """Returns the move that takes the restore back."""
        self.last_plan = plan = self.plan(*moves, on_conflict=on_conflict)
        assert not plan.conflicts
        after = self.apply(plan)
        return Move(after, plan.current)

    def apply(self, plan, worktree=None):
        intent = self.store.declare("restore", [{"before": plan.current, "result": plan.result}])
        try:
            after = (worktree or self.worktree).apply(plan, *intent.parts)
        except SnapshotError:
            assert not intent.parts[0].begun
            intent.remove()
            raise
        intent.remove()
        return after

    def recover(self):
        """Finish the restore that a dead process left, if any. Returns its part, and how that went."""
        if intent := Intent.find(self.store.path):
            recovered = self.worktree.finish(*intent.parts)
            intent.remove()
            return intent.parts[0], recovered
        return None

    def round_trip(self, script, user=""):
        """Undo leaves the tree as if only the user had acted, and redo as if there had been no undo."""
        expected = self.state()
        if user:
            shell(f"cp -a {self.root} twin; cd twin; {user}", self.base)
            expected = fingerprint(self.base / "twin")
        undo = self.step(script)
        assert self.changes(undo), "the step was not seen"
        if user:
            self.sh(user)
        after = self.state()
        redo = self.restore(undo)
        assert (self.last_plan.skipped, self.last_plan.uncovered) == ((), ())
        assert self.state() == expected
        self.restore(redo)
        assert self.state() == after
        assert self.capture() == self.capture(verify=True)

    def fsck(self):
        done = subprocess.run(
            ["git", f"--git-dir={self.store.path}", "fsck", "--strict", "--no-dangling"], capture_output=True, text=True
        )
        complaints = [line for line in (done.stdout + done.stderr).splitlines() if not line.startswith("notice:")]
        assert (done.returncode, complaints) == (0, [])
