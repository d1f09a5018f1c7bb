import base64
import io
import os
import random

import PIL.Image
import pytest

from tests.tools.desk import png
from unstep.core.messages import Image
from unstep.tools import read
from unstep.tools.attachments import attach


def numbers(count):
    return "".join(f"line {number}\n" for number in range(1, count + 1))


async def test_a_range_says_how_to_go_on(desk):
    desk.put("f", numbers(3000))
    part = await desk.call("read", path="f", offset=5, limit=2)
    assert part == "5\tline 5\n6\tline 6\n[Lines 5-6 of 3000. Continue with offset=7.]"
    assert (await desk.call("read", path="f")).endswith("Continue with offset=2001.]")
    assert await desk.call("read", path="f", offset=-1) == "3000\tline 3000"
    assert "only 3,000 lines" in await desk.refusal("read", path="f", offset=3001)


async def test_long_lines_are_cut_unless_asked_for_alone(desk):
    desk.put("f", ("x" * 9000 + "\n") * 100)
    text = await desk.call("read", path="f")
    assert "7,000 more characters" in text
    assert len(text) < 51_000
    assert "x" * 9000 in await desk.call("read", path="f", limit=1)


async def test_what_is_not_text_gets_a_plain_word(desk):
    desk.put("blob", bytes(range(256)))
    desk.put("empty")
    os.mkfifo(desk.root / "pipe")
    assert await desk.call("read", path="blob") == "blob is a binary file (256 B)."
    assert await desk.call("read", path="empty") == "empty is empty."
    assert "named pipe" in await desk.refusal("read", path="pipe")
    assert "device" in await desk.refusal("read", path=os.devnull)


async def test_a_huge_file_is_read_only_in_parts(desk, monkeypatch):
    monkeypatch.setattr(read, "MAX_WHOLE_BYTES", 100)
    desk.put("log", numbers(500).replace("\n", "\r\n").encode("utf-16"))
    assert "is huge" in await desk.call("read", path="log")
    assert (await desk.call("read", path="log", offset=400, limit=1)).startswith("400\tline 400\n[")


async def test_a_folder_is_listed_whatever_its_names(desk):
    desk.put("sub/a")
    desk.put("new\nline")
    assert await desk.call("read", path=".") == ". is a folder:\nnew\\nline\nsub/"


async def test_a_missing_file_brings_up_near_names(desk):
    desk.put("src/settings.py")
    assert "Did you mean src/settings.py?" in await desk.refusal("read", path="src/Setings.py")
    assert "Did you mean src/settings.py?" in await desk.refusal("read", path="srcs/settings.py")
    assert "Did you mean src/settings.py?" in await desk.refusal("read", path="/no-such-repo/src/settings.py")
    desk.put("top.txt")
    desk.workspace.cwd = desk.root / "src"
    assert f"Did you mean {desk.root.as_posix()}/top.txt?" in await desk.refusal("read", path="top.txt")


def picture(kind, width, height, pixels=None):
    made = PIL.Image.frombytes("RGB", (width, height), pixels) if pixels else PIL.Image.new("RGB", (width, height))
    made.save(saved := io.BytesIO(), kind)
    return saved.getvalue()


async def shown(desk, data):
    desk.put("picture.dat", data)
    (image,) = (await desk.output("read", path="picture.dat")).images
    return image.media_type, base64.b64decode(image.base64)


@pytest.mark.parametrize("kind", ["png", "gif", "jpeg", "webp"])
async def test_an_image_is_known_by_its_content_and_scaled_if_large(desk, kind):
    assert await shown(desk, small := picture(kind, 2000, 10)) == (f"image/{kind}", small)
    media_type, data = await shown(desk, picture(kind, 4000, 100))
    scaled = PIL.Image.open(io.BytesIO(data))
    assert (scaled.size, scaled.get_format_mimetype()) == ((2000, 50), media_type)


async def test_a_wrong_checksum_on_metadata_is_no_damage(desk):
    flawed = png()[:33] + b"\0\0\0\3tEXta\0bOOPS" + png()[33:]
    assert await shown(desk, flawed) == ("image/png", flawed)


async def test_a_heavy_image_is_made_lighter(desk):
    media_type, data = await shown(desk, picture("png", 1200, 1200, random.Random(0).randbytes(1200 * 1200 * 3)))
    assert media_type == "image/jpeg" and len(data) < 3_750_000


async def test_an_enormous_or_damaged_image_is_refused(desk):
    desk.put("huge.png", png(10_000, 9000))
    desk.put("torn.png", png()[:12])
    assert "10000x9000" in await desk.refusal("read", path="huge.png")
    assert "damaged" in await desk.refusal("read", path="torn.png")


@pytest.mark.parametrize(
    ("prompt", "paths"),
    [
        ("see @a.py, (@src) and @a.py's end.", ["a.py", "src"]),
        ('@"my notes.txt" and @src/b.py?', ["my notes.txt", "src/b.py"]),
        ("@my\\ notes.txt", ["my notes.txt"]),
        ("mail me@a.py, ask @nobody, or @ @. @... @?", []),
        ("@src\ndef f(): ...", []),
        ("```\n@a.py\n```", []),
        ("@" + "x" * 5000, []),
    ],
)
def test_only_real_mentions_attach(desk, prompt, paths):
    for name in ("a.py", "src/b.py", "my notes.txt"):
        desk.put(name, "text")
    assert [part.text.split('"')[1] for part in attach(prompt, desk.workspace)] == paths


def test_a_mention_brings_lines_images_or_a_reason(desk):
    desk.put("f", numbers(9))
    desk.put("shot.png", png())
    os.mkfifo(desk.root / "pipe")
    lines, _, image, pipe = attach("@f:3-4 @shot.png @pipe", desk.workspace)
    assert '"f">\n3\tline 3\n4\tline 4\n[' in lines.text
    assert isinstance(image, Image)
    assert "named pipe" in pipe.text


def test_many_mentions_are_bounded(desk):
    names = [desk.put(f"f{number}", "text").name for number in range(30)]
    parts = attach(" ".join(f"@{name}" for name in names), desk.workspace)
    assert len(parts) == 21
    assert "not attached" in parts[-1].text


def test_a_mention_does_not_attach_credentials(desk, home):
    (desk.root / "notes").symlink_to(desk.put(home / ".ssh/id_test", "made-up key"))
    parts = attach("@~/.ssh/id_test @notes", desk.workspace)
    assert ["not attached" in part.text and "made-up" not in part.text for part in parts] == [True, True]


def test_a_mention_ends_at_punctuation_in_any_script(desk):
    for name in ("a.py", "b.py", "文档.md", "src/x"):
        desk.put(name, "text")
    mentions = {
        "请看@a.py，然后@文档.md。": ["a.py", "文档.md"],
        "「@a.py」と@b.pyを見て": ["a.py", "b.py"],
        "«@a.py» — @b.py… ¿@src/x?": ["a.py", "b.py", "src/x"],
        "@a.py، @b.py।": ["a.py", "b.py"],
        "@a.py,@b.py": ["a.py", "b.py"],
        "josé@a.py @a.py.bak @src/gone": [],
    }
    for prompt, paths in mentions.items():
        assert [part.text.split('"')[1] for part in attach(prompt, desk.workspace)] == paths, prompt
