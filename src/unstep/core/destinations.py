"""Where a connection goes, and the grants that cover it."""

import re
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network
from typing import NamedTuple

LOCALHOST = "localhost"
_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-f:./]+)\]|((?:\*\.)?[\w.-]+(?:/\d+)?))(?::(\d{1,5}))?")


class Destination(NamedTuple):
    """A host and a port, or a unix socket's name."""

    host: str
    port: int = 0  # in a grant, 0 is any

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host and not self.is_socket else self.host
        return f"{host}:{self.port}" if self.port else host

    @property
    def is_socket(self) -> bool:
        return self.host.startswith(("/", "~", "@"))

    def covers(self, names: Collection[str], port: int) -> bool:
        """As a grant. `names` are all that the host is known by, its address among them."""
        return self.port in (0, port) and any(map(self._matches, names))

    def _matches(self, name: str) -> bool:
        with suppress(ValueError):
            return ip_address(name) in ip_network(self.host, strict=False)
        return fnmatchcase(name, self.host) if self.host.startswith("*.") else name == self.host


def parse_grant(text: str) -> Destination:
    if Destination(text).is_socket:
        return Destination(text)
    match = _HOST_AND_PORT.fullmatch(text.lower())
    if not match or int(match[3] or 1) not in range(1, 65536):
        raise ValueError('should be a host, a host and port such as "localhost:5432", or the path of a socket')
    host = (match[1] or match[2]).rstrip(".")
    if "/" in host:
        ip_network(host, strict=False)
    return Destination(LOCALHOST if host in ("127.0.0.1", "::1", "0.0.0.0") else host, int(match[3] or 0))
