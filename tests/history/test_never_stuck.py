"""Undo needs no repair by hand, whatever the step did; and what it had to skip can be tried again."""

import os
import shutil
import subprocess

import pytest

from tests.support.model import bash
from unstep.snapshots.restore.writer import Writer

PRIVATE = ["unshare", "--map-root-user", "--mount"]


def in_namespace(project, script, *options):
    if not shutil.which("unshare") or subprocess.run([*PRIVATE, "true"], capture_output=True).returncode:
        pytest.skip("needs a user namespace")
    command = [*(["unshare", *options] if options else PRIVATE), "bash", "-ec", script]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def on_small_disk(project, script, *, with_store):
    state = "export XDG_STATE_HOME=$HOME/disk/state" if with_store else ""
    project.sh("head -c 900000 /dev/urandom > a.bin; cp a.bin ~")
    setup = f"mkdir ~/disk; mount -t tmpfs -o size=12m,nr_inodes=2000 x ~/disk; cp -a . ~/disk/p; cd ~/disk/p; {state}"
    return in_namespace(project, f"{setup}\n{script}\ncmp a.bin ~/a.bin")


@pytest.mark.parametrize("with_store", [False, True])
@pytest.mark.parametrize("filled", ["out", "list.txt"])
def test_a_step_that_filled_the_disk_is_undone(project, with_store, filled):
    script = f"agent run -- 'rm a.bin; cat /dev/zero > {filled}' || true; agent undo >&2; git status --short"
    assert on_small_disk(project, script, with_store=with_store) == "?? a.bin\n"


def test_what_the_full_store_has_no_room_for_stays_and_all_else_is_undone(project):
    script = "agent run -- 'rm a.bin; cat /dev/urandom > out' || true; agent undo || test $? = 3; ls out"
    assert "too large to keep for redo" in on_small_disk(project, script, with_store=True)


@pytest.mark.parametrize("filled", ["out", "list.txt"])
def test_output_that_the_full_store_has_no_room_for_is_deleted_on_request(project, filled):
    script = f"""agent run -- 'rm a.bin; cat /dev/urandom > {filled}' >&2 || true
        agent undo 2>&1 || test $? = 3; test $(stat -c %s {filled}) -gt 4000000
        agent undo 1 --delete-uncovered; git status --short"""
    said = on_small_disk(project, script, with_store=True)
    assert "`undo 1` with --delete-uncovered" in said and f"deleted for good: {filled}" in said
    assert said.endswith("\n?? a.bin\n") and " M " not in said


def test_a_restore_that_does_not_fit_beside_the_steps_output_names_the_way_on(project):
    script = """head -c 4500000 /dev/urandom > b.bin; cp b.bin ~
        agent run -- 'rm b.bin; cat /dev/urandom > out' >&2 || true; agent undo 2>&1 || test $? = 1
        agent undo --delete-uncovered >&2; cmp b.bin ~/b.bin; test ! -e out"""
    assert "Add --delete-uncovered to make room" in on_small_disk(project, script, with_store=True)


BIG = "head -c 300000 /dev/urandom"


@pytest.mark.parametrize(
    ("before", "steps", "since", "deleted"),
    [
        ("true", [f"{BIG} > out", f"{BIG} >> out"], "true", True),
        ("true", [f"{BIG} > out"], "echo mine >> out", False),
        ("true", [f"{BIG} > out", "!echo mine >> out", f"{BIG} >> out"], "true", False),
        (f"{BIG} > out", [f"{BIG} >> out"], "true", False),
        (f"{BIG} > data", ["mv data out"], "true", False),
    ],
)
def test_only_what_the_steps_alone_wrote_is_ever_deleted_for_good(project, before, steps, since, deleted):
    project.settings("[snapshots]\nmax_file_mb = 0.1")
    project.sh(before)
    script = [step[1:] if step[0] == "!" else f"agent run -- '{step}'" for step in steps]
    project.sh("; ".join([*script, since]))

    project.sh("agent rewind 1 --code --force --delete-uncovered --dry-run || true")
    assert project.exists("out")
    project.sh("agent rewind 1 --code --force --delete-uncovered || test $? = 3")

    assert project.exists("out") != deleted


