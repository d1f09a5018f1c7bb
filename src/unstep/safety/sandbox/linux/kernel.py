"""Linux calls by which a new process gives up its own rights, just before it becomes the command.

Runs in processes that have no site-packages, so it imports only the standard library.
"""

import contextlib
import ctypes
import errno
import os
import stat
import struct
import sys
from collections.abc import Iterable, Mapping, Sequence

assert sys.platform == "linux"

_libc = ctypes.CDLL(None, use_errno=True)

# Calls that were added after Linux 5.0 have one number on every processor.
OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR = 428, 429, 442
LANDLOCK_CREATE_RULESET, LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT_SELF = 444, 445, 446
CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 24, 38
AT_FDCWD, AT_EMPTY_PATH, AT_RECURSIVE = -100, 0x1000, 0x8000
OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH, MOUNT_ATTR_RDONLY = 1, 4, 1
MS_BIND, MS_REC, MS_SLAVE = 1 << 12, 1 << 14, 1 << 19

WRITE_FILE, REFER, TRUNCATE = 1 << 1, 1 << 13, 1 << 14
MAKE_AND_REMOVE = 0b1_1111_1111 << 4
MAKE_DEVICES = 1 << 6 | 1 << 11
CONNECT_TCP = 1 << 1
SCOPE_ABSTRACT_SOCKETS, SCOPE_SIGNALS = 1, 2
REFER_ABI, TRUNCATE_ABI, TCP_ABI, SCOPE_ABI = 2, 3, 4, 6

# What root needs for ordinary work in files that others own. Mounting, raw devices and network set-up are not here.
KEPT_CAPABILITIES = {
    "CAP_CHOWN": 0,
    "CAP_DAC_OVERRIDE": 1,
    "CAP_FOWNER": 3,
    "CAP_FSETID": 4,
    "CAP_KILL": 5,
    "CAP_SETGID": 6,
    "CAP_SETUID": 7,
    "CAP_NET_BIND_SERVICE": 10,
}
_DROPPED_CAPABILITIES = [ctypes.c_long(number) for number in range(64) if number not in KEPT_CAPABILITIES.values()]
CAP_SYS_ADMIN = 21


def call(function: str, *arguments: int | bytes | None) -> int:
    wide = (ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments)
    result: int = getattr(_libc, function)(*wide)
    if result < 0:
        number = ctypes.get_errno()
        name = f"system call {arguments[0]!r}" if function == "syscall" else function
        raise OSError(number, f"{os.strerror(number)} (in the sandbox's {name})")
    return result


def landlock_abi() -> int:
    """0 where Landlock is missing or switched off."""
    try:
        return call("syscall", LANDLOCK_CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def is_administrator() -> bool:
    """Whether this process can make namespaces without a user namespace. Root in a container often cannot."""
    with open("/proc/self/status", "rb") as status:
        effective = next(line for line in status if line.startswith(b"CapEff:"))
    return bool(int(effective.split()[1], 16) >> CAP_SYS_ADMIN & 1)


def join_namespaces(descriptors: Iterable[int]) -> None:
    for descriptor in descriptors:
        call("setns", descriptor, 0)
        os.close(descriptor)
    drop_capabilities()
    forgo_privileges()


def _keep_mounts_from_host() -> None:
    call("mount", None, b"/", None, MS_REC | MS_SLAVE, None)


def mount_layout(layout: Mapping[str, bool], pinned: Iterable[str] = ()) -> None:
    """In a mount namespace of its own, make read-only all that the layout does not call writable."""
    if is_administrator():
        call("unshare", CLONE_NEWNS)
    else:
        user, group = os.geteuid(), os.getegid()
        call("unshare", CLONE_NEWUSER | CLONE_NEWNS)
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
    _keep_mounts_from_host()
    # Copies are taken before anything turns read-only, so the writable ones keep the flags that they had.
    flags = OPEN_TREE_CLONE | AT_RECURSIVE | os.O_CLOEXEC
    trees = {path: call("syscall", OPEN_TREE, AT_FDCWD, os.fsencode(path), flags) for path in layout if path != "/"}
    for path in pinned:  # hidden by the mounts that follow, but a mount point still, and so not to be renamed
        call("mount", os.fsencode(path), os.fsencode(path), None, MS_BIND | MS_REC, None)
    if not layout["/"]:
        _make_read_only(AT_FDCWD, b"/")
    for path, tree in trees.items():
        if not layout[path]:
            _make_read_only(tree, b"")
        call("syscall", MOVE_MOUNT, tree, b"", AT_FDCWD, os.fsencode(path), MOVE_MOUNT_F_EMPTY_PATH)
        os.close(tree)


def _make_read_only(descriptor: int, path: bytes) -> None:
    change = struct.pack("4Q", MOUNT_ATTR_RDONLY, 0, 0, 0)
    call("syscall", MOUNT_SETATTR, descriptor, path, AT_RECURSIVE | AT_EMPTY_PATH, change, len(change))


def forgo_privileges() -> None:
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def drop_capabilities() -> None:
    if os.geteuid() == 0:
        for capability in _DROPPED_CAPABILITIES:
            if _libc.prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) and ctypes.get_errno() == errno.EINVAL:
                break  # the kernel has no more


def restrict(abi: int, writable: Sequence[str] | None, *, signals: bool, connections: bool = False) -> None:
    """Enter a Landlock domain, with as much as this ABI offers. `writable=None` leaves files, and mounting, alone."""
    rights = (
        WRITE_FILE | MAKE_AND_REMOVE | (REFER if abi >= REFER_ABI else 0) | (TRUNCATE if abi >= TRUNCATE_ABI else 0)
    )
    network = CONNECT_TCP if connections and abi >= TCP_ABI else 0
    scopes = (SCOPE_SIGNALS if signals else 0) | (SCOPE_ABSTRACT_SOCKETS if connections else 0)
    handled = struct.pack("3Q", 0 if writable is None else rights, network, scopes if abi >= SCOPE_ABI else 0)
    ruleset = call("syscall", LANDLOCK_CREATE_RULESET, handled, len(handled), 0)
    for path in writable or ():
        with contextlib.suppress(FileNotFoundError, PermissionError, NotADirectoryError):
            _allow(ruleset, path, rights & ~MAKE_DEVICES)
    forgo_privileges()
    call("syscall", LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= WRITE_FILE | TRUNCATE
        call("syscall", LANDLOCK_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)


def probe() -> None:
    """Say on standard output if mounts can be made here. The process is good for nothing else afterwards."""
    with contextlib.suppress(OSError):
        mount_layout({"/": False, "/dev": True})
        os.write(1, b"mounts ")
