"""A scratch git project with a scripted model, driven as a process or in this one."""

import json
import os
import stat
import subprocess
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from tests.support.model import ScriptedModel

KEY = "a-key-for-tests-only"
FILES = {
    "src/app.py": "print('app')\n",
    "docs/guide.md": "# Guide\n",
    "list.txt": "".join(f"{number}\n" for number in range(1, 31)),
    "other.txt": "other\n",
    ".gitignore": ".env\nbuild/\n",
}


def tree(root):
    """Every path outside `.git`, with its type, its permissions and its content."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            found[path.relative_to(root).as_posix()] = (stat.filemode(mode), content)
    return found


class ScratchProject:
    program = ("agent",)

    def __init__(self, root, *, git=True):
        self.root = root
        self.model = ScriptedModel()
        self.variables = {
            "UNSTEP_MODEL": "scripted",
            "UNSTEP_BASE_URL": self.model.url,
            "UNSTEP_API_KEY": KEY,
            "UNSTEP_LOCAL_SERVERS": "none",
        }
        self.env = {**os.environ, **self.variables, "TERM": "xterm-256color"}
        self.events = []
        self.sessions = {}
        for name, text in FILES.items():
            self.write(name, text)
        if git:
            self.sh("git init -q && git add -A && git commit -qm first")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def read(self, name):
        return (self.root / name).read_text()

    def exists(self, name):
        return os.path.lexists(self.root / name)

    def tree(self):
        return tree(self.root)

    def settings(self, text):
        self.write(Path(self.env["HOME"], ".config/unstep/settings.toml"), text)

    def sh(self, script):
        """What the user does outside the agent."""
        done = subprocess.run(["bash", "-ec", script], cwd=self.root, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def spawn(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {**pipes, "cwd": self.root, "env": self.env, "text": True, "start_new_session": True, **options}
        return subprocess.Popen([*self.program, *arguments], **options)

    def agent(self, *arguments, exits=0, stdin=None, **options):
        """Runs the command and checks its exit status. Returns its standard output, then its standard error."""
        process = self.spawn(*arguments, stdin=subprocess.PIPE, **options)
        self.stdout, self.stderr = process.communicate(stdin, timeout=120)
        assert "Traceback" not in self.stderr, self.stderr
        assert process.returncode in (exits if isinstance(exits, tuple) else (exits,)), (
            process.returncode,
            self.stdout,
            self.stderr,
        )
        return self.stdout + self.stderr

    def json(self, command, *arguments, **options):
        self.agent(command, "--json", *arguments, **options)
        return json.loads(self.stdout)

    async def start(self, *script, approver=None, **options):
        """A session in this process."""
        from unstep.agent.session import open_session
        from unstep.core.options import Options

        self.model.script = list(script)
        stack = AsyncExitStack()
        opening = open_session(Options(**{"folder": self.root, **options}), self.events.append, approver)
        session = await stack.enter_async_context(opening)
        self.sessions[session] = stack
        return session

    async def turn(self, session, *script, text="do it"):
        self.model.script = list(script)
        return await session.prompt(text)

    async def quit(self, session):
        await self.sessions.pop(session).aclose()

    def seen(self, kind):
        return [event for event in self.events if event.type == kind]


@pytest.fixture(name="project")
async def closing_sessions(project):
    """For the folders whose tests open sessions in their own process."""
    yield project
    for session in list(project.sessions):
        await project.quit(session)
