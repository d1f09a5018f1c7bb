"""The projects that are measured. Each is a committed git repository, built when a row first asks for it."""

import itertools
import keyword
import os
import random
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.lab import Home, require

SMALL, LARGE, LOOSE = "10", "100,000", "100,000, loose"
USUAL = (SMALL, "1,000", "10,000", LARGE, LOOSE, "node_modules", "Django")
MILLION = "1,000,000"

DJANGO = "5.2.7"
FILES_IN_A_FOLDER = 50
FOLDERS_IN_A_FOLDER = 20
IGNORED_FILES = 30_000

_edits = itertools.count()


@dataclass(frozen=True)
class Tree:
    name: str
    root: Path
    file: str = "src/p0/p0/m0.py"  # a tracked file to edit

    def edit(self) -> None:
        with open(self.root / self.file, "a") as file:
            file.write(f"# edit {next(_edits)}\n")

    def warm(self) -> None:
        """Puts the tree in the page cache and leaves nothing waiting to be written, so that all start alike."""
        subprocess.run("tar cf - . | cat > /dev/null; sync", shell=True, cwd=self.root, check=True)

    def editing_command(self) -> str:
        return f"echo '# edit {next(_edits)}' >> {self.file}"


def write_files(folder: Path, count: int, *, seed: int = 0, mean_lines: int = 40) -> None:
    """Text that is shaped and compresses like source code, 2 KB a file on average. No two files are alike."""
    chance = random.Random(seed)
    names = ("".join(chance.choices("etaoinshrdlu_", k=chance.randint(3, 10))) for _ in range(400))
    words = [*keyword.kwlist * 4, *names]
    lines = ["    " * chance.randrange(3) + " ".join(chance.choices(words, k=7)) + "\n" for _ in range(50_000)]
    for number in range(count):
        leaf, name = divmod(number, FILES_IN_A_FOLDER)
        parent = "{}/p{}/p{}".format(folder, *divmod(leaf, FOLDERS_IN_A_FOLDER))
        if name == 0:
            Path(parent).mkdir(parents=True)
        body = chance.choices(lines, k=int(chance.expovariate(1 / mean_lines)))
        with open(f"{parent}/m{name}.py", "w") as file:
            file.write(f"# module {seed}-{number}\n{''.join(body)}")


class Trees:
    def __init__(self, folder: Path, scratch: Path, names: tuple[str, ...], *, rivals: bool = True) -> None:
        """The trees go in `folder`, and whatever else a row makes in `scratch`."""
        self._folder, self.scratch, self.names, self.rivals = folder, scratch, names, rivals
        self._home = Home(scratch)

    def __iter__(self) -> Iterator[Tree]:
        return map(self.__getitem__, self.names)

    def few(self) -> list[Tree]:
        """For a row to which the other usual trees would add only time."""
        return [self[name] for name in ((SMALL, LARGE, "Django") if self.names == USUAL else self.names)]

    def large(self) -> list[Tree]:
        return [self[name] for name in self.names if name in (LARGE, LOOSE)]

    def __getitem__(self, name: str) -> Tree:
        root = self._folder / f"tree-{name.replace(',', '').replace(' ', '-')}"
        if not root.exists():
            print(f"(building {root.name})", file=sys.stderr, flush=True)
            unfinished = root.with_suffix(".new")
            shutil.rmtree(unfinished, ignore_errors=True)
            self._build(name, unfinished)
            unfinished.rename(root)
        return Tree(name, root, "django/db/models/query.py") if name == "Django" else Tree(name, root)

    def own_copy(self, name: str) -> Tree:
        """For a row that does more than append lines."""
        tree, root = self[name], Home(self.scratch).path / "project"
        self._home.run(self.scratch, "cp", "-a", tree.root, root)
        return Tree(name, root, tree.file)

    def _build(self, name: str, root: Path) -> None:
        if name == "Django":
            self._unpack_django(root)
        elif name == "node_modules":
            write_files(root / "src", 1_000)
            write_files(root / "node_modules", IGNORED_FILES, seed=1)
            (root / ".gitignore").write_text("node_modules/\n")
        else:
            count = int(name.removesuffix(", loose").replace(",", ""))
            write_files(root / "src", count, mean_lines=3 if name == MILLION else 40)
        self._home.run(root, "git", "init", "-q")
        if name == LOOSE:
            self._home.run(root, "git", "add", "-A")
            self._home.run(root, "git", "commit", "-qm", "First")
        else:
            self._commit_as_one_pack(root)

    def _commit_as_one_pack(self, root: Path) -> None:
        """As in a clone. Loose objects and a repack would take many times as long."""
        names = self._home.run(root, "git", "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
        command = ["git", "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--depth=0"]
        with subprocess.Popen(command, cwd=root, env=self._home.env, stdin=subprocess.PIPE) as git:
            git.stdin.write(b"commit refs/heads/main\ncommitter Bench <bench@example.invalid> 0 +0000\ndata 0\n")
            for name in names:
                data, mode = (root / name).read_bytes(), b"755" if os.access(root / name, os.X_OK) else b"644"
                git.stdin.write(b"M %b inline %b\ndata %d\n%b\n" % (mode, name.encode(), len(data), data))
        require(git.returncode == 0, "git fast-import failed")
        self._home.run(root, "git", "reset", "-q")
        self._home.run(root, "git", "write-tree")  # a clone's index has its trees noted too

    def _unpack_django(self, root: Path) -> None:
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", "django"]
        done = subprocess.run([*pip, "-d", self.scratch, f"django=={DJANGO}"], capture_output=True, text=True)
        require(done.returncode == 0, f"pip could not download Django; leave it out with --trees.\n{done.stderr}")
        with tarfile.open(self.scratch / f"django-{DJANGO}.tar.gz") as archive:
            archive.extractall(self.scratch, filter="data")
        (self.scratch / f"django-{DJANGO}").rename(root)
