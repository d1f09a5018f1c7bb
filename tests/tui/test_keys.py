import pytest

pytest.importorskip("termios")

from unstep.tui.keys import KeyParser

SEQUENCES = {
    "\x1b[27u": ["escape"],
    "\x1b[99;5u": ["c-c"],
    "\x1b[99;133u": ["c-c"],  # with Num Lock on
    "\x1b[1089::99;5u": ["c-c"],  # on a Russian layout
    "\x1b[99;5:3u": [],  # a release
    "\x1b[99;9u": [],  # with the Command key
    "\x1b[9;2u": ["s-tab"],
    "\x1b[98;3u": ["escape", "b"],
    "\x1b[122;3u": [],
    "\x1b[57414u\x1b[57400u": ["c-m", "1"],  # the keypad
    "\x1b[27;5;111~": ["c-o"],
    "\x1b[1;129A\x1bOB\x1b[3;65~": ["up", "down", "delete"],
    "\x1b[1;3D": ["c-left"],
    "\x1b[I\x1b[O\x1b[?62;22c\x1b[?2026;2$y\x1b[12;1R\x1b[M #!": [],
    "\x1bP>|term 1.0\x1b\\\x1b_Gi=1;OK\x1b\\\x1b]52;c;YQ==\x07a": ["a"],
    "\x1b[9999999;5u\x1b[0u": [],
    "\x1bx": [],
    "\x1b/u": ["escape", "/", "u"],
    "\x1b[200~a\x1b[Ab\x1b[201~c": ["<bracketed-paste>", "c"],
}


@pytest.mark.parametrize("piece", [1, 1000])
def test_each_sequence_is_its_key_or_nothing_however_it_is_split(piece):
    for sent, keys in SEQUENCES.items():
        parser = KeyParser(lambda reply: None)
        pressed = [press for at in range(0, len(sent), piece) for press in parser.feed(sent[at : at + piece])]

        assert [press.key for press in pressed + parser.flush()] == keys, sent
        assert all(press.data == "a\x1b[Ab" for press in pressed if press.key == "<bracketed-paste>")


def test_a_pause_ends_a_lone_escape_but_not_a_sequence():
    parser = KeyParser(lambda reply: None)

    assert [press.key for press in (*parser.feed("\x1b"), *parser.flush())] == ["escape"]
    assert [press.key for press in (*parser.feed("\x1b[1;"), *parser.flush(), *parser.feed("5C"))] == ["c-right"]
