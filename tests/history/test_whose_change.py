"""A step is credited with what it wrote, in whatever way, and with nothing that others wrote meanwhile."""

import asyncio
import os
import shlex
import signal
import sys

import pytest

from tests.support.model import bash, call
from tests.support.waiting import Gates, until, wait_for, wait_until
from unstep.core.reports import describe_restore
from unstep.history import job_writes
from unstep.history.credit import CLOCK_SECONDS
from unstep.steps import watching

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux records writes")


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request, project):
    project.settings(f'[sandbox]\nbackend = "{request.param}"\n')


def python(code):
    return shlex.join([sys.executable, "-S", "-c", f"import ctypes, mmap, os; {code}"])


async def beside(project, step, user, session=None):
    """The user works after the step's commands, and before it ends."""
    gates = Gates()
    session = session or await project.start()
    turn = asyncio.create_task(project.turn(session, bash(f"{step}\n{gates.wait()}")))
    await gates.reached()
    project.sh(user)
    gates.open()
    await turn
    return session


WAYS = [
    "sed -i s/app/bad/ src/app.py",
    "ln -s ../other.txt src/link; echo through >> src/link",
    "ln -s src way; echo x > way/new; rm way",
    'd=$(mktemp -d); ln -s "$PWD/docs" $d/in; echo x >> $d/in/guide.md',
    "echo through >> twin",
    "mv src moved; echo x > moved/more",
    "cd docs; echo x >> ../docs/./guide.md; echo y >> /proc/self/cwd/guide.md",
    "exec 7< other.txt; echo reopened >> /dev/fd/7",
    "git mv other.txt renamed.txt; git commit -qm step; git tag v1; git pack-refs --all",
    "tar c src docs | tar x -C src",
    python("f = os.open('other.txt', os.O_RDWR); mmap.mmap(f, 0)[:2] = b'XY'"),
    python("os.fchmod(os.open('list.txt', os.O_RDONLY), 0o600); os.truncate('other.txt', 1)"),
    python("d = os.open('docs', os.O_RDONLY); os.rename('guide.md', 'g', src_dir_fd=d, dst_dir_fd=d)"),
    python("f = os.open('.', os.O_TMPFILE | os.O_WRONLY); os.link(f'/proc/self/fd/{f}', 'tmp', src_dir_fd=f)"),
    python("ctypes.CDLL(None).renameat2(-100, b'src', -100, b'docs', 2)"),
    python("how = (ctypes.c_uint64 * 3)(1); os.write(ctypes.CDLL(None).syscall(437, -100, b'twin', how, 24), b'x')"),
]  # fmt: skip


async def test_every_way_to_change_a_file_is_undone_and_the_users_edit_stays(project, home, backend):
    project.sh("ln list.txt twin")
    session = await project.start()
    for number, way in enumerate(WAYS):
        before, head = project.tree(), project.sh("git for-each-ref refs/heads refs/tags")
        (home / "way.py").write_text(f"import subprocess; subprocess.run(['bash', '-ec', {way!r}])")  # unscored
        await beside(project, "python -S ~/way.py", f"echo mine > mine-{number}", session)
        assert project.tree().keys() - {f"mine-{number}"} != before.keys() or before.items() - project.tree().items()

        report = await session.history.undo()

        assert project.read(f"mine-{number}") == "mine\n" and report.meanwhile == (f"mine-{number}",), way
        project.sh(f"rm mine-{number}")
        assert project.tree() == before and project.sh("git for-each-ref refs/heads refs/tags") == head, way


async def test_the_users_commit_stays_though_the_build_asked_git_for_its_status(project, backend):
    user = "echo mine >> docs/guide.md; git commit -qam mine; git stash list; git gc -q"
    session = await beside(project, "touch list.txt; git status; git describe --always --dirty > version", user)

    report = await session.history.undo()

    assert project.sh("git log -1 --format=%s; git status --short") == "mine\n"
    assert "kept, as changed meanwhile by someone else: docs/guide.md" in describe_restore(report)


async def test_a_second_agents_worktree_is_left_alone(project):
    user = "git worktree add -q .worktrees/b -b b; cd .worktrees/b; echo b > b.txt; git add .; git commit -qm b"
    session = await beside(project, "echo x > built", user)
    await session.history.undo()
    assert project.sh("git -C .worktrees/b log -1 --format=%s") == "b\n" and not project.exists("built")


@pytest.mark.parametrize(
    ("step", "user", "left"),
    [
        ("mkdir new; echo s > new/s", "echo u > new/u", "new/u"),
        ("echo s >> docs/guide.md", "echo u >> docs/guide.md", ""),  # a path that both wrote is the step's
        ("touch new; rm new; touch s", "mkdir New2; chmod 700 src; echo u > src/u", "src/u"),
        ("rm src/app.py", "rmdir src", ""),
    ],
)
async def test_two_writers_in_one_folder(project, step, user, left):
    session = await beside(project, step, user)
    await session.history.undo()
    assert project.sh("git status --short -uall") == (f"?? {left}\n" if left else "")


