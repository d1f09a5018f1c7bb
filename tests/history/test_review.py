import pytest

from tests.support.model import bash, call
from unstep.history.blame import blame_file
from unstep.history.review import with_hunks

TWO_HUNKS = "sed -i.bak -e '1s/.*/top/' -e '30s/.*/bottom/' list.txt; rm list.txt.bak"


async def staged(session):
    return (await session.history.review.pending()).changes.paths


@pytest.mark.parametrize("backend", ["auto", "landlock", "off"])
async def test_edits_and_commands_see_each_other_and_reach_no_real_file(project, backend):
    project.settings(f'[sandbox]\nbackend = "{backend}"')
    before = project.tree()
    script = call("write", path="src/app.py", content="print('staged')\n"), bash("rm -r docs; cd src; cat app.py")
    session = await project.start(*script, mode="review")

    await session.prompt("go")

    assert "print('staged')" in project.model.last_result() and project.tree() == before
    assert await staged(session) == ("docs/guide.md", "src/app.py")


async def test_staged_work_survives_quitting_merges_with_the_users_edits_and_is_one_step(project):
    session = await project.start(bash("sed -i.bak '1s/.*/top/' list.txt"), bash("rm other.txt"), mode="review")
    await session.prompt("go")
    await project.quit(session)
    project.sh("echo mine >> list.txt")
    before = project.tree()
    assert "+top" in project.agent("review")

    project.agent("review", "--apply")

    lines = project.read("list.txt").split()
    assert (lines[0], lines[-1], project.exists("other.txt")) == ("top", "mine", False)
    assert "Nothing is staged" in project.agent("review")
    project.agent("undo")
    assert project.tree() == before


async def test_applying_one_file_and_one_hunk_leaves_the_rest_staged(project):
    session = await project.start(bash(f"{TWO_HUNKS}; touch a b"), mode="review")
    await session.prompt("go")
    await session.history.review.pending()

    await session.history.review.apply({"a": None, "list.txt": [1]})

    assert project.read("list.txt").split()[::29] == ["1", "bottom"] and project.exists("a")
    diffs = (await session.history.review.pending()).diffs
    assert [(diff.path, len(diff.hunks)) for diff in diffs] == [("b", 0), ("list.txt", 1)]


async def test_discarding_a_hunk_keeps_the_other_and_can_be_undone(project):
    session = await project.start(bash(TWO_HUNKS), mode="review")
    await session.prompt("go")
    await session.history.review.pending()

    await session.history.review.discard({"list.txt": [1]})
    (diff,) = (await session.history.review.pending()).diffs
    assert len(diff.hunks) == 1 and "+top" in diff.hunks[0]

    await session.history.review.discard()
    assert await staged(session) == ()
    await session.history.undo()
    assert await staged(session) == ("list.txt",)


async def test_the_next_turn_sees_the_users_edits_and_a_clash_stays_a_conflict(project):
    session = await project.start(bash("echo staged > other.txt"), mode="review")
    await session.prompt("go")
    project.write("other.txt", "mine\n")
    project.write("new.txt", "news\n")

    await project.turn(session, bash("cat new.txt"))

    assert project.model.last_result() == "news" and await staged(session) == ("other.txt",)
    assert (await session.history.review.apply()).conflicts == ("other.txt",)
    await session.history.review.discard()
    await project.turn(session, bash("cat other.txt"))
    assert project.model.last_result() == "mine" and project.read("other.txt") == "mine\n"


async def test_a_staged_commit_arrives_only_when_applied(project):
    session = await project.start(bash("echo x > other.txt; git commit -qam staged"), mode="review")
    await session.prompt("go")
    assert project.sh("git log --format=%s") == "first\n"

    await session.history.review.apply()

    assert project.sh("git log --format=%s; git status --short") == "staged\nfirst\n"


async def test_a_staged_commit_never_replaces_the_users_own(project):
    session = await project.start(bash("echo x > other.txt; git commit -qam staged"), mode="review")
    await session.prompt("go")
    project.sh("touch mine; git add mine; git commit -qm mine")

    assert "git changes" in (await session.history.review.apply()).warnings[0]

    assert project.sh("git log --format=%s") == "mine\nfirst\n" and project.read("other.txt") == "x\n"


async def test_a_file_too_large_to_stage_is_not_taken_for_deleted(project):
    project.settings("[snapshots]\nmax_file_mb = 0.05")
    project.write("big", "x" * 100_000)
    session = await project.start(bash("touch a"), mode="review")
    await session.prompt("go")
    assert await staged(session) == ("a",)
    assert not (await session.history.review.apply()).held_back and project.exists("big")


