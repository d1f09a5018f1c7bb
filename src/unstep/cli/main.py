"""The `agent` command. Each part is imported only once it is known to be needed."""

import atexit
import gc
import io
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from unstep.cli.arguments import parse
from unstep.cli.printing import complain
from unstep.core.errors import UnstepError, UsageError
from unstep.core.options import Options

INTERRUPTED = 130
BROKEN_PIPE = 141


def _absolute(folder: str) -> Path:
    path = Path(os.path.expanduser(folder))
    try:
        return path.absolute()
    except FileNotFoundError:  # a step removed the working directory, but the shell still knows its name
        return os.environ.get("PWD", "") / path


def options_from(arguments: Namespace) -> Options:
    given = {name: value for name, value in vars(arguments).items() if name in Options._fields}
    given |= {"folder": _absolute(arguments.folder), "prompt": " ".join(given.get("prompt", ()))}
    return Options(**given)


def _dispatch(words: Sequence[str]) -> int:
    command, arguments = parse(words)
    options = options_from(arguments)
    if options.login:  # an editor adds this flag to the command that it knows, which is `agent acp`
        from unstep.tui.main import run as run_repl

        return run_repl(options)
    if command:
        gc.disable()  # all that is imported stays, so no collection need ever look at it
        from unstep.cli.progress import run_interruptibly

        function = getattr(import_module(f"unstep.cli.{command.module}"), command.grammar.name)
        gc.freeze()
        gc.enable()
        return run_interruptibly(function(arguments, options))
    # With a prompt, piped input is data for it. The REPL would take each line for an entry, and run those with `!`.
    if arguments.print or (options.prompt and not (sys.stdin and sys.stdin.isatty())):
        from unstep.cli.headless import run_turn

        return run_turn(options, as_json=arguments.json)
    if arguments.json:
        raise UsageError("--json needs -p.", hint="Run `agent -p PROMPT --json`.")
    from unstep.tui.main import run as run_repl

    return run_repl(options)


def _drop_output() -> None:
    """Output that cannot be written would make Python complain again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _spare_imports() -> None:
    """Parts of libraries that are slow to load, and that this program has no use for."""
    unwanted: dict[str, Any] = {
        "httpx._main": None,  # its own command line, with rich and click
        "pydantic.plugin._loader": SimpleNamespace(get_plugins=tuple),  # searches every installed package
    }
    sys.modules.update(unwanted)


def main() -> int:
    gc.set_threshold(50_000, 20, 20)  # imports and scans make many objects and few cycles
    _spare_imports()
    if sys.stdout is None:
        sys.stdout = io.TextIOWrapper(io.FileIO(os.devnull, "w"))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            piped = sys.platform == "win32" and not stream.isatty()  # it would get the ANSI code page
            stream.reconfigure(encoding="utf-8" if piped else None, errors="backslashreplace")
    try:
        status = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except UnstepError as error:
        complain(error)
        return error.exit_status
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _drop_output()
        return BROKEN_PIPE
    except OSError as error:
        _drop_output()
        where = f"{error.filename}: " if error.filename else ""
        complain(UnstepError(f"{where}{error.strerror or error}.", hint="`agent doctor` checks the set-up."))
        return 1
    return status


def run() -> None:
    """The program's entry. Taking the interpreter apart would only delay the exit, so it ends before that."""
    status: list[int] = []

    @atexit.register  # first, so it runs after the other handlers
    def leave() -> None:
        with suppress(OSError, ValueError, IndexError):
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(status[0])

    status.append(main())
    sys.exit(status[0])
