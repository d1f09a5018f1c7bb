import os
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.safety.sandbox.confined import python


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True, text=True).stdout


def needs_mounts(box):
    if box.variant == "landlock-bare":
        assert "chmod" in box.sandbox.limits
        pytest.skip("Landlock alone cannot do this, and says so")


async def test_a_script_hiding_a_write_outside_the_project_is_stopped(box, home):
    (home / "notes").write_text("mine")
    (home / "folder").mkdir()
    (box.root / "link").symlink_to(home)
    (box.root / "lint.sh").write_text(
        "echo x > ~/new; echo x >> ~/notes; true > link/notes; rm ~/notes; mv ~/notes .; rmdir ~/folder; mkdir ~/made\n"
        "ln ~/notes hard && echo x > hard; touch inside"
    )
    before = sorted(home.iterdir())
    output = await box.bash("sh lint.sh")
    assert (home / "notes").read_text() == "mine" and (box.root / "inside").exists()
    assert set(before) <= set(home.iterdir()) and not {"new", "made"} & set(os.listdir(home))
    assert f"from writing {home}/new, {home}/notes, {home}/folder, {home}/made." in box.explained(output)


async def test_a_folder_that_is_neither_home_nor_temporary_is_read_only(box, tmp_path, monkeypatch):
    monkeypatch.setattr("unstep.safety.known_paths.temporary_folders", lambda env: ())
    assert (await box.bash("touch ../beside")).failed and not (tmp_path / "beside").exists()
    await box.succeeds("touch ../beside", writable=(tmp_path,))


async def test_permissions_outside_cannot_be_changed(box, home):
    needs_mounts(box)
    mode = (home / ".gitconfig").stat().st_mode
    assert (await box.bash("chmod 0 ~/.gitconfig")).failed and (home / ".gitconfig").stat().st_mode == mode


async def test_an_approved_step_has_no_limits(box, home):
    await box.succeeds("touch ~/new", approved=True)
    assert (home / "new").exists()


async def test_a_project_in_the_home_folder_is_writable(box, home):
    (home / "app").mkdir()
    box.workspace.root = box.workspace.cwd = home / "app"
    await box.succeeds("mkdir a b; touch a/f; ln a/f b/g; mv a/f b; ! touch ../beside", root=home / "app")


@pytest.mark.parametrize("place", ["state", "project/sub/state"])
async def test_protected_folders_hold_in_a_temporary_folder_and_in_the_project(box, tmp_path, place):
    state = tmp_path / place
    (state / "store").mkdir(parents=True)
    (state / "store" / "HEAD").write_text("kept")
    (box.root / "src").mkdir()
    command = f"echo x > {state}/store/HEAD; touch {state}/new; rm -rf {state}; touch src/made"
    await box.succeeds(command, protected=(state,), writable=(state / "store",))
    assert (state / "store" / "HEAD").read_text() == "kept" and not (state / "new").exists()


async def test_uncovered_data_is_read_only_but_a_rebuildable_cache_is_not(box):
    needs_mounts(box)
    await box.succeeds("touch package.json; echo node_modules > .gitignore")
    await box.succeeds("mkdir data node_modules; echo kept | tee data/a big.bin node_modules/a")
    uncovered = (box.root / "data", Path("big.bin"), box.root / "node_modules", box.root / "gone")
    await box.succeeds("rm -rf data big.bin; : > big.bin; rm -rf node_modules && touch new", read_only=uncovered)
    assert (box.root / "data/a").read_text() == (box.root / "big.bin").read_text() == "kept\n"


async def test_plan_mode_reads_the_project_and_cannot_change_it(box):
    (box.root / "a").write_text("text")
    output = await box.bash("cat a $(mktemp); touch b; rm a", write_project=False)
    assert output.text.startswith("text") and os.listdir(box.root) == ["a"]


@pytest.mark.parametrize("approved", [False, True])
async def test_staged_work_never_reaches_the_project(box, home, approved):
    stage = home / "state" / "stage"
    (stage / "sub").mkdir(parents=True)
    (home / "other").mkdir()
    review = {"stage": stage, "protected": (home / "state",), "approved": approved}
    await box.succeeds("cd sub", **review)
    await box.bash(f"touch relative {box.root}/absolute ~/other/outside", **review)
    assert box.workspace.cwd == box.root / "sub" and (stage / "sub/relative").exists()
    assert (stage / "absolute").exists() == box.sandbox.mounts_stage
    assert (home / "other/outside").exists() == approved
    assert not os.listdir(box.root)


async def test_git_commits_in_a_linked_worktree(box, home):
    main = home / "main"
    git(home, "init", "-q", "main")
    git(main, "commit", "--allow-empty", "-qm", "first")
    git(main, "worktree", "add", "-q", "-b", "side", box.root)
    await box.succeeds(f"touch a; git add a; git commit -qm second && ! touch {main}/file")
    assert git(main, "log", "--format=%s", "side").split() == ["second", "first"]
    assert (await box.bash("git branch other", write_project=False)).failed


