import sys

import pytest

from tests.safety.sandbox.confined import Confined
from unstep.config.settings import SandboxSettings
from unstep.safety.sandbox.choice import open_sandbox
from unstep.tools.shell import jobs

# "old-kernel" has no Landlock to stop signals with; "bare" may not make namespaces, as on Ubuntu and in containers.
VARIANTS = ("bubblewrap", "bubblewrap-old-kernel", "landlock", "landlock-bare")


@pytest.fixture(params=VARIANTS)
async def box(request, tmp_path, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("these backends are Linux's")
    from unstep.safety.sandbox.linux import host, kernel

    backend, _, weakness = request.param.partition("-")
    if weakness == "old-kernel":
        monkeypatch.setattr(kernel, "landlock_abi", lambda: 0)
    if weakness == "bare":
        working_aids = host.working_aids
        monkeypatch.setattr(host, "working_aids", lambda: working_aids() - {"mounts"})
    monkeypatch.setattr(jobs, "QUIET_SECONDS", 0.02)
    sandbox = open_sandbox(SandboxSettings(backend=backend))
    if sandbox.name != backend or (sandbox.limits and weakness != "bare"):
        sandbox.close()
        pytest.skip(sandbox.limits)
    box = Confined(tmp_path, sandbox, request.param)
    yield box
    await box.workspace.jobs.close()
    sandbox.close()
