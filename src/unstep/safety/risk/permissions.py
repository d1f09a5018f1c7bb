"""The user's allow, ask and deny rules. An allow rule matches narrowly; the other two match broadly."""

import re
import shlex
from functools import lru_cache
from typing import NamedTuple

from unstep.safety.risk.disk import is_absolute, within
from unstep.safety.risk.findings import Access, CommandWords, Finding, Findings
from unstep.safety.risk.path_rules import PathRules

_FORM = re.compile(r"(\w+)\((.*)\)", re.S)
_ACTIONS = {
    "bash": "run",
    "unsandboxed": "unsandboxed",
    "read": "read",
    "write": "write",
    "edit": "write",
    "fetch": "fetch",
    "mcp": "mcp",
}
_SHORT_OPTIONS = re.compile(r"-[A-Za-z]+")


class PermissionRule(NamedTuple):
    """One allow, ask or deny rule, parsed."""

    text: str
    action: str  # empty if the rule is malformed
    subject: str
    words: tuple[str, ...] = ()

    def allows(self, finding: Finding, path_rules: PathRules) -> bool:
        if self.text == finding.kind:
            return True
        if self.action == "run":
            return not finding.unconfined and any(self._spells(command.words) for command in finding.commands)
        if self.action == "unsandboxed":
            return bool(finding.unconfined) and self._lets_out(finding)
        kind = parse_rule(finding.kind)
        return self.action == kind.action and self._names(Access(kind.action, kind.subject), path_rules)

    def catches(self, found: Findings, path_rules: PathRules) -> bool:
        kinds = [parse_rule(finding.kind) for finding in found.findings if finding.kind]
        if self.action == "run":
            commands = (*found.commands, *(CommandWords(kind.words) for kind in kinds if kind.action == "run"))
            return any(self._occurs_in(command) for command in commands)
        if self.action == "unsandboxed":
            asked = any(access.action == "unsandboxed" for access in found.accesses)
            return asked and any(self._occurs_in(command) for command in found.commands)
        return any(self._names(access, path_rules) for access in found.accesses)

    def _lets_out(self, finding: Finding) -> bool:
        """The rule is the whole command, or has a wildcard and spells this part of it."""
        if self.subject == finding.unconfined:
            return True
        if "*" in self.subject and any(self._spells(command.words) for command in finding.commands):
            return True
        plain = not re.search(r"[;&|<>`$()\n]", finding.unconfined)  # a wildcard must not swallow a second command
        return plain and self._spells(parse_rule(f"unsandboxed({finding.unconfined})").words)

    def _spells(self, words: tuple[str, ...]) -> bool:
        """Word for word, where a last `*` stands for any further words."""
        pattern = self.words
        if pattern[-1] == "*":
            pattern, words = pattern[:-1], words[: len(pattern) - 1]
        return len(pattern) == len(words) and all(map(_like, words, pattern))

    def _occurs_in(self, command: CommandWords) -> bool:
        """The same program, with the rule's options anywhere and its other words in order."""
        if not command.words:
            return False
        program, *arguments = command.words
        if not _like(program.rpartition("/")[2], self.words[0].rpartition("/")[2]):
            return False
        if not all(_has_option(arguments, word) for word in self.words[1:] if word.startswith("-")):
            return False
        wanted = [word for word in self.words[1:] if not word.startswith("-") and word != "*"]
        if wanted and re.fullmatch(r"[\w:-]+", wanted[0]) and not self.words[1].startswith("-"):
            leading = command.operands[:1] or _possible_subcommands(arguments)
            if wanted[0] not in leading:  # `git push` is not in `git stash push`
                return False
        rest = iter(arguments)
        return all(any(_like(word, pattern) for word in rest) for pattern in wanted)

    def _names(self, access: Access, path_rules: PathRules) -> bool:
        if self.action != ("write" if access.action == "remove" else access.action):
            return False
        if self.action == "fetch":
            subject = self.subject.lower()
            return _like(access.target, subject) or _like(access.target.rpartition(":")[0], subject)
        if self.action == "mcp":
            return _like(access.target, self.subject if "/" in self.subject else f"{self.subject}/*")
        pattern = self._absolute(path_rules)
        if access.action == "remove" and within(pattern.partition("*")[0], access.target):
            return "*" not in pattern or pattern.endswith("/**")
        return _path_pattern(pattern).fullmatch(access.target) is not None

    def _absolute(self, path_rules: PathRules) -> str:
        path = self.subject.rstrip("/") or "/"
        if path == "~" or path.startswith("~/"):
            path = path_rules.home + path[1:]
        elif not is_absolute(path):
            path = f"{path_rules.root}/{'' if '/' in path else '**/'}{path}"
        return path_rules.disk.resolve(path)


@lru_cache(maxsize=1024)
def parse_rule(text: str) -> PermissionRule:
    text = text.strip()
    form = _FORM.fullmatch(text)
    action, subject = (_ACTIONS.get(form[1].lower(), ""), form[2].strip()) if form else ("run", text)
    if action not in ("run", "unsandboxed"):
        return PermissionRule(text, action if subject else "", subject)
    try:
        words = tuple(shlex.split(re.sub(r":\*$", " *", subject)))
    except ValueError:
        words = ()
    return PermissionRule(text, action if words else "", subject, words)


def rule_problem(text: str) -> str:
    """Why a rule can match nothing, or "" if it is well formed."""
    if parse_rule(text).action:
        return ""
    return f"{text!r} is not a rule. Write a command, or one of {', '.join(f'{name}(…)' for name in _ACTIONS)}."


def _like(text: str, pattern: str) -> bool:
    if "*" not in pattern:
        return text == pattern
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text, re.S) is not None


def _has_option(arguments: list[str], option: str) -> bool:
    if any(_like(word, option) or word.startswith(f"{option}=") for word in arguments):
        return True
    letters = "".join(word for word in arguments if _SHORT_OPTIONS.fullmatch(word))
    return _SHORT_OPTIONS.fullmatch(option) is not None and set(option) <= set(letters)


def _possible_subcommands(arguments: list[str]) -> list[str]:
    """The words up to the first that cannot be an option's value."""
    for index, word in enumerate(arguments):
        if not word.startswith("-") and (index == 0 or not arguments[index - 1].startswith("-")):
            return arguments[: index + 1]
    return arguments


def _path_pattern(pattern: str) -> re.Pattern[str]:
    wildcards = {"/**": "(/.*)?", "*": "[^/]*"}
    pieces = re.split(r"(/\*\*|\*)", pattern.rstrip("/"))
    return re.compile("".join(wildcards.get(piece) or re.escape(piece) for piece in pieces) + "(/.*)?", re.S)
