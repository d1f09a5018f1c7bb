"""Every test gets a scratch home and an environment with no key, proxy or git setting of the machine's."""

import os
import subprocess
import sys
from glob import glob
from pathlib import Path

import pytest

KEPT = ("PATH", "SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP")
GITCONFIG = "[user]\nname=Test\nemail=test@example.invalid\n[init]\ndefaultBranch=main\n"
# The tests' commands are written for these. On a Mac they come from Homebrew.
GNU_TOOLS = [path for prefix in ("/opt/homebrew", "/usr/local") for path in glob(f"{prefix}/opt/*/libexec/gnubin")]


def pytest_sessionstart():
    path = os.pathsep.join([*GNU_TOOLS, os.environ["PATH"]])
    for program in ("sed", "stat", "find"):
        if subprocess.run([program, "--version"], env={"PATH": path}, capture_output=True).returncode:
            pytest.exit(f"The tests need GNU {program}. On a Mac: brew install coreutils findutils gnu-sed")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    (folder / ".gitconfig").write_text(GITCONFIG)
    for name in list(os.environ):
        if name not in KEPT and not name.startswith(("PYTEST_", "UNSTEP_TEST_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), *GNU_TOOLS, os.environ["PATH"]]))
    return folder


@pytest.fixture
def project(home, monkeypatch):
    from tests.support.project import ScratchProject

    project = ScratchProject(home.resolve() / "project")
    for name, value in project.variables.items():
        monkeypatch.setenv(name, value)
    yield project
    project.model.close()
