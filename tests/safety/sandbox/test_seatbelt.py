"""Only what is handed to `sandbox-exec` is checked here, not what macOS makes of it."""

import os
import sys
from contextlib import nullcontext

import pytest

from unstep.safety.sandbox import seatbelt
from unstep.safety.sandbox.base import Unavailable
from unstep.safety.sandbox.seatbelt import Offline, profile_options, services


def test_paths_never_enter_the_profiles_text_and_deeper_rules_come_later(tmp_path):
    odd = tmp_path / 'a")(allow default'
    *definitions, _, profile = profile_options({"/": False, str(tmp_path): True, str(odd): False})
    assert definitions == ["-DP0=/", f"-DP1={tmp_path}", f"-DP2={odd}"] and odd.name not in profile
    assert profile.index('(allow file-write* (subpath (param "P1")))') < profile.index('(subpath (param "P2"))')
    assert "network" not in profile


def test_the_hosts_services_are_closed_after_the_loopback_is_opened():
    ports, sockets = services(
        "tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN\n"
        "tcp4       0      0  127.0.0.1.50000        127.0.0.1.5432         ESTABLISHED\n"
        "7f3a stream      0      0 7f3b        0        0        0 /tmp/my agent.sock\n"
    )
    assert (ports, sockets) == ({5432}, {os.path.realpath("/tmp/my agent.sock")})
    profile = profile_options({"/": False}, Offline(ports))[-1]
    assert profile.index('"*:*"') < profile.index('"localhost:*"') < profile.index('"localhost:5432"')


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
@pytest.mark.parametrize(
    ("behaviour", "complaint"),
    [('exec "$@"', "did not stop a write"), ("exit 65", "does not work"), ('echo > "$5/a"', "")],
)
def test_it_checks_itself_at_first_use(tmp_path, monkeypatch, behaviour, complaint):
    program = tmp_path / "sandbox-exec"
    program.write_text(f'#!/bin/sh\nwhile [ "$1" != -p ]; do shift; done; shift 2\n{behaviour}\n')
    program.chmod(0o755)
    monkeypatch.setattr(seatbelt, "PROGRAM", str(program))
    with pytest.raises(Unavailable, match=complaint) if complaint else nullcontext():
        assert seatbelt.Seatbelt().enforces
