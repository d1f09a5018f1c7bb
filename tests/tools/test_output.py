import pytest

from unstep.tools.shell import output
from unstep.tools.shell.output import HEAD, TAIL, OutputBuffer


def read(data, chunk=65536, **arguments):
    reader = OutputBuffer(**arguments)
    for start in range(0, len(data), chunk):
        reader.add(data[start : start + chunk])
    reader.close()
    return reader.take()


@pytest.mark.parametrize("chunk", [1, 2, 3, 65536])
@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"\x1b[1;31mred\x1b[0m\x1b(B\n", "red\n"),
        (b"\x1b]0;title\x07a\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\", "alink"),
        (b"10%\r50%\r100%\ndone\r\n", "100%\ndone\n"),
        (b"10%\r100%\r", "100%"),
        (b"one\x1b[2K\x1b[1Gtwo\n", "two\n"),
        (b"a\r\r\nb\r\n", "a\nb\n"),
        ("é漢🙂".encode(), "é漢🙂"),
        (b"bad \xff cut \xe6\xbc", "bad \ufffd cut \ufffd"),
        (b"a\0b\x07\x08\tc", "a\\0b\tc"),
        (b"\x1b]never closed\nnext", "never closed\nnext"),
    ],
)
def test_output_becomes_plain_text_however_it_is_split(data, text, chunk):
    assert read(data, chunk) == text


def test_a_progress_bar_does_not_crowd_out_the_rest():
    assert read(b"start\n" + b"working...\r" * 100_000 + b"done\n") == "start\ndone\n"


def test_the_cut_falls_between_lines_and_counts_them():
    head, _, rest = read(b"".join(b"%d\n" % number for number in range(50_000))).partition("[… ")
    missing, _, tail = rest.partition(" lines left out]\n")
    assert int(tail.split()[0]) - int(head.split()[-1]) - 1 == int(missing.replace(",", ""))


def test_one_endless_line_is_cut_too():
    text = read(b"a" + b"x" * 1_000_000 + b"z")
    assert text[0] + text[-1] == "az" and f"{1_000_002 - HEAD - TAIL:,} characters left out" in text


def test_disk_and_the_live_view_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "MOST_SPILLED", 102_400)
    shown = []
    text = read(b"line\n" * 1_000_000, stream=shown.append, spill=tmp_path / "out")
    assert (tmp_path / "out").stat().st_size == 102_400 and "the first 100 KB is in" in text
    assert len("".join(shown)) < 2_000_000


def test_a_copy_that_cannot_be_saved_is_not_promised(tmp_path):
    (tmp_path / "file").touch()
    assert "lines left out]" in read(b"line\n" * 100_000, spill=tmp_path / "file" / "out")
