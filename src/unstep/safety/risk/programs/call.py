"""One program with its arguments, and the ways to say what it does."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from unstep.core.approval import Client, Score
from unstep.safety.risk.disk import MAX_PATH
from unstep.safety.risk.findings import (
    DOWNLOADED,
    UNKNOWN,
    Access,
    Finding,
    Findings,
    Stoppable,
    Unreadable,
    is_exact,
    is_unknown,
    shown,
)
from unstep.safety.risk.programs.arguments import ProgramArguments
from unstep.safety.risk.programs.rules import ProgramRule, program_name, rule_for, vocabulary
from unstep.safety.risk.shell.state import ShellState

if TYPE_CHECKING:
    from unstep.safety.risk.shell.interpreter import Interpreter

_NO_RULE = ProgramRule({})
_AWAY = ("/", "../")
_LONGEST_KIND = 160


class Call:
    """One run of a program within a command."""

    def __init__(
        self,
        interpreter: "Interpreter",
        state: ShellState,
        words: tuple[str, ...],
        stdin: str | None,
        literal: bool = False,
    ) -> None:
        self.interpreter = interpreter
        self.path_rules = interpreter.path_rules
        self.disk = interpreter.path_rules.disk
        self.state: ShellState = state
        self.words = words
        self.stdin = stdin  # None if nothing is fed to it
        self.literal = literal  # no variable went into its words, so they can be saved as a rule
        self.name = program_name(words[0])

    @cached_property
    def rule(self) -> ProgramRule:
        return rule_for(self.name) or _NO_RULE

    @property
    def is_known(self) -> bool:
        return self.rule is not _NO_RULE

    @cached_property
    def arguments(self) -> ProgramArguments:
        return self.rule.parse(self.words[1:])

    @cached_property
    def wrapped(self) -> tuple[ProgramArguments, list[str]]:
        """For `uv run --with x pytest -q`: the arguments of uv, and the command that it runs."""
        for pattern in sorted(self.rule.patterns("wraps"), key=lambda each: -len(each.words)):
            count = len(pattern.words)
            arguments = self.rule.parse(self.words[1:], stop_after=count)
            if pattern.fits(arguments):
                inner = arguments.operands[count:]
                if self.rule.table.get("dashes"):
                    inner = self.arguments.passed or inner
                del arguments.operands[count:]
                return arguments, inner
        return self.arguments, []

    @property
    def operands(self) -> tuple[str, ...]:
        return tuple(self.arguments.operands[:1]) if self.rule.valued else ()

    @property
    def exactly(self) -> str:
        """The rule that allows this command and no other, if it can be written down."""
        if self.stdin is not None and self.is_known:  # its input may be a script, of which a rule says nothing
            return ""
        text = shlex.join(self.words)
        return text if self.literal and is_exact(text) and len(text) <= _LONGEST_KIND and "\n" not in text else ""

    def parse(self, valued: str = "", *, stop: bool = False) -> ProgramArguments:
        """With `stop`, options end at the first operand."""
        return self.rule.parse(self.words[1:], valued.split(), 0 if stop else None)

    def note(self, score: Score, reason: str = "", kind: str = "", *, network: bool = False) -> None:
        self.add(Finding(score, reason, kind, network))

    def irreversible(
        self,
        why: str,
        *,
        kind: str | None = None,
        bare: bool = False,
        machine_only: bool = False,
        stoppable: Stoppable = "",
    ) -> None:
        """`why` follows the program's name, unless it is `bare`."""
        reason = why if bare else f"{self.name} {why}"
        kind = self.exactly if kind is None else kind
        self.add(
            Finding(Score.IRREVERSIBLE, reason, kind, network=True, machine_only=machine_only, stoppable=stoppable)
        )

    def opaque(self, reason: str = "", *, network: bool = False) -> None:
        self.note(Score.OPAQUE, reason or f"{self.name} runs code that is not checked", self.exactly, network=network)

    def connects(self, *, local: bool = False) -> None:
        """The program itself only reads or downloads. The rule's `service` says that it may do so on this machine."""
        local = local or bool(self.rule.table.get("service"))
        self.interpreter.found.clients.append(Client(program=self.name.rpartition(":")[2], local=local))
        self.interpreter.found.clients += (Client(program=each, local=False) for each in self.rule.words("fetchers"))

    def downloads(self, reason: str = "", kind: str = "") -> None:
        self.note(Score.UNDOABLE, reason, kind, network=True)
        self.connects()

    def unresolved(self, reason: str) -> None:
        """Stored scripts are full of values that only running them reveals; there, the sandbox is the guard."""
        self.note(Score.OPAQUE if self.state.in_file else Score.IRREVERSIBLE, reason)

    def read(self, written: str, *, deep: bool = False) -> None:
        path = self.state.path(written)
        if not is_unknown(path[:1]) and "\n" not in path and len(path) < MAX_PATH:
            for each in self.path_rules.locate(path):
                self.interpreter.found.accesses.append(Access("read", each))
                if finding := self.path_rules.reading(each, deep=deep):
                    self.add(finding)

    def write(
        self, written: str, *, tree: bool = False, follow: bool = True, verb: str = "writes", capturable: bool = True
    ) -> None:
        """Not `capturable` if the change goes beyond what a snapshot of that path holds."""
        path = self.state.path(written)
        if len(path) > MAX_PATH:
            raise Unreadable("a path in it is too long to check")
        if is_unknown(path[:1]) and tree:
            self.note(Score.IRREVERSIBLE, f"{verb} a path that is not known until it runs")
        elif is_unknown(path[:1]):
            self.unresolved(f"{verb} a path that is not known until it runs")
        elif written:
            paths = self.path_rules.locate(path, follow=follow)
            self.interpreter.found.accesses += (Access("remove" if tree else "write", each) for each in paths)
            for finding in self.path_rules.changing(paths, tree=tree, verb=verb):
                self.add(finding if capturable else finding._replace(outside=()))

    def remove(self, written: str, *, verb: str = "deletes") -> None:
        self.write(written, tree=True, follow=False, verb=verb)

    def writes_by_convention(self) -> None:
        """Words such as `--output`, `new` and `--write` mean the same in nearly every program."""
        for option, following in pairwise((*self.words[1:], "")):
            name, equals, value = re.sub(r"^-o(?=[/.])", "-o=", option).partition("=")
            path = value if equals else following
            if name in vocabulary("outputs") and path.startswith(_AWAY):
                self.write(path, capturable=False)
        telling = (*self.words[1:2], *(name for name, _ in self.arguments.options))
        if self.name.startswith("create-") or not vocabulary("writing").isdisjoint(telling):
            for before, path in pairwise(self.words):
                if path.startswith(_AWAY) and (not before.startswith("-") or before in vocabulary("writing")):
                    self.write(path, capturable=False)

    def changes_folder(self, written: str = ".") -> None:
        """It changes files of its own choosing there, so capturing the folder promises nothing."""
        path = self.folder(written)
        if is_unknown(path[:1]):
            self.unresolved(f"{self.name} works in a folder that is not known until it runs")
        elif not self.path_rules.is_free(path):
            for finding in self.path_rules.changing([path], verb=f"{self.name} changes files in"):
                self.add(finding._replace(outside=()))

    def folder(self, written: str) -> str:
        path = self.state.path(written)
        return path if is_unknown(path[:1]) else self.disk.resolve(path)

    def text_of(self, written: str) -> str | None:
        path = self.state.path(written)
        if written in ("-", "/dev/stdin"):
            return self.stdin
        return UNKNOWN if is_unknown(path) else self.disk.text(path)

    def input_from(self, written: str) -> str:
        """A file's text as data, which is no reason to ask however long it is."""
        try:
            text = self.text_of(written)
        except Unreadable:
            return UNKNOWN
        return UNKNOWN if text is None else text

    def which(self, program: str) -> str:
        """Where a program lives, with its own symlink kept: that is what ties a Python to its environment."""
        if "/" in program:
            return self.disk.resolve(self.state.path(program), follow=False)
        virtual = self.state.variables.get("VIRTUAL_ENV", "")
        for folder in self.state.variables.get("PATH", "").split(os.pathsep):
            path = self.state.path(f"{folder}/{program}")
            if folder == f"{virtual}/bin" or self.disk.exists(path):
                return self.disk.resolve(path, follow=False)
        return ""

    def within(self, folder: str) -> "Call":
        """The same call, made from another folder."""
        state = self.state.fork()
        state.cwd = self.folder(folder)
        return Call(self.interpreter, state, self.words, self.stdin, self.literal)

    def run(self, words: Sequence[str]) -> str:
        if not words:
            return ""
        return self.interpreter.command(Call(self.interpreter, self.state, tuple(words), self.stdin, self.literal))

    def shell(self, source: str, *, state: ShellState | None = None) -> str:
        """Follows shell code, in a new shell unless it is given one."""
        if DOWNLOADED in source and not source.replace(DOWNLOADED, "").strip():
            self.irreversible("runs code straight from the network", kind="")
            return UNKNOWN
        return self.interpreter.script(source, state or self.state.fork(), self.stdin)

    def task(self, name: str, folder: str = ".") -> ShellState:
        """The shell in which a stored script, or a task of a task runner, starts."""
        state = self.state.fork()
        state.cwd, state.in_file, state.tasks = self.folder(folder), True, (*state.tasks, name)
        state.positional, state.functions, state.aliases = (name,), {}, {}
        return state

    def elsewhere(self, follow: Callable[[], object]) -> list[Finding]:
        """What a command would do on another machine or in a container, kept out of this step's findings."""
        ours, self.interpreter.found = self.interpreter.found, Findings()
        written, links = dict(self.disk.written), dict(self.disk.links)
        try:
            follow()
            return self.interpreter.found.findings
        finally:
            ours.commands += self.interpreter.found.commands
            self.interpreter.found, self.disk.written, self.disk.links = ours, written, links

    def add(self, finding: Finding) -> None:
        reason, kind = shown(finding.reason), finding.kind if is_exact(finding.kind) else ""
        self.interpreter.found.findings.append(
            finding._replace(reason=reason, kind=kind, commands=self.interpreter.callers)
        )
