"""Works out which paths a system call would change, and notes them. Imports only the standard library."""

# ruff: noqa: E402  (the type checker must see the platform before the imports that depend on it)

import os
import stat
import struct
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

assert sys.platform == "linux"

from unstep.safety.sandbox.linux.seccomp import WRITING_FLAGS
from unstep.system.write_record import INODE, PATH, PERIOD_SECONDS, PROCESS, TIME, TREE, WriteRecord, notes_for

ReadMemory = Callable[[int, int, int], bytes]  # a process, an address, and at most how many bytes

_LONGEST_PATH = 4096
_MOST_LINKS = 40
_WORKING_FOLDER = -100
_IN_ROOT = 0x10  # with which openat2 takes its folder for the root
_NO_FILES = (b"/dev/null", b"/dev/tty")  # nearly every command opens these
_ONLY_REFRESH_THE_INDEX = (b"status", b"diff", b"describe")


class Unreadable(Exception):
    """What a call would change cannot be told."""


class _Operand(NamedTuple):
    folder: int | None  # which argument is the descriptor that a relative path starts from
    path: int | None  # which is the path; with none, the descriptor itself is meant
    follows: bool = False  # a symlink at the end
    kind: bytes = PATH


def _each(names: str, *operands: _Operand) -> dict[str, tuple[_Operand, ...]]:
    return dict.fromkeys(names.split(), operands)


# Writing to a descriptor or a mapping takes an open for writing first, and a change of times alone is no change.
CALLS = {
    **_each("open creat truncate chmod chown setxattr removexattr", _Operand(None, 0, follows=True)),
    **_each("openat openat2 fchmodat fchmodat2 fchownat setxattrat removexattrat", _Operand(0, 1, follows=True)),
    **_each("mkdir rmdir unlink mknod lchown lsetxattr lremovexattr", _Operand(None, 0)),
    **_each("mkdirat unlinkat mknodat", _Operand(0, 1)),
    **_each("fchmod fchown fsetxattr fremovexattr", _Operand(0, None)),
    **_each("symlink", _Operand(None, 1)),
    **_each("symlinkat", _Operand(1, 2)),
    **_each("link", _Operand(None, 0), _Operand(None, 1)),
    **_each("linkat", _Operand(0, 1, follows=True), _Operand(2, 3)),
    **_each("rename", _Operand(None, 0, kind=TREE), _Operand(None, 1, kind=TREE)),
    **_each("renameat renameat2", _Operand(0, 1, kind=TREE), _Operand(2, 3, kind=TREE)),
    **_each("chroot", _Operand(None, 0, follows=True, kind=TREE)),  # later paths mean something below it
    **_each("mount move_mount pivot_root open_by_handle_at"),  # after these, a path no longer tells which file
}


Target = tuple[bytes, bytes, os.stat_result | None]  # a note's kind, a path, and what is there now


def targets(call: str, pid: int, arguments: Sequence[int], read: ReadMemory) -> list[Target]:
    """What a call would change. Raises `Unreadable` or `OSError` if that cannot be told."""
    if not CALLS.get(call):
        raise Unreadable
    if call == "openat2":
        flags, _, resolve = struct.unpack("3Q", read(pid, arguments[2], 24))
        if not flags & WRITING_FLAGS:
            return []
        if resolve & _IN_ROOT:
            raise Unreadable
    return [
        (operand.kind, path, info)
        for operand in CALLS[call]
        for path, info in _locate(operand, pid, arguments, read)
        if not (info and call.startswith("mkdir"))  # it fails, as `mkdir -p` does for each parent
        if not (path.endswith(b"/index") and _only_refreshes_the_index(pid))
    ]


