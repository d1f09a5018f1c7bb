"""Finds the tests or the build in a command, and whether they passed."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node, Parser

from unstep.core.approval import Score
from unstep.safety.risk.findings import CommandWords, Findings, ScoringContext
from unstep.safety.risk.path_rules import PathRules
from unstep.safety.risk.programs.rules import rule_for, vocabulary
from unstep.safety.risk.shell.builtins import BUILTINS
from unstep.safety.risk.shell.interpreter import Interpreter
from unstep.safety.risk.shell.syntax import language

LONGEST_COMMAND = 20_000
MOST_STATEMENTS = 20
SUMMARY_CHARACTERS = 2000
_OPERATORS = ("&&", "||", "|", "|&", ";", "&")
_SETTING_UP = re.compile(r"(cd|pushd|export|unset|source|\.)\s|\w+=\S*\Z")
_PLAIN_CD = re.compile(r"""cd\s+(['"]?)((?!-)[\w./@+ -]+)\1""")
# How test runners and compilers sum up, for when a pipe has hidden their exit status.
_FAILED = re.compile(
    r"\b[1-9]\d* (failed|failing|failures?|errors?)\b|^(FAIL|FAILED|BUILD FAIL\w+)\b|^make: \*{3}", re.M
)
_PASSED = re.compile(r"\b[1-9]\d* (passed|passing)\b|\b0 failures\b|^(OK|ok|PASS|BUILD SUCCESS\w*)\b", re.M)


class Verdict(NamedTuple):
    """What a command's tests or build came to."""

    command: str  # they alone, so that it can be run again
    setup: str  # what came before them to set variables
    folder: Path
    passed: bool


class _Statement(NamedTuple):
    text: str
    follows: str  # the operator before it
    simple: bool


def _flattened(node: Node) -> Iterator[Node]:
    takes_input = any(child.type.endswith("_redirect") and (child.text or b"")[:1] == b"<" for child in node.children)
    if node.type in ("program", "list", "pipeline") or (node.type == "redirected_statement" and not takes_input):
        for child in node.children:
            yield from () if child.type in ("comment", "file_redirect") else _flattened(child)
    else:
        yield node


def _statements(command: str) -> Iterator[_Statement]:
    root = Parser(language()).parse(command.encode(errors="replace")).root_node
    operator = "&&"
    for node in () if root.has_error else _flattened(root):
        if node.type in _OPERATORS:
            operator = node.type
        else:
            text = (node.text or b"").decode(errors="replace")
            simple = node.type in ("command", "redirected_statement") or (node.type == "subshell" and "|" not in text)
            yield _Statement(text, operator, simple)
            operator = ";"
    if operator == "&":
        yield _Statement("", operator, simple=False)


def _is_check(command: CommandWords) -> bool:
    program, *rest = (command.kind or "").split() or [""]
    name = program.rpartition("/")[2]
    if program in BUILTINS or program == "test":
        return False
    rule = rule_for(name)
    if rule and rule.fitting("checks", rule.parse(command.words[1:])):
        return True
    named = "/" in program or name in vocabulary("checking")
    names = [word.rpartition("/")[2] for word in [*rest, *[program] * named]]
    code = any(word.startswith("-") and word not in ("-m", "--test") for word in rest)  # as in `python -c CODE`
    return not code and not vocabulary("checking").isdisjoint(re.split(r"[^a-z]+", " ".join(names).lower()))


def _runs_a_check(text: str, cwd: Path, scope: ScoringContext) -> bool:
    found = Findings()
    Interpreter(PathRules(scope), found).examine(text, cwd, {})
    if any(finding.score >= Score.IRREVERSIBLE for finding in found.findings):
        return False  # a deploy may build first, but must never be run again to find a fault
    outermost = next((command.kind for command in found.commands if command.kind), "")
    words = outermost.split() or [""]
    return words[0] != "git" and vocabulary("changing").isdisjoint(words) and any(map(_is_check, found.commands))


def _passed(later: Sequence[_Statement], last_is_check: bool, exit_status: int, output: str) -> bool | None:
    if all(statement.follows == "&&" for statement in later) and (last_is_check or not exit_status):
        return not exit_status
    summary = output[-SUMMARY_CHARACTERS:]
    return False if _FAILED.search(summary) else True if _PASSED.search(summary) else None


def verdict(command: str, cwd: Path, scope: ScoringContext, exit_status: int, output: str) -> Verdict | None:
    """None if it ran neither, or if there is no telling how they went."""
    statements = list(_statements(command)) if len(command) <= LONGEST_COMMAND else []
    if len(statements) > MOST_STATEMENTS:
        return None
    alone = [index for index, each in enumerate(statements) if each.follows in ("&&", ";")]
    checks = [
        index for index in alone if statements[index].simple and _runs_a_check(statements[index].text, cwd, scope)
    ]
    if not checks:
        return None
    passed = _passed(statements[checks[0] + 1 :], checks[-1] == len(statements) - 1, exit_status, output)
    if passed is None:
        return None
    setup: list[str] = []
    for text in (statements[index].text for index in alone if index < checks[0]):
        # The same test is known again whether this command went to its folder or an earlier one did.
        if (move := _PLAIN_CD.fullmatch(text)) and not setup:
            cwd = Path(os.path.normpath(cwd / move[2]))
        elif _SETTING_UP.match(text):
            setup.append(text)
    kept = (n for n in alone if n in checks or (checks[0] < n < checks[-1] and _SETTING_UP.match(statements[n].text)))
    return Verdict(" && ".join(statements[index].text for index in kept), " && ".join(setup), cwd, passed)
