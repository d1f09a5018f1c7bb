"""Real tools, run by the model in each sandbox with no question, and then undone. UNSTEP_TEST_DOWNLOADS=1."""

import hashlib
import json
import os
import shutil
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.support.machine import CERTIFICATES, needs_downloads
from tests.support.model import bash

pytestmark = needs_downloads

# Read now, before each test's environment is cleaned.
MACHINE = {**CERTIFICATES, "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))}
PARENT = "<groupId>a</groupId><artifactId>lib</artifactId><version>1</version>"
POM = "<project><modelVersion>4.0.0</modelVersion>{}</project>".format
CHILD = POM(
    f"<parent>{PARENT}</parent><artifactId>b</artifactId>"
    "<repositories><repository><id>central</id><url>$REGISTRY</url></repository></repositories>"
)
GRADLE = """repositories { maven { url = '$REGISTRY'; allowInsecureProtocol = true } }
configurations { a }; dependencies { a 'a:lib:1@pom' }; task fetch(type: Copy) { from configurations.a; into 'lib' }"""
CARGO = "[source.crates-io]\nreplace-with = 'own'\n[source.own]\nregistry = 'sparse+$REGISTRY/'"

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
    "cargo": (
        f'cargo init -q --name demo; mkdir .cargo; echo "{CARGO}" > .cargo/config.toml',
        ["echo 'tiny = \"1\"' >> Cargo.toml; cargo build", "cargo test"],
        "Cargo.lock",
    ),
    "go": ("go mod init demo", ["go get example.test/lib@v1.0.0", "go test example.test/lib"], "go.sum"),
    "mvn": (f'echo "{CHILD}" > pom.xml', ["mvn -q validate && cp ~/.m2/repository/a/lib/1/*.pom ."], "lib-1.pom"),
    "gradle": (f'echo "{GRADLE}" > build.gradle', ["gradle -q fetch"], "lib/lib-1.pom"),
    "ruff": ("cp -r $(python -c 'import json; print(json.__path__[0])') lib", ["ruff format ."], "lib/decoder.py"),
    "chromium": (
        "echo '<title>greeting</title>' > a.html",
        ["chromium --headless --no-sandbox --host-resolver-rules='MAP * ~NOTFOUND' --screenshot file://$PWD/a.html"],
        "screenshot.png",
    ),
}


@pytest.fixture
def registry(tmp_path):
    """A private one for cargo, go, Maven and Gradle, with one package each."""
    files = {
        "a/lib/1/lib-1.pom": POM(f"{PARENT}<packaging>pom</packaging>"),
        "example.test/lib/@v/v1.0.0.info": '{"Version": "v1.0.0"}',
        "example.test/lib/@v/v1.0.0.mod": "module example.test/lib",
        "tiny-1.0.0/Cargo.toml": '[package]\nname = "tiny"\nversion = "1.0.0"',
        "tiny-1.0.0/src/lib.rs": "",
        "ti/ny/tiny": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    with ZipFile(tmp_path / "example.test/lib/@v/v1.0.0.zip", "w") as module:
        module.writestr("example.test/lib@v1.0.0/lib.go", "package lib")
    crate = Path(shutil.make_archive(str(tmp_path / "tiny"), "gztar", tmp_path, "tiny-1.0.0"))
    checksum = hashlib.sha256(crate.read_bytes()).hexdigest()
    (tmp_path / "ti/ny/tiny").write_text(
        json.dumps({"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum})
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        url = f"http://127.0.0.1:{site.server_port}"
        (tmp_path / "config.json").write_text(json.dumps({"dl": url + "/{crate}.tar.gz"}))
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield url
        site.shutdown()


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"] if sys.platform == "linux" else ["auto"])
@pytest.mark.parametrize("program", WORK)
def test_everyday_work_asks_nothing_and_undo_gives_back_an_identical_tree(project, home, registry, program, backend):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    setup, steps, touched = WORK[program]
    project.env |= MACHINE | {"REGISTRY": registry, "GOPROXY": registry, "GONOSUMDB": "*", "GOFLAGS": "-modcacherw"}
    project.env["JAVA_TOOL_OPTIONS"] = f"-Duser.home={home}"  # Java does not go by HOME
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
