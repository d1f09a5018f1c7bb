import asyncio
import codecs
import errno
import os
import shutil
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unstep.system.decoding import Decoded
from unstep.system.tasks import in_thread
from unstep.tools.files import saving
from unstep.tools.files.splices import rewrite, spliced, with_lf

EDITS = {
    "crlf and tabs": (b"a\r\n\tb\r\n\tc\r\n", "\tb\n\tc", "\tB\n\tx\n\tC", b"a\r\n\tB\r\n\tx\r\n\tC\r\n"),
    "mixed endings": (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nC\nd", b"A\r\nb\nC\r\nd\n"),
    "a line added among mixed endings": (b"a\nb\nc\r\n", "c", "c\nd", b"a\nb\nc\r\nd\r\n"),
    "a line removed among mixed endings": (b"a\r\nb\nc\r\n", "a\nb\nc\n", "b\nc\n", b"b\nc\r\n"),
    "old mac": (b"a\rb\rc\r", "b\nc", "b\nx\nc", b"a\rb\rx\rc\r"),
    "a lone cr inside a line": (b"a\rb\nc\n", "a\rb", "a\rB", b"a\rB\nc\n"),
    "a leading line break": (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
    "crlf sent for an lf file": (b"a\nb\n", "a\r\nb", "a\r\nx\r\nb", b"a\nx\nb\n"),
    "line ends changed on purpose": (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
    "unseen blanks at line ends": (b"a \r\nb\t\r\nc \r\n", "a\nb\nc", "a\nB\nc", b"a \r\nB\r\nc \r\n"),
    "an exact match before a loose one": (b"a \nb\na\nb\n", "a\nb", "x", b"a \nb\nx\n"),
    "bom": (b"\xef\xbb\xbfone\n", "one", "1", b"\xef\xbb\xbf1\n"),
    "no final newline": (b"a\nb", "b", "c", b"a\nc"),
    "form feed and line separator": ("a\f\u2028b\n".encode(), "b", "c", "a\f\u2028c\n".encode()),
    "latin-1": (b"# \xa9 me\ncaf\xe9\n", "café", "thé €", b"# \xa9 me\nth\xe9 \x80\n"),
    "a stray byte in utf-8": (b"\xc3\xa9\xc3\xa9 a\xffb x\n", " x", " y", b"\xc3\xa9\xc3\xa9 a\xffb y\n"),
    "a comment about encodings": (b"# decoding: latin1\ncafe\n", "cafe", "café", "# decoding: latin1\ncafé\n".encode()),
    "a page's charset in code": (b"'<meta charset=cp1252>' e", " e", " é", "'<meta charset=cp1252>' é".encode()),
    "bytes that do not round-trip": (
        b"# coding: cp932\n\x87\x90 x \xee\xef\n",
        "≒ x",
        "≒ y",
        b"# coding: cp932\n\x87\x90 y \xee\xef\n",
    ),
    "backslashes and groups": (b"a.*b\n", ".*", r"\1\g<0>", b"a\\1\\g<0>b\n"),
}
SAMPLES = {
    "utf-16": "naïve 日本 😀",
    "utf-32": "naïve",
    "cp1252": "“Größe” – ça coûte 5 €",
    "cp1251": "Привет, мир! Это проверка кодировки",
    "koi8_r": "Привет, мир! Это проверка кодировки",
    "cp1250": "Zażółć gęślą jaźń, właśnie połączenie",
    "cp1253": "Καλημέρα κόσμε, αυτή είναι μια δοκιμή",
    "cp932": "設定ファイルを読み込んで表示する",
    "euc_jp": "設定ファイルを読み込んで表示する",
    "gbk": "读取配置文件并返回一个新的对象",
    "big5": "讀取設定檔案並傳回一個新的物件",
    "euc_kr": "설정 파일을 읽고 새 객체를 반환합니다",
}


@pytest.mark.parametrize(("before", "old", "new", "after"), EDITS.values(), ids=EDITS)
async def test_an_edit_changes_only_the_bytes_it_means_to(desk, before, old, new, after):
    path = desk.put("f", before)
    await desk.call("edit", path="f", old_text=old, new_text=new)
    assert path.read_bytes() == after


@pytest.mark.parametrize("encoding", SAMPLES)
async def test_text_is_read_and_edited_in_the_files_own_encoding(desk, encoding):
    words = SAMPLES[encoding]
    path = desk.put("f.c", f"int x = 1;\r\n// {words}\r\nreturn x;\r\n".encode(encoding))
    assert f"2\t// {words}\n" in await desk.call("read", path="f.c")
    await desk.call("edit", path="f.c", old_text="return x;", new_text=f"// {words[:4]}\nreturn 2;")
    assert path.read_bytes() == f"int x = 1;\r\n// {words}\r\n// {words[:4]}\r\nreturn 2;\r\n".encode(encoding)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(["a", "b", "é", "\n", "\r\n"])).map("".join), st.text("abé\n"))
def test_any_rewrite_reads_as_the_new_text_and_invents_no_line_end(old, new):
    result = spliced(old.encode(), Decoded(old), list(rewrite(old, new, "\r\n")), "f").decode()
    assert with_lf(result) == new
    assert result.count("\n") - result.count("\r\n") <= old.count("\n") - old.count("\r\n")


@pytest.mark.parametrize("tool", ["edit", "write"])
async def test_text_that_the_encoding_cannot_hold_is_refused(desk, tool):
    path = desk.put("f", b"caf\xe9\n")
    arguments = {"content": "a → b"} if tool == "write" else {"old_text": "caf", "new_text": "→"}
    assert "cp1252, which cannot hold → (U+2192)" in await desk.refusal(tool, path="f", **arguments)
    assert path.read_bytes() == b"caf\xe9\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("déjà vu x".encode() + b" caf\xe9", "mixes UTF-8 with another encoding"),
        ("a x".encode("utf-16-le"), "UTF-16 without a byte order mark"),
    ],
)
async def test_an_edit_that_is_not_safe_is_refused_with_its_cause(desk, content, cause):
    path = desk.put("f", content)
    assert cause in await desk.refusal("edit", path="f", old_text=" x", new_text=" ü")
    assert path.read_bytes() == content


