"""Which sockets wait for connections on Linux, and which processes hold them."""

import contextlib
import os
import socket
import struct
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

TCP, UDP = socket.IPPROTO_TCP, socket.IPPROTO_UDP
_WAITING: dict[int, int] = {TCP: 10, UDP: 7}  # the states LISTEN and CLOSE; a UDP server stays in the latter
AF_NETLINK, NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, REQUEST_DUMP, NLMSG_DONE = 16, 4, 20, 0x301, 3
_REQUEST = struct.Struct("=IHH8xBB2xI48x")  # struct nlmsghdr, struct inet_diag_req_v2
_HEADER = struct.Struct("=IH10x")
_REPLY = struct.Struct("=4x2s2x16s44xI")  # of struct inet_diag_msg: the port, the address and the inode


class ListeningSocket(NamedTuple):
    """A socket that waits for connections."""

    address: IPv4Address | IPv6Address
    port: int
    inode: int


def unmapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def listeners(protocol: int = TCP) -> list[ListeningSocket]:
    try:
        with socket.socket(AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG) as link:
            return [*_ask_kernel(link, socket.AF_INET, protocol), *_ask_kernel(link, socket.AF_INET6, protocol)]
    except OSError:  # a kernel without sock_diag. /proc always answers, but walks every connection's bucket first
        return list(_read_tables(protocol))


def _ask_kernel(link: socket.socket, family: int, protocol: int) -> Iterator[ListeningSocket]:
    states = 1 << _WAITING[protocol]
    link.send(_REQUEST.pack(_REQUEST.size, SOCK_DIAG_BY_FAMILY, REQUEST_DUMP, family, protocol, states))
    while True:
        replies = memoryview(link.recv(65536))
        while replies:
            length, kind = _HEADER.unpack_from(replies)
            if kind != SOCK_DIAG_BY_FAMILY:
                code = -struct.unpack_from("i", replies, _HEADER.size)[0]
                if code or kind != NLMSG_DONE:
                    raise OSError(code, os.strerror(code))
                return
            port, packed, inode = _REPLY.unpack_from(replies, _HEADER.size)
            address = ip_address(packed[:4] if family == socket.AF_INET else packed)
            yield ListeningSocket(unmapped(address), int.from_bytes(port), inode)
            replies = replies[length + -length % 4 :]


def _read_tables(protocol: int) -> Iterator[ListeningSocket]:
    for table in ("tcp", "tcp6") if protocol == TCP else ("udp", "udp6"):
        for row in _rows(f"/proc/self/net/{table}", 10):
            if int(row[3], 16) == _WAITING[protocol]:
                words, port = row[1].split(b":")
                packed = b"".join(struct.pack("I", int(words[at : at + 8], 16)) for at in range(0, len(words), 8))
                yield ListeningSocket(unmapped(ip_address(packed)), int(port, 16), int(row[9]))
            elif protocol == TCP:
                break  # listeners come first, and the rest can be long


def named_sockets() -> dict[int, str]:
    """The name of each unix socket that has one, by inode. Abstract names start with `@`."""
    rows = _rows("/proc/self/net/unix", 7)
    return {int(row[6]): os.fsdecode(row[7]) for row in rows if len(row) == 8 and row[6].isdigit()}


def sockets_of(pids: Iterable[int]) -> set[int]:
    inodes = set()
    for pid in pids:
        with contextlib.suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    if (target := os.readlink(f"/proc/{pid}/fd/{descriptor}")).startswith("socket:["):
                        inodes.add(int(target[8:-1]))
    return inodes


def _rows(path: str, splits: int) -> Iterator[list[bytes]]:
    with contextlib.suppress(OSError), open(path, "rb") as table:
        table.readline()
        for line in table:
            yield line.rstrip(b"\n").split(None, splits)
