"""A scratch project whose commands run in a real sandbox, and the servers that tests try to reach from it."""

import contextlib
import shlex
import socket
import sys
import threading
from dataclasses import replace

from tests.tools.terminal import Terminal
from unstep.safety.sandbox.overseer import Overseer
from unstep.safety.sandbox.policy import Policy
from unstep.tools.shell.bash import Bash


class Confined(Terminal):
    def __init__(self, folder, sandbox, variant):
        super().__init__(folder)
        self.sandbox = sandbox
        self.variant = variant
        self.policy = Policy(self.root)

    async def bash(self, command, background=False, **changes):
        self.last = policy = replace(self.policy, **{"overseer": Overseer(), **changes})
        self.workspace.stage, self.workspace.stage_mounted = policy.stage, self.sandbox.mounts_stage
        return await self.run(Bash(command=command, background=background), self.sandbox.confine(policy))

    def explained(self, output):
        """What the model is told of the last command's refusals."""
        return " ".join(self.sandbox.explain(self.last, getattr(output, "text", output), failed=True)).strip()

    async def succeeds(self, command, **changes):
        output = await self.bash(command, **changes)
        assert not output.failed, output.text
        return output.text


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


def client(family, address):
    """A command that prints what the server at that address says."""
    return python(f"import socket; s = socket.socket({int(family)}); s.connect({address!r}); print(s.recv(9).decode())")


@contextlib.contextmanager
def server(family, address):
    """Says "host" to each visitor. Yields its address and the list of visits."""
    visits = []

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as visitor:
                    visits.append(visitor)
                    visitor.sendall(b"host")

    with socket.socket(family) as listener:
        listener.bind(address)
        listener.listen()
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield listener.getsockname(), visits
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