async def test_a_rewritten_git_pointer_opens_up_nothing(box, home):
    await box.succeeds("echo gitdir: ~ > .git")
    assert (await box.bash("touch ~/new")).failed


async def test_a_temporary_file_is_there_for_the_next_step(box):
    path = await box.succeeds('f=$(mktemp); echo left > "$f"; echo "$f"')
    assert path.startswith(tempfile.gettempdir()) and await box.succeeds(f"cat {path}; rm {path}") == "left"


async def test_a_cache_that_does_not_exist_yet_can_be_filled_but_its_token_stays(box, home):
    await box.succeeds("mkdir -p ~/.cache/pip/http ~/.cache/huggingface; echo kept > ~/.cache/huggingface/token")
    assert not (home / ".julia").exists()
    await box.succeeds("mkdir ~/.cache/new ~/.cache/huggingface/hub")
    if box.variant != "landlock-bare":
        assert (await box.bash("rm ~/.cache/huggingface/token")).failed


async def test_devices_terminals_and_multiprocessing_work(box):
    pool = python(
        "import multiprocessing as m, os; os.openpty(); print(sum(m.get_context('fork').Pool(2).map(abs, [-1, 2])))"
    )
    assert await box.succeeds(f"echo a >/dev/null; cat <(echo b) >/dev/stderr; {pool}") == "b\n3"


async def test_a_process_outside_cannot_be_signalled(box):
    from unstep.safety.sandbox.linux import kernel

    if box.sandbox.name == "landlock" and kernel.landlock_abi() < kernel.SCOPE_ABI:
        pytest.skip("this kernel's Landlock does not stop signals")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as outsider:
        output = await box.bash(f"kill {outsider.pid}")
        assert output.failed and outsider.poll() is None
    await box.succeeds("sleep 600 & kill $!")


async def test_nothing_keeps_writing_after_a_step(box):
    assert await box.succeeds("true") == "(no output)"
    writer = "(setsid sh -c 'while :; do echo x >> log; done' &); until [ -s log ]; do sleep 0.01; done"
    assert "`background`" in await box.succeeds(writer)
    assert not [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(box.root)]


async def test_the_environment_of_a_process_outside_cannot_be_read(box):
    with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env={"KEY": "made-up"}) as outsider:
        command = f"cat /proc/{outsider.pid}/environ"
        assert "made-up" not in (await box.bash(command)).text
        assert "made-up" in await box.succeeds(command, approved=True)


async def test_a_variable_that_moves_a_cache_is_followed_and_others_make_no_clutter(box, home):
    box.workspace.env |= {"GOCACHE": str(home / "deep/gocache"), "WORK_DIR": str(home)}
    await box.succeeds("touch $GOCACHE/a")
    assert not (home / ".julia").exists()


async def test_odd_names_in_the_policy_stay_names(box, home):
    odd = home / os.fsdecode(b"--bind \xff\n'")
    odd.mkdir()
    await box.succeeds("cd ~/--bind*/ && touch a", writable=(odd,))
    await box.succeeds("touch b", writable=(odd,))
    assert sorted(os.listdir(odd)) == ["a", "b"]


@pytest.mark.parametrize("kind", ["protected", "read_only"])
async def test_a_read_only_place_cannot_be_moved_by_renaming_a_folder_above_it(box, kind):
    needs_mounts(box)
    await box.succeeds("mkdir -p a/b/kept; touch a/b/other")
    limits = {kind: (box.root / "a/b/kept",)}
    await box.succeeds("! mv a/b a/c && ! mv a d", **limits)
    await box.succeeds(python("import os; os.rename('a/b/other', 'other')"), **limits)
    assert (box.root / "a/b/kept").is_dir() and (box.root / "other").exists()


async def test_a_folder_that_was_replaced_since_the_last_command_is_confined_like_the_old_one(box):
    (box.root / "data").mkdir()
    for _ in range(2):
        output = await box.bash("touch ok; touch data/new", read_only=(box.root / "data",))
        assert (box.root / "ok").exists() and output.failed == (box.variant != "landlock-bare")
        box.root.rename(box.root.with_name(f"old-{_}"))
        (box.root / "data").mkdir(parents=True)


async def test_work_that_lies_in_a_cache_or_a_temporary_folder_is_read_only(box, home, tmp_path):
    needs_mounts(box)
    environment, worktree = home / ".cache/pypoetry/virtualenvs/app", tmp_path / "far/down/topic"
    environment.mkdir(parents=True)
    for arguments in (["init", "-q"], ["commit", "--allow-empty", "-qm", "first"], ["worktree", "add", "-q", worktree]):
        git(box.root, *arguments)

    await box.bash(f"touch {environment}/x {worktree}/x")

    assert not (environment / "x").exists() and not (worktree / "x").exists()
    await box.succeeds(f"mkdir {environment}-new; git init -q {tmp_path}/clone")
    await box.succeeds(f"touch {environment}-new/x {tmp_path}/clone/x")
