import asyncio
import os
import subprocess

import psutil
import pytest

from tests.support.waiting import until
from unstep.core.effects import Reads
from unstep.tools.search import running
from unstep.tools.search.contents import find_lines
from unstep.tools.search.names import find_names


@pytest.fixture
def search(desk, monkeypatch):
    """Searches in this process, which spares each test the start of another."""
    monkeypatch.chdir(desk.root)

    def run(path=".", **fields):
        query = running.query_at(desk.workspace, path)._replace(**fields)
        return (find_names(query) if query.regex is None else find_lines(query)).text

    return run


@pytest.fixture
def odd_files(desk):
    desk.put(".gitignore", "build/\n*.log\n")
    for name in ("a.py", ".github/ci.yml", "-", "--x y", "build/out.py", "x.log", ".git/config"):
        desk.put(name, "one\nneedle here\nlast")
    desk.put("bom.txt", b"\xef\xbb\xbfneedle here\n")
    desk.put("crlf.txt", b"needle here\r\n")
    desk.put("mac.txt", b"one\rneedle here\r")
    desk.put("utf16.txt", "needle here\r\ncafé\r\n".encode("utf-16"))
    desk.put("latin.txt", b"caf\xe9\n")
    desk.put("utf8.txt", "CAFÉ <div> a{,2} f(x)\n")
    desk.put("blob", b"\0\1needle here")
    (desk.root / "link").symlink_to("a.py")
    os.mkfifo(desk.root / "pipe")


def test_grep_covers_hidden_and_encoded_files_but_not_ignored_or_binary_ones(search, odd_files):
    found = search(regex="^needle here$", files_only=True).split("\n")
    assert found == ["-", "--x y", "a.py", "bom.txt", "crlf.txt", "mac.txt", "utf16.txt", ".github/ci.yml"]


@pytest.mark.parametrize(
    "regex",
    ["needle", "^needle", "here$", "caf.$", "café", r"\bhere\b", "(?<=needle )here", r"\<div\>", "[[:space:]]here",
     r"\Alast\Z", "a{,2} f", r"f\(x\)", "^$|one", "(?i)NEEDLE", r"(e)\1", "(?<word>last)", "needle.*+", r"^\B"],
)  # fmt: skip
def test_the_syntax_of_other_greps_is_understood(search, odd_files, regex):
    assert not search(regex=regex, ignore_case=True).startswith("No matches")


def test_ignore_rules_agree_with_git(desk, search):
    rules = (
        "*.o\n!keep.o\n/top\nlogs/\ndoc/**/*.pdf\n**/gen/x\n\\#odd\nspace \n[ab].tmp\nout/*\n!out/in\nall/**\n{a,b}\n"
    )
    desk.put(".gitignore", "\ufeff" + rules.replace("\n", "\r\n"))
    desk.put("sub/.gitignore", "!*.o\n/own\n")
    names = "a.o keep.o top logs/a doc/a.pdf doc/x/y/a.pdf gen/x #odd space a.tmp c.tmp out/a out/in own all/x/y a mine"
    for name in [*names.split(), "{a,b}", "file/logs"]:
        desk.put(name, "x")
        desk.put(f"sub/{name}", "x")
    subprocess.run(["git", "init", "-q"], check=True)
    desk.put(".git/info/exclude", "mine\n")
    listed = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], text=True).split()
    assert sorted(search(regex=".", files_only=True).split()) == sorted(listed)
    assert sorted(search("sub", regex=".", files_only=True).split()) == [p for p in listed if p.startswith("sub/")]


def test_ignored_files_are_searched_when_named_or_asked_for(desk, search):
    desk.put(".gitignore", "node_modules\ndist\n")
    desk.put("node_modules/lib/dist/a.js", "needle")
    assert "set ignored" in search(regex="needle")
    assert search(regex="needle", ignored=True) == "node_modules/lib/dist/a.js:1:needle"
    assert search("node_modules/lib", regex="needle") == "node_modules/lib/dist/a.js:1:needle"


