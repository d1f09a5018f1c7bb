"""A scratch project to score commands in. Nothing here ever runs one."""

import json
from dataclasses import replace
from pathlib import Path

from unstep.config.settings import Permissions
from unstep.core.effects import Runs
from unstep.safety.risk.scoring import ScoringContext, score

SCRIPTS = {"test": "node --test", "build": "tsc", "lint": "eslint .", "release": "npm run build && npm publish"}


class Project:
    """Lies in a home folder, beside `other`, which the symlink `outside` leads to."""

    def __init__(self, home):
        self.home = Path(home).resolve()
        self.root = self.home / "work" / "project"
        self.other = self.home / "work" / "other"
        self.store = self.home / ".local/state/unstep"
        self.write("../other/notes.txt", "keep")
        self.write("src/app.py", "")
        self.write("list.txt", "src/app.py\n")
        self.write(".git/config", "")
        self.write("package.json", json.dumps({"scripts": SCRIPTS}))
        self.write("Makefile", "test:\n\tpytest\ndeploy:\n\trsync -a src/ host:/srv\n")
        self.write("ship.sh", "#!/bin/sh\ngit push origin main\n")
        self.write(self.home / ".ssh/id_ed25519", "not a key")
        self.write(self.home / "bin/pip", "")
        (self.root / "outside").symlink_to("../other")
        env = {"HOME": str(self.home), "PATH": str(self.home / "bin"), "USER": "dev"}
        self.scope = ScoringContext(self.root, env, protected=(self.store,))

    def write(self, path, text):
        file = self.root / path
        self.root.mkdir(parents=True, exist_ok=True)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def set(self, **fields):
        self.scope = replace(self.scope, **fields)

    def rules(self, **lists):
        self.set(permissions=Permissions(**lists))

    def risk(self, step):
        risk = score(Runs(step, self.root) if isinstance(step, str) else step, self.scope)
        assert not any("could not be checked" in reason for reason in risk.reasons), (step, risk.reasons)
        return risk

    def asks(self, step):
        return self.risk(step).ask
