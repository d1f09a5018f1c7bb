"""What it takes to go back."""

import os
import sys
from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks.agents import Repl
from benchmarks.lab import Home, in_turn, remove, require, timed
from benchmarks.report import duration, ratio, row, table
from benchmarks.trees import SMALL, Tree, Trees


def _in_a_session(repl: Repl, tree: Tree) -> float:
    before = (tree.root / tree.file).read_bytes()
    repl.turn(tree.editing_command())
    repl.wait(0.5)
    seconds = repl.enter("/undo", "Undid")
    require((tree.root / tree.file).read_bytes() == before, "/undo did not restore the file")
    return seconds


def _as_a_process(home: Home, tree: Tree) -> float:
    before = (tree.root / tree.file).read_bytes()
    home.agent(tree.root, "run", "--", tree.editing_command())
    seconds = timed(home.agent, tree.root, "undo")
    require((tree.root / tree.file).read_bytes() == before, "`agent undo` did not restore the file")
    return seconds


def undo(trees: Trees) -> None:
    """Undoing a one-line edit."""
    columns = "`/undo`", "÷ 10 files", "`agent undo`, a new process", "÷ 10 files", "÷ `import prompt_toolkit`"
    table("Undoing a one-line edit", "Tree", *columns)
    smallest = None
    for tree in dict.fromkeys((trees[SMALL], *trees.few())):
        tree.warm()
        home = Home(trees.scratch)
        importing = partial(timed, home.run, home.path, sys.executable, "-c", "import prompt_toolkit")
        process, baseline = in_turn(15, {"undo": partial(_as_a_process, home, tree), "import": importing}).values()
        with Repl(home, tree) as repl:
            session = median(_in_a_session(repl, tree) for _ in range(5))
        smallest = smallest or (session, process)
        as_a_process = duration(process), ratio(process, smallest[1]), ratio(process, baseline)
        row(tree.name, duration(session), ratio(session, smallest[0]), *as_a_process)
        remove(home.path)


def restore(trees: Trees) -> None:
    """Bringing back 10,000 deleted files."""
    home, original, tree = Home(trees.scratch), trees["10,000"].root / "src", trees.own_copy("10,000")

    def by_undo(undo: Callable[[], float]) -> float:
        os.sync()
        seconds = undo()
        home.run(tree.root, "diff", "-rq", original, "src")
        return seconds

    def by_process() -> float:
        home.agent(tree.root, "run", "--", "rm", "-r", "src")
        return by_undo(partial(timed, home.agent, tree.root, "undo"))

    def by_session() -> float:
        with Repl(home, tree) as repl:
            repl.turn("rm -r src")
            repl.wait(0.5)
            return by_undo(partial(repl.enter, "/undo", "Undid"))

    def by_copy() -> float:
        remove(tree.root / "src")
        trees["10,000"].warm()
        return timed(home.run, tree.root, "cp", "-a", original, "src")

    table("Bringing back 10,000 deleted files", "By", "Time", "÷ `cp -a`")
    taken = in_turn(7, {"`cp -a`": by_copy, "`/undo`": by_session, "`agent undo`, a new process": by_process})
    for name, seconds in taken.items():
        row(name, duration(seconds), ratio(seconds, taken["`cp -a`"]))
