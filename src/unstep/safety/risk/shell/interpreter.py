"""Follows a script through its lists, pipes, branches and loops. Every command that might run is scored."""

import re
import shlex
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

from tree_sitter import Node

from unstep.core.approval import Score
from unstep.core.effects import Exports
from unstep.safety.risk.findings import (
    DOWNLOADED,
    SPLIT,
    UNKNOWN,
    CommandWords,
    Finding,
    Findings,
    Unreadable,
    is_exact,
)
from unstep.safety.risk.path_rules import PathRules
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.dispatch import dispatch
from unstep.safety.risk.programs.kinds import kind_of
from unstep.safety.risk.shell.builtins import BUILTINS, truth_of
from unstep.safety.risk.shell.expansion import Expander
from unstep.safety.risk.shell.exports import replaced_programs
from unstep.safety.risk.shell.state import ShellState
from unstep.safety.risk.shell.syntax import error_from_bash, parse, read_script, token_at
from unstep.safety.risk.shell.tokens import Parameter, PlainText, Redirect, Skeleton, Substitution, Token, Word, plain
from unstep.safety.risk.shell.words import NO_PARSE

MAX_CHARACTERS = 1 << 20
MAX_COMMANDS = 5000
MAX_DEPTH = 24

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[[^\]]*\]|\+)?=")
_DECLARATIONS = ("export", "local", "declare", "typeset", "readonly")
_BLOCKS = ("program", "compound_statement", "do_group")
# With one of these set, a program that only reads may run any other.
_INJECTING = re.compile(r"PATH|LD_\w+|DYLD_\w+|BASH_ENV|ENV|GIT_(?!AUTHOR|COMMITTER)\w+|\w*PAGER|LESS\w+|\w+_CONFIG\w*")


