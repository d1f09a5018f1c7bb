"""The Seatbelt backend of macOS, through `sandbox-exec`. Untested: nobody has run it on a Mac yet."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from unstep.core.destinations import LOCALHOST
from unstep.core.launch import Launch
from unstep.safety.sandbox.base import Sandbox, Unavailable
from unstep.safety.sandbox.layout import Layout, layout_for, pinned
from unstep.safety.sandbox.policy import Policy

PROGRAM = "/usr/bin/sandbox-exec"
PROBE_SECONDS = 10
_DEVICES = '(allow file-write* (regex #"^/dev/(null|zero|u?random|tty|ttys[0-9]+|ptmx|dtracehelper|fd/[0-9]+)$"))'
_SIGNALS = "(deny signal) (allow signal (target same-sandbox))"
# Each of these has another process act, outside the sandbox.
_ERRANDS = "(deny lsopen) (deny appleevent-send) (deny job-creation) (deny user-preference-write)"
_LISTENING = re.compile(r"^tcp\S*\s+\d+\s+\d+\s+\S+\.(\d+)\s+\S+\s+LISTEN", re.MULTILINE)
_BOUND_SOCKET = re.compile(r"^[0-9a-f]+ (?:stream|dgram) .*? (/.*)$", re.MULTILINE)
_RESOLVER = "/private/var/run/mDNSResponder"


class Offline(NamedTuple):
    """The loopback is open but for what is closed here, and other machines only on `remote_ports`."""

    closed_ports: Iterable[int]
    closed_sockets: Iterable[str] = ()
    remote_ports: Iterable[int] = ()


class Seatbelt(Sandbox):
    """Runs each command through `sandbox-exec`."""

    name = "seatbelt"
    enforces = True

    def __init__(self) -> None:
        super().__init__("The sandbox is Seatbelt, which is untested; please report what it wrongly stops or allows.")
        _check_itself()

    def _confined(self, policy: Policy, launch: Launch) -> Launch:
        if policy.unlimited:
            return launch
        layout = layout_for(policy, launch.env, existing=False)
        if policy.offline:
            netstat = subprocess.run(["/usr/sbin/netstat", "-an"], input=b"", capture_output=True)
            ports, sockets = services(os.fsdecode(netstat.stdout))
            grants = policy.overseer.grants()
            ports = {port for port in ports if not any(grant.covers([LOCALHOST], port) for grant in grants)}
            # A profile cannot name a host, so a grant for one opens its port everywhere, and lookups with it.
            remote = {grant.port or 443 for grant in grants if not grant.is_socket and grant.host != LOCALHOST}
            sockets -= {grant.host for grant in grants} | ({_RESOLVER} if remote else set())
            limits = Offline(ports - self.own_ports(), sockets, remote)
            options = profile_options(layout, limits, signals=policy.signals_jobs)
        else:
            options = profile_options(layout, signals=policy.signals_jobs)
        env = dict(launch.env)
        if policy.offline:  # Java reaches the loopback as ::ffff:127.0.0.1, which no rule can name
            env["JAVA_TOOL_OPTIONS"] = f"{env.get('JAVA_TOOL_OPTIONS', '')} -Djava.net.preferIPv4Stack=true".strip()
        return replace(launch, argv=(PROGRAM, *options, *launch.argv), env=env)


def _check_itself() -> None:
    """With every kind of rule, so that one which this macOS rejects costs the sandbox, and not every command."""
    with tempfile.TemporaryDirectory() as scratch:
        inside, outside = (os.path.join(os.path.realpath(scratch), name) for name in ("inside", "outside"))
        os.mkdir(inside)
        options = profile_options({"/": False, inside: True}, Offline([1], ["/x"], [443]))
        writes = ["/bin/sh", "-c", 'echo > "$1/a"; echo > "$2"', "sh", inside, outside]
        with suppress(OSError, subprocess.SubprocessError):
            subprocess.run([PROGRAM, *options, *writes], input=b"", capture_output=True, timeout=PROBE_SECONDS)
        if os.path.exists(outside):
            raise Unavailable("sandbox-exec did not stop a write here")
        if not os.listdir(inside):
            raise Unavailable("sandbox-exec does not work here")


def services(netstat: str) -> tuple[set[int], set[str]]:
    """The TCP ports and the unix sockets that `netstat -an` shows in use."""
    return set(map(int, _LISTENING.findall(netstat))), set(map(os.path.realpath, _BOUND_SOCKET.findall(netstat)))


def profile_options(layout: Layout, offline: Offline | None = None, *, signals: bool = False) -> list[str]:
    """Arguments for `sandbox-exec`. A later rule wins."""
    paths: list[str] = []

    def parameter(path: str) -> str:  # so that no path needs quoting
        paths.append(path)
        return f'(param "P{len(paths) - 1}")'

    rules = ["(version 1)", "(allow default)"]
    for path, writable in layout.items():
        rules.append(f"({'allow' if writable else 'deny'} file-write* (subpath {parameter(path)}))")
        while writable and not os.path.exists(path := os.path.dirname(path)):  # a cache's parents may be missing too
            rules.append(f"(allow file-write-create (literal {parameter(path)}))")
    rules += [f"(deny file-write-unlink (literal {parameter(path)}))" for path in pinned(layout)]
    if not layout["/"]:
        rules += [_DEVICES, _ERRANDS, *[_SIGNALS] * (not signals)]
    if offline:
        rules += ['(deny network-outbound (remote ip "*:*"))', '(allow network-outbound (remote ip "localhost:*"))']
        rules += [f'(allow network-outbound (remote ip "*:{port}"))' for port in sorted(offline.remote_ports)]
        rules += [f'(deny network-outbound (remote ip "localhost:{port}"))' for port in sorted(offline.closed_ports)]
        rules += [
            f"(deny network-outbound (remote unix-socket (path-literal {parameter(path)})))"
            for path in sorted(offline.closed_sockets)
        ]
    return [*(f"-DP{number}={path}" for number, path in enumerate(paths)), "-p", "\n".join(rules)]
