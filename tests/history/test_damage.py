"""Damage in the store or the log is found, healed where it can be, and never keeps the rest from being undone."""

import json
import os
import re

import pytest

from tests.support.model import bash
from tests.support.waiting import let_stamps_settle
from unstep.history.project import Project
from unstep.sessions.entries import Place, Span, StepStartEntry

MANY = "mkdir many; cd many; seq 100000 | split -l 400"


@pytest.fixture(autouse=True)
def no_second_copy(project):
    project.settings("[snapshots]\nrepository_refs = false")


def store_of(project):
    return Project(project.root).store_folder


def loose(project, path):
    oid = project.sh(f"git hash-object {path}").strip()
    return store_of(project) / "objects" / oid[:2] / oid[2:]


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)


def cut_short(path):
    os.truncate(path, path.stat().st_size * 2 // 3)


def assert_sound(project):
    assert project.sh(f"git --git-dir={store_of(project)} fsck --no-dangling 2>&1 | grep -v notice: || true") == ""


async def ran(project, *commands):
    let_stamps_settle(project.root)
    session = await project.start()
    for command in commands:
        await session.run_command(command)
    await project.quit(session)
    return session


@pytest.mark.parametrize("damage", [flip, cut_short, os.unlink])
@pytest.mark.parametrize("running", [False, True])
async def test_a_damaged_object_is_stored_again_before_its_file_is_deleted(project, damage, running):
    project.sh("seq 1000 > thesis")
    await ran(project, "touch a")
    session = await project.start() if running else None
    if session:
        await project.turn(session, bash("touch b"))
    damage(loose(project, "thesis"))
    session = session or await project.start()

    await project.turn(session, bash("rm thesis"))
    await session.history.undo()

    assert project.read("thesis").endswith("1000\n")


@pytest.mark.parametrize("damage", [flip, cut_short])
async def test_a_damaged_pack_loses_only_what_was_hit(project, damage):
    project.sh(MANY)
    await ran(project, "rm -r many")
    damage(next(store_of(project).glob("objects/pack/*.pack")))

    session = await project.start()
    repaired = await session.history.repair()

    store = session.project.store
    assert repaired.damaged and store.check() == []
    if damage is flip:
        project.agent("undo", exits=3)
        assert len(os.listdir(project.root / "many")) == 249 and len(repaired.losses.paths) == 1
    assert_sound(project)


async def test_a_lost_version_is_named_and_the_rest_of_its_step_is_undone(project):
    project.sh("seq 1000 > thesis")
    lost = loose(project, "thesis")
    await ran(project, "rm -r thesis src")
    cut_short(lost)

    said = project.agent("undo", exits=3)

    assert project.exists("src/app.py") and "not brought back: thesis" in said
    assert_sound(project)


async def test_doctor_heals_from_files_and_from_git_and_says_what_is_lost(project):
    project.sh("seq 1000 > thesis; seq 2000 > draft")
    objects = [loose(project, name) for name in ("thesis", "list.txt", "draft")]
    await ran(project, "rm list.txt", "rm draft")
    for path in objects[:2]:
        flip(path)

    assert "nothing was lost" in project.agent("doctor")
    flip(objects[2])
    assert "earlier versions of draft" in project.agent("doctor", exits=1)
    assert "damaged" not in project.agent("doctor")
    project.agent("undo", "1")
    assert project.exists("list.txt")


async def test_a_step_that_a_power_cut_kept_from_starting_is_no_loss(project):
    await ran(project, "touch a")
    log, stored = Project(project.root).open_session("newest"), "1" * 40  # the line reached the disk, and no object did
    span = Span(place=Place(), before=stored, after=stored)
    log.append(StepStartEntry(step=2, turn=1, tool="bash", title="rm a", spans=(span,), writes=True))
    Project(project.root).store.refs.write(f"refs/agent/{log.id}/2", stored)
    project.agent("log")

    assert "nothing was lost" in project.agent("doctor")


async def test_all_that_a_step_relies_on_is_synced_before_it_runs(project, monkeypatch):
    project.sh("seq 1000 > thesis; rm -rf .git")
    synced, fsync = set(), os.fsync

    def noting(descriptor):
        fsync(descriptor)
        synced.update([os.fstat(descriptor).st_ino] * project.exists("thesis"))

    monkeypatch.setattr(os, "fsync", noting)
    session = await ran(project, "rm thesis")

    store = store_of(project)
    listing = project.sh(f"git --git-dir={store} rev-list --objects --no-object-names refs/agent/{session.id}/1")
    files = [store / "objects" / oid[:2] / oid[2:] for oid in listing.split()]
    files += [store / f"refs/agent/{session.id}/1", session.log.path]
    assert [path for file in files for path in (file, file.parent) if path.stat().st_ino not in synced] == []


async def test_an_end_that_outlived_its_snapshot_is_taken_again(project):
    session = await ran(project, "rm -r src; echo new > new")
    loose(project, "new").write_bytes(b"")
    session.log.path.with_suffix(".running").touch()

    project.agent("undo")

    assert project.exists("src/app.py") and not project.exists("new")
    project.agent("redo")
    assert project.read("new") == "new\n"


def damage_line(session, kind, number, change):
    lines = session.log.path.read_bytes().splitlines(keepends=True)
    at = [index for index, line in enumerate(lines) if json.loads(line)["type"] == kind][number]
    lines[at] = change(lines[at])
    session.log.path.write_bytes(b"".join(lines))


def with_field(name, value):
    return lambda line: re.sub(rb'"%b":[^,]+' % name, b'"%b":%b' % (name, value), line, count=1)


CHANGES = {
    "torn": lambda line: line[:30] + b"\n",
    "zeros": lambda line: bytes(len(line)),
    "nested": lambda line: b"[" * 100_000 + b"\n",
    "twice": lambda line: line * 2,
    "far id": with_field(b"id", b"9" * 18),
    "far parent": with_field(b"parent", b"9" * 18),
    "no time": with_field(b"time", b"NaN"),
    "no snapshot": with_field(b"before", b'"x"'),
    "far step": with_field(b"step", b"9" * 18),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ["prompted", "step_began", "step_ended"])
async def test_a_damaged_line_keeps_no_step_from_being_undone(project, kind, change):
    before = project.tree()
    session = await ran(project, "rm -r src; sed -i 1d list.txt", "sed -i 1d list.txt")
    damage_line(session, kind, 0, CHANGES[change])
    project.write("mine", "")

    history = (await project.start(session=session.id)).history
    await history.undo()
    assert not project.exists("src")
    await history.undo()

    assert project.tree() == before | {"mine": project.tree()["mine"]}


async def test_a_torn_last_line_does_not_give_the_step_the_users_later_work(project):
    session = await ran(project, "rm -r src")
    os.truncate(session.log.path, session.log.path.read_bytes().index(b'{"type":"step_ended"') + 30)
    project.write("mine", "")

    project.agent("undo")

    assert project.exists("src/app.py") and project.exists("mine")


async def test_an_unreadable_record_of_a_restore_holds_nothing_up(project):
    await ran(project, "rm -r src")
    (store_of(project) / "restore.json").write_bytes(bytes(100))

    assert "no usable record" in project.agent("undo")

    assert project.exists("src/app.py")
