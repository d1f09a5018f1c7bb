"""What a released version stored must open whole in every later one. Never remake an archive: add a new one.

v1 holds a project and its state folder after two turns. The first deleted `src`, `link` and `.env`, committed that, and
made `extra`, which was undone. The second staged a change to `other.txt`.
"""

import shutil
import subprocess
from pathlib import Path

from unstep.system.folders import make_private
from unstep.system.identity import project_folder


def test_version_1_sessions_snapshots_and_staged_work_still_open(project, home):
    shutil.rmtree(project.root)
    archive = Path(__file__).parent / "v1/project-and-state.tar.gz"
    subprocess.run(["tar", "-xpf", archive, "--no-same-owner", "-C", home], check=True)
    state = project_folder(project.root)
    (home / "state").rename(make_private(state.parent) / state.name)

    assert [step["undone"] for step in project.json("log")] == [False, False, False, True, False]
    assert "+staged" in project.agent("review")
    project.agent("-c", "-p", "go on", "--mode", "auto")
    assert "tidy up" in project.model.heard() and "Removed." in project.model.heard()
    project.agent("redo")
    assert project.exists("extra")

    project.agent("rewind", "1")

    assert project.sh("git log --format=%s; git status --short; cat .env; readlink link").splitlines() == [
        "first",
        "?? link",
        "KEY=old",
        "list.txt",
    ]
