"""Give a model small coding tasks through `agent -p`, and print how it did as Markdown."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import report
from benchmarks.lab import AGENT
from benchmarks.tasks.task import NotStarted, Result, attempt, load_tasks

COUNTS = ("steps", "failed_calls", "input_tokens", "output_tokens", "seconds")


def _name(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty; name the model as for agent")
    return text


def _address(text: str) -> str:
    """An unset variable in a script must not send the tasks to a default address, or to port 80."""
    try:
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.netloc.endswith(":"):
            return text
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole address, such as http://HOST:PORT/v1")


def _arguments(names: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tasks", description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"default: all of {', '.join(names)}")
    parser.add_argument(
        "--model", type=_name, required=True, help="as for agent; the key comes from the provider's usual variable"
    )
    parser.add_argument("--base-url", type=_address, help="as for agent")
    parser.add_argument("--settings", type=Path, metavar="FILE", help="a settings.toml to use; your own is not read")
    parser.add_argument("--agent", default=AGENT, metavar="PROGRAM", help="another build to measure")
    parser.add_argument("--max-steps", type=int, default=8, help="for each task (default: %(default)s)")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each task (default: %(default)s)")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the projects and transcripts")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.tasks if name not in names]:
        parser.error(f"there is no task named {unknown[0]}; --help lists them")
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists already; give --keep a new folder")
    if arguments.settings and not arguments.settings.is_file():
        parser.error(f"{arguments.settings} is not a file")
    if not shutil.which(arguments.agent):
        parser.error(f"{arguments.agent} is not a program")
    return arguments


def _row(name: str, solved: str, results: Sequence[Result], ending: str = "") -> None:
    totals = (sum(getattr(result, count) for result in results) for count in COUNTS)
    report.row(name, solved, *(f"{total:,.0f}" for total in totals), ending)


def main() -> None:
    tasks = load_tasks()
    arguments = _arguments(list(tasks))
    agent = [str(Path(shutil.which(arguments.agent) or "").absolute()), f"--max-steps={arguments.max_steps}"]
    for flag, value in (("--model", arguments.model), ("--base-url", arguments.base_url)):
        agent += [f"{flag}={value}"] if value else []
    settings = arguments.settings.read_text(encoding="utf-8-sig") if arguments.settings else ""
    results: list[Result] = []
    with ExitStack() as stack:
        folder = Path(arguments.keep or stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        report.table("Tasks", "Task", "Solved", *(count.replace("_", " ").capitalize() for count in COUNTS), "Ending")
        for name in dict.fromkeys(arguments.tasks or tasks):
            try:
                result = attempt(tasks[name], folder / name, agent, settings, arguments.timeout)
            except NotStarted as error:
                sys.exit(f"The model never answered {name}, so the run stops here.\n{error}")
            results.append(result)
            _row(name, "yes" if result.solved else "no", [result], result.ending)
    _row("All", f"{sum(result.solved for result in results)} of {len(results)}", results)


if __name__ == "__main__":
    main()
