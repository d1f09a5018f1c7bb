"""Ignore rules are read as git reads them."""

import random
import subprocess

from unstep.system.gitignore import IgnoreRules

PIECES = [
    "a",
    "b",
    "ab",
    "*",
    "**",
    "?",
    "*.c",
    "a*",
    "[ab]",
    "[!a]",
    "[[:alpha:]]b",
    "[",
    r"\#x",
    "x y",
    r"\!",
    "[b-a]x",
]
NAMES = ["a", "b", "ab", "a.c", "#x", "x y", "!", "["]


def random_rule(rng):
    body = "/".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 3])))
    return rng.choice(["", "", "!", "/", "!/", "#"]) + body + rng.choice(["", "", "/", "  ", "\r"])


def test_random_rules_agree_with_git(tmp_path):
    rng = random.Random(1)
    subprocess.run(["git", "init", "-q", "--template=", tmp_path], check=True)
    files = {}
    for case in range(300):
        for folder in (f"{case}", f"{case}/a"):
            (tmp_path / folder).mkdir()
            rules = "\n".join(random_rule(rng) for _ in range(rng.randint(1, 4))) + "\n"
            (tmp_path / folder / ".gitignore").write_bytes(files.setdefault(f"{folder}/.gitignore", rules.encode()))
    leaves = [name for name in NAMES if name != "a"]
    paths = [
        "/".join([str(case), *rng.choices(NAMES[:3], k=rng.randint(0, 3)), rng.choice(leaves)])
        for case in range(300)
        for _ in range(20)
    ]
    asked = subprocess.run(
        ["git", "check-ignore", "--stdin", "-z"], cwd=tmp_path, input="\0".join(paths), capture_output=True, text=True
    )
    ignored = set(filter(None, asked.stdout.split("\0")))
    assert len(ignored) > 500
    assert set(filter(IgnoreRules(files.get).ignore, paths)) == ignored
