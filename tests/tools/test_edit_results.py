"""Several edits at once, and what the editing tools tell the model."""

import pytest


async def test_several_edits_apply_in_order_or_not_at_all(desk):
    path = desk.put("f", b"a\r\nb\r\nb\r\n")
    edits = [
        {"old_text": "a", "new_text": "x\ny"},
        {"old_text": "y", "new_text": "z"},
        {"old_text": "b", "new_text": "c"},
    ]
    assert "Edit 3 of 3 failed, so none was made" in await desk.refusal("edit", path="f", edits=edits)
    assert path.read_bytes() == b"a\r\nb\r\nb\r\n"
    edits[2]["replace_all"] = True
    assert "4 places" in await desk.call("edit", path="f", edits=edits)
    assert path.read_bytes() == b"x\r\nz\r\nc\r\nc\r\n"


async def test_a_failed_edit_shows_a_model_that_has_not_read_the_file_what_matters(desk):
    desk.put("f", "".join(f"filler number {n}\n" for n in range(900)) + "[net]\nREQUEST_TIMEOUT: 30\n[other]\nfiller\n")
    said = await desk.refusal("edit", path="f", old_text="timeout=10", new_text="timeout=60")
    assert "901\t[net]\n902\tREQUEST_TIMEOUT: 30\n" in said and len(said) < 1500
    assert "78\tfiller number 77\n" in await desk.refusal("edit", path="f", old_text="number 77", new_text="x")
    await desk.call("read", path="f")
    assert "\n" not in await desk.refusal("edit", path="f", old_text="number 77", new_text="x")


@pytest.mark.parametrize(
    ("name", "text", "old", "new"),
    [
        ("a.py", "def f():\r\n    return '\\d'\r\n", "f():", "f()"),
        ("a.json", '\ufeff{"a": 1}', "1", "1,"),
        ("a.toml", "a = 1\n", "1", "yes"),
        ("a.yml", "a: !Ref b\n---\nc: 1\n", "c: 1", "c: [1"),
    ],
)
async def test_an_edit_that_breaks_the_syntax_says_so(desk, recwarn, name, text, old, new):
    path = desk.put(name, text)
    assert "does not parse" in await desk.call("edit", path=name, old_text=old, new_text=new)
    assert new in path.read_text()
    assert "parse" not in await desk.call("edit", path=name, old_text=new, new_text=old)
    assert not recwarn


async def test_a_dialect_is_not_called_broken(desk):
    assert "parse" not in await desk.call("write", path="tsconfig.json", content='{\n // why\n "a": 1}')
    assert "parse" not in await desk.call("edit", path="tsconfig.json", old_text="1", new_text="2")
    assert "parse" not in await desk.call("write", path="chart.yaml", content="{{- if .x }}\na: 1\n{{- end }}\n")
    assert "at line 1: def f(" in await desk.call("write", path="new.py", content="def f(\n")


async def test_writing_over_an_unread_file_shows_what_was_lost(desk):
    desk.put("requirements.txt", "flask\nrich\n")
    assert (await desk.call("write", path="requirements.txt", content="rich\nhttpx\n")).endswith("then edit.]\nflask")
    assert await desk.call("write", path="requirements.txt", content="") == "Replaced requirements.txt (0 lines)."


async def test_after_a_cd_no_path_is_doubled_in_silence(desk):
    app = desk.put("src/app.py", "a = 1\n")
    desk.workspace.cwd = src = desk.root / "src"
    assert f"Edited {app} " in await desk.call("edit", path="src/app.py", old_text="1", new_text="2")
    assert f"Name {src / 'new.py'} or {src / 'src/new.py'}." in await desk.refusal(
        "write", path="src/new.py", content=""
    )
    patch = "*** Begin Patch\n*** Add File: src/new.py\n*** End Patch"
    assert "two places" in await desk.refusal("apply_patch", input=patch)
    assert await desk.call("grep", pattern="a = 2") == f"app.py:1:a = 2\n[Paths start from {src}.]"
    assert not (src / "src").exists()
    assert f"Created {src / 'src/new.py'}" in await desk.call("write", path="./src/new.py", content="")


async def test_text_is_inserted_after_a_line(desk):
    path = desk.put("f", b"a\r\nb")
    for line, text in ((2, "end"), (0, "top\n")):
        await desk.call("str_replace_editor", command="insert", path="f", insert_line=line, new_str=text)
    assert path.read_bytes() == b"top\r\na\r\nb\r\nend"
    assert "only 4 lines" in await desk.refusal(
        "str_replace_editor", command="insert", path="f", insert_line=9, new_str="x"
    )
