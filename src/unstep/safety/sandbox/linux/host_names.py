"""Which names an address goes by."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

Address = IPv4Address | IPv6Address

LOOKUP_SECONDS = 3.0


def _rows(file: str) -> list[list[str]]:
    with suppress(OSError):
        return [line.partition("#")[0].split() for line in Path(file).read_text(errors="replace").splitlines()]
    return []


def is_name_server(address: Address) -> bool:
    named = {row[1].partition("%")[0] for row in _rows("/etc/resolv.conf") if row[:1] == ["nameserver"] and row[1:]}
    return str(address) in named or address.is_loopback


def is_this_machine(address: Address) -> bool:
    if address.is_loopback or address.is_unspecified:
        return True
    import psutil

    interfaces = psutil.net_if_addrs().values()
    return any(own.address.partition("%")[0] == str(address) for interface in interfaces for own in interface)


def has_route(address: IPv6Address) -> bool:
    """Sends nothing."""
    with suppress(OSError), socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as probe:
        probe.connect((str(address), 9))
        return True
    return False


async def names_of(address: Address, looked_up: Sequence[str], granted: Sequence[str]) -> list[str]:
    """Of those names and the hosts file's, the ones that lead there."""

    async def leads_there(name: str) -> bool:
        with suppress(OSError, UnicodeError, TimeoutError):
            found = await asyncio.wait_for(asyncio.get_running_loop().getaddrinfo(name, None), LOOKUP_SECONDS)
            return any(each[4][0] == str(address) for each in found)
        return False

    candidates = [*dict.fromkeys((*looked_up, *granted))]
    answers = await asyncio.gather(*map(leads_there, candidates))
    names = [name for name, leads in zip(candidates, answers, strict=True) if leads]
    names += [name.lower() for row in _rows("/etc/hosts") if row[:1] == [str(address)] for name in row[1:]]
    # A large site answers each lookup with other addresses.
    return names or ([*looked_up] if address.is_global and len(looked_up) == 1 else [])
