"""Only what is handed to `sandbox-exec` is checked here, not what macOS makes of it."""

import os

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
