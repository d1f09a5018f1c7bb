"""Builds the trees, measures the rows and prints Markdown tables. Needs Linux, and jj on PATH to compare with it."""

import argparse
import compileall
import os
import platform
import re
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import unstep
from benchmarks.lab import Failed, Home, remove
from benchmarks.rivals import JJ
from benchmarks.rows import commands, footprint, million, record, snapshots, steps, syncing, terminal, undo
from benchmarks.trees import USUAL, Trees

ROWS = {
    "first": snapshots.first,
    "snapshot": snapshots.snapshot,
    "restart": snapshots.restart,
    "step": steps.step,
    "syncing": syncing.syncing,
    "long": steps.long,
    "sandbox": commands.sandbox,
    "record": record.record,
    "undo": undo.undo,
    "restore": undo.restore,
    "launch": terminal.launch,
    "responsive": terminal.responsive,
    "timeline": terminal.timeline,
    "memory": footprint.resident,
    "growth": footprint.growth,
    "million": million.million,
}
TREES = {name.replace(",", "").replace(" ", "-").lower(): name for name in USUAL}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="rows:\n" + "\n".join(f"  {name:12}{measure.__doc__}" for name, measure in ROWS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="default: all but the last")
    parser.add_argument(
        "--trees", nargs="+", choices=TREES, metavar="TREE", help=f"of {', '.join(TREES)}; default: all"
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="build the trees in DIR, and keep them for next time")
    parser.add_argument("--no-rivals", action="store_true", help="leave out shadow git and jj")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]}; choose from {', '.join(ROWS)}")
    return arguments


def _describe_machine(home: Home) -> None:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    disk = home.run(home.path, "df", "--output=fstype", ".").split()[-1]
    print(f"{os.cpu_count()} cores of {processor[1] if processor else platform.machine()}, {disk}")
    print(f"Linux {platform.release()}, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}")
    print(home.run(home.path, "git", "--version").strip())
    print(home.run(home.path, JJ, "--version").strip() if JJ else "jj is not on PATH, so its columns are empty")


def main() -> None:
    arguments, start = _arguments(), time.monotonic()
    compileall.compile_dir(Path(unstep.__file__).parent, quiet=1)  # as an installer would
    with ExitStack() as stack:
        # Not /tmp, which is often held in memory.
        folder = arguments.keep or stack.enter_context(tempfile.TemporaryDirectory(prefix="unstep-", dir="/var/tmp"))
        (homes := (scratch := Path(folder).resolve()) / f"run-{os.getpid()}").mkdir(parents=True)
        stack.callback(remove, homes)
        _describe_machine(Home(homes))
        trees = Trees(
            scratch, homes, tuple(map(TREES.get, arguments.trees or ())) or USUAL, rivals=not arguments.no_rivals
        )
        for name in arguments.rows or list(ROWS)[:-1]:
            ROWS[name](trees)
            print(f"({name} done after {time.monotonic() - start:.0f} s)", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(f"The benchmark failed: {failure}")
