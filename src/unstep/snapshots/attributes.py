"""What a file is besides its bytes: owner, extended attributes, permissions and identity."""

import base64
import errno
import os
import stat
import sys
from contextlib import suppress

from unstep.snapshots.errors import DISK_FULL
from unstep.snapshots.storage.entries import Entry

Owner = tuple[int, int]

# The kernel gives a new file its label, and would refuse ours.
_AUTOMATIC = ("security.selinux", "security.ima", "security.evm", "com.apple.provenance")

if sys.platform == "linux":
    import fcntl

    _list, _get, _set, _remove = os.listxattr, os.getxattr, os.setxattr, os.removexattr

    def _generation(descriptor: int) -> str:
        get_version = 0x80087601  # FS_IOC_GETVERSION
        try:
            return fcntl.ioctl(descriptor, get_version, bytes(8)).hex()
        except OSError:
            return ""

elif sys.platform == "darwin":
    import ctypes

    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.flistxattr.restype = _libc.fgetxattr.restype = ctypes.c_ssize_t

    def _checked(result: int) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

    def _list(descriptor: int) -> list[str]:
        buffer = ctypes.create_string_buffer(_checked(_libc.flistxattr(descriptor, None, ctypes.c_size_t(0), 0)))
        size = len(buffer) and _checked(_libc.flistxattr(descriptor, buffer, ctypes.c_size_t(len(buffer)), 0))
        return [os.fsdecode(name) for name in buffer.raw[:size].split(b"\0") if name]

    def _get(descriptor: int, name: str) -> bytes:
        key = os.fsencode(name)
        buffer = ctypes.create_string_buffer(_checked(_libc.fgetxattr(descriptor, key, None, ctypes.c_size_t(0), 0, 0)))
        size = _checked(_libc.fgetxattr(descriptor, key, buffer, ctypes.c_size_t(len(buffer)), 0, 0))
        return buffer.raw[:size]

    def _set(descriptor: int, name: str, value: bytes) -> None:
        _checked(_libc.fsetxattr(descriptor, os.fsencode(name), value, ctypes.c_size_t(len(value)), 0, 0))

    def _remove(descriptor: int, name: str) -> None:
        _checked(_libc.fremovexattr(descriptor, os.fsencode(name), 0))

    def _generation(descriptor: int) -> str:
        return str(os.fstat(descriptor).st_birthtime)


def current_user() -> Owner:
    if sys.platform == "win32":
        return 0, 0
    return os.geteuid(), os.getegid()


def owner_of(info: os.stat_result, user: Owner) -> str:
    return "" if (info.st_uid, info.st_gid) == user else f"{info.st_uid}:{info.st_gid}"


def identity(descriptor: int, info: os.stat_result) -> str:
    """Names a file even after its inode number has been given to another."""
    if sys.platform == "linux" or sys.platform == "darwin":
        return f"{info.st_ino}:{_generation(descriptor)}"
    return str(info.st_ino)


def read_xattrs(descriptor: int | None) -> str:
    if sys.platform == "linux" or sys.platform == "darwin":
        try:
            names = _list(descriptor) if descriptor is not None else None
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOSYS, errno.EACCES, errno.EPERM, errno.EINVAL):
                raise
            return ""
        if not names or descriptor is None:
            return ""
        pairs = []
        for name in sorted(set(names).difference(_AUTOMATIC)):
            with suppress(OSError):  # removed since, or not ours to read
                pairs.append(b":".join(map(base64.b64encode, (os.fsencode(name), _get(descriptor, name)))).decode())
        return ",".join(pairs)
    return ""


def _parse_xattrs(text: str) -> dict[str, bytes]:
    pairs = (map(base64.b64decode, pair.split(":")) for pair in text.split(",") if pair)
    return {os.fsdecode(name): value for name, value in pairs}


def _write_xattrs(descriptor: int, present: str, wanted: str) -> None:
    if sys.platform == "linux" or sys.platform == "darwin":
        old, new = _parse_xattrs(present), _parse_xattrs(wanted)
        for name in old.keys() | new.keys():
            try:
                if name not in new:
                    _remove(descriptor, name)
                elif new[name] != old.get(name):
                    _set(descriptor, name, new[name])
            except OSError as error:  # some need privileges, and the file is worth more than they are
                if error.errno in DISK_FULL:
                    raise


def _wanted_owner(entry: Entry, user: Owner) -> Owner:
    uid, _, gid = entry.owner.partition(":")
    return (int(uid), int(gid)) if entry.owner else user


def write_attributes(descriptor: int | None, name: str, entry: Entry, mode: int, user: Owner) -> bool:
    """Give an open file or folder an entry's attributes. Says whether it had them. Windows has only `name` to go by."""
    if sys.platform == "win32":
        os.chmod(name, mode)
        return False
    assert descriptor is not None
    info = os.fstat(descriptor)
    untouched = stat.S_IMODE(info.st_mode) == mode
    if owner_of(info, user) != entry.owner:
        untouched = False  # a change of owner clears the set-id bits
        with suppress(PermissionError):  # only root can give a file away
            os.fchown(descriptor, *_wanted_owner(entry, user))
    if (present := read_xattrs(descriptor)) != entry.xattrs:
        untouched = False
        os.fchmod(descriptor, stat.S_IMODE(info.st_mode) | stat.S_IWUSR)
        _write_xattrs(descriptor, present, entry.xattrs)
    if not untouched:
        os.fchmod(descriptor, mode)
    return untouched


def write_symlink_attributes(name: str, folder: int | None, entry: Entry, mtime: int | None, user: Owner) -> None:
    if sys.platform != "win32":
        if owner_of(os.lstat(name, dir_fd=folder), user) != entry.owner:
            with suppress(PermissionError):
                os.chown(name, *_wanted_owner(entry, user), dir_fd=folder, follow_symlinks=False)
        if mtime is not None:
            os.utime(name, ns=(mtime, mtime), dir_fd=folder, follow_symlinks=False)