class WriteNotes:
    """Adds to one record what happens at or below `roots`."""

    def __init__(self, record: WriteRecord, roots: Sequence[str], *, job: bool) -> None:
        self._descriptor = os.open(record.path, os.O_WRONLY | os.O_APPEND)
        self._roots = tuple(os.fsencode(root).rstrip(b"/") + b"/" for root in roots)
        self._noted: set[bytes] = set()
        self._period_ends = 0.0 if job else float("inf")
        if job:
            self._write(b"%b%d" % (PROCESS, os.getpid()))

    def add(self, target: Target) -> None:
        """Raises `Unreadable` or `OSError` if the record would be incomplete."""
        for note in notes_for(*target):
            if self._matters(note[:1], note[1:] + b"/"):
                if time.monotonic() >= self._period_ends:
                    self._noted, self._period_ends = set(), time.monotonic() + PERIOD_SECONDS
                    self._write(b"%b%.3f" % (TIME, time.time()))
                if note not in self._noted:
                    self._noted.add(note)
                    self._write(note)

    def close(self) -> None:
        os.close(self._descriptor)

    def _write(self, note: bytes) -> None:
        if os.write(self._descriptor, note + b"\0") <= len(note):
            raise Unreadable  # the disk is full

    def _matters(self, kind: bytes, path: bytes) -> bool:
        above = kind == TREE and any(root.startswith(path) for root in self._roots)
        return kind == INODE or above or path.startswith(self._roots)


def _locate(
    operand: _Operand, pid: int, arguments: Sequence[int], read: ReadMemory
) -> list[tuple[bytes, os.stat_result | None]]:
    address = 0 if operand.path is None else arguments[operand.path]
    path = read(pid, address, _LONGEST_PATH).partition(b"\0")[0] if address else b""
    if path in _NO_FILES:
        return []
    process = b"/proc/%d" % pid
    if path.startswith(b"/"):
        return _resolve(process, b"", path, operand.follows)
    folder = _WORKING_FOLDER if operand.folder is None else _as_int(arguments[operand.folder])
    try:
        start = os.readlink(process + (b"/cwd" if folder == _WORKING_FOLDER else b"/fd/%d" % folder))
    except FileNotFoundError:
        return []  # no such descriptor, so the call fails
    if not start.startswith(b"/"):
        return []  # a pipe or a socket
    return _resolve(process, start.rstrip(b"/"), path, operand.follows)


def _as_int(register: int) -> int:
    return int.from_bytes(register.to_bytes(8)[4:], signed=True)


def _resolve(process: bytes, current: bytes, path: bytes, follows: bool) -> list[tuple[bytes, os.stat_result | None]]:
    """Follows symlinks as that process would, in its own mounts. A link at the end is named as well as its target."""
    root, pending = process + b"/root", path.split(b"/")[::-1]
    found: list[tuple[bytes, os.stat_result | None]] = []
    info = None
    parent = (current + b"/" + path.lstrip(b"/")).rpartition(b"/")[0]
    if len(pending) > 2 and _is_real_folder(root, parent):  # as nearly all are, which spares a look at each name
        current, pending = parent, pending[:1]
    for _ in range(_MOST_LINKS):
        while pending:
            name, info = pending.pop(), None
            if name == b"..":
                current = current.rpartition(b"/")[0]
            elif current == b"/proc" and name in (b"self", b"thread-self"):
                current = process
            elif name and name != b".":
                current += b"/" + name
                info = _lstat(current if current.startswith(process + b"/") else root + current)
                if info and stat.S_ISLNK(info.st_mode) and (pending or follows):
                    break
        else:
            return [*found, (current, info or (None if path.strip(b"/.") else _lstat(root + current)))]
        found += [] if pending else [(current, info)]
        target = os.readlink(current if current.startswith(process + b"/") else root + current)
        current = b"" if target.startswith(b"/") else current.rpartition(b"/")[0]
        pending += target.split(b"/")[::-1]
    return []  # a loop, so the call fails


def _is_real_folder(root: bytes, path: bytes) -> bool:
    try:
        descriptor = os.open(root + path, os.O_PATH | os.O_DIRECTORY)
    except OSError:
        return False
    try:
        return os.readlink(b"/proc/self/fd/%d" % descriptor) == path
    finally:
        os.close(descriptor)


def _lstat(path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _only_refreshes_the_index(pid: int) -> bool:
    """Builds ask git for a version. That must not make a commit of the user's, made meanwhile, half theirs."""
    with open(f"/proc/{pid}/cmdline", "rb") as file:
        program, *words = file.read().split(b"\0")
    while words and words[0].startswith(b"-"):
        del words[: 2 if words[0] in (b"-C", b"-c", b"--git-dir", b"--work-tree") else 1]
    return os.path.basename(program) == b"git" and any(word in _ONLY_REFRESH_THE_INDEX for word in words[:1])
