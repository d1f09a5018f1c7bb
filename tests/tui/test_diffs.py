from unstep.core.changes import FileDiff
from unstep.system.diff import unified_hunks
from unstep.tui.diffs import body, body_length, tightened
from unstep.tui.lines import text_of, width_of, wrapped


def diff(old, new, path="a.py"):
    return FileDiff(path=path, kind="changed", hunks=unified_hunks(old.encode(), new.encode()))


def having(lines, style):
    return [text for line in lines for each, text in line if style in each]


def test_only_the_words_that_changed_are_marked_and_a_rewritten_line_has_none():
    lines = list(body(diff("total = a + b\nreturn x\n", "# new\ntotal = a - b\nraise Oops()\n")))

    assert (having(lines, "removed-word"), having(lines, "added-word")) == (["+"], ["-"])


def test_a_hunk_that_starts_inside_a_docstring_still_colours_the_code_after_it():
    head = 'def f():\n    """One.\n\n    Two.\n    Not for you.\n    """\n'
    lines = list(body(diff(f"{head}    return 1\n", f"{head}    return 2\n")))

    assert having(lines, "class:keyword") == ["return", "return"]
    assert having(body(diff('"""\nreturn 1\n', '"""\nreturn 2\n')), "class:keyword") == ["return", "return"]


def test_odd_text_is_shown_as_it_is_and_wraps_beside_its_gutter():
    odd = ["\ufeffx = '日本語' * 9" + " + 1" * 30, "a\rb\x0cc\td", "", "x" * 900]
    changed = tightened(diff("1\n2\n\n3\n", "1\n2\n\n" + "\n".join(odd)), 2)
    lines = list(body(changed))

    assert [text_of(line)[6:] for line in lines if text_of(line)[4] == "+"] == odd
    assert text_of(lines[0]) == "  2   2" and len(lines) == body_length(changed)
    assert max(map(width_of, rows := wrapped(lines, 40))) == 40 and text_of(rows[-2]).startswith(" " * 8 + "x")


def test_wrapped_code_breaks_at_a_space_and_goes_on_below_its_own_indentation():
    rows = wrapped(body(diff("", "    return tuple(y for x, y in sorted(widths.items()))\n")), 54)

    assert [text_of(row).rstrip() for row in rows] == [
        "  1 +     return tuple(y for x, y in",
        "            sorted(widths.items()))",
    ]


def test_the_space_beside_a_new_word_is_not_marked():
    assert having(body(diff("a Python package\n", "a small Python package\n", "a.txt")), "added-word") == ["small"]
