"""What Python's `os` lacks on Windows. Imports only the standard library."""

import ctypes
import msvcrt
import os
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import wintypes

assert sys.platform == "win32"

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = wintypes.HANDLE
_READ_ATTRIBUTES, _WRITE = 0x80, 0x40000000
_SHARE_ALL, _OPEN_EXISTING, _THE_LINK_OR_FOLDER_ITSELF = 7, 3, 0x02200000
_SET_REPARSE_POINT, _MOUNT_POINT = 0x900A4, 0xA0000003
_UNIX_EPOCH = 116_444_736_000_000_000  # in the 100 ns since 1601 that Windows counts
_IN_USE = (5, 32, 33)  # access denied, and a sharing or lock violation
_NO_PRIVILEGE = 1314
_EXTENDED = "\\\\?\\"
PATIENCE_SECONDS = 1.0


@contextmanager
def _opened(path: str, access: int) -> Iterator[wintypes.HANDLE]:
    handle = _kernel.CreateFileW(path, access, _SHARE_ALL, None, _OPEN_EXISTING, _THE_LINK_OR_FOLDER_ITSELF, None)
    if handle == wintypes.HANDLE(-1).value:
        raise ctypes.WinError(ctypes.get_last_error())
    try:
        yield wintypes.HANDLE(handle)
    finally:
        _kernel.CloseHandle(wintypes.HANDLE(handle))


def _with_change_time(info: os.stat_result, handle: wintypes.HANDLE) -> os.stat_result:
    """Python gives the time of creation as `st_ctime`. A write that restores the mtime shows only in this one."""
    basic = (ctypes.c_int64 * 5)()
    known = _kernel.GetFileInformationByHandleEx(handle, 0, basic, ctypes.sizeof(basic)) and basic[3]
    changed = (basic[3] - _UNIX_EPOCH) * 100 if known else info.st_mtime_ns  # FAT keeps none
    fields = {name: getattr(info, name) for name in _NAMED_FIELDS} | {"st_ctime_ns": changed, "st_ctime": changed / 1e9}
    return os.stat_result(tuple(info), fields)


_NAMED_FIELDS = ("st_mtime", "st_mtime_ns", "st_atime_ns", "st_file_attributes", "st_reparse_tag")


def lstat(path: str, *, dir_fd: int | None = None) -> os.stat_result:
    info = os.lstat(path)
    try:
        with _opened(path, _READ_ATTRIBUTES) as handle:
            return _with_change_time(info, handle)
    except PermissionError:
        return info


def fstat(descriptor: int) -> os.stat_result:
    return _with_change_time(os.fstat(descriptor), wintypes.HANDLE(msvcrt.get_osfhandle(descriptor)))


def extended(path: str) -> str:
    """The form that may be over 260 characters long."""
    path = os.path.abspath(path)
    if path.startswith(_EXTENDED):
        return path
    return f"{_EXTENDED}UNC{path[1:]}" if path.startswith("\\\\") else _EXTENDED + path


def patiently(action: Callable[[], None]) -> None:
    """Virus scanners and indexers hold each new file open for a moment."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return action()
        except OSError as error:
            if error.winerror not in _IN_USE or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def link(target: str, path: str, *, to_folder: bool) -> None:
    """A symlink takes Developer Mode. A link to a folder can be a junction instead, as pnpm's are."""
    try:
        os.symlink(target, path, target_is_directory=to_folder)
    except OSError as error:
        if error.winerror != _NO_PRIVILEGE or not to_folder:
            raise
        _make_junction(extended(os.path.join(os.path.dirname(path).removeprefix(_EXTENDED), target)), path)


def _make_junction(target: str, path: str) -> None:
    """The target need not exist yet."""
    internal, shown = (text.encode("utf-16-le") for text in ("\\??\\" + target[4:], target[4:]))
    body = struct.pack("<4H", 0, len(internal), len(internal) + 2, len(shown)) + internal + b"\0\0" + shown + b"\0\0"
    data = struct.pack("<IHH", _MOUNT_POINT, len(body), 0) + body
    os.mkdir(path)
    with _opened(path, _WRITE) as handle:
        returned = ctypes.byref(wintypes.DWORD())
        if not _kernel.DeviceIoControl(handle, _SET_REPARSE_POINT, data, len(data), None, 0, returned, None):
            raise ctypes.WinError(ctypes.get_last_error())
