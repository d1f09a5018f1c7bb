"""Real tools, run by the model in each sandbox with no question, and then undone. UNSTEP_TEST_DOWNLOADS=1."""

import os
import shutil
import sys

import pytest

from tests.support.machine import CERTIFICATES, needs_downloads
from tests.support.model import bash

pytestmark = needs_downloads

# Read now, before each test's environment is cleaned.
MACHINE = {**CERTIFICATES, "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))}
POM = (
    "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId>"
    "<version>1</version></project>"
)
GRADLE = """repositories { mavenCentral() }; configurations { a }; dependencies { a "junit:junit:4.13.2" }
task fetch(type: Copy) { from configurations.a; into "lib" }"""

# By program: what the user has done, the model's steps, and a path that those change.
WORK = {
    "pip": (
        "python -m venv .venv; .venv/bin/pip install -q six==1.15.0; echo 'def test_it(): pass' > test_it.py",
        [".venv/bin/pip install -U six pytest", ".venv/bin/pytest -q"],
        ".venv",
    ),
    "uv": (
        "",
        [f"uv init -q --no-workspace --python {sys.executable} && uv add six", "uv run python -m six"],
        "uv.lock",
    ),
    "npm": (
        "echo {} > package.json; npm install --silent is-number",
        ["npm install express", "npx semver 1.0.0"],
        "node_m",
    ),
    "pnpm": ("echo {} > package.json", ["pnpm store path", "pnpm add is-number"], "pnpm-lock.yaml"),
    "cargo": ("cargo init -q --name demo", ["cargo add itoa && cargo build", "cargo test"], "Cargo.lock"),
    "go": ("go mod init demo", ["go get github.com/google/uuid@v1.3.0", "go test github.com/google/uuid"], "go.sum"),
    "mvn": (
        f"echo '{POM}' > pom.xml; mkdir -p src/main/resources; touch src/main/resources/a",
        ["mvn -q process-resources"],
        "target",
    ),
    "gradle": (f"echo '{GRADLE}' > build.gradle", ["gradle -q fetch"], "lib/junit"),
    "ruff": ("cp -r $(python -c 'import json; print(json.__path__[0])') lib", ["ruff format ."], "lib/decoder.py"),
    "chromium": (
        "echo '<title>greeting</title>' > a.html",
        ["chromium --headless --no-sandbox --host-resolver-rules='MAP * ~NOTFOUND' --screenshot file://$PWD/a.html"],
        "screenshot.png",
    ),
}


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"] if sys.platform == "linux" else ["auto"])
@pytest.mark.parametrize("program", WORK)
def test_everyday_work_asks_nothing_and_undo_gives_back_an_identical_tree(project, program, backend):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    setup, steps, touched = WORK[program]
    project.env |= MACHINE
    project.settings(f'[sandbox]\nbackend = "{backend}"\n')
    project.sh(f"printf 'node_modules/\\n.venv/\\n' >> .gitignore; {setup}")
    before = project.tree()
    project.model.script = [*map(bash, steps)]
    project.agent("-p", "go")
    after, logged, said = project.tree(), project.json("log"), "\n".join(project.model.results())
    assert all(step["outcome"] == "ok" for step in logged) and "ran in a sandbox" not in said, said
    assert any(path.startswith(touched) for step in logged for path in step["changed"])

    assert "hand edits" not in project.agent("rewind", "1", "--code")
    assert project.tree() == before
    project.agent("redo")
    assert project.tree() == after