def test_a_step_that_used_up_the_inodes_is_undone(project):
    script = "agent run -- 'rm a.bin; mkdir out; cd out; seq 3000 | xargs touch 2>&-' || true; agent undo >&2; ls"
    assert "out" not in on_small_disk(project, script, with_store=True).split()


@pytest.mark.parametrize("mode", ["000", "400", "100", "500"])
def test_a_step_that_took_away_the_folders_own_permissions_is_undone(project, mode):
    before = project.tree()
    script = f"agent run -- 'rm -r src; chmod {mode} .'; agent undo"

    in_namespace(project, script, "--map-user=1000", "--map-group=1000")

    assert project.tree() == before and project.root.stat().st_mode & 0o777 == 0o755


async def test_paths_that_changed_during_an_undo_can_be_tried_again(project, monkeypatch):
    session = await project.start()
    await session.run_command("rm other.txt list.txt")
    commit = Writer.commit
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "commit", lambda writer: project.write("list.txt", "late") or commit(writer))
        assert (await session.history.undo()).missed == ("list.txt",)
    os.unlink(project.root / "list.txt")

    await session.history.undo(1)

    assert project.read("list.txt").startswith("1\n")


async def test_an_uncovered_path_in_the_way_can_be_tried_again(project):
    project.settings("[snapshots]\nmax_file_mb = 0.1\nmax_store_gb = 0.001")
    session = await project.start()
    await session.run_command("truncate -s 2M list.txt")
    assert (await session.history.undo()).uncovered == ("list.txt",)
    os.unlink(project.root / "list.txt")

    await session.history.undo(1)

    assert project.read("list.txt").endswith("30\n")


async def test_skipped_conflicts_can_be_tried_again_by_undo_rewind_and_redo(project):
    session = await project.start()
    history = session.history
    await session.run_command("echo s | tee list.txt other.txt docs/guide.md; git tag v1")
    project.sh("echo u | tee list.txt other.txt; git commit -qm u --allow-empty; git tag -f v1")
    await history.undo(on_conflict="skip")

    await history.undo(1, ["list.txt"], "force")
    assert (project.read("list.txt")[:2], project.read("other.txt")) == ("1\n", "u\n")
    await history.rewind(history.turn_entry(1), conversation=False, on_conflict="force")
    assert (project.read("other.txt"), project.sh("git tag")) == ("other\n", "")

    await history.redo()
    await history.redo()
    project.sh("echo u > docs/guide.md")
    await history.redo("skip")
    await history.redo("force")
    assert project.read("docs/guide.md") == "s\n"


async def test_a_restore_that_cannot_be_finished_leaves_its_rest_to_be_tried_again(project, monkeypatch):
    session = await project.start()
    await session.run_command("echo s | tee list.txt other.txt")
    move = Writer._move_into_place

    def fail_at_other(writer, place, path, old):
        if path == "other.txt":
            raise OSError(28, "No space left on device")
        move(writer, place, path, old)

    with monkeypatch.context() as patch:
        patch.setattr(Writer, "_move_into_place", fail_at_other)
        assert (await session.history.undo()).missed == ("other.txt",)

    await session.history.undo(1)

    assert project.sh("git status --short") == ""


@pytest.mark.parametrize("size", ["1K", "2M"])
async def test_a_file_moved_in_from_a_temporary_folder_goes_back_or_the_step_asks(project, tmp_path, size):
    project.settings("[snapshots]\nmax_file_mb = 1")
    project.sh(f"truncate -s {size} {tmp_path}/export.csv")
    session = await project.start(bash(f"mv {tmp_path}/export.csv ."))
    await session.prompt("go")

    if size == "1K":
        assert project.exists("export.csv")
        await session.history.undo()
    else:
        assert project.seen("step_finished")[0].outcome == "denied"
    assert (tmp_path / "export.csv").exists() and not project.exists("export.csv")
