"""Users who are not root, full disks and mount points. Each runs in a process of its own."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import pytest

from tests.snapshots.bench import Bench
from unstep.core.errors import SnapshotError

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
NOBODY = 65534


def in_child(action):
    if (child := os.fork()) == 0:
        try:
            action()
            os._exit(0)
        except BaseException:
            traceback.print_exc(file=sys.__stderr__)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.fixture
def as_user(watch):
    """Runs a check on a project as an ordinary user, whom permissions bind."""
    base = Path(tempfile.mkdtemp(prefix="unstep-test-"))

    def run(setup, check, as_root=""):
        (base / "warm").mkdir()
        Bench(base / "warm", watch).round_trip("rm plain.txt")  # imports all that the user may not be able to read

        def as_nobody():
            if os.geteuid() == 0:
                os.chown(base, NOBODY, NOBODY)
                os.setgroups([])
                os.setegid(NOBODY)
                os.seteuid(NOBODY)
                bench = Bench(base, watch)
                os.seteuid(0)
                bench.sh(f"chown -R {NOBODY}:{NOBODY} .; {as_root}")
                os.setgid(NOBODY)
                os.setuid(NOBODY)
            else:
                bench = Bench(base, watch)
            bench.restart()
            bench.sh(setup)
            check(bench)

        in_child(as_nobody)

    yield run
    subprocess.run(["chmod", "-R", "u+rwx", base], check=True)
    shutil.rmtree(base)


def modes(bench, *paths):
    return bench.sh(f"stat -c %a {' '.join(paths)}").split()


@pytest.mark.parametrize(
    "step", ["chmod 0 plain.txt", "chmod 0 lib/main.py lib/deep lib", "chmod -R a-w .", "chmod -R 644 lib || :"]
)
def test_locking_oneself_out_is_undone(as_user, step):
    def check(bench):
        original = bench.state()
        undo = bench.step(f"echo s > lib/main.py; echo s > lib/new; {step}")
        locked = modes(bench, "lib", "plain.txt", ".")
        assert bench.store.uncovered(undo.source) == ()
        redo = bench.restore(undo)
        assert bench.state() == original
        bench.restore(redo)
        assert modes(bench, "lib", "plain.txt", ".") == locked
        assert not bench.store.changes(undo.source, bench.capture(verify=True))

    as_user("", check)


def test_unreadable_files_in_read_only_folders_come_back(as_user):
    def check(bench):
        bench.restore(bench.step("chmod -R u+rwx lib manual; rm -r lib; echo s > manual/start.md; chmod 500 manual"))
        assert modes(bench, "lib", "lib/main.py", "lib/deep", "manual") == ["500", "0", "0", "500"]
        assert bench.sh("chmod -R u+rx lib; cat lib/main.py lib/deep/* manual/*") == "run()\nN = 2\n# Manual\n"

    as_user("chmod 0 lib/main.py lib/deep; chmod 500 lib manual", check)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_other_peoples_private_files_are_uncovered_and_their_folders_refuse_a_restore(as_user):
    def check(bench):
        undo = bench.step("rm plain.txt; echo s > shared/open")
        assert [gap.path for gap in bench.store.uncovered(undo.source)] == ["private", "secret"]
        with pytest.raises(SnapshotError, match=r"Permission denied.*No files were changed"):
            bench.restore(undo)
        assert not (bench.root / "plain.txt").exists()

    as_user(
        "",
        check,
        "mkdir -m 700 private; touch secret; chmod 600 secret; mkdir shared; install -m 666 /dev/null shared/open",
    )


def test_a_file_that_does_not_fit_stops_a_restore_before_any_change(project):
    bench = project("head -c 300000 /dev/urandom > zz")
    undo = bench.step("rm -r lib zz; echo s > plain.txt")
    stepped = bench.state()

    def restore_and_capture():
        bench.restart()
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
        with pytest.raises(SnapshotError, match=r"too large.*No files were changed.*Free some space"):
            bench.restore(undo)

    in_child(restore_and_capture)
    assert (bench.state(), bench.recover()) == (stepped, None)


def test_a_capture_that_does_not_fit_is_an_error_and_the_next_is_whole(project):
    bench = project()

    def capture_twice():
        bench.restart()
        bench.capture()
        bench.sh("head -c 300000 /dev/urandom > zz; echo s > plain.txt")
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
        with pytest.raises(SnapshotError, match="Cannot take a snapshot"):
            bench.capture()
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        bench.round_trip("rm zz plain.txt")

    in_child(capture_twice)


MOUNTS = """
import pathlib, sys, pytest
from tests.snapshots.bench import Bench
from unstep.core.errors import SnapshotError

bench = Bench(pathlib.Path(sys.argv[1]), sys.argv[2] == "True", "mkdir disk ../data; echo d > ../data/d")
undo = bench.step("mount --bind ../data manual; rm plain.txt")
bench.restore(undo, on_conflict="force")
assert (bench.last_plan.uncovered, bench.sh("cat manual/d plain.txt").split()) == (("manual",), ["d", "plain"])

bench.sh("mount -t tmpfs -o size=400k none disk; echo s > disk/s")
bench.round_trip("rm disk/s manual/d")
bench.sh("head -c 300000 /dev/urandom > disk/a")
undo = bench.step("rm disk/a plain.txt")
bench.sh("head -c 300000 /dev/urandom > disk/b")
full = bench.state()
with pytest.raises(SnapshotError, match="No space left.*No files were changed"):
    bench.restore(undo)
assert bench.state() == full
"""


def test_mount_points_are_covered_but_mounting_is_not_undone(tmp_path, watch):
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    subprocess.run(
        [*private, sys.executable, "-c", MOUNTS, tmp_path, str(watch)], cwd=Path(__file__).parents[2], check=True
    )