def test_a_hunk_is_applied_with_the_files_own_bytes():
    old, new = b"a\r\n\xe9\r\nc", b"0\r\na\r\n\xe9\r\nC"
    assert with_hunks(old, new, ["@@ -0,0 +1 @@\n"]) == b"0\r\na\r\n\xe9\r\nc"
    assert with_hunks(old, new, ["@@ -3 +4 @@\n"]) == b"a\r\n\xe9\r\nC"


async def test_undoing_an_apply_stages_the_work_again_and_a_rewind_leaves_nothing_staged(project):
    before = project.tree()
    session = await project.start(bash("echo more >> other.txt; mkdir gen; touch gen/new; rm -r docs"), mode="review")
    await session.prompt("write it")
    work = await staged(session)
    await session.history.review.apply()
    assert tuple(diff.path for diff in (await session.history.diff()).files) == work
    assert [line.prompt for line in await blame_file(session.history, "other.txt")] == ["", "write it"]

    await session.history.undo()
    assert (await staged(session), project.tree()) == (work, before)
    await session.history.redo()
    assert await staged(session) == ()
    await session.history.undo()
    await session.history.review.apply()
    assert not project.exists("docs")

    report = await session.history.rewind(session.history.turn_entry(1))
    assert (await staged(session), project.tree(), report.changes.paths) == ((), before, work)


async def test_undoing_a_staged_step_says_that_no_real_file_is_affected(project):
    session = await project.start(bash("touch a"), mode="review")
    await session.prompt("go")
    assert "staged copy" in (await session.history.undo()).warnings[0]


async def test_applying_names_what_is_stranded_in_the_stage_or_tied_to_it(project):
    project.settings('[sandbox]\nbackend = "off"\n[snapshots]\nmax_file_mb = 0.05')
    session = await project.start(bash('ln -s "$PWD/list.txt" link; head -c 100000 /dev/zero > big'), mode="review")
    await session.prompt("go")
    stranded, tied = (await session.history.review.apply()).warnings
    assert stranded.endswith(": big") and tied.endswith(": link")


async def test_a_discarded_file_does_not_arrive_inside_a_staged_commit(project):
    session = await project.start(bash("echo a >> other.txt; echo b >> list.txt; git commit -qam both"), mode="review")
    await session.prompt("go")
    await session.history.review.discard({"list.txt": None})
    await session.history.review.apply()
    assert project.sh("git log --format=%s; git status --short") == "first\n M other.txt\n"


async def test_a_path_that_was_once_too_large_can_be_staged_later(project):
    project.settings("[snapshots]\nmax_file_mb = 0.05")
    project.sh("head -c 100000 /dev/zero | tee gone > shrunk")
    session = await project.start(bash("ls"), mode="review")
    await session.prompt("go")
    project.sh("rm gone; echo small > shrunk")

    await project.turn(session, bash("cp shrunk gone"))

    assert await staged(session) == ("gone",)


async def test_an_attached_file_comes_from_the_tree_that_the_model_works_on(project):
    session = await project.start(bash("echo staged > list.txt"), mode="review")
    await session.prompt("go")
    project.write("other.txt", "edited since\n")
    await session.prompt("see @other.txt")
    assert "edited since" in project.model.heard()

    session.mode = "auto"
    await session.prompt("see @list.txt")
    assert "30" in project.model.requests[-1]["messages"][-1]["content"]


async def test_an_applied_hunk_is_no_longer_staged_though_another_in_its_file_conflicts(project):
    session = await project.start(bash(TWO_HUNKS), mode="review")
    await session.prompt("go")
    project.write("list.txt", project.read("list.txt").replace("1\n", "mine\n", 1))
    await session.history.review.pending()

    await session.history.review.apply({"list.txt": [1]})

    (diff,) = (await session.history.review.pending()).diffs
    assert len(diff.hunks) == 1 and (await session.history.review.apply()).conflicts == ("list.txt",)


async def test_a_utf16_file_has_a_diff_hunks_and_blame(project):
    text = "".join(f"één {number}\r\n" for number in range(30))
    (project.root / "wide.txt").write_bytes(text.encode("utf-16"))
    edits = [call("edit", path="wide.txt", old_text=f"één {number}\n", new_text="twee\n") for number in (2, 27)]
    session = await project.start(*edits, mode="review")
    await session.prompt("go")

    (diff,) = (await session.history.review.pending()).diffs
    assert "-één 2\r\n+twee\r\n" in diff.hunks[0]
    await session.history.review.apply({"wide.txt": [0]})

    assert (project.root / "wide.txt").read_bytes() == text.replace("één 2\r", "twee\r").encode("utf-16")
    assert [(line.text, line.step) for line in await blame_file(session.history, "wide.txt")][2] == ("twee", 1)
