import os

import pytest

from unstep.core.effects import Writes


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


TWINS = b"def a():\n    return 1\n\ndef b():\n    return 1\n"
UPDATES = {
    "context": (b"a\nb\nc\n", ["@@", " a", "-b", "+B", " c"], b"a\nB\nc\n"),
    "no @@ before the first hunk": (b"a\nb\n", ["-a", "+A"], b"A\nb\n"),
    "an anchor": (TWINS, ["@@ def b():", "-    return 1", "+    return 2"], TWINS[:-2] + b"2\n"),
    "part of an anchor": (TWINS, ["@@ def b", "-    return 1", "+    return 2"], TWINS[:-2] + b"2\n"),
    "an anchor repeated": (TWINS, ["@@ def b():", " def b():", "-    return 1", "+    return 2"], TWINS[:-2] + b"2\n"),
    "two anchors": (b"A\n f\n x\nB\n f\n x\n", ["@@ B", "@@  f", "- x", "+ y"], b"A\n f\n x\nB\n f\n y\n"),
    "line numbers": (b"a\nb\n", ["@@ -2,1 +2,1 @@", "-b", "+B"], b"a\nB\n"),
    "the end of the file": (b"x\ny\nx\n", ["@@", "-x", "+z", "*** End of File"], b"x\ny\nz\n"),
    "only additions": (b"a\n", ["@@", "+b"], b"a\nb\n"),
    "additions after an anchor": (b"a\nc\n", ["@@ a", "+b"], b"a\nb\nc\n"),
    "hunks in order take turns": (b"x\nx\n", ["@@", "-x", "+1", "@@", "-x", "+2"], b"1\n2\n"),
    "hunks out of order": (b"a\nb\n", ["@@", "-b", "+B", "@@", "-a", "+A"], b"A\nB\n"),
    "hunks that share context": (b"a\nm\nb\n", ["@@", "-a", "+A", " m", "@@", " m", "-b", "+B"], b"A\nm\nB\n"),
    "an empty context line": (b"a\n\nb\n", ["@@", " a", "", "-b", "+B", ""], b"a\n\nB\n"),
    "context keeps its own blanks": (b"a  \nb\n", ["@@", " a", "-b", "+B"], b"a  \nB\n"),
    "look-alikes": ("“q”\nb\n".encode(), ["@@", ' "q"', "-b", "+B"], "“q”\nB\n".encode()),
    "crlf": (b"a\r\nb\r\n", ["@@", " a", "+n", "-b", "+B"], b"a\r\nn\r\nB\r\n"),
    "mixed line ends": (b"a\nb\nc\r\nd\n", ["@@", " c", "+n"], b"a\nb\nc\r\nn\r\nd\n"),
    "cr": (b"a\rb\r", ["@@", " a", "+n"], b"a\rn\rb\r"),
    "bom": (b"\xef\xbb\xbfa\n", ["@@", "-a", "+b"], b"\xef\xbb\xbfb\n"),
    "utf-16": ("é\r\n".encode("utf-16"), ["@@", " é", "+è"], "é\r\nè\r\n".encode("utf-16")),
    "a legacy byte": (b"# \xa9 me\nx = 1\n", ["@@", "-x = 1", "+x = 2"], b"# \xa9 me\nx = 2\n"),
    "no final newline": (b"a\nb", ["@@", "-b", "+B"], b"a\nB"),
    "adding after no final newline": (b"a\r\nb", ["@@", " b", "+c"], b"a\r\nb\r\nc"),
    "removing all": (b"a\n", ["@@", "-a"], b""),
    "an empty file": (b"", ["@@", "+a"], b"a\n"),
    "markers as text": (
        b"*** End Patch\n",
        ["@@", " *** End Patch", "+*** Add File: x"],
        b"*** End Patch\n*** Add File: x\n",
    ),
}