async def test_write_keeps_line_ends_mark_and_encoding(desk):
    path = desk.put("f", codecs.BOM_UTF16_BE + "a\r\nb\r\n".encode("utf-16-be"))
    await desk.call("write", path="f", content="x\nb\né\n")
    assert path.read_bytes() == codecs.BOM_UTF16_BE + "x\r\nb\r\né\r\n".encode("utf-16-be")


async def test_a_new_file_gets_its_folders_and_exactly_its_content(desk):
    assert await desk.call("write", path="a/b/run.bat", content="x\r\ny\n") == "Created a/b/run.bat (2 lines)."
    assert (desk.root / "a/b/run.bat").read_bytes() == b"x\r\ny\n"


async def test_permissions_and_links_survive(desk):
    path = desk.put("f", "one")
    path.chmod(0o4751)
    os.link(path, desk.root / "hard")
    (desk.root / "soft").symlink_to("f")
    await desk.call("edit", path="soft", old_text="one", new_text="1")
    assert (desk.root / "hard").read_text() == "1"
    assert (desk.root / "soft").is_symlink()
    assert path.stat().st_mode & 0o7777 == 0o4751


async def test_extended_attributes_survive(desk):
    path = desk.put("f", "one")
    try:
        os.setxattr(path, "user.note", b"mine")
    except (AttributeError, OSError):
        pytest.skip("no extended attributes here")
    await desk.call("write", path="f", content="two")
    assert os.getxattr(path, "user.note") == b"mine"


@pytest.mark.parametrize("room", [0, 3, 12])
async def test_a_full_disk_loses_nothing(desk, monkeypatch, room):
    class FillsOnce(saving.FileIO):
        left = room

        def write(self, data):
            if self.left == 0:
                self.left = 1000
                raise OSError(errno.ENOSPC, "No space left on device")
            written = super().write(data[: self.left])
            self.left -= written
            return written

    monkeypatch.setattr(saving, "FileIO", FillsOnce)
    path = desk.put("f", "0123456789")
    assert "No space left" in await desk.refusal("write", path="f", content="abcdefghijklmnop")
    assert "No space left" in await desk.refusal("write", path="new/deep/g", content="abcdefghijklmnop")
    assert path.read_text() == "0123456789"
    assert os.listdir(desk.root) == ["f"]


async def test_a_file_changed_since_it_was_read_is_refused_until_read_again(desk):
    path = desk.put("f", "one two")
    await desk.call("read", path="f")
    times = path.stat()
    path.write_text("one TWO")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "changed after you read it" in await desk.refusal("edit", path="./f", old_text="one", new_text="1")
    assert "changed after you read it" in await desk.refusal("write", path=str(path), content="")
    await desk.call("read", path="f")
    os.utime(path, (1, 1))
    await desk.call("edit", path="f", old_text="one", new_text="1")
    await desk.call("edit", path="f", old_text="TWO", new_text="2")
    assert path.read_text() == "1 2"


