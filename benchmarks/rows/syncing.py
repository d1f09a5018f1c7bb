"""What it costs a step to survive a power cut."""

import os
from statistics import median

from benchmarks.lab import timed
from benchmarks.report import duration, ratio, row, table
from benchmarks.trees import Trees
from unstep.config.settings import SnapshotSettings
from unstep.snapshots.store import Store
from unstep.snapshots.worktree import Worktree

ROUNDS = 41


def syncing(trees: Trees) -> None:
    """The wait before a step that can write, beside one bare fsync."""
    table("Syncing before a step", "The snapshot has", "Wait", "One fsync", "Ratio")
    tree, log = trees.own_copy("1,000"), trees.scratch / "syncing/sessions/log"
    log.parent.mkdir(parents=True)
    store = Store(trees.scratch / "syncing/store.git", SnapshotSettings())
    worktree = Worktree(store, tree.root, watch=True)
    os.sync()
    with log.open("ab", buffering=0) as file:
        for edited, title in enumerate(("Nothing new", "One edited file")):
            waits, bare = [], []
            for step in range(ROUNDS):
                if edited:
                    tree.edit()
                store.pin("session", f"{edited}-{step}", worktree.capture())
                file.write(bytes(400))
                waits.append(timed(lambda: store.sync(log, *log.parents[:2])))
                file.write(bytes(400))
                bare.append(timed(lambda: os.fsync(file.fileno())))
            row(title, duration(median(waits)), duration(median(bare)), ratio(median(waits), median(bare)))
    worktree.close()
