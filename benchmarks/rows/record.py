"""What the record of a command's writes costs."""

import asyncio
import os
import re
import shutil
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.lab import Home, in_turn, require, timed
from benchmarks.report import duration, ratio, row, table
from benchmarks.trees import Trees
from unstep.config.settings import SandboxSettings
from unstep.core.launch import Launch
from unstep.safety.sandbox.base import Sandbox
from unstep.safety.sandbox.choice import open_sandbox
from unstep.safety.sandbox.policy import Policy
from unstep.system.write_record import WriteRecord
from unstep.tools.shell.process import run_process

REPOSITORY = Path(__file__).parents[2]
PACKAGES = "express@4.19.2 eslint@8.57.0 jest@29.7.0 typescript@5.4.5"
TESTS = f"{sys.executable} -m pytest -q -p no:xdist -o addopts= tests/config tests/sessions tests/tools/test_edit.py"
WORK = {"A test run": (TESTS, "__pycache__"), "`npm install`": ("npm install --offline --no-audit", "node_modules")}


async def _run(sandbox: Sandbox, home: Home, root: Path, command: str, record: WriteRecord | None) -> None:
    launch = sandbox.confine(Policy(root, record=record))(Launch(("sh", "-c", command), root, home.env))
    if record:
        record.start()
    elif launch.channel:
        launch.channel.close()
        launch = replace(launch, monitor=None, channel=None)
    finished = await run_process(launch, timeout=600)
    require(finished.exit_status == 0, finished.output)
    require(record is None or record.read(), "the record was lost")


def record(trees: Trees) -> None:
    """A test run and an `npm install` in the sandbox, with the listener and without. It downloads packages once."""
    home = Home(trees.scratch)
    root = home.path / "project"
    shutil.copytree(REPOSITORY / "tests", root / "tests", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(REPOSITORY / "pyproject.toml", root)
    (root / "package.json").write_text("{}")
    network = {name: value for name, value in os.environ.items() if re.search("CERT|_proxy$", name, re.IGNORECASE)}
    home.run(root, "npm", "install", "--silent", "--no-audit", *PACKAGES.split(), **network)

    def once(sandbox: Sandbox, command: str, made: str, noted: WriteRecord | None) -> float:
        for folder in list(root.rglob(made)):
            shutil.rmtree(folder, ignore_errors=True)
        return timed(lambda: loop.run_until_complete(_run(sandbox, home, root, command, noted)))

    table("The write record", "Command", "Sandbox", "Without", "With", "Ratio")
    with ExitStack() as stack:
        loop = stack.enter_context(closing(asyncio.new_event_loop()))
        for backend in ("bubblewrap", "landlock"):
            sandbox = stack.enter_context(closing(open_sandbox(SandboxSettings(backend=backend))))
            for name, work in WORK.items():
                records = {"without": None, "with": WriteRecord(str(home.path / "record"))}
                taken = in_turn(11, {way: partial(once, sandbox, *work, noted) for way, noted in records.items()}, 60)
                row(name, sandbox.name, *map(duration, taken.values()), ratio(taken["with"], taken["without"]))
