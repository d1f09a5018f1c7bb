import re

import pytest

from tests.support.model import bash
from unstep.core.errors import SnapshotError, UnstepError
from unstep.history.project import Project
from unstep.history.retention import Retention

MEGABYTE = "head -c 1000000 /dev/urandom > big"


def backdate(log, days):
    def earlier(match):
        return f'"time":{float(match[1]) - days * 86400}'

    log.path.write_text(re.sub(r'"time":([\d.]+)', earlier, log.path.read_text()))


async def finished(project, *commands):
    session = await project.start()
    for command in commands:
        await session.run_command(command)
    await project.quit(session)
    return session


async def test_an_expired_session_goes_and_a_running_one_of_the_same_age_stays(project):
    old = await finished(project, MEGABYTE, "rm big")
    kept = await finished(project, "rm -r src")
    backdate(old.log, 31)
    backdate(kept.log, 31)
    running = await project.start(session=kept.id)

    assert Retention(Project(project.root)).prune().sessions == 1

    assert [session.id for session in running.project.sessions()] == [kept.id]
    await running.history.undo()
    assert project.exists("src/app.py")


async def test_over_the_size_limit_the_oldest_steps_go_by_themselves(project):
    project.settings("[snapshots]\nmax_store_gb = 0.004\nrepository_refs = false")
    first = await finished(project, *[MEGABYTE] * 8)

    session = await project.start(session=first.id)

    assert session.project.store.size() < 0.004 * 2**30
    await session.history.undo()
    with pytest.raises(SnapshotError, match="no longer in the store"):
        await session.history.undo(2)


async def test_erasing_takes_sessions_snapshots_and_refs_but_not_from_under_a_running_session(project):
    session = await project.start(bash("rm -r src"))
    await session.prompt("go")
    with pytest.raises(UnstepError, match="running"):
        Retention(Project(project.root)).erase_all()
    await project.quit(session)

    project.agent("gc", "--all")

    assert project.json("sessions") == [] and project.sh("git for-each-ref refs/agent") == ""
    assert not session.project.store_folder.exists()
    project.agent("run", "--", "rm", "other.txt")
    project.agent("undo")
    assert project.exists("other.txt")


async def test_a_fresh_session_that_cannot_be_read_is_not_taken_for_an_old_one(project):
    session = await finished(project, "touch a")
    session.log.path.write_text("damaged\n")
    Retention(Project(project.root)).prune()
    assert session.log.path.exists()