class Interpreter:
    """Methods that follow a command return what it prints, as far as that can be known."""

    def __init__(self, path_rules: PathRules, found: Findings) -> None:
        self.path_rules = path_rules
        self.found = found
        self.callers: tuple[CommandWords, ...] = ()
        self.jobs: list[str] = []  # the command lines of what it has started in the background
        self.searches: list[Callable[[], set[int] | None]] = []  # give the ids that pgrep and the like would print
        self._active: list[object] = []
        self._commands = 0
        self._loops = 0
        self._deferred: list[tuple[str, ShellState]] = []
        self._truth: bool | None = None  # the result of the last command, if it was a test of known text

    def examine(self, command: str, cwd: Path, exports: Exports, stdin: str | None = None) -> None:
        variables = {"HOME": self.path_rules.home, "SHELL": "/bin/bash", **self.path_rules.scope.env}
        start = ShellState(self.path_rules.disk.resolve(cwd.as_posix()), variables)
        for name, value in exports.items():
            start.variables.pop(name, None)
            if value is not None and name == "PATH":
                start.variables[name] = value
            elif value is not None:
                self.assign(f"{name}={value}", start)
        try:
            self.script(command, start.fork(), stdin)
            for source, state in tuple(self._deferred):
                Call(self, state, ("trap",), None).shell(source)
            self.found.findings += replaced_programs(exports, start, self.path_rules, self.found)
        except Unreadable as error:
            self.found.findings.append(Finding(Score.IRREVERSIBLE, str(error)))
            if error.args == (NO_PARSE,):
                self.found.syntax_error = error_from_bash(command, self.path_rules.scope.bash)
        except RecursionError:
            self.found.findings.append(Finding(Score.IRREVERSIBLE, "it is nested too deeply to check"))
        if any(each.score >= Score.IRREVERSIBLE and not each.kind for each in self.found.findings):
            # Deny rules still get a look at whatever could not be followed.
            pieces = re.split(r"[;&|\n()`]+", command[:MAX_CHARACTERS], maxsplit=MAX_COMMANDS)
            self.found.commands += (CommandWords(tuple(piece.split())) for piece in pieces)

    def script(self, source: str, state: ShellState, stdin: str | None = None) -> str:
        if len(source) > MAX_CHARACTERS:
            raise Unreadable("it is too long to check")
        key = (source, state.cwd, state.positional)
        if key in self._active:  # it calls itself, and would do nothing new
            return UNKNOWN
        skeleton = read_script(source)
        return self._nested(key, parse(skeleton), skeleton, state, stdin)

    def defer(self, source: str, state: ShellState) -> None:
        self._deferred.append((source, state))

    def command(self, call: Call) -> str:
        """A program or a builtin; never a function or an alias."""
        self._count()
        callers = self.callers
        self.callers = (*callers, CommandWords(call.words, call.operands, kind_of(call)))
        self.found.commands.append(self.callers[-1])
        try:
            output = BUILTINS.get(call.words[0], dispatch)(call)
        finally:
            self.callers = callers
        return UNKNOWN if output is None else output

    def _nested(self, key: object, node: Node, skeleton: Skeleton, state: ShellState, stdin: str | None) -> str:
        if len(self._active) > MAX_DEPTH:
            raise Unreadable("it is nested too deeply to check")
        self._active.append(key)
        try:
            return self._node(node, skeleton, state, stdin)
        finally:
            self._active.pop()
            self._truth = None

    def _node(self, node: Node, skeleton: Skeleton, state: ShellState, stdin: str | None) -> str:
        self._count()
        if node.type == "command":
            return self._simple(token_at(node, skeleton), state, stdin)
        if node.type == "list":
            return self._list(node, skeleton, state, stdin)
        if node.type == "pipeline":
            for stage in node.named_children:
                stdin = self._node(stage, skeleton, state.fork(), stdin)
            self._truth = None
            return stdin or ""
        if node.type == "function_definition":
            self._define(node, skeleton, state)
            return ""
        trailing = skeleton.trailing.get(node.end_byte, ()) if node.type != "program" else ()
        stdin, sinks = self._redirect(trailing, state, stdin)
        output = self._compound(node, skeleton, state, stdin)
        self._truth = None
        return self._deliver(output, sinks)

    def _compound(self, node: Node, skeleton: Skeleton, state: ShellState, stdin: str | None) -> str:
        match node.type:
            case "subshell":
                return self._sequence(node.children, skeleton, state.fork(), stdin)
            case "if_statement":
                return self._if(node.children, skeleton, state, stdin)
            case "case_statement":
                return self._case(node, skeleton, state, stdin)
            case "for_statement" | "while_statement":
                self._loops += 1
                output = (self._for if node.type == "for_statement" else self._while)(node, skeleton, state, stdin)
                self._loops -= 1
                return output
            case kind if kind in _BLOCKS:
                return self._sequence(node.children, skeleton, state, stdin)
        raise Unreadable(NO_PARSE)

    def _sequence(self, nodes: Sequence[Node], skeleton: Skeleton, state: ShellState, stdin: str | None) -> str:
        output = ""
        for node, following in pairwise([*nodes, None]):
            if node and node.is_named:
                background = following is not None and following.type == "&"
                known = len(self.found.findings)
                output += self._node(node, skeleton, state.fork() if background else state, stdin)
                started = (each for each in self.found.findings[known:] if background and each.score == Score.OPAQUE)
                self.jobs += (" ".join(command.words) for each in started for command in each.commands)
        return output

    def _list(self, node: Node, skeleton: Skeleton, state: ShellState, stdin: str | None) -> str:
        chain = []
        while node.type == "list":  # it nests to the left, as deep as it is long
            chain.append((node.children[1].type, node.children[2]))
            node = node.children[0]
        before = state.fork()
        output = self._node(node, skeleton, state, stdin)
        for operator, right in reversed(chain):
            left = self._truth
            if left is (operator == "||"):
                continue
            skipped = state.fork() if operator == "||" and left is None else None
            output += self._node(right, skeleton, state, stdin)
            if skipped:
                self._join(state, skipped)
            if left is None and self._truth is not (operator == "||"):
                self._truth = None
        before.cwd = state.cwd if self._is_free(before.cwd) or self._is_free(state.cwd) else before.cwd
        self._join(state, before)
        return output

    def _if(self, nodes: Sequence[Node], skeleton: Skeleton, state: ShellState, stdin: str | None) -> str:
        if nodes[0].type == "else":
            return self._sequence(nodes, skeleton, state, stdin)
        then = next(index for index, node in enumerate(nodes) if node.type == "then")
        clauses = [node for node in nodes if node.type in ("elif_clause", "else_clause")]
        output = self._sequence(nodes[:then], skeleton, state, stdin)
        truth = self._truth
        other = state.fork() if truth is None else state
        if truth is not False:
            output += self._sequence([node for node in nodes[then:] if node not in clauses], skeleton, state, stdin)
        if truth is not True and clauses:
            output += self._if([*clauses[0].children, *clauses[1:]], skeleton, other, stdin)
        if other is not state:
            self._join(state, other)
        return output

    def _case(self, node: Node, skeleton: Skeleton, state: ShellState, stdin: str | None) -> str:
        expander = self._expander(state)
        words = token_at(node.child_by_field_name("value"), skeleton).words
        subject = expander.text(words[0])
        decidable = self._is_settled(words, state) and "*" not in subject and not skeleton.falls_through
        before, output, settled = state.fork(), "", False
        for item in node.named_children[1:]:
            patterns = [expander.text(word) for word in token_at(item.named_children[0], skeleton).words]
            certain = decidable and all(map(is_exact, (subject, *patterns)))
            if settled or (certain and not any(fnmatchcase(subject, pattern) for pattern in patterns)):
                continue
            branch = state if certain else before.fork()
            output += self._sequence(item.children[1:], skeleton, branch, stdin)
            settled = certain
            self._join(state, branch)
        return output

    def _for(self, node: Node, skeleton: Skeleton, state: ShellState, stdin: str | None) -> str:
        name, *words = token_at(node.child_by_field_name("variable"), skeleton).words
        expander = self._expander(state)
        output = ""
        for value in dict.fromkeys(field for word in words for field in expander.fields(word)):
            state.variables[plain(name)] = value
            output += self._node(node.named_children[-1], skeleton, state, stdin)
        return output

    def _while(self, node: Node, skeleton: Skeleton, state: ShellState, stdin: str | None) -> str:
        reads = any(plain(word) == "read" for word in skeleton.tokens[_first_token(node)].words)
        if reads and stdin:
            inputs: Sequence[str | None] = list(dict.fromkeys(re.split(r"[\n\0]", stdin.strip("\n\0"))))
        else:
            inputs = [stdin] * max(len(state.positional) - 1, 1)  # a loop that shifts through its arguments
        return "".join(self._sequence(node.children, skeleton, state, each) for each in inputs)

    def _define(self, node: Node, skeleton: Skeleton, state: ShellState) -> None:
        name = plain(token_at(node.child_by_field_name("name"), skeleton).words[0])
        body = node.named_children[-1]
        state.functions[name] = (body, skeleton)
        inside = [token_at(each, skeleton).words for each in _commands_in(body)]
        if b"|" in (body.text or b"") and len(inside) > 1 and all(words == ((PlainText(name),),) for words in inside):
            self.found.findings.append(Finding(Score.CATASTROPHIC, "it is a fork bomb"))

    def _simple(self, token: Token, state: ShellState, stdin: str | None) -> str:
        expander = self._expander(state, stdin)
        count = next(
            (at for at, word in enumerate(token.words) if not _ASSIGNMENT.match(plain(word))), len(token.words)
        )
        words = self._arguments(token.words[count:], expander)
        inner = state.fork() if words and count else state
        for word in token.words[:count]:
            self.assign(self._expander(inner).text(word), inner)
        stdin, sinks = self._redirect(token.redirects, state, stdin)
        literal = all(isinstance(part, PlainText) for word in token.words[count:] for part in word)
        if not words:
            output = (stdin or "") if token.redirects else ""
        elif words[0] == "read":  # `IFS= read` sets variables in this shell
            output = self._invoke(Call(self, state, words, stdin, literal))
        else:
            output = self._invoke(Call(self, inner, words, stdin, literal))
        truth = truth_of(words) if self._is_settled(token.words, state) else None
        self._truth = None if truth is None else truth != token.negated
        return self._deliver(output, sinks)

    def assign(self, assignment: str, state: ShellState) -> None:
        if match := _ASSIGNMENT.match(assignment):
            name, value = match[1], assignment[match.end() :]
            earlier = state.variables.get(name) if match[2] else None
            state.assign(name, value if earlier is None else earlier + SPLIT + value)
            if _INJECTING.fullmatch(name) and value not in ("", "cat", "true", "0", "1"):
                self.found.findings.append(Finding(Score.OPAQUE, f"{name} changes what programs run"))

    def _arguments(self, words: Sequence[Word], expander: Expander) -> tuple[str, ...]:
        if words and plain(words[0]) in _DECLARATIONS:
            whole = (
                expander.text(word) if _ASSIGNMENT.match(plain(word)) else SPLIT.join(expander.fields(word))
                for word in words
            )
            return tuple(whole)
        return tuple(field for word in words for field in expander.fields(word))

    def _invoke(self, call: Call) -> str:
        state, name = call.state, call.words[0]
        if name in state.aliases:
            self.found.commands.append(CommandWords(call.words))
            text = state.aliases.pop(name)
            output = self.script(f"{text} {shlex.join(call.words[1:])}", state, call.stdin)
            state.aliases[name] = text
            return output
        if name not in state.functions:
            return self.command(call)
        if call.words in self._active:
            return UNKNOWN
        positional, state.positional = state.positional, (state.positional[0], *call.words[1:])
        output = self._nested(call.words, *state.functions[name], state, call.stdin)
        state.positional = positional
        return output

    def _redirect(
        self, redirects: Sequence[Redirect], state: ShellState, stdin: str | None
    ) -> tuple[str | None, list[tuple[str, bool]]]:
        """The command's input, and the files that get its output, each with whether it is appended."""
        sinks = []
        for redirect in redirects:
            call = Call(self, state, ("redirection",), stdin)
            operator, target = redirect.operator, self._expander(state).text(redirect.target)
            if operator.startswith("<<"):
                stdin = target
            elif operator[-1] == "&" and re.fullmatch(rf"\d*-?|{UNKNOWN}", target):
                sinks += [("/dev/null", False)] if operator == ">&" and redirect.descriptor in ("", "1") else []
            elif operator == "<" and target.startswith("/dev/tcp/"):  # the usual way to see whether a port is open
                call.note(Score.OPAQUE, "opens a network connection")
                stdin = DOWNLOADED
            elif target.startswith(("/dev/tcp/", "/dev/udp/")):
                call.irreversible("opens a raw network connection", kind="", bare=True)
            elif operator == "<":
                call.read(target)
                stdin = call.input_from(target)
            else:
                call.write(target)
                sinks += [(state.path(target), ">>" in operator)] if redirect.descriptor in ("", "1") else []
        return stdin, sinks

    def _deliver(self, output: str, sinks: list[tuple[str, bool]]) -> str:
        for path, append in sinks:
            self.path_rules.disk.remember(path, output, append=append)
        return "" if sinks else output

    def _expander(self, state: ShellState, stdin: str | None = None) -> Expander:
        def substitute(part: Substitution) -> str:
            feed = UNKNOWN if part.form == ">" else stdin
            output = self._nested(part, parse(part.script), part.script, state.fork(), feed)
            if part.form == "$":
                return output.rstrip("\n")
            path = f"/dev/fd/{63 + len(self.path_rules.disk.written)}"
            self.path_rules.disk.written[path] = output
            return path

        return Expander(state, substitute)

    def _is_settled(self, words: Sequence[Word], state: ShellState) -> bool:
        """Whether the words can have only the value that they have now, so that a test of them picks one branch."""
        for part in (part for word in words for part in word if not isinstance(part, PlainText)):
            if not isinstance(part, Parameter):
                return False
            counter = state.variables.get(part.name, "").isdecimal()  # arithmetic is not followed
            if not part.name.isdecimal() and (self._loops or counter or part.name in state.unsure):
                return False
        return True

    def _count(self) -> None:
        self._commands += 1
        if self._commands > MAX_COMMANDS or len(self.callers) > MAX_DEPTH:
            raise Unreadable("it runs too many commands to check")

    def _join(self, state: ShellState, other: ShellState) -> None:
        state.join(other, self._is_free)

    def _is_free(self, path: str) -> bool:
        return self.path_rules.is_free(path)


def _first_token(node: Node) -> int:
    match = re.search(rb"w(\d+)", node.text or b"")
    return int(match[1]) if match else 0


def _commands_in(node: Node) -> list[Node]:
    return [node] if node.type == "command" else [each for child in node.named_children for each in _commands_in(child)]
