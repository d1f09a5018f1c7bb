"""What Linux can tell about mounts and memory mappings. Elsewhere the answers are empty."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

# File systems that change only through this kernel, so that inotify hears of every write.
_LOCAL = frozenset(
    {"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "bcachefs", "tmpfs", "ramfs", "rootfs", "overlay"}
    | {"jfs", "reiserfs", "nilfs2", "vfat", "exfat", "ntfs3", "ecryptfs", "squashfs", "erofs", "iso9660"}
)
_VIRTUAL = frozenset(
    {"proc", "sysfs", "devtmpfs", "devpts", "cgroup", "cgroup2", "debugfs", "tracefs", "securityfs", "bpf", "autofs"}
    | {"mqueue", "configfs", "fusectl", "pstore", "efivarfs", "binfmt_misc", "hugetlbfs", "nsfs", "selinuxfs"}
)
_SHARED_WRITABLE = re.compile(rb" .w.s \S+ \S+ \d+ +(/.*)")


def _read(path: str) -> bytes:
    if sys.platform == "linux":
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            return file.readall()
    return b""


def _unescape(path: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-3][0-7]{2})", lambda match: bytes([int(match[1], 8)]), path))


def mount_table() -> bytes:
    return _read("/proc/self/mountinfo")


class Mounts:
    """The mount table at one moment."""

    def __init__(self, table: bytes) -> None:
        self.table = table
        rows = (line.split(b" ") for line in table.splitlines())
        self._kinds = {_unescape(row[4]): row[row.index(b"-") + 1].decode() for row in rows}
        prefixes = ((point.rstrip("/") + "/", kind in _LOCAL) for point, kind in self._kinds.items())
        self._innermost_first = sorted(prefixes, reverse=True)

    def is_mount_point(self, path: str) -> bool:
        return path in self._kinds

    def is_virtual(self, path: str) -> bool:
        return self._kinds.get(path) in _VIRTUAL

    def is_local(self, path: str) -> bool:
        inside = f"{path}/"
        return next((local for prefix, local in self._innermost_first if inside.startswith(prefix)), False)


def mapped_files(root: str) -> Iterator[str]:
    """The files below a folder that some process can write through memory, which may leave no trace at all."""
    prefix = os.fsencode(root.rstrip("/") + "/").replace(b"\n", b"\\012")
    for process in filter(str.isdigit, os.listdir("/proc") if _read("/proc/self/stat") else ()):
        if prefix in (maps := _read(f"/proc/{process}/maps")):
            paths = (path for path in _SHARED_WRITABLE.findall(maps) if path.startswith(prefix))
            yield from (os.fsdecode(path[len(prefix) :].replace(b"\\012", b"\n")) for path in paths)
