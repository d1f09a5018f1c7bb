"""The real product on Windows CPython. UNSTEP_TEST_WINE names a folder to keep that in. Run these in one process.

It needs wine, binutils, micromamba and uv. Bash hangs under Wine 8 when it forks, so steps use builtins and Python.
"""

import getpass
import os
import subprocess
from pathlib import Path

import pytest

from tests.platforms import wine
from tests.support.model import bash, call, say
from tests.support.project import ScratchProject
from tests.support.waiting import let_stamps_settle, wait_for

FOLDER = Path(os.environ.get("UNSTEP_TEST_WINE", ""))
pytestmark = [pytest.mark.skipif(not FOLDER.name, reason="needs Wine"), pytest.mark.timeout(900)]
PYTHON = ("wine", str(FOLDER / "python/python.exe"))


@pytest.fixture(scope="module")
def windows():
    wine.install(FOLDER)
    (FOLDER / "prefix").mkdir(exist_ok=True)
    options = {"env": wine.MACHINE | wine.variables(FOLDER, FOLDER), "stdin": subprocess.DEVNULL}
    options |= dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    # Started here, or Wine's services would inherit the first test's pipes and hold them open.
    for command in ("wineserver -p", "wine wineboot", "wine winecfg -v win10"):
        subprocess.run(command.split(), **options)
    yield
    subprocess.run(["wineserver", "-k"], **options)  # only this prefix's


@pytest.fixture
def project(windows, home):
    project = ScratchProject(home / "project")
    project.env |= wine.variables(FOLDER, home)
    project.program = (*PYTHON, "-m", "unstep")
    yield project
    project.model.close()


def contents(project):
    """Windows has no permission bits."""
    return {path: content for path, (_, content) in project.tree().items()}


def python(project, code):
    project.agent("run", "--", "python", "-c", f"import os, shutil; {code}")


def test_steps_are_undone_redone_and_rewound(project):
    deep = "/".join(["a-long-folder-name"] * 16)
    project.write(f"src/{deep}/file", "past 260 characters")
    project.sh("chmod a-w list.txt")
    before = contents(project)
    python(project, r"shutil.rmtree('\\\\?\\' + os.path.abspath('src')); open('new.txt', 'w')")
    after = contents(project)
    assert "src" not in after

    project.agent("undo")
    assert contents(project) == before
    project.agent("redo")
    edit = call("edit", path="a/b.txt", old_text="one", new_text="two")
    project.model.script = [
        call("write", path="a/b.txt", content="one\n"),
        edit,
        bash("echo hi > sh.txt"),
        say("é 😀 →"),
    ]
    assert "é 😀 →" in project.agent("-p", "go")
    assert project.read("a/b.txt") + project.read("sh.txt") == "two\nhi\n"
    project.agent("rewind", "1")
    assert contents(project) == after
    project.agent("gc")


def test_an_edit_with_the_same_size_and_mtime_is_seen(project):
    let_stamps_settle(project.root)
    project.sh("touch -d 2020-01-01 other.txt")
    python(project, "open('other.txt', 'r+').write('OTHER'); os.utime('other.txt', (1577836800, 1577836800))")
    project.agent("undo")
    assert project.read("other.txt") == "other\n"


def test_a_file_that_was_open_elsewhere_can_be_undone_afterwards(project):
    python(project, "open('other.txt', 'a').write('step'); open('new.txt', 'w')")
    hold = "f = open('other.txt'); open('../held', 'w'); input()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*PYTHON, "-c", hold], cwd=project.root, env=project.env, **pipes) as holder:
        wait_for(lambda: project.exists("../held"))
        assert "other.txt" in project.agent("undo", exits=3) and not project.exists("new.txt")
        holder.communicate(b"\n")
    project.agent("undo", "1")
    assert project.read("other.txt") == "other\n"


def test_a_batch_file_is_found_by_its_bare_name(project):
    project.write("tool.cmd", "@echo made> made.txt\r\n")
    project.agent("run", "--", "tool")
    assert project.exists("made.txt")


def test_the_guards_know_windows_paths(project):
    root, home = f"/z{project.root}", f"/c/users/{getpass.getuser()}"
    project.write(FOLDER / f"prefix/drive_c/users/{getpass.getuser()}/.ssh/id_rsa", "made-up key")
    scores = {
        f"rm -rf {root}/src z:{str(project.root).upper()}/docs; echo x > /tmp/a": 1,
        "python -c \"open('\\u8a2d.md', 'w')\"": 2,
        f"cat {home}/.SSH/id_rsa": 3,
        "echo > .mcp.json.": 3,
        "powershell -c 'Remove-Item -Recurse -Force ~'": 3,
        f"rm -rf {home}": 4,
        "rm -rf /c/": 4,
        "rm -rf c:/windows": 4,
    }
    assert {command: project.json("risk", command)["score"] for command in scores} == scores