@pytest.mark.parametrize(
    ("old", "said"),
    [
        ("    total = price * count\n    return total", "Line 4 differs only in whitespace"),
        ("total = prices * count", "4\t\ttotal = price * count"),
        ("4\t\ttotal = price * count", "Leave out the line numbers"),
        ("def cost(price, count):\n\ttotal = 0\n\treturn total", "first differs at line 4"),
        ("name = 'a b'", "differs only in whitespace: it is \"name = 'a\\xa0b'\""),
        ("zzzz qqqq", "The whole file is:\n1\timport os"),
    ],
)
async def test_a_failed_match_shows_the_nearest_text(desk, old, said):
    desk.put("f", "import os\nname = 'a\xa0b'\ndef cost(price, count):\n\ttotal = price * count\n\treturn total\n")
    assert said in await desk.refusal("edit", path="f", old_text=old, new_text="x")


async def test_an_ambiguous_match_names_the_lines(desk):
    path = desk.put("f", "x\r\ny\r\nx\r\naaa")
    assert "2 times in f, at lines 1, 3" in await desk.refusal("edit", path="f", old_text="x", new_text="z")
    assert "2 times" in await desk.refusal("edit", path="f", old_text="aa", new_text="z")
    await desk.call("edit", path="f", old_text="x\n", new_text="z\n\n", replace_all=True)
    assert path.read_bytes() == b"z\r\n\r\ny\r\nz\r\n\r\naaa"


async def test_what_is_not_a_text_file_is_refused_without_hanging(desk):
    os.mkfifo(desk.root / "pipe")
    desk.put("dir/blob", b"\0\1\2a")
    (desk.root / "loop").symlink_to("loop")
    assert "named pipe" in await desk.refusal("write", path="pipe", content="x")
    assert "folder" in await desk.refusal("write", path="dir", content="x")
    assert "folder" in await desk.refusal("write", path="new/", content="x")
    assert "Not a directory" in await desk.refusal("write", path="dir/blob/x", content="x")
    assert "loop" in await desk.refusal("write", path="loop", content="x")
    assert "binary" in await desk.refusal("edit", path="dir/blob", old_text="a", new_text="b")
    assert "binary" in await desk.refusal("edit", path="dir/blob", old_text="", new_text="b")
    assert "surrogate" in await desk.refusal("write", path="f", content="\ud83d")


@pytest.mark.parametrize("path", ["src/f", "absolute", "folder/f", "../door/f", "folder/../src/f", "roundabout"])
async def test_no_symlink_leads_a_staged_write_to_the_real_project(desk, path):
    real = desk.put("src/f", "real")
    (desk.root / "absolute").symlink_to(real)
    (desk.root / "folder").symlink_to(real.parent)
    (desk.root / "roundabout").symlink_to("../project/src/f")
    (desk.root.parent / "door").symlink_to(real.parent)
    desk.workspace.stage = shutil.copytree(desk.root, desk.root.parent / "state/stage", symlinks=True)
    await desk.call("write", path=path, content="staged")
    assert real.read_text() == "real"
    assert (desk.workspace.stage / "src/f").read_text() == "staged"
    assert await desk.call("read", path=path) == "1\tstaged"
    assert await desk.call("grep", pattern="staged") == "src/f:1:staged"


def test_a_preview_shows_the_diff_and_writes_nothing(desk):
    path = desk.put("f", "".join(f"{n}\r\n" for n in range(1, 10)))
    (diff,) = desk.parse("edit", path="f", old_text="5", new_text="five").preview(desk.workspace)
    assert diff.hunks == ("@@ -2,7 +2,7 @@\n" + " 2\n 3\n 4\n-5\n+five\n 6\n 7\n 8\n".replace("\n", "\r\n"),)
    (diff,) = desk.parse("write", path="d/g", content="a\n").preview(desk.workspace)
    assert (diff.path, diff.kind, diff.hunks) == ("d/g", "created", ("@@ -0,0 +1 @@\n+a\n",))
    assert "five" not in path.read_text()
    assert os.listdir(desk.root) == ["f"]


async def test_an_interrupted_write_has_ended_when_the_call_returns():
    started, ended = threading.Event(), []

    def work(cancelled):
        started.set()
        ended.append(cancelled.wait(10))

    task = asyncio.create_task(in_thread(work))
    await asyncio.to_thread(started.wait)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert ended == [True]