async def test_a_file_tool_owns_only_its_path_even_with_no_sandbox(project):
    project.settings('[sandbox]\nbackend = "off"\n')
    project.sh("ln -s docs/guide.md link")
    before = project.tree()
    session = await project.start(
        call("write", path="a/b/c", content="x"), call("edit", path="link", old_text="G", new_text="g")
    )
    capture = session.history.recorder.begin
    session.history.recorder.begin = lambda step: (capture(step), project.write("mine", str(step.step)))
    await session.prompt("go")

    report = await session.history.rewind(session.history.turn_entry(1))

    assert project.tree() == before | {"mine": ("-rw-r--r--", b"2")} and not report.unrecorded


async def test_with_no_record_all_is_the_steps_and_undo_says_so(project):
    project.settings('[sandbox]\nbackend = "off"\n')
    session = await beside(project, "touch built", "touch mine")

    report = await session.history.undo()

    assert not project.exists("mine") and "hand edits made while step 1 ran" in describe_restore(report)
    await session.history.redo()
    assert project.exists("mine")


async def test_a_call_that_cannot_be_followed_costs_the_record_and_not_the_undo(project, backend):
    in_root = "how = (ctypes.c_uint64 * 3)(os.O_WRONLY, 0, 0x10); d = os.open('src', os.O_RDONLY)"
    session = await project.start(
        bash(python(f"{in_root}; os.write(ctypes.CDLL(None).syscall(437, d, b'/app.py', how, 24), b'x')"))
    )
    before = project.tree()
    await session.prompt("go")
    assert project.tree() != before

    assert (await session.history.undo()).unrecorded == (1,) and project.tree() == before


async def test_a_jobs_later_writes_are_its_steps_and_the_users_are_not(project, backend):
    gates, before = Gates(), project.tree()
    job = f"exec 3>> held.txt; echo up; {gates.wait(0)}; rm other.txt; echo late >&3; {gates.wait(1)}"
    session = await project.start(bash(job, background=True), bash("touch between"))
    await session.prompt("go")
    gates.open(0)
    await gates.reached(1)
    project.write("mine", "mine")

    held = await session.history.undo(1)
    assert held.conflicts == ("held.txt",) and "held.txt is open in" in describe_restore(held)
    await session.executor.workspace.jobs.stop(1)
    await session.history.rewind(session.history.turn_entry(1))

    assert project.tree() == before | {"mine": ("-rw-r--r--", b"mine")}
    assert session.history.step(2).changed == ("between",)


async def test_a_file_that_a_job_wrote_once_is_the_users_again_afterwards(project, monkeypatch):
    monkeypatch.setattr(watching, "SOON_SECONDS", 0.02)
    monkeypatch.setattr(job_writes, "LAPSE_SECONDS", 0.3)
    gates = Gates()
    session = await project.start(
        bash(f"echo up; {gates.wait(0)}; echo job >> list.txt; {gates.wait(1)}", background=True)
    )
    await session.prompt("go")
    gates.open(0)
    await until(lambda: session.history.step(1).changed and not session.history.recorder.jobs.pending(1))
    project.sh("sed -i 1s/1/mine/ list.txt")

    report = await session.history.undo()

    assert report.merged == ("list.txt",) and project.read("list.txt").split()[::29] == ["mine", "30"]
    assert "job" not in project.read("list.txt")


def test_a_jobs_writes_are_found_after_a_crash_and_from_another_terminal(project):
    gates, before = Gates(), project.tree()
    job = f"echo up; {gates.wait(0)}; rm other.txt; {gates.wait(1)}; rm list.txt; {gates.wait(2)}"
    project.model.script = [bash(job, background=True), bash(f"sleep 0; {gates.wait(3)}")]
    agent = project.spawn("-p", "go")
    wait_for(lambda: gates.is_reached(3))
    gates.open(0), gates.open(1)
    wait_for(lambda: gates.is_reached(2))
    agent.kill(), agent.communicate()
    project.write("mine", "mine")

    project.agent("rewind", "1", "--code")

    assert project.tree() == before | {"mine": ("-rw-r--r--", b"mine")}


@pytest.mark.parametrize("own", [True, False])
def test_what_the_user_does_after_ctrl_z_is_theirs(project, own):
    project.settings('[sandbox]\nbackend = "off"\n')
    gates, before = Gates(), project.tree()
    command = f"touch early; {gates.wait()}; touch src/late"
    project.model.script = [bash(command)]
    arguments = ["run", "--", command] if own else ["-p", "go"]
    # A group in our own session, since the system does not stop an orphaned one.
    agent = project.spawn(*arguments, start_new_session=False, process_group=0)
    wait_for(gates.is_reached)
    os.killpg(agent.pid, signal.SIGTSTP)
    os.waitpid(agent.pid, os.WUNTRACED)
    gates.open()
    project.sh("echo mine > mine; rm other.txt")
    wait_until(os.stat(project.root).st_ctime + 2 * CLOCK_SECONDS)
    assert not project.exists("src/late")
    os.killpg(agent.pid, signal.SIGCONT)
    agent.communicate()

    project.agent("undo")

    del before["other.txt"]
    assert project.tree() == before | {"mine": ("-rw-r--r--", b"mine\n")}
