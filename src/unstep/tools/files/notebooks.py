"""Jupyter notebooks as plain text, one marked cell after another, and that text's way back into the file."""

import json
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from unstep.core.errors import ToolError
from unstep.core.text import clipped
from unstep.models.loose_json import Json, mapping
from unstep.system.decoding import decode
from unstep.tools.files.changing import Change
from unstep.tools.files.location import Location
from unstep.tools.files.nearest import NotFound
from unstep.tools.files.splices import rewrite, spliced, usual_ending, with_lf
from unstep.tools.shell.output import OutputBuffer

LONGEST_OUTPUT = 1200  # of one cell
HOW_TO_EDIT = (
    "[A notebook, shown as cells. Edit the numbered lines as text. "
    'A line "--- new cell: code ---" (or markdown) adds a cell; remove a cell with its own such line.]'
)
EMPTY = b'{\n "cells": [],\n "metadata": {},\n "nbformat": 4,\n "nbformat_minor": 5\n}\n'
_MARKER = re.compile(r"^--- (?:cell (\d{1,9})|new cell): (code|markdown|raw) ---\n", re.MULTILINE)
_BETWEEN = re.compile(r"[\s,:]*")


class Cell(NamedTuple):
    """One cell of the text. Its number is that of the stored cell that it stands for, from 0."""

    number: int | None
    kind: str
    source: str

    def text(self) -> str:
        return f"--- {'new cell' if self.number is None else f'cell {self.number}'}: {self.kind} ---\n{self.source}\n"


class Notebook:
    """A notebook of format 4. What an edit does not touch keeps its bytes."""

    def __init__(self, data: bytes) -> None:
        self._data, self._saved = data, decode(data)
        self._json = json.loads(self._saved.text)
        self.stored: list[Json] = self._json["cells"]
        self.cells = [
            Cell(n, cell["cell_type"], with_lf(_joined(cell["source"]))) for n, cell in enumerate(self.stored)
        ]
        self.text = "".join(cell.text() for cell in self.cells)

    @classmethod
    def at(cls, location: Location, data: bytes) -> "Notebook | None":
        """None for any other file, and for a notebook that is damaged or whose own text looks like a marker."""
        try:
            notebook = cls(data) if location.path.suffix.lower() == ".ipynb" else None
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        return notebook if notebook and cells_in(notebook.text) == notebook.cells else None

    def outputs(self) -> dict[int, str]:
        """What each cell gave when it last ran, by the number of its last line in the text."""
        found, line = {}, 0
        for cell, stored in zip(self.cells, self.stored, strict=True):
            line += cell.text().count("\n")
            outputs = stored.get("outputs")
            if isinstance(outputs, list) and (text := "\n".join(map(_described, outputs)).strip()):
                found[line] = "".join(f"\n\t> {row}" for row in clipped(text, LONGEST_OUTPUT).split("\n"))
        return found

    def with_cells(self, cells: list[Cell], name: str) -> bytes:
        text = with_lf(self._saved.text)
        start, end = next((start, end) for key, start, end in _members(text, text.index("{")) if key == "cells")
        ranges = [(first, last) for _, first, last in _members(text, start)]
        lead, trail = (text[start + 1 : ranges[0][0]], text[ranges[-1][1] : end - 1]) if ranges else ("\n  ", "\n ")
        pieces, unused = [], set(range(len(ranges)))
        for cell in cells:
            if cell.number in unused:
                unused.remove(cell.number)
                pieces.append(self._rewritten(cell, text[slice(*ranges[cell.number])], lead))
            else:
                fresh = {"id": uuid.uuid4().hex[:8]} if self._json.get("nbformat_minor") not in range(5) else {}
                pieces.append(_dumped(_filled(fresh, cell), lead))
        listing = f"[{lead}{f',{lead}'.join(pieces)}{trail}]" if pieces else "[]"
        splices = rewrite(self._saved.text, text[:start] + listing + text[end:], usual_ending(self._saved.text))
        return spliced(self._data, self._saved, list(splices), name)

    def _rewritten(self, cell: Cell, raw: str, lead: str) -> str:
        assert cell.number is not None
        was, stored = self.cells[cell.number], self.stored[cell.number]
        if cell.kind != was.kind:
            return _dumped(_filled({key: stored[key] for key in ("id", "metadata") if key in stored}, cell), lead)
        if cell.source == was.source:
            return raw
        start, end = next((start, end) for key, start, end in _members(raw, 0) if key == "source")
        source = cell.source if isinstance(stored["source"], str) else _lines(cell.source)
        indentation = re.findall(r"\n[ \t]*", raw[:start])
        return raw[:start] + _dumped(source, indentation[-1] if indentation else "", lead) + raw[end:]


