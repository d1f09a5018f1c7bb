from unstep.tui.keys import KeyParser
from unstep.tui.pastes import MOST_PASTED


def keys_for(*pieces):
    parser = KeyParser(print)
    return [key.data for piece in pieces for key in parser.feed(piece)]


def test_a_paste_arrives_whole_wherever_it_is_split():
    typed = "a\x1b[200~one\ntwo \x1b[20\x1b[201~b\x1b[200~\x1b[201~"
    for at in range(len(typed)):
        assert keys_for(typed[:at], typed[at:]) == ["a", "one\ntwo \x1b[20", "b", ""]
    assert keys_for(*typed) == ["a", "one\ntwo \x1b[20", "b", ""]


def test_a_paste_past_the_limit_is_handed_over_early_and_its_rest_dropped():
    start = ["\x1b[200~", *["x" * 4096] * 1100]
    (early,) = keys_for(*start)
    assert MOST_PASTED < len(early) <= MOST_PASTED + 4096
    assert keys_for(*start, *start[1:], "\x1b[201~k") == [early, "k"]
