"""The refs in the user's repository show each step, leak nothing, and are nobody's change."""

import pytest

from tests.support.waiting import let_stamps_settle
from unstep.core.errors import SnapshotError
from unstep.snapshots.mirror import Mirror
from unstep.snapshots.plan import Move


def write_ref(mirror, *step):
    mirror.prepare(*step)
    mirror.publish()


def publish(bench, step, mirror=None):
    write_ref(mirror or Mirror(bench.store, bench.root), "s", step, bench.capture())
    return bench.sh(f"git ls-tree -r --name-only refs/agent/s/{step}").split()


def test_a_step_shows_tracked_and_untracked_files_and_nothing_ignored_or_large(open_bench, home):
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("personal\n")
    bench = open_bench(
        False,
        """mkdir vendor empty .git/info; echo local > .git/info/exclude; printf '*\n!*/\n!*.py\n' > lib/.gitignore
        touch vendor/forced; git add -f vendor/forced; git init -q inner; echo wip > plain.txt; truncate -s 9M huge
        for name in .env vendor/x local personal lib/deep/key inner/x; do echo secret > $name; done
        touch note lib/deep/new.py""",
        git=True,
    )
    before = bench.state()
    assert publish(bench, 1) == [
        *(".gitignore", "lib/deep/new.py", "lib/deep/values.py", "lib/main.py", "manual/start.md"),
        *("note", "numbers.txt", "plain.txt", "vendor/forced"),
    ]
    assert bench.sh("git show refs/agent/s/1:plain.txt; git fsck --strict --no-dangling 2>&1") == "wip\n"
    assert "secret" not in bench.sh("git cat-file --batch-all-objects --batch")
    assert bench.state() == before


@pytest.mark.parametrize("same_process", [True, False])
def test_later_steps_follow_the_index_and_the_rules_but_never_leak(open_bench, same_process):
    bench = open_bench(False, "echo secret > .env; mkdir -p lib/vendor; touch lib/vendor/x manual/note", git=True)
    mirror = Mirror(bench.store, bench.root) if same_process else None
    first = set(publish(bench, 1, mirror))
    bench.sh("git add -f lib/vendor/x")
    assert set(publish(bench, 2, mirror)) ^ first == {"lib/vendor/x"}
    bench.sh("echo note > .gitignore")
    assert set(publish(bench, 3, mirror)) ^ first == {"lib/vendor/x", "manual/note"}
    bench.sh("echo new > lib/main.py")
    publish(bench, 4, mirror)
    Mirror(bench.store, bench.root).keep_only([])
    bench.sh("git gc -q --prune=now")
    publish(bench, 5, mirror)
    assert bench.sh("git fsck --no-dangling; git show refs/agent/s/5:lib/main.py") == "new\n"


def test_our_refs_are_no_change_and_no_conflict(project):
    bench = project()
    mirror = Mirror(bench.store, bench.root)
    undo = bench.step("git init -q; git add lib; git commit -qm lib")
    write_ref(mirror, "s", 2, undo.source)
    bench.sh("git pack-refs --all")
    write_ref(mirror, "t", 1, undo.source)
    mirror.keep_only(["t"])
    assert bench.sh("git for-each-ref --format='%(refname)' refs/agent") == "refs/agent/t/1\n"
    assert not bench.store.changes(undo.source, bench.capture())
    bench.restore(Move(undo.source, undo.target))
    assert not (bench.root / ".git").exists()


def test_a_linked_worktree_leaves_the_sessions_of_other_worktrees(open_bench):
    bench = open_bench(
        False, "git worktree add -q ../linked; git update-ref refs/agent/other/1 HEAD", git=True, root="linked"
    )
    assert "plain.txt" in publish(bench, 1)
    Mirror(bench.store, bench.root).keep_only([])
    assert bench.sh("git for-each-ref --format='%(refname)' refs/agent") == "refs/agent/other/1\n"


def test_a_flood_of_untracked_files_stays_out_of_the_repository(open_bench, monkeypatch):
    monkeypatch.setattr("unstep.snapshots.mirror._MOST_NEW", 3)
    bench = open_bench(False, "git init -q")
    mirror = Mirror(bench.store, bench.root)
    with pytest.raises(SnapshotError, match="neither committed nor ignored"):
        publish(bench, 1, mirror)
    assert bench.sh("git count-objects").startswith("0 objects")
    bench.sh("git add -A")
    assert "plain.txt" in publish(bench, 2, mirror)