def cells_in(text: str) -> list[Cell] | None:
    """None unless it starts with a marker."""
    head, *parts = _MARKER.split(text if text.endswith("\n") or not text else text + "\n")
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    cells = [Cell(int(number) if number else None, kind, body.removesuffix("\n")) for number, kind, body in triples]
    return None if head.strip() else cells


def as_cells(old: bytes, location: Location, change: Callable[[bytes], Change]) -> Change:
    """Makes a change to a file's text, which for a notebook is the text that `read` shows."""
    if not (notebook := Notebook.at(location, old)):
        return change(old)
    try:
        text, summary = change(notebook.text.encode(errors="replace"))
    except NotFound:
        with suppress(ToolError):  # it may be meant for the JSON itself, such as for the metadata
            return change(old)
        raise
    if (cells := cells_in(with_lf(text.decode()))) is None:
        hint = 'Start it with a line such as "--- new cell: code ---".'
        raise ToolError(f"That would leave text before the first cell of {location.name}.", hint=hint)
    return Change(notebook.with_cells(cells, location.name), summary)


def _members(text: str, start: int) -> Iterator[tuple[str, int, int]]:
    """The key and the range of each value in the valid JSON object or array at `start`."""
    decoder, position, key = json.JSONDecoder(), start + 1, None
    while text[position := _skipped(text, position)] not in "]}":
        value, end = decoder.raw_decode(text, position)
        if text[start] == "{" and key is None:
            key = value
        else:
            yield key or "", position, end
            key = None
        position = end


def _skipped(text: str, position: int) -> int:
    match = _BETWEEN.match(text, position)
    return match.end() if match else position


def _filled(kept: Json, cell: Cell) -> Json:
    code: Json = {"execution_count": None, "outputs": []} if cell.kind == "code" else {}
    return {"metadata": {}, **kept, **code, "cell_type": cell.kind, "source": _lines(cell.source)}


def _dumped(value: object, line_start: str, lead: str | None = None) -> str:
    """Indented like its surroundings. A cell is two levels deep, so half of its `lead` is one level."""
    if "\n" not in line_start:
        return json.dumps(value, ensure_ascii=False, sort_keys=True)
    margin = (line_start if lead is None else lead).rpartition("\n")[2]
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, indent=margin[: len(margin) // 2])
    return text.replace("\n", "\n" + line_start.rpartition("\n")[2])


def _lines(source: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", source)


def _joined(value: object) -> str:
    return "".join(map(str, value)) if isinstance(value, list) else str(value or "")


def _described(output: object) -> str:
    if not isinstance(output, dict):
        return ""
    data = mapping(output.get("data"))
    if picture := next((kind for kind in data if kind.startswith("image/")), None):
        return f"[{picture}, not shown]"
    text = _joined(output.get("text") or data.get("text/plain") or data.get("text/markdown"))
    if output.get("output_type") == "error":
        trace = output["traceback"] if isinstance(output.get("traceback"), list) else []
        text = "\n".join(map(str, trace)) or f"{output.get('ename')}: {output.get('evalue')}"
    plain = OutputBuffer()
    plain.add(text.encode(errors="replace"))
    return plain.take().rstrip("\n") or "".join(f"[{kind}, not shown]" for kind in data)
