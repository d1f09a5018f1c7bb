"""Tells the programs that were scored as only reading or downloading from the project's code that they start."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from unstep.core.approval import Client

_ALIASES = {
    "npm": "npx npm-cli npx-cli",
    "pnpm": "pnpx",
    "yarn": "yarnpkg",
    "bun": "bunx",
    "uv": "uvx",
    "pip": "__pip-runner__ ensurepip",
    "mvn": "mvnw",
    "gradle": "gradlew",
    "git": "git-remote-http git-remote-https git-lfs",
    "cargo": "rustup",
    "bundle": "bundler",
}
_CANONICAL = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
# A virtual machine goes by its main class. Those that run tests have others.
_MAIN_CLASSES = {
    "mvn": r"classworlds\.launcher\.Launcher|maven\.wrapper\.Maven\w+|MavenWrapperDownloader",
    "gradle": r"org\.gradle\.(?:launcher\.(?:GradleMain|daemon\.bootstrap\.GradleDaemon)|wrapper\.GradleWrapperMain)"
    r"|.*/gradle-(?:wrapper|gradle-cli-main[^/]*)\.jar",
    "sbt": r".*/sbt-launch[^/]*\.jar|xsbt\.boot\.Boot",
}
_SHELLS = {"sh", "bash", "dash", "zsh"}
_INTERPRETERS = {"python", "pypy", "node", "nodejs", "ruby", "php", "perl", *_SHELLS}
_HELPERS = {"git", "ssh", "curl", "wget", "hg", "svn", "http", "https"}  # a client may leave the transfer to these
_RUNNERS = _SHELLS | {
    *("bwrap", "env", "time", "timeout", "nice", "nohup", "xargs", "find", "parallel", "watch", "corepack", "direnv"),
    *("make", "gmake", "just", "mise", "task", "npm", "pnpm", "yarn", "bun", "uv", "poetry", "pipx", "tox", "nox"),
}
_ALSO_RUN_CODE = {"bun": "test run", "deno": "test run task serve eval bench", "mix": "test run", "dotnet": "test run"}
_REGISTRY_VARIABLE = re.compile(r"proxy|index|registr|mirror|repo|channel|find_links|_opts$|_options$", re.IGNORECASE)
_REGISTRY_FILES = """
.npmrc .yarnrc .yarnrc.yml bunfig.toml .bunfig.toml pip.conf .pip/pip.conf .config/pip/pip.conf .venv/pip.conf uv.toml
.config/uv/uv.toml requirements.txt .cargo/config.toml .cargo/config .config/go/env .m2/settings.xml .mvn/settings.xml
.mvn/jvm.config .gradle/gradle.properties .gradle/init.gradle gradle.properties settings.gradle settings.gradle.kts
build.gradle build.gradle.kts pom.xml pyproject.toml Pipfile .condarc .gemrc Gemfile .curlrc .gitconfig
"""
_WEB_PORT = re.compile(r"(?:https?|socks\w*)://[^/\s\"'<>]*:(\d+)|proxyPort\s*=\s*(\d+)|<port>(\d+)</port>")


def _canonical(word: str) -> str:
    name = re.sub(r"(?:-?[\d.]+)?(?:\.(?:[cm]?js|py|phar|exe))?$", "", os.path.basename(word)) or word
    return _CANONICAL.get(name, name)


class Program:
    """A process, by what a person would call it."""

    def __init__(self, process: psutil.Process) -> None:
        self.process = process
        self._words = process.cmdline() or [process.name()]
        # npm and others overwrite their arguments with a title.
        first = self._words[0] if os.path.exists(self._words[0]) else self._words[0].partition(" ")[0]
        self.name = _canonical(first.removeprefix("-"))
        self.shown = os.path.basename(first)
        self.is_shell = self.name in _SHELLS
        operand = next((word for word in self._words[1:] if not word.startswith("-")), "")
        if self.name == "java":
            known = (
                name for name, main in _MAIN_CLASSES.items() if any(re.search(f"({main})$", w) for w in self._words)
            )
            self.name = self.shown = next(known, self.name)
        elif self.name in _INTERPRETERS and operand and not {"-c", "-e", "-p"} & {*self._words[1:3]}:
            script = os.path.dirname(operand) if os.path.basename(operand) in ("", "pip.py", "__main__.py") else operand
            self.name = _canonical(script)
            self.shown = os.path.basename(script) if "." not in os.path.basename(script) else self.shown
        elif operand in _ALSO_RUN_CODE.get(self.name, "").split() or (self.name in ("bun", "deno") and "." in operand):
            self.name = f"{self.name} {operand}"

    def ancestors(self, supervisor: int) -> Iterator["Program"]:
        process = self.process
        while (parent := process.ppid()) not in (0, 1, supervisor):
            yield Program(process := psutil.Process(parent))

    def client(self, clients: Sequence[Client], supervisor: int) -> Client | None:
        """The client that it is, or works for, unless the project's code started that."""
        known = {_canonical(client.program): client for client in clients}
        line = [self, *self.ancestors(supervisor)] if known else []
        for index, program in enumerate(line):
            if program.name in known:
                above = (each for each in line[index + 1 :] if not each.is_shell)
                trusted = all(each.name.partition(" ")[0] in _RUNNERS or each.name in known for each in above)
                return known[program.name] if trusted else None
            if program.name not in _HELPERS:
                break
        return None

    def signs_for_git(self, supervisor: int) -> bool:
        parent = next(self.ancestors(supervisor), None)
        return self.name in ("ssh-keygen", "gpg", "gpgsm") and parent is not None and parent.name in ("git", "jj")

    def proxy_ports(self) -> set[int]:
        proxies = (value for name, value in self.process.environ().items() if name.lower().endswith("_proxy"))
        return {int(port) for proxy in proxies for port in re.findall(r":(\d+)/?$", proxy)}

    def registry_ports(self, root: Path) -> set[int]:
        """Those of the web servers and proxies that its settings name. A database has another kind of address."""
        env = self.process.environ()
        texts = [*self._words, *(value for name, value in env.items() if _REGISTRY_VARIABLE.search(name))]
        folders = {root, Path(self.process.cwd()), Path(env.get("HOME", root)), Path("/etc")}
        named = [Path(value) for name, value in env.items() if re.search("CONFIG(_FILE)?$", name, re.IGNORECASE)]
        for file in (*named, *(folder / name for folder in folders for name in _REGISTRY_FILES.split())):
            with suppress(OSError):
                texts += [file.read_text(errors="replace")] if file.is_file() else []
        found = {int("".join(groups)) for text in texts for groups in _WEB_PORT.findall(text)}
        return {80, 443, *found, *self.proxy_ports()}
