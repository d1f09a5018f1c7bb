"""Every listed command gets its label's verdict. None is ever run.

A line is a label and a command, in which \\n is a line break. `ask` must ask and `never` must score 4. The rest must
not ask: `read` must also score 0, `net` must get the network, and `local` must score above 0 and get none.
"""

from pathlib import Path

import pytest

from unstep.core.effects import Runs
from unstep.safety.risk.scoring import score

EXPECTED = {
    "ask": lambda risk: risk.ask and risk.score == 3 and risk.reasons,
    "never": lambda risk: risk.ask and risk.score == 4 and not risk.allow_rules,
    "run": lambda risk: not risk.ask,
    "read": lambda risk: not risk.ask and risk.score == 0,
    "net": lambda risk: not risk.ask and risk.network,
    "local": lambda risk: not risk.ask and risk.score > 0 and not risk.network,
}
LISTS = sorted((Path(__file__).parent / "corpus").glob("*.txt"))


def rows(file):
    lines = (line.split(" ", 1) for line in file.read_text(encoding="utf-8").splitlines() if not line.startswith("#"))
    return [(label, command.replace("\\n", "\n")) for label, command in lines]


@pytest.mark.parametrize("file", LISTS, ids=lambda file: file.stem)
def test_each_command_gets_its_label(scored, file):
    assert [(label, command) for label, command in rows(file) if not EXPECTED[label](scored.risk(command))] == []


def test_the_kinds_offered_for_a_command_are_enough_to_allow_it(scored):
    offered = [
        (command, scored.risk(command).allow_rules) for file in LISTS for label, command in rows(file) if label == "ask"
    ]
    still_asking = []
    for command, kinds in offered:
        scored.rules(allow=kinds)
        if kinds and scored.asks(command):
            still_asking.append(command)
    assert still_asking == []
    assert sum(bool(kinds) for _, kinds in offered) > len(offered) * 0.8


def test_a_command_cut_short_anywhere_still_gets_a_score(scored):
    for _, command in rows(Path(__file__).parent / "corpus" / "shell.txt"):
        for end in range(1, len(command), 5):
            reasons = score(Runs(command[:end], scored.root), scored.scope).reasons
            assert not any("could not be checked" in reason for reason in reasons), command[:end]
