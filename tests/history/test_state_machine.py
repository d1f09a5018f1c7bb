"""Random steps, user edits, undo, redo and rewind, against an oracle made of plain copies of the tree.

The oracle knows nothing of merging. Files hold one line, so that two changes to one path always conflict.
A second writer works during some steps; undo must remove all of the step's changes and none of that writer's.
UNSTEP_TEST_EXAMPLES sets the length of a longer run.
"""

import asyncio
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from tests.support.model import bash
from tests.support.project import ScratchProject
from tests.support.waiting import Gates
from unstep.core.errors import NothingToDo

PATHS = st.sampled_from(["a", "b", ".env", "d/a", "d/e/f", "x/y", "d/a b"])
COMMANDS = st.one_of(
    st.builds("mkdir -p \"$(dirname '{0}')\"; rm -f '{0}'; echo {{n}} > '{0}'".format, PATHS),
    st.builds("[ ! -f '{0}' ] || [ -L '{0}' ] || echo {{n}} > '{0}'".format, PATHS),
    st.builds("rm -rf '{}'".format, PATHS | st.sampled_from(["d", "x", "src"])),
    st.builds("mkdir -p \"$(dirname '{1}')\"; mv '{0}' '{1}'".format, PATHS, PATHS),
    st.builds("mkdir -p \"$(dirname '{0}')\"; ln -sfn missing-{{n}} '{0}'".format, PATHS),
    st.builds(
        "[ ! -f '{0}' ] || {{{{ echo {{n}} > '{0}'; chmod {1} '{0}'; }}}}".format, PATHS, st.sampled_from([600, 755])
    ),
)
OTHERS = st.lists(st.tuples(PATHS, st.booleans()), max_size=3)  # what a second writer writes, or else removes


def files(tree):
    return {path: state for path, state in tree.items() if not state[0].startswith("d")}


