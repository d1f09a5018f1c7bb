import sys
from pathlib import Path
from socket import AF_INET

import pytest

from tests.safety.sandbox.confined import Confined, client, server
from unstep.config.settings import SandboxSettings
from unstep.core.launch import Launch
from unstep.safety.sandbox.choice import open_sandbox
from unstep.safety.sandbox.policy import Policy

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="these backends are Linux's")


def test_switched_off_it_says_so_and_changes_nothing(tmp_path):
    sandbox = open_sandbox(SandboxSettings(backend="off"))
    launch = Launch(("true",), tmp_path, {})
    assert not sandbox.enforces and "switched off" in sandbox.limits
    assert sandbox.confine(Policy(tmp_path))(launch) == launch
    assert not sandbox.explain(Policy(tmp_path), "Read-only file system", failed=True).facts


@linux_only
def test_with_no_working_backend_the_reasons_are_given(tmp_path, monkeypatch):
    from unstep.safety.sandbox.linux import bubblewrap, kernel

    broken = Path(tmp_path, "bwrap")
    broken.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    broken.chmod(0o755)
    monkeypatch.setattr(bubblewrap, "_find_program", lambda: str(broken))
    monkeypatch.setattr(kernel, "landlock_abi", lambda: 0)
    sandbox = open_sandbox(SandboxSettings())
    assert not sandbox.enforces and "uid map: Permission denied; this kernel has no Landlock" in sandbox.limits


@linux_only
def test_a_named_backend_that_does_not_work_is_not_replaced_in_silence():
    sandbox = open_sandbox(SandboxSettings(backend="seatbelt"))
    sandbox.close()
    assert "seatbelt does not exist on this system" in sandbox.limits


@linux_only
async def test_landlock_with_no_aid_still_stops_a_connection(tmp_path, monkeypatch):
    from unstep.safety.sandbox.linux import host, kernel

    if kernel.landlock_abi() < kernel.TCP_ABI:
        pytest.skip("this kernel's Landlock has no network rules")
    monkeypatch.setattr(host, "working_aids", set)
    box = Confined(tmp_path, open_sandbox(SandboxSettings(backend="landlock")), "landlock-bare")
    with server(AF_INET, ("127.0.0.1", 0)) as (address, visits):
        assert (await box.bash(client(AF_INET, address))).failed and not visits
    assert "stops a test from reaching its own server" in box.sandbox.limits


@pytest.mark.parametrize("box", ["bubblewrap"], indirect=True)
async def test_with_no_listener_the_score_decides_for_the_whole_step(box):
    box.sandbox.listens = False
    with server(AF_INET, ("127.0.0.1", 0)) as (address, visits):
        output = await box.bash(client(AF_INET, address))
        assert output.failed and not visits and "no local service" in box.explained(output)
        assert await box.succeeds(client(AF_INET, address), network=True) == "host"
