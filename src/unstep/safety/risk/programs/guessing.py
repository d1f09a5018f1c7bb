"""Guesses from the words of a command that no rule covers."""

import re
from collections.abc import Sequence

from unstep.safety.risk.programs.arguments import ProgramArguments
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.rules import vocabulary

_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SUBCOMMAND = re.compile(r"[A-Za-z][\w:-]*")


def _pieces(word: str) -> list[str]:
    return [piece.lower() for piece in _PIECE.findall(word)]


def plainly_irreversible(name: str) -> bool:
    """Whether the name of a script or a task says so, as `deploy-prod` does and `test_deploy` does not."""
    pieces = _pieces(re.sub(r"\.\w{1,4}$", "", name.rpartition("/")[2]))
    if not vocabulary("rehearsing").isdisjoint(pieces):
        return False
    leading = pieces[:1] + (_pieces(name.rpartition(":")[2])[:1] if name.startswith(":") else [])
    if not vocabulary("making").isdisjoint(leading) and "and" not in pieces:
        return False
    if not vocabulary("shipping").isdisjoint(pieces):
        return True
    return not vocabulary("altering").isdisjoint(pieces) and not vocabulary("shared").isdisjoint(pieces)


def verb_of(operands: Sequence[str]) -> tuple[str, int]:
    """For a client of some service: a level by its verb, and how many operands lead up to the verb."""
    words = operands[:6]
    for index, word in enumerate(words):
        if not _SUBCOMMAND.fullmatch(word):
            continue
        pieces = _pieces(word)
        if not vocabulary("changing").isdisjoint(pieces[:1] + pieces[-1:]) and pieces[0] not in vocabulary("looking"):
            return "ask", index + 1
        if not vocabulary("looking").isdisjoint(pieces[:1] + pieces[-1:]):
            return "download", index + 1
    # These words are often nouns, as in `gcloud run services list`, so they count only where no verb is found.
    for index, word in reversed(list(enumerate(words))):
        last = word.rpartition(":")[2].lower()
        if last in vocabulary("shipping") or last in vocabulary("acting"):
            return "ask", index + 1
        if last in vocabulary("showing"):
            return "download", index + 1
    return "ask", min(len(words), 2)


def guess_unknown(call: Call, words: Sequence[str] = (), *, network: bool = False) -> None:
    """A program, or the script in `words`, that cannot be seen into."""
    program, *rest = words or call.words
    arguments = ProgramArguments(rest)
    subcommands = [word for word in arguments.operands[:3] if _SUBCOMMAND.fullmatch(word)]
    said = [*subcommands, *(name.lstrip("-") for name, value in arguments.options if value not in ("false", "0"))]
    name = program.rpartition("/")[2]
    rehearsal = any(word in vocabulary("rehearsing") or word.lower().startswith("dry") for word in said)
    telling = None if rehearsal else _telling_word(name, subcommands, arguments, call.state.tasks)
    if telling is None:
        call.opaque(f"{name} runs code that is not checked", network=network)
        call.writes_by_convention()
        for path in arguments.operands:
            call.read(path)
    else:
        call.irreversible(f"{telling} sounds like something that undo cannot reverse", bare=True)


def _telling_word(name: str, subcommands: list[str], arguments: ProgramArguments, tasks: Sequence[str]) -> str | None:
    if plainly_irreversible(name):
        return name
    if not vocabulary("rehearsing").isdisjoint(_pieces(name)) or "".join(subcommands[:1]) in vocabulary("making"):
        return None
    for index, word in enumerate(subcommands):
        pair = "-".join(subcommands[max(index - 1, 0) : index + 1])
        on_resource = index > 0 and word in vocabulary("managing")  # as in `x server create`
        if on_resource or plainly_irreversible(pair) or "".join(_pieces(word)[:1]) in vocabulary("destroying"):
            return f"{name} {word}"
    for option, _ in arguments.options:
        if option in vocabulary("shipping_options"):
            return f"{name} {option}"
    return next((task for task in tasks[-1:] if plainly_irreversible(task)), None)
