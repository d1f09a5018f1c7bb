"""Tells public hosts from private ones by how they are written. Nothing here looks a name up."""

import ipaddress
import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

_PRIVATE_NAME = re.compile(
    r"^[^.]+$|\.(local|localdomain|internal|intranet|lan|home|corp|private|svc|home\.arpa|nip\.io|sslip\.io)$"
)
_LOOPBACK_NAME = re.compile(r"(^|\.)(localhost|localtest\.me|lvh\.me)$")
_METADATA = (
    "metadata",
    "metadata.google.internal",
    "metadata.goog",
    "instance-data",
    "100.100.100.200",
    "fd00:ec2::254",
)
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_NUMBER = re.compile(r"0x[0-9a-f]+|0[0-7]*|[1-9]\d{0,9}")


class Address(NamedTuple):
    """A host, and perhaps a port."""

    host: str  # empty if there is none
    port: int | None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def reach(self) -> str:
        """One of public, loopback, metadata and private."""
        ip = _ip(self.host)
        if self.host in _METADATA or (ip and (ip.is_link_local or str(ip) in _METADATA)):
            return "metadata"
        if _LOOPBACK_NAME.search(self.host) or (ip and (ip.is_loopback or ip.is_unspecified)):
            return "loopback"
        private = not ip.is_global or ip.is_multicast if ip else _PRIVATE_NAME.search(self.host)
        return "private" if private else "public"

    def is_among(self, named: frozenset[str]) -> bool:
        """Any name for the loopback stands for the others. A named port narrows it to that port."""
        for other in map(address_of, named):
            same = other.host == self.host or other.reach == self.reach == "loopback"
            if same and other.port in (None, self.port):
                return True
        return False


def address_of(url: str) -> Address:
    if url.count(":") > 1 and _ip(url):
        return Address(url.lower(), None)
    try:
        parts = urlsplit(url.strip() if "://" in url else f"//{url.strip()}")
        host = unquote(parts.hostname or "").lower()
    except ValueError:
        return Address("", None)
    if not host.isascii():
        import unicodedata

        host = unicodedata.normalize("NFKC", host).replace("\u3002", ".")
    port = parts.netloc.rpartition(":")[2]
    return Address(host.rstrip("."), int(port) if port.isdecimal() and len(port) < 6 else None)


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        ip = ipaddress.ip_address(host.partition("%")[0])
    except ValueError:
        return _loose_ipv4(host)
    if isinstance(ip, ipaddress.IPv4Address):
        return ip
    return ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour or ip


def _loose_ipv4(host: str) -> ipaddress.IPv4Address | None:
    """Resolvers also take forms such as 127.1, 0x7f000001 and 0177.0.0.1."""
    parts = host.split(".")
    if len(parts) > 4 or not all(_NUMBER.fullmatch(part) for part in parts):
        return None
    *leading, last = (int(part, 16 if "x" in part else 8 if part[0] == "0" else 10) for part in parts)
    number = last + sum(part << (24 - 8 * index) for index, part in enumerate(leading))
    return ipaddress.IPv4Address(number) if number < 2**32 else None
