"""Mounts FOLDER at MOUNT so that, as on a Mac, names keep their spelling and are found by any case or Unicode form."""

import os
import sys
import unicodedata
from pathlib import Path

from fuse import FUSE, Operations

FIELDS = ("st_mode", "st_nlink", "st_size", "st_uid", "st_gid", "st_ino")


def key(name):
    return unicodedata.normalize("NFD", name.casefold())


def stored(path):
    found = Path(sys.argv[1])
    for name in Path(path).parts[1:]:
        spellings = {key(each): each for each in os.listdir(found)} if found.is_dir() else {}
        found /= spellings.get(key(name), name)
    return found


def on_path(function):
    return lambda self, path, *rest: function(stored(path), *rest)


class Volume(Operations):
    use_ns = True
    readlink, mkdir, rmdir, unlink, chmod, open = map(
        on_path, (os.readlink, os.mkdir, os.rmdir, os.unlink, os.chmod, os.open)
    )

    def getattr(self, path, handle=None):
        info = os.fstat(handle) if handle else stored(path).lstat()
        times = {f"st_{kind}time": getattr(info, f"st_{kind}time_ns") for kind in "amc"}
        return {name: getattr(info, name) for name in FIELDS} | times

    def readdir(self, path, handle):
        return os.listdir(stored(path))

    def create(self, path, mode):
        return os.open(stored(path), os.O_CREAT | os.O_RDWR, mode)

    def read(self, path, size, offset, handle):
        return os.pread(handle, size, offset)

    def write(self, path, data, offset, handle):
        return os.pwrite(handle, data, offset)

    def truncate(self, path, size, handle=None):
        os.truncate(handle or stored(path), size)

    def release(self, path, handle):
        os.close(handle)

    def rename(self, old, new):
        source, target = stored(old), stored(new)
        source.rename(source.with_name(Path(new).name) if source == target else target)

    def link(self, new, old):
        os.link(stored(old), stored(new))

    def symlink(self, path, target):
        stored(path).symlink_to(target)

    def utimens(self, path, times=None):
        os.utime(stored(path), follow_symlinks=False, **({"ns": times} if times else {}))


os.umask(0)
uncached = dict.fromkeys(("attr_timeout", "entry_timeout", "negative_timeout"), 0)
FUSE(Volume(), sys.argv[2], foreground=True, nothreads=True, use_ino=True, hard_remove=True, **uncached)
