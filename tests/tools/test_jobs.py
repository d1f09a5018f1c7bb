import asyncio
import gc
import sys

import psutil
import pytest

from tests.support.waiting import until
from tests.tools.terminal import Terminal, alive
from unstep.core.errors import ToolError
from unstep.tools.shell import jobs

WAIT_FOR_GO = "until [ -e go ]; do sleep 0.01; done"


@pytest.fixture
async def terminal(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "QUIET_SECONDS", 0.05)
    monkeypatch.setattr(jobs, "STOP_SECONDS", 0.2)
    terminal = Terminal(tmp_path)
    yield terminal
    await terminal.workspace.jobs.close()


async def test_a_job_gives_its_early_output_and_then_only_what_is_new(terminal):
    started = await terminal.bash(f"echo ready; {WAIT_FOR_GO}; echo later; sleep 600", background=True)
    assert started.text == "ready\n[Job 1: running.]" and not started.failed
    assert (await terminal.job(id=1)).text.startswith("(no new output)")
    await terminal.bash("touch go")
    assert (await terminal.job(id=1, wait=20)).text == "later\n[Job 1: running.]"
    assert "later" not in "".join(terminal.streamed)


async def test_a_job_that_fails_at_once_is_a_failed_step(terminal):
    output = await terminal.bash("exit 4", background=True)
    assert output.failed and output.exit_status == 4
    assert [(job.id, job.command, job.running, job.exit_status) for job in terminal.workspace.jobs.list()] == [
        (1, "exit 4", False, 4)
    ]


async def test_an_unread_flood_neither_blocks_the_job_nor_piles_up(terminal):
    await terminal.bash(f"echo ready; {WAIT_FOR_GO}; seq 500000", background=True)
    await terminal.bash("touch go")
    await until(lambda: not terminal.workspace.jobs.running())
    text = (await terminal.job(id=1)).text
    assert len(text) < 25_000 and "500000\n[Job 1: ended with exit status 0.]" in text


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")
async def test_a_job_that_daemonizes_lives_until_it_is_stopped(terminal):
    await terminal.bash("setsid sleep 600 & echo $! | tee pids", background=True)
    await until(lambda: psutil.Process(terminal.pids()[0]).parent().name() != "bash")  # it has been orphaned
    await terminal.bash("true")
    assert alive(terminal.pids()[0]) and "1 (running): setsid" in (await terminal.job()).text
    stopped = await terminal.job(id=1, stop=True)
    assert not stopped.failed and "stopped" in stopped.text and not alive(terminal.pids()[0])


async def test_jobs_end_with_the_session_even_if_they_ignore_sigterm(terminal):
    for _ in range(2):
        await terminal.bash("trap '' TERM; echo $$ | tee -a pids; sleep 600", background=True)
    await terminal.workspace.jobs.close()
    assert [alive(pid) for pid in terminal.pids()] == [False, False]


async def test_cancelling_a_start_ends_the_job(terminal):
    task = asyncio.create_task(terminal.bash("echo $$ > pids; sleep 600", background=True))
    await until(terminal.pids)
    task.cancel()
    await asyncio.wait([task])
    assert not alive(terminal.pids()[0]) and not terminal.workspace.jobs.list()


async def test_mistakes_name_the_next_move(terminal, monkeypatch):
    monkeypatch.setattr(jobs, "MOST_RUNNING", 1)
    await terminal.bash("echo ready; sleep 600", background=True)
    with pytest.raises(ToolError, match="The jobs are: 1"):
        await terminal.job(id=7)
    with pytest.raises(ToolError, match="Stop one first"):
        await terminal.bash("true", background=True)
    assert (await terminal.job(stop=True)).failed and terminal.workspace.jobs.running()


async def test_a_job_is_awaited_until_a_pattern_or_its_end(terminal):
    script = f"echo up; {WAIT_FOR_GO}; seq 50000; printf 'Ready (de'; sleep .1; echo 'v)'; seq 50000; read x; echo last"
    await terminal.bash(script, background=True)
    assert "Nothing matched" not in (await terminal.job(id=1, until="^up$")).text
    assert "Nothing matched up in 0.1 s" in (await terminal.job(id=1, until="up", wait=0.1)).text
    waiting = asyncio.create_task(terminal.job(id=1, until="Ready (dev)"))
    await terminal.bash("touch go")
    assert (await waiting).text.endswith("[Job 1: running.]")
    assert "has not ended" in (await terminal.job(id=1, until="exit", wait=0.1)).text
    assert (await terminal.job(id=1, input="x", until="exit")).text.endswith("last\n[Job 1: ended with exit status 0.]")
    assert "Nothing matched [" in (await terminal.job(id=1, until="[")).text


async def test_a_runaway_pattern_holds_up_nothing_and_can_be_interrupted(terminal):
    await terminal.bash(f"echo {'a' * 100}!; sleep 600", background=True)
    others = psutil.Process().children()
    waiting = asyncio.create_task(terminal.job(id=1, until="(a+)+$"))
    await until(lambda: terminal.workspace.jobs.get(1).output.watch)
    (search,) = {*psutil.Process().children()} - {*others}
    assert (await terminal.bash("echo free")).text == "free"
    waiting.cancel()
    await asyncio.wait([waiting])
    assert waiting.cancelled() and not alive(search.pid)


@pytest.mark.parametrize("then", ["true", "yes"])
async def test_a_runaway_pattern_is_given_up(terminal, monkeypatch, then):
    monkeypatch.setattr(jobs.until, "TIME_LIMIT", 0.1)
    monkeypatch.setattr(jobs, "MOST_UNSEARCHED", 1 << 20)
    await terminal.bash(f"echo up; read; echo {'a' * 100}!; {then}", background=True)
    waiting = asyncio.create_task(terminal.job(id=1, until="(a+)+$"))
    job = terminal.workspace.jobs.get(1)
    await until(lambda: job.output.watch)
    job.send("\n", last=True)
    with pytest.raises(ToolError, match="too slow"):
        await waiting


async def test_a_match_amid_a_flood_is_found_and_leaves_no_complaint(terminal, caplog):
    await terminal.bash("echo up; read; seq 2000000; sleep 600", background=True)
    assert "Nothing matched" not in (await terminal.job(id=1, input="go", until="^500000$")).text
    gc.collect()  # asyncio reports a broken pipe that nobody awaited only then
    assert not caplog.records


async def test_a_job_takes_input_until_that_is_closed(terminal):
    await terminal.bash("echo ready; cat", background=True)
    assert (await terminal.job(id=1, input="héllo", until="llo")).text.startswith("héllo\n")
    assert "ended with exit status 0" in (await terminal.job(id=1, input="\x04", until="exit")).text
    with pytest.raises(ToolError, match="no longer running"):
        await terminal.job(id=1, input="more")


async def test_input_that_a_job_never_reads_blocks_nothing(terminal):
    await terminal.bash("echo ready; sleep 600", background=True)
    assert "running" in (await terminal.job(id=1, input="x" * 2_000_000, wait=0.05)).text
    assert "stopped" in (await terminal.job(id=1, input="\x03")).text
