import json

import pytest

PICTURE = {"output_type": "display_data", "metadata": {}, "data": {"image/png": "QUJD" * 10_000}}
PRINTED = {"output_type": "stream", "name": "stdout", "text": ["epochs = 5\n"]}
FAILED = {"output_type": "error", "ename": "E", "evalue": "", "traceback": ["\x1b[31mKeyError\x1b[0m: 'é'"]}


def code(name, *source, outputs=()):
    fields = {"execution_count": 1, "id": name, "metadata": {}, "outputs": list(outputs), "source": list(source)}
    return {"cell_type": "code", **fields}


def saved(cells):
    whole = {"cells": cells, "metadata": {"kernel": "old"}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(whole, indent=1, ensure_ascii=False) + "\n"


TITLE = {"cell_type": "markdown", "id": "t", "metadata": {}, "source": "# Title"}
CELLS = [
    TITLE,
    code("a", 'name = "x"\n', "epochs = 5", outputs=[PRINTED, PICTURE]),
    code("b", "fit()", outputs=[FAILED]),
]


def sources(path):
    return ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]]


async def test_a_notebook_is_read_as_cells_without_its_pictures(desk):
    desk.put("n.ipynb", saved(CELLS))
    text = await desk.call("read", path="n.ipynb")
    assert '3\t--- cell 1: code ---\n4\tname = "x"\n5\tepochs = 5\n\t> epochs = 5\n\t> [image/png, not shown]\n' in text
    assert "> KeyError: 'é'" in text and len(text) < 500


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
async def test_an_edit_of_a_cell_leaves_every_other_byte(desk, encoding, ending):
    def stored(cells):
        return saved(cells).replace("\n", ending).encode(encoding)

    path = desk.put("n.ipynb", stored(CELLS))
    await desk.call("edit", path="n.ipynb", old_text='"x"\nepochs = 5', new_text='"é"\nepochs = 20\nmore = 1')
    changed = code("a", 'name = "é"\n', "epochs = 20\n", "more = 1", outputs=[PRINTED, PICTURE])
    assert path.read_bytes() == stored([TITLE, changed, CELLS[2]])


async def test_cells_are_added_and_removed_as_text(desk):
    path = desk.put("n.ipynb", saved(CELLS))
    edits = [
        {"old_text": "--- cell 0: markdown ---\n# Title\n", "new_text": ""},
        {"old_text": "fit()", "new_text": "fit()\n--- new cell: code ---\nplot()"},
    ]
    await desk.call("edit", path="n.ipynb", edits=edits)
    *kept, new = cells = json.loads(path.read_text())["cells"]
    assert kept == CELLS[1:] and new == {**code(new["id"], "plot()"), "execution_count": None}
    assert path.read_text() == saved(cells)
    assert "before the first cell" in await desk.refusal(
        "edit", path="n.ipynb", old_text="--- cell 0: code ---\n", new_text=""
    )


async def test_the_other_editing_tools_work_on_cells_too(desk):
    path = desk.put("n.ipynb", json.dumps(json.loads(saved(CELLS))))
    await desk.call("NotebookEdit", notebook_path="n.ipynb", cell_id="a", new_source="first")
    await desk.call("NotebookEdit", notebook_path="n.ipynb", cell_id="cell-1", new_source="second", edit_mode="insert")
    await desk.call("NotebookEdit", notebook_path="n.ipynb", cell_id="t", edit_mode="delete")
    await desk.call("apply_patch", input="*** Begin Patch\n*** Update File: n.ipynb\n-fit()\n+third\n*** End Patch")
    assert sources(path) == ["first", "second", "third"]
    assert "no cell 'x'" in await desk.refusal("NotebookEdit", notebook_path="n.ipynb", cell_id="x", new_source="")
    await desk.call("write", path="new.ipynb", content="--- new cell: markdown ---\nHi\n--- new cell: code ---\n1\n")
    assert sources(desk.root / "new.ipynb") == ["Hi", "1"]


async def test_the_json_itself_can_still_be_edited_and_a_damaged_notebook_is_text(desk):
    path = desk.put("n.ipynb", saved(CELLS))
    assert "does not parse as JSON" in await desk.call("edit", path="n.ipynb", old_text='"old"', new_text='"new')
    assert (await desk.call("read", path="n.ipynb", limit=1)).startswith("1\t{")
    await desk.call("edit", path="n.ipynb", old_text='"new', new_text='"new"')
    assert json.loads(path.read_text())["metadata"] == {"kernel": "new"}


@pytest.mark.parametrize("text", ["[]", '{"cells": 3}', '{"cells": [1]}', saved([code("a", "--- cell 7: code ---")])])
async def test_what_is_no_plain_notebook_is_shown_as_it_is(desk, text):
    desk.put("n.ipynb", text)
    assert (await desk.call("read", path="n.ipynb")).startswith(f"1\t{text[0]}")
