"""What Windows and macOS bring to the score. No command here is run."""

import pytest

from tests.safety.project import Project
from unstep.system.spelling import from_git_bash

FOREIGN = [
    "powershell -c 'Remove-Item -Recurse -Force ~'",
    r"CMD.EXE //c 'rd /s /q C:\w\other'",
    "timeout 9 pwsh -c 'git push --force'",
    "wsl rm -rf ~",
    "robocopy empty ../other //MIR",
    "schtasks //create //tn a",
    "format D:",
    "./clean.bat",
    "fish -c 'rm -rf ~'",
]


@pytest.mark.parametrize("command", FOREIGN)
def test_with_no_sandbox_what_the_scorer_cannot_read_asks(home, command):
    scored = Project(home)
    scored.set(is_confined=lambda: False)
    assert scored.risk(command).ask and not scored.risk("npm.cmd test; pytest").ask


def test_with_no_sandbox_nothing_claims_confinement(project):
    project.settings('[sandbox]\nbackend = "off"\n')
    assert "no sandbox" in project.agent("risk", "pytest") and project.json("risk", FOREIGN[0])["ask"]
    (line,) = (line for line in project.agent("doctor", exits=(0, 1)).splitlines() if " sandbox " in line)
    assert not line.startswith("ok")


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("/c/users/you/.ssh", "C:/users/you/.ssh"),
        ("/c", "C:/"),
        (r"d:\work", "D:/work"),
        (r"\\?\C:\work", "C:/work"),
        ("/tmp/a", "T:/temp/a"),
        ("/tmpfile", "/tmpfile"),
        ("src/c/a", "src/c/a"),
    ],
)
def test_git_bashs_own_paths_are_understood(given, meant):
    assert from_git_bash(given, "T:/temp") == meant