@pytest.mark.parametrize(("before", "hunks", "after"), UPDATES.values(), ids=UPDATES)
async def test_an_update_changes_only_its_lines(desk, before, hunks, after):
    path = desk.put("f", before)
    await desk.call("apply_patch", input=patch("*** Update File: f", *hunks))
    assert path.read_bytes() == after


async def test_one_patch_adds_moves_and_deletes_and_declares_every_path(desk):
    desk.put("run.sh", "old\n").chmod(0o750)
    desk.put("gone")
    (desk.root / "link").symlink_to(desk.put("target", "stays"))
    text = patch(
        *("*** Add File: a/new.txt", "+one", "+", "*** Update File: a/new.txt", "@@", "-one", "+two"),
        *("*** Update File: run.sh", "*** Move to: bin/run.sh", "@@", "-old", "+new"),
        *("*** Delete File: gone", "*** Delete File: link"),
    ).replace("\n", "\r\n")
    tool = desk.parse("apply_patch", input=text)
    first, *others = (desk.root / name for name in ("a/new.txt", "run.sh", "bin/run.sh", "gone", "link"))
    assert tool.effect(desk.workspace) == Writes(first, tuple(others))
    assert [diff.kind for diff in tool.preview(desk.workspace)] == [
        "created",
        "deleted",
        "created",
        "deleted",
        "deleted",
    ]

    await desk.call("apply_patch", input=text)

    assert sorted(os.listdir(desk.root)) == ["a", "bin", "target"] and first.read_text() == "two\n\n"
    assert others[1].read_text() == "new\n" and others[1].stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        (["*** Update File: g", "@@", "-absent", "+x"], "Hunk 1 has no clear place in g"),
        (["*** Update File: g", "@@ nowhere", "-g", "+x"], "no clear place"),
        (["*** Update File: g", "@@", " h", "-g", "@@", " h", "-g", "+x"], "Two hunks change line 3"),
        (["*** Update File: nothing", "@@", "+x"], "nothing does not exist"),
        (["*** Update File: g"], "no hunk for g"),
        (["*** Update File: g", "*** Move to: f"], "f exists"),
        (["*** Delete File: nothing"], "does not exist"),
        (["*** Add File: n", "no plus"], "cannot stand there"),
        (["*** Add File: a\0b", "+x"], "not usable"),
        (["*** Add File: n", "+\ud800"], "surrogate"),
        (["*** Add File: new/a", "+x", "*** Add File: new/a/b", "+x"], "Cannot write new/a/b"),
    ],
)
async def test_a_patch_that_fails_anywhere_changes_nothing(desk, rest, said):
    first, second = desk.put("f", "f\n"), desk.put("g", "g\nh\ng\n")
    assert said in await desk.refusal("apply_patch", input=patch("*** Update File: f", "@@", "-f", "+F", *rest))
    assert (first.read_text(), second.read_text(), len(os.listdir(desk.root))) == ("f\n", "g\nh\ng\n", 2)


async def test_a_patch_that_is_cut_off_or_is_none_is_refused(desk):
    assert "cut off" in await desk.refusal("apply_patch", input="*** Begin Patch\n*** Add File: a\n+x")
    assert "*** Update File: PATH" in await desk.refusal("apply_patch", input="--- a/f\n+++ b/f\n")
    assert not os.listdir(desk.root)


async def test_a_file_that_someone_changed_is_not_deleted(desk):
    path = desk.put("f", "seen")
    await desk.call("read", path="f")
    path.write_text("newer")
    assert "changed after you read it" in await desk.refusal("apply_patch", input=patch("*** Delete File: f"))


async def test_deleting_a_link_and_adding_its_name_never_writes_through_it(desk):
    (desk.root / "link").symlink_to(target := desk.put("target", "stays"))
    assert "symlink" in await desk.refusal(
        "apply_patch", input=patch("*** Delete File: link", "*** Add File: link", "+x")
    )
    assert target.read_text() == "stays"
