"""How soon the prompt answers."""

import sys
import time
from functools import partial
from statistics import median

from benchmarks.agents import Headless, Repl
from benchmarks.lab import Home, in_turn, remove, require, timed
from benchmarks.report import duration, ratio, row, table
from benchmarks.trees import Tree, Trees

LETTERS = "αβγδεζηθικλμνξπρστυφχψω"  # nothing else on the screen is Greek
BACKSPACE, ESCAPE, RIGHT, MAIN_SCREEN = "\x7f", "\x1b", "\x1b[C", "\x1b[?1049l"
TIMELINE_STEPS = (20, 2000)
CAPTURING = "Saving a snapshot"


def _launch(trees: Trees, tree: Tree) -> float:
    home = Home(trees.scratch)
    with Repl(home, tree) as repl:
        repl.press(LETTERS[0], LETTERS[0])
        seconds = time.perf_counter() - repl.launched
    remove(home.path)
    return seconds


def launch(trees: Trees) -> None:
    """From launch until the prompt has drawn a typed letter."""
    ways = {tree.name: partial(_launch, trees, tree) for tree in trees.few()}
    bare = partial(timed, Home(trees.scratch).run, trees.scratch, sys.executable, "-c", "import prompt_toolkit")
    taken = in_turn(9, {"`import prompt_toolkit`": bare, **ways})
    table("Launch to a usable prompt", "Tree", "Time", "÷ the import")
    for name, seconds in taken.items():
        row(name, duration(seconds), ratio(seconds, taken["`import prompt_toolkit`"]))


def _type(repl: Repl, number: int) -> float:
    letter = LETTERS[number % len(LETTERS)]
    seconds = repl.press(letter, letter)
    repl.press(BACKSPACE)
    repl.wait(0.03)
    return seconds


def _typing_until_captured(repl: Repl, tree: Tree) -> list[float]:
    """The command can run only once the first capture is over."""
    sign, taken = tree.root / "captured", []
    repl.enter(f"!touch {sign.name}", CAPTURING)
    while not sign.exists():
        taken.append(_type(repl, len(taken)))
    sign.unlink()
    require(taken, "the capture was over before anything was typed")
    return taken


def _typing_at_rest(repl: Repl) -> list[float]:
    repl.wait(3)
    return [_type(repl, number) for number in range(20)]


def responsive(trees: Trees) -> None:
    """Typing and Esc during a first capture."""
    table("During a first capture", "Tree", "Keys", "Median echo", "Slowest", "Median at rest", "Esc")
    for tree in trees.large():
        tree.warm()
        homes = Home(trees.scratch), Home(trees.scratch)
        with Repl(homes[0], tree) as repl:
            busy, idle = _typing_until_captured(repl, tree), _typing_at_rest(repl)
        with Repl(homes[1], tree) as repl:
            repl.enter("!true", CAPTURING)
            escape = repl.press(ESCAPE, "interrupted")
        row(tree.name, str(len(busy)), *map(duration, (median(busy), max(busy), median(idle), escape)))
        remove(*(home.path for home in homes))


def _browse(repl: Repl, tree: Tree) -> tuple[float, ...]:
    opened = repl.enter("/rewind", "Timeline")
    previewed = opened + timed(repl.see, tree.file)
    unfolded = repl.press(RIGHT, "●")
    repl.wait(0.3)
    actions = repl.press("\r", "Never mind")
    repl.press("6", MAIN_SCREEN)
    return opened, previewed, unfolded, actions


def timeline(trees: Trees) -> None:
    """Opening the timeline of a short session and of a long one, whose steps are all in one turn."""
    tree, taken = trees.few()[0], {}
    for steps in TIMELINE_STEPS:
        home = Home(trees.scratch)
        with Headless(home, tree) as agent:
            for _ in range(steps):
                agent.edit()
        with Repl(home, tree, "--continue") as repl:
            repl.see("so far")
            repl.wait(1)
            taken[steps] = [median(times) for times in zip(*(_browse(repl, tree) for _ in range(5)), strict=True)]
        remove(home.path)
    table("The timeline", "Steps", "Open", "With its diff", "Unfold the turn", "Actions")
    for steps, times in taken.items():
        row(f"{steps:,}", *map(duration, times))
    row("Ratio", *map(ratio, taken[TIMELINE_STEPS[1]], taken[TIMELINE_STEPS[0]]))
