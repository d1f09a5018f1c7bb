"""`agent -p`: one turn with no terminal."""

import os
import select
import stat
import sys

from unstep.agent.session import open_session
from unstep.cli.printing import remark, say, say_json
from unstep.cli.progress import EventPrinter, run_interruptibly
from unstep.core.errors import HELD_BACK, UnstepError, UsageError
from unstep.core.events import Event, StepFinished
from unstep.core.options import PICK, Options
from unstep.core.reports import describe_staged, describe_withheld
from unstep.core.text import counted, listed, size
from unstep.system.decoding import NOT_TEXT, decode, is_binary

MOST_PIPED = 4 << 20
INPUT_TIMEOUT = 1.0
QUIET_SECONDS = 5.0


def _piped() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if sys.platform != "win32" and not select.select([sys.stdin], [], [], INPUT_TIMEOUT)[0]:
        if stat.S_ISSOCK(os.fstat(sys.stdin.fileno()).st_mode):  # some launchers leave one open, and never write
            return ""
        remark("Waiting for piped input. If there is none, run this with `< /dev/null`.")
    data = sys.stdin.buffer.read(MOST_PIPED + 1)
    if len(data) > MOST_PIPED:
        raise UnstepError(f"The piped input is over {size(MOST_PIPED)}.", hint="Save it to a file, and name that.")
    if is_binary(data):
        raise UnstepError(f"The piped input is {NOT_TEXT}.", hint="Save it to a file, and name that.")
    return decode(data).text


def _print_event(event: Event) -> None:
    say_json(event.model_dump())


def _way_past(refused: list[StepFinished]) -> str:
    if any(step.catastrophic for step in refused):
        return "What it tried could do damage that nothing repairs."
    return "--approve-all says yes to what would ask." * any(step.refused_by == "no_approver" for step in refused)


async def _turn(options: Options, piped: str, as_json: bool) -> int:
    show, refused = _print_event if as_json else EventPrinter(), list[StepFinished]()

    def listen(event: Event) -> None:
        if event.type == "step_finished" and event.refused_by:
            refused.append(event)
        show(event)

    async with open_session(options, listen) as session:
        session.model.require()
        if withheld := session.project.withheld:
            remark(describe_withheld(len(withheld), "`agent trust`"))
        # There is only this turn, so it is worth waiting for its tools. A server has a limit of its own to start in.
        if slow := await session.servers.ready(QUIET_SECONDS):
            remark(f"Waiting for {counted(len(slow), 'MCP server')} to start: {listed(slow)}.")
            await session.servers.ready(None)
        finished = await session.prompt(options.prompt, piped=piped)
        if finished.answer.strip() and not as_json:
            say(finished.answer.strip())
            sys.stdout.flush()
        if staged := await session.staged():
            remark(describe_staged(staged, "`agent review`"))
    if finished.error:
        raise UnstepError(finished.error)
    if finished.denied_steps:
        why = "Plan mode only reads." if session.mode == "plan" else _way_past(refused)
        remark(f"Held back {counted(finished.denied_steps, 'step')}. {'' if options.approve_all else why}".strip())
        return HELD_BACK
    return 0


def run_turn(options: Options, *, as_json: bool) -> int:
    if options.session == PICK:
        raise UsageError("With -p, --resume needs a session's id.", hint="`agent sessions` lists them.")
    piped = _piped()
    if not options.prompt.strip() and not piped.strip():
        raise UsageError("-p needs a prompt.", hint='Run `agent -p "…"`, or pipe one in.')
    return run_interruptibly(_turn(options, piped, as_json))