def expected(now, moves):
    """The files after these (source, target) moves, or None if one meets a path that has changed since."""
    now = files(now)
    for source, target in ((files(source), files(target)) for source, target in moves):
        for path in source.keys() | target.keys():
            if source.get(path) != target.get(path):
                if now.get(path) not in (source.get(path), target.get(path)):
                    return None
                now[path] = target.get(path)
    return {path: state for path, state in now.items() if state}


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=os.environ["HOME"]))
        self.project = ScratchProject(self.folder / "project", git=False)
        self.loop = asyncio.Runner()
        self.session = self.loop.run(self.open(None))
        self.counter = 0
        self.steps = {}  # number -> (tree before, tree after)
        self.turns = []  # (tree before, the steps that were applied then)
        self.applied = set()
        self.redoable = []  # (tree before, tree after, steps applied before, steps applied after)

    async def open(self, session):
        return await self.project.start(session=session, model="scripted", base_url=self.project.model.url)

    def fill(self, commands):
        self.counter += 1
        return "\n".join(command.format(n=f"{self.counter}-{at}") for at, command in enumerate(commands)) + "\ntrue"

    @rule(commands=st.lists(COMMANDS, min_size=1, max_size=3))
    def step(self, commands):
        before = self.project.tree()
        self.turns.append((before, set(self.applied)))
        event = self.loop.run(self.session.run_command(self.fill(commands)))
        after = self.project.tree()
        assert {path for path in files(before) | files(after) if before.get(path) != after.get(path)} <= {
            *event.changed
        }
        if event.changed:
            self.steps[event.step] = (before, after)
            self.applied = self.applied | {event.step}

    @precondition(lambda self: sys.platform == "linux")
    @rule(commands=st.lists(COMMANDS, min_size=1, max_size=3), first=OTHERS, then=OTHERS)
    def step_beside_another_writer(self, commands, first, then):
        self.turns.append((self.project.tree(), set(self.applied)))
        number, before, after = self.loop.run(self.interleave(self.fill(commands), first, then))
        changed = {*self.session.history.step(number).changed}
        own = {path for path in files(before) | files(after) if before.get(path) != after.get(path)}
        assert own <= changed <= {path for path in before | after if before.get(path) != after.get(path)}
        if changed:
            self.steps[number] = (before, after)
            self.applied = self.applied | {number}

    async def interleave(self, script, first, then):
        """Returns the step's number, and the trees just before and just after its own commands."""
        gates = Gates()
        named = re.findall("'(.*?)'", script)
        turn = asyncio.create_task(self.project.turn(self.session, bash(f"{gates.wait(0)}\n{script}\n{gates.wait(1)}")))
        trees = []
        for gate, writes in enumerate((first, then)):
            await gates.reached(gate)
            trees += [self.project.tree()] * gate
            for path, write in writes:  # a path that both write is the step's, so these keep clear of its paths
                if not any(f"{a}/".startswith(f"{b}/") for own in named for a, b in ((path, own), (own, path))):
                    made = f"mkdir -p \"$(dirname '{path}')\"; echo {{n}} > '{path}'" * write
                    self.project.sh("set +e\n" + self.fill([f"rm -rf '{path}'", made]))
            trees += [self.project.tree()] * (not gate)
            gates.open(gate)
        await turn
        return self.session.log.timeline.last_step, *trees

    @rule(command=COMMANDS)
    def user_edit(self, command):
        self.project.sh("set +e\n" + self.fill([command]))

    @precondition(lambda self: self.turns)
    @rule()
    def restart(self):
        self.loop.run(self.project.quit(self.session))
        self.session = self.loop.run(self.open(self.session.id))

    def restore(self, work, moves, applied):
        """Returns whether it went ahead."""
        before = self.project.tree()
        wanted = expected(before, moves)
        report = self.loop.run(work)
        if report.conflicts:
            assert wanted is None, report
            assert self.project.tree() == before
            return False
        if wanted is not None:
            assert files(self.project.tree()) == wanted
        if len(moves) == 1 and before == moves[0][0]:
            assert self.project.tree() == moves[0][1]
        self.redoable.append((before, self.project.tree(), self.applied, applied))
        self.applied = applied
        return True

    @precondition(lambda self: self.applied)
    @rule(pick=st.none() | st.integers(0, 50), force=st.booleans())
    def undo(self, pick, force):
        number = max(self.applied) if pick is None else sorted(self.applied)[pick % len(self.applied)]
        work = self.session.history.undo(None if pick is None else number, on_conflict="force" if force else "stop")
        self.restore(work, [self.steps[number][::-1]], self.applied - {number})

    @rule()
    def redo(self):
        if not self.redoable:
            with pytest.raises(NothingToDo):
                self.loop.run(self.session.history.redo())
            return
        before, after, applied_before, applied_after = self.redoable[-1]
        applied = (self.applied - (applied_after - applied_before)) | (applied_before - applied_after)
        if self.restore(self.session.history.redo(), [(after, before)], applied):
            del self.redoable[-2:]

    @precondition(lambda self: self.turns)
    @rule(pick=st.integers(0, 50), exact=st.booleans())
    def rewind(self, pick, exact):
        turn = pick % len(self.turns)
        tree, applied = self.turns[turn]
        moves = [self.steps[number][::-1] for number in sorted(self.applied - applied, reverse=True)]
        moves += [self.steps[number] for number in sorted(applied - self.applied)]
        history = self.session.history
        work = history.rewind(history.turn_entry(turn + 1), exact=exact)
        self.restore(work, [(self.project.tree(), tree)] if exact else moves, set(applied))

    def teardown(self):
        try:
            recorded = {step.number for step in self.session.log.timeline.steps.values() if step.undoable}
            self.loop.run(self.project.quit(self.session))
            assert recorded == self.applied
        finally:
            self.loop.close()
            self.project.model.close()
            shutil.rmtree(self.folder)


@pytest.mark.parametrize("journal", ["true", "false"])
def test_history_agrees_with_plain_copies(project, journal):
    project.settings(f"[snapshots]\njournal = {journal}\n")
    examples = int(os.environ.get("UNSTEP_TEST_EXAMPLES", 6))
    options = {
        "deadline": None,
        "database": None,
        "phases": [Phase.generate],
        "suppress_health_check": list(HealthCheck),
    }
    run_state_machine_as_test(
        seed(7)(Machine), settings=settings(max_examples=examples, stateful_step_count=25, **options)
    )
