"""Notes the host names that a command looks up, so that a question can name one. Imports only the standard library."""

import re
import socket
import struct
import sys

DNS_PORT = 53
LONGEST_QUERY = 300
_REMEMBERED = 6
_is_name = re.compile(rb"[\w-]+(?:\.[\w-]+)*").fullmatch


class Lookups:
    """Reads the queries that go to a name server's port."""

    def __init__(self) -> None:
        self.names: tuple[str, ...] = ()  # the newest first
        self._sockets: dict[int, int] = {}  # by thread: the descriptor that it last connected to a name server

    def connect(self, thread: int, descriptor: int, address: bytes) -> None:
        if _is_name_server(address):
            self._sockets[thread] = descriptor
        elif self._sockets.get(thread) == descriptor:
            del self._sockets[thread]

    def is_query(self, thread: int, descriptor: int, address: bytes) -> bool:
        return _is_name_server(address) if address else self._sockets.get(thread) == descriptor

    def read(self, query: bytes) -> None:
        labels, at = [], 12  # the name follows the header
        while at < len(query) and query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]])
            at += 1 + query[at]
        if _is_name(name := b".".join(labels)) and not name.endswith(b".arpa"):
            self.names = tuple(dict.fromkeys((name.decode().lower(), *self.names)))[:_REMEMBERED]


def _is_name_server(address: bytes) -> bool:
    family = int.from_bytes(address[:2], sys.byteorder)
    return family in (socket.AF_INET, socket.AF_INET6) and address[2:4] == struct.pack("!H", DNS_PORT)
