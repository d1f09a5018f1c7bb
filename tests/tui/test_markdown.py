import pytest

from unstep.tui.lines import safe, text_of, width_of
from unstep.tui.markdown import MarkdownStream, render

DOCUMENT = """# Title

A paragraph with `code`
and a second line.

1. one
2. two

   inside two

```python
def f():

    return 1
```

| a | b |
|---|---|
| 1 | 2 |

Underlined
---

> quoted

The end."""


def plain(lines):
    return [text_of(safe(line)) for line in lines]


@pytest.mark.parametrize("step", [1, 3, 17, 1000])
def test_streaming_prints_what_rendering_it_whole_would(step):
    stream, blocks = MarkdownStream(), []
    for start in range(0, len(DOCUMENT), step):
        blocks.append(stream.add(DOCUMENT[start : start + step], 60))
    blocks.append(stream.finish(60))

    printed = [line for block in blocks if block for line in [*block, []]][:-1]
    assert plain(printed) == plain(render(DOCUMENT, 60))


def test_a_block_is_printed_once_the_next_has_begun():
    stream = MarkdownStream()
    assert stream.add("first\n\n", 60) == []
    assert plain(stream.add("second\n", 60)) == ["first"]
    assert plain(stream.tail(60, 5)) == ["second"]


@pytest.mark.parametrize(
    "source",
    [
        "Use Vec<String> here",
        "<div>hi</div>",
        "[bold]x[/bold] :smile:",
        "[1]: https://example.invalid",
        "> " * 25 + "deep",
    ],
)
def test_text_that_looks_like_markup_is_not_dropped(source):
    assert plain(render(source, 60)) == [source]


def test_an_address_is_shown_and_shown_once():
    assert plain(render("[docs](http://a.invalid) <http://b.invalid>", 60)) == [
        "docs (http://a.invalid) http://b.invalid"
    ]


def test_escapes_stay_text_even_when_spelled_as_entities():
    shown = "".join(plain(render("a\x1b[2Jb &#27;[2J &#x202e; `\x07`\n\n```\n\x1b]0;title\x07\n```", 60)))
    assert shown.isprintable()
    assert "a\\x1b[2Jb" in shown


def test_code_is_neither_padded_nor_broken():
    long = "x = " + "1 + " * 40 + "1"
    assert plain(render(f"```python\nif a:\n    {long}\n```", 40)) == ["if a:", f"    {long}"]


def test_a_narrow_table_loses_no_text():
    lines = render("| name | why |\n|---|---|\n| " + "x" * 50 + " | because |", 30)
    assert "".join(plain(lines)).count("x") == 50
    assert max(map(width_of, lines)) <= 30


def test_the_tail_of_a_long_fence_is_still_code():
    stream = MarkdownStream()
    stream.add("```python\n" + "".join(f"# comment {n}\n" for n in range(500)), 60)
    assert plain(stream.tail(60, 2)) == ["# comment 498", "# comment 499"]


def test_code_in_a_reply_has_the_colours_of_a_diff_even_inside_a_list():
    for source in ("```py\nreturn 'a'\n```", "- so:\n  ```py\n  return 'a'\n  ```"):
        styles = {text: style for line in render(source, 40) for style, text in line}

        assert (styles["return"], styles["a"]) == ("class:keyword", "class:string")