def test_refs_that_outlived_their_store_are_dropped(open_bench):
    bench = open_bench(False, "git update-ref refs/agent/erased/1 HEAD", git=True)
    Mirror(bench.store, bench.root).keep_only(["s"])
    assert bench.sh("git for-each-ref refs/agent") == ""


def test_the_setting_turns_the_refs_off(open_bench):
    bench = open_bench(False, git=True, repository_refs=False)
    write_ref(Mirror(bench.store, bench.root), "s", 1, bench.capture())
    assert bench.sh("git for-each-ref refs/agent") == ""


def test_a_repository_that_libgit2_cannot_open_is_an_ordinary_error(open_bench):
    bench = open_bench(False, "git init -q --object-format=sha256")
    with pytest.raises(SnapshotError, match="refs/agent"):
        publish(bench, 1)


def test_our_objects_cost_the_store_nothing_until_git_may_need_them(project):
    bench = project("", git=True)
    let_stamps_settle(bench.root)
    for step in (1, 2):
        bench.sh(f"echo draft {step} > lib/deep/values.py")
        before = bench.capture()
        publish(bench, step)
        assert bench.capture() == bench.capture(verify=True) == before
    bench.capture()
    bench.sh("git branch rescued refs/agent/s/1")
    bench.round_trip("rm -rf .git")


def test_an_object_of_the_users_beside_ours_is_captured(project):
    bench = project("echo draft > plain.txt", git=True)
    bench.capture()
    publish(bench, 1)
    bench.capture()
    oid = bench.sh("git hash-object -w plain.txt").strip()
    bench.restore(bench.step("rm -rf .git"))
    assert bench.sh(f"git cat-file blob {oid}") == "draft\n"


def test_an_untracked_file_that_looks_like_a_secret_stays_out(open_bench):
    secrets = ".env.local deploy.pem id_ed25519 lib/credentials.json .npmrc prod.tfvars secrets/a"
    bench = open_bench(
        False,
        f"""mkdir secrets; for name in {secrets}; do echo hush > $name; done; touch token.py id_rsa.pub .env.example
        echo 'hush -----BEGIN PRIVATE KEY-----' > notes; echo postgres://me:hush-hush@db/x > url
        git add .env.example""",
        git=True,
    )
    committed = set(bench.sh("git ls-files").split())
    assert set(publish(bench, 1)) == committed | {"token.py", "id_rsa.pub"}
    assert "hush" not in bench.sh("git cat-file --batch-all-objects --batch")


def test_a_repository_at_home_gets_no_untracked_file(open_bench, monkeypatch):
    bench = open_bench(False, "touch diary; echo wip > plain.txt", git=True)
    monkeypatch.setenv("HOME", str(bench.root))
    assert publish(bench, 1) == bench.sh("git ls-files").split()
    assert bench.sh("git show refs/agent/s/1:plain.txt") == "wip\n"


@pytest.mark.parametrize("tracked", [False, True])
def test_a_session_adds_few_bytes_to_the_repository(open_bench, tracked):
    bench = open_bench(False, "touch app.db" + "; git add app.db" * tracked, git=True)
    for step in range(1, 7):
        bench.sh("head -c 1500000 /dev/urandom > app.db")
        publish(bench, step)
    assert int(bench.sh("du -sk .git").split()[0]) < 4500


def test_steps_that_see_the_same_tree_share_a_commit(open_bench):
    bench = open_bench(False, git=True)
    publish(bench, 1)
    bench.sh("echo ignored > .env")
    publish(bench, 2)
    assert len(set(bench.sh("git rev-parse refs/agent/s/1 refs/agent/s/2").split())) == 1


def test_a_folder_that_is_staged_as_it_is_keeps_gits_own_tree_until_it_changes(open_bench):
    bench = open_bench(False, git=True)
    publish(bench, 1)
    assert bench.sh("git rev-parse refs/agent/s/1^{tree}") == bench.sh("git rev-parse HEAD^{tree}")
    bench.sh("chmod +x lib/deep/values.py; git rm -q --cached manual/start.md; echo manual >> .gitignore")
    assert "manual/start.md" not in publish(bench, 2)
    assert bench.sh("git ls-tree refs/agent/s/2 lib/deep/").startswith("100755")
