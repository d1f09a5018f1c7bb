"""The commands that are given a command line of the user's."""

import shlex
import shutil
from argparse import Namespace

from unstep.core.errors import UsageError
from unstep.core.events import Noticed
from unstep.core.text import first_line
from unstep.steps.bisect import BisectResult, find_culprit, find_what_broke
from unstep.steps.checks import failing
from unstep.steps.executor import Executor


def _words(given: Namespace) -> list[str]:
    words: list[str] = given.words[1:] if given.words[:1] == ["--"] else given.words
    return words if any(words) else []


def command_words(given: Namespace, usage: str) -> list[str]:
    if not (words := _words(given)):
        raise UsageError("That needs a command.", hint=f"Usage: {usage} -- CMD…")
    return words


def is_script(words: list[str]) -> bool:
    return len(words) == 1 and shlex.quote(words[0]) != words[0] and not shutil.which(words[0])


def command_line(words: list[str]) -> str:
    return words[0] if is_script(words) else shlex.join(words)


async def bisect(executor: Executor, given: Namespace) -> BisectResult:
    """With no command, the tests or the build that began to fail."""
    if words := _words(given):
        return await find_culprit(executor, command_line(words))
    await executor.history.refresh()
    for step, check in failing(executor.history.log):
        executor.history.emit(
            Noticed(text=f"Bisecting with `{first_line(check.command)}`, which failed at step {step.number}.")
        )
        return await find_what_broke(executor, step, check)
    raise UsageError("That needs a command: no test or build of this session is failing.", hint="Usage: bisect -- CMD…")
