"""The commands that are given a command line of the user's."""

import shlex
import shutil
from argparse import Namespace

from unstep.core.errors import UsageError
from unstep.steps.bisect import BisectResult, find_culprit
from unstep.steps.executor import Executor


def command_words(given: Namespace, usage: str) -> list[str]:
    words: list[str] = given.words[1:] if given.words[:1] == ["--"] else given.words
    if not any(words):
        raise UsageError("That needs a command.", hint=f"Usage: {usage} -- CMD…")
    return words


def is_script(words: list[str]) -> bool:
    return len(words) == 1 and shlex.quote(words[0]) != words[0] and not shutil.which(words[0])


def command_line(words: list[str]) -> str:
    return words[0] if is_script(words) else shlex.join(words)


async def bisect(executor: Executor, given: Namespace) -> BisectResult:
    return await find_culprit(executor, command_line(command_words(given, "bisect")))
