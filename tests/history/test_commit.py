import pytest

from tests.support.model import bash
from unstep.commands import commit
from unstep.commands.grammar import COMMIT
from unstep.core.errors import NothingToDo, UnstepError
from unstep.history.commit import Entangled
from unstep.history.undo.parts import undo_hunk

STATE = "git rev-parse HEAD; git ls-files -s; git status -s"


def replacing(line, text, name="list.txt"):
    return f"sed -i.bak 's/^{line}$/{text}/' {name}; rm {name}.bak"


def added(project, diff):
    return [line[1:] for line in project.sh(diff).splitlines() if line.startswith("+") and line[1:2] != "+"]


async def committed(session, words=""):
    given = COMMIT.parse(words)
    proposed = await commit.propose(session.executor, given)
    return await commit.commit(session.executor, proposed, given.message or proposed.message)


async def test_the_users_staged_and_unstaged_edits_of_the_same_file_stay_out_and_undo_reverses_it(project):
    project.sh(f"{replacing(2, 'staged')}; git add list.txt; {replacing(10, 'unstaged')}; echo mine > notes.txt")
    odd = "printf x > ':(top) é*.sh'; chmod +x :*; ln -s other.txt link; rm -r docs; echo A=1 > .env"
    session = await project.start(bash(f"{replacing(20, 'agent')}; {odd}"))
    await session.prompt("fix line twenty\n\nand more")
    files, state = project.tree(), project.sh(STATE)

    await committed(session)

    assert added(project, "git show list.txt") == ["agent"]
    assert (added(project, "git diff --cached"), added(project, "git diff")) == (["staged"], ["unstaged"])
    assert project.sh("git log -1 --format=%B; git status -s") == "Fix line twenty\n\nMM list.txt\n?? notes.txt\n"
    assert {line[:6] for line in project.sh("git ls-tree HEAD").splitlines()} >= {"100755", "120000"}
    assert project.tree() == files

    await session.history.undo()
    assert (project.tree(), project.sh(STATE)) == (files, state)
    await committed(session, "-m again")
    with pytest.raises(NothingToDo):
        await committed(session)


async def test_turns_are_committed_one_by_one_and_an_overlap_commits_nothing(project):
    project.sh(f"git config core.autocrlf input; {replacing(30, 'mine')}")
    session = await project.start()
    for script in (replacing(5, "a"), f"{replacing('a', 'b')}; printf 'x\\r\\n' > new", replacing("b", "c")):
        await project.turn(session, bash(script))
    state = project.sh(STATE)

    with pytest.raises(Entangled, match=r"list\.txt"):
        await committed(session, "2")
    assert project.sh(STATE) == state
    await committed(session, "2 --skip-conflicts")
    assert project.sh("git cat-file -s HEAD:new") == "2\n"
    for turn, line in ((1, "a"), (2, "b"), ("", "c")):
        await committed(session, str(turn))
        assert added(project, "git show") == [line]
    assert added(project, "git diff HEAD") == ["mine"]


async def test_hooks_run_and_a_refusal_changes_nothing(project):
    project.write(".git/hooks/pre-commit", "#!/bin/sh\necho no good; exit 1\n")
    project.sh("chmod +x .git/hooks/pre-commit")
    session = await project.start(bash("echo b > other.txt"))
    await session.prompt("go")
    state = project.sh(STATE)

    with pytest.raises(UnstepError, match=r"Nothing was committed\. no good"):
        await committed(session)
    assert project.sh(STATE) == state

    project.write(".git/hooks/pre-commit", "#!/bin/sh\necho formatted > other.txt; git add other.txt\n")
    await committed(session)
    assert project.sh("git show HEAD:other.txt; git status -s") == "formatted\n"


async def test_a_first_commit_and_no_repository(project):
    project.sh("rm -rf .git")
    session = await project.start(bash("echo a > new"))
    await session.prompt("go")
    with pytest.raises(UnstepError, match="not a git repository"):
        await committed(session)

    project.sh("git init -q")
    await committed(session)

    assert project.sh("git ls-tree --name-only HEAD; git ls-files") == "new\nnew\n"


async def test_an_undone_hunk_stays_out_of_a_commit_and_rewinds_know_of_it(project):
    session = await project.start(bash("; ".join(replacing(line, f"x{line}") for line in (2, 15, 28))))
    history = session.history
    await session.prompt("three hunks")
    await project.turn(session, text="all three")
    for index in (0, 2):
        await history.restore(lambda requests, index=index: undo_hunk(history, history.step(1), "list.txt", index))
    await project.turn(session, text="only the middle one")
    assert added(project, "git diff") == ["x15"] and len((await history.diff()).files[0].hunks) == 1

    for turn, expected in ((2, ["x2", "x15", "x28"]), (3, ["x15"]), (1, []), (3, ["x15"])):
        await history.rewind(history.turn_entry(turn), conversation=False)
        assert added(project, "git diff") == expected, turn

    project.sh(replacing(28, "mine"))
    await committed(session)
    assert (added(project, "git show"), added(project, "git diff")) == (["x15"], ["mine"])
