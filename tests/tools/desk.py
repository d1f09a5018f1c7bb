"""A scratch project, and calls into it as a model would make them."""

import json
import os
import struct
import zlib

import pytest

from unstep.core.errors import ToolError
from unstep.core.launch import unconfined
from unstep.core.messages import ToolCall
from unstep.tools.apply_patch import ApplyPatch
from unstep.tools.base import StepContext
from unstep.tools.edit import Edit, EditCell, Insert
from unstep.tools.fetch import Fetch
from unstep.tools.glob import Glob
from unstep.tools.grep import Grep
from unstep.tools.read import Read
from unstep.tools.toolbox import Toolbox
from unstep.tools.workspace import Workspace
from unstep.tools.write import Write

TOOLS = (Read, Write, Edit, Grep, Glob, Fetch, ApplyPatch, Insert, EditCell)


class Desk:
    def __init__(self, folder):
        self.root = folder.resolve() / "project"
        self.root.mkdir()
        self.workspace = Workspace(root=self.root, cwd=self.root, env=dict(os.environ), scratch=folder / "scratch")
        self.toolbox = Toolbox(TOOLS)

    def put(self, name, data=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def parse(self, tool, /, **arguments):
        return self.toolbox.parse(ToolCall(id="1", name=tool, arguments=json.dumps(arguments)))

    async def output(self, tool, /, **arguments):
        return await self.parse(tool, **arguments).run(StepContext(1, self.workspace, unconfined, lambda text: None))

    async def call(self, tool, /, **arguments):
        text = (await self.output(tool, **arguments)).text
        text.encode()  # what goes to a provider must be valid Unicode
        return text

    async def refusal(self, tool, /, **arguments):
        with pytest.raises(ToolError) as caught:
            await self.output(tool, **arguments)
        str(caught.value).encode()
        return str(caught.value)


def png(width=1, height=1):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes(width + 1) * height))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")