def test_context_is_shown_once_and_runs_are_separated(desk, search):
    desk.put("f", "hit\na\nhit\nb\nc\nd\nhit\n")
    assert (
        search("f", regex="hit", before=1, after=1)
        == "f:1:hit\nf-2-a\nf:3:hit\nf-4-b\n--\nf-6-d\nf:7:hit\n[3 matches in 1 file.]"
    )


@pytest.mark.parametrize(
    ("glob", "found"),
    [("*.py", "src/a.py"), ("*.{ts,md}", "c.md src/b.ts"), ("*.py, *.md", "c.md src/a.py"), ("!src/", "c.md")],
)
def test_grep_can_be_kept_to_some_files(desk, search, glob, found):
    for name in ("src/a.py", "src/b.ts", "c.md"):
        desk.put(name, "x")
    assert search(regex="x", glob=glob, files_only=True).split() == found.split()


async def test_grep_output_is_bounded(desk):
    desk.put("min.js", "a" * 100_000 + "needle" + "b" * 100_000)
    desk.put("rows", "needle\n" * 5000)
    rows = (await desk.call("grep", pattern="needle")).split("\n")
    assert len(rows) == 101
    assert "aneedleb" in rows[0]
    assert len(rows[0]) < 400
    assert "More matches" in rows[-1]


async def test_a_broken_pattern_or_missing_path_is_explained(desk):
    desk.put("json.py", "raise SystemExit(9)")
    assert "not a valid regular expression" in await desk.refusal("grep", pattern="f(")
    assert "does not exist" in await desk.refusal("grep", pattern="f", path="nowhere")


async def test_a_runaway_pattern_can_be_interrupted_and_times_out(desk, monkeypatch):
    def searches():
        return [child for child in psutil.Process().children() if "unstep.tools.search" in child.cmdline()]

    desk.put("f", "a" * 60 + "!")
    task = asyncio.create_task(desk.call("grep", pattern="(a+)+$", path="f"))
    await until(searches)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    monkeypatch.setattr(running, "TIME_LIMIT", 0.3)
    assert "was stopped" in await desk.refusal("grep", pattern="(a+)+$", path="f")
    assert not searches()


def test_credentials_outside_the_project_are_not_trawled(desk, search, home):
    for name in (".ssh/work", ".aws/credentials", ".config/unstep/keys.json", "other/.env", "other/tls.key", "notes"):
        desk.put(home / name, "made-up token")
    desk.put(".env", "made-up token")
    (desk.root / "link").symlink_to(home / ".ssh")
    assert search("~", regex="token", files_only=True, ignored=True) == str(home.resolve() / "notes")
    assert search(regex="token", files_only=True) == ".env"


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("**/*.py", "a.py src/b.py src/deep/.c.py"),
        ("*.py", "a.py"),
        ("*.tsx", "app/[id]/page.tsx"),
        ("./src/*", "src/b.py src/deep/"),
        ("*/", "app/ src/"),
        ("{src,app}/*/*", "app/[id]/page.tsx src/deep/.c.py"),
        ("app/[id]/*.tsx", "app/[id]/page.tsx"),
        ("{root}/src/*.py", "src/b.py"),
    ],
)
async def test_glob_lists_what_the_pattern_means(desk, pattern, found):
    for name in ("a.py", "src/b.py", "src/deep/.c.py", "app/[id]/page.tsx"):
        desk.put(name)
    assert (await desk.call("glob", pattern=pattern.replace("{root}", str(desk.root)))).split() == found.split()


def test_glob_is_bounded(desk, search):
    for number in range(12):
        desk.put(f"f{number}")
    assert search(glob="*", limit=10).endswith("[2 more. Narrow the pattern.]")


def test_a_glob_that_leaves_the_project_says_so_in_its_effect(desk, home):
    assert desk.parse("glob", pattern="~/.ssh/*").effect(desk.workspace) == Reads(home / ".ssh")
