"""What a shell remembers from one command to the next."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Self

from tree_sitter import Node

from unstep.safety.risk.disk import is_absolute
from unstep.safety.risk.findings import UNKNOWN, is_unknown
from unstep.safety.risk.shell.tokens import Skeleton


class ShellState:
    """A shell's folder, variables and functions."""

    def __init__(self, cwd: str, variables: Mapping[str, str]) -> None:
        self.cwd = cwd
        self.variables = dict(variables)
        self.positional: tuple[str, ...] = ("bash",)
        self.functions: dict[str, tuple[Node, Skeleton]] = {}
        self.aliases: dict[str, str] = {}
        self.folders: tuple[str, ...] = ()  # pushd's stack
        self.unsure: frozenset[str] = frozenset()  # variables that have had more than one value
        self.in_file = False  # in a stored script, rather than in what the model wrote just now
        self.tasks: tuple[str, ...] = ()  # the names of the scripts and targets that led here

    def fork(self) -> Self:
        twin = copy(self)
        twin.variables, twin.functions, twin.aliases = dict(self.variables), dict(self.functions), dict(self.aliases)
        return twin

    def path(self, written: str) -> str:
        """Absolute, unless its start is unknown."""
        return written if is_absolute(written) or is_unknown(written[:1]) else f"{self.cwd}/{written}"

    def assign(self, name: str, value: str) -> None:
        if name in self.variables:
            self.unsure |= {name}
        self.variables[name] = value

    def join(self, other: "ShellState", is_free: Callable[[str], bool]) -> None:
        """Either this state holds or the other does: keep, of each value, the one that could do more harm."""

        def tame(value: str) -> bool:
            if is_unknown(value[:1]):
                return False
            return is_free(value) if is_absolute(value) else ".." not in value

        def worse(mine: str, theirs: str) -> str:
            if mine == theirs or (tame(theirs) and (mine or not theirs)):
                return mine
            return theirs if tame(mine) else UNKNOWN

        differing = {name for name, _ in self.variables.items() ^ other.variables.items()}
        self.unsure |= other.unsure | differing
        self.cwd = worse(self.cwd, other.cwd)
        for name in (differing & other.variables.keys()) - {"PATH"}:
            theirs = other.variables[name]
            self.variables[name] = worse(self.variables.get(name, theirs), theirs)
        self.functions = other.functions | self.functions
        self.aliases = other.aliases | self.aliases
