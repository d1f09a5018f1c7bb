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


def notices(project):
    return " ".join(event.text for event in project.seen("noticed"))


async def test_over_the_size_limit_generated_trees_go_before_any_work(project):
    project.settings("[snapshots]\nmax_store_gb = 0.003")
    before = project.tree()
    steps = [f"sed -i 1d list.txt; mkdir -p build; cd build; {MEGABYTE}; cd .." for _ in range(5)]
    first = await finished(project, "rm other.txt", *steps)
    assert "max_store_gb" in notices(project) and "older versions of build." in notices(project)

    session = await project.start(session=first.id)
    assert session.project.store.size() < 0.003 * 2**30 and session.project.store.check() == []
    assert not (await session.history.undo()).held_back
    assert {path for _ in range(5) for path in (await session.history.undo()).uncovered} == {"build"}
    assert {path: facts for path, facts in project.tree().items() if not path.startswith("build")} == before


async def test_what_a_forced_undo_overwrote_outlasts_newer_steps(project):
    project.settings("[snapshots]\nmax_store_gb = 0.004")
    first = await project.start()
    await first.run_command("echo step > other.txt")
    project.write("other.txt", "mine")
    await first.history.undo(on_conflict="force")
    await project.quit(first)
    await finished(project, *[MEGABYTE] * 6)
    assert "steps, the newest from just now" in notices(project)

    await (await project.start(session=first.id)).history.redo()

    assert project.read("other.txt") == "mine"


async def test_small_steps_are_not_dropped_in_vain_for_a_turn_that_is_over_the_limit(project):
    project.settings("[snapshots]\nmax_store_gb = 0.003")
    first = await finished(project, "rm other.txt")
    session = await project.start(*[bash(MEGABYTE)] * 4, session=first.id)
    await session.prompt("go")
    await project.quit(session)

    await (await project.start(session=first.id)).history.undo(1)

    assert project.exists("other.txt") and "max_store_gb" not in notices(project)


async def test_a_removed_session_takes_its_refs_in_the_repository_along(project):
    backdate((await finished(project, "touch a")).log, 31)
    assert project.sh("git for-each-ref refs/agent")
    project.agent("gc")
    assert project.sh("git for-each-ref refs/agent") == ""
