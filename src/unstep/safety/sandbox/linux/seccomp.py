"""The seccomp filter that refers writes and connections to a listener. Imports only the standard library."""

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Iterable

from unstep.safety.sandbox.linux import kernel
from unstep.safety.sandbox.linux.lookups import LONGEST_QUERY

assert sys.platform == "linux"

# Calls that were added after Linux 5.0 have one number on every processor.
_EVERYWHERE = {"io_uring_setup": 425, "move_mount": 429, "openat2": 437, "fchmodat2": 452, "setxattrat": 463,
    "removexattrat": 466}  # fmt: skip
_X86_64 = {"open": 2, "connect": 42, "sendto": 44, "sendmsg": 46, "execve": 59, "truncate": 76, "rename": 82,
    "mkdir": 83, "rmdir": 84, "creat": 85, "link": 86, "unlink": 87, "symlink": 88, "chmod": 90, "fchmod": 91,
    "chown": 92, "fchown": 93, "lchown": 94, "mknod": 133, "pivot_root": 155, "chroot": 161, "mount": 165,
    "setxattr": 188, "lsetxattr": 189, "fsetxattr": 190, "removexattr": 197, "lremovexattr": 198, "fremovexattr": 199,
    "openat": 257, "mkdirat": 258, "mknodat": 259, "fchownat": 260, "unlinkat": 263, "renameat": 264, "linkat": 265,
    "symlinkat": 266, "fchmodat": 268, "open_by_handle_at": 304, "sendmmsg": 307, "renameat2": 316,
    "seccomp": 317}  # fmt: skip
_GENERIC = {"setxattr": 5, "lsetxattr": 6, "fsetxattr": 7, "removexattr": 14, "lremovexattr": 15, "fremovexattr": 16,
    "mknodat": 33, "mkdirat": 34, "unlinkat": 35, "symlinkat": 36, "linkat": 37, "renameat": 38, "mount": 40,
    "pivot_root": 41, "truncate": 45, "chroot": 51, "fchmod": 52, "fchmodat": 53, "fchownat": 54, "fchown": 55,
    "openat": 56, "connect": 203, "sendto": 206, "sendmsg": 211, "execve": 221, "open_by_handle_at": 265,
    "sendmmsg": 269, "renameat2": 276, "seccomp": 277}  # fmt: skip
_PROCESSORS = {"x86_64": (0xC000003E, _X86_64), "aarch64": (0xC00000B7, _GENERIC), "riscv64": (0xC00000F3, _GENERIC)}
_LAST_KNOWN = 471  # a later call might write, so it is referred too

ARCHITECTURE, _OWN = _PROCESSORS.get(os.uname().machine, (0, {}))
NUMBERS = _OWN | _EVERYWHERE
# The listener's own descriptor is sent on by a filtered process, and nobody could answer that call yet.
HAND_OVER_FLAGS = 0x884  # MSG_CONFIRM, MSG_EOR and MSG_DONTROUTE: no program has a use for these together
WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_NO_SIGNAL = 0x4000
_LOAD, _EQUALS, _ABOVE, _ANY_BIT, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_ALLOW, _REFER, _MISSING = ((_RETURN, 0, 0, action) for action in (0x7FFF0000, 0x7FC00000, 0x50000 | errno.ENOSYS))
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in struct seccomp_data
_FLAGS = {"open": 1, "openat": 2}  # which argument tells whether they write

Instruction = tuple[int, int, int, int]  # the operation, how many to skip if it holds, and if not, and the operand


def _test(name: str) -> list[Instruction]:
    if name == "sendmsg":
        return [(_LOAD, 0, 0, _ARGUMENTS + 8 * 2), (_EQUALS, 0, 1, HAND_OVER_FLAGS), _ALLOW, _REFER]
    if name == "sendto":  # if it has an address, or looks like the C library's query to a name server
        address = [step for word in (0, 4) for step in _if_any_bit(_ARGUMENTS + 8 * 4 + word, 0xFFFFFFFF)]
        short = [(_LOAD, 0, 0, _ARGUMENTS + 8 * 2), (_ABOVE, 0, 1, LONGEST_QUERY), _ALLOW]
        return [*address, *short, *_if_any_bit(_ARGUMENTS + 8 * 3, _NO_SIGNAL), _ALLOW]
    return [*_if_any_bit(_ARGUMENTS + 8 * _FLAGS[name], WRITING_FLAGS), _ALLOW] if name in _FLAGS else [_REFER]


def _if_any_bit(offset: int, bits: int) -> list[Instruction]:
    return [(_LOAD, 0, 0, offset), (_ANY_BIT, 0, 1, bits), _REFER]


def program(calls: Iterable[str]) -> bytes:
    """Refers these calls, and all those of a 32-bit program, whose numbers differ."""
    code = [(_LOAD, 0, 0, _ARCHITECTURE), (_EQUALS, 1, 0, ARCHITECTURE), _REFER, (_LOAD, 0, 0, _NUMBER)]
    code += [(_ABOVE, 0, 1, _LAST_KNOWN), _REFER]
    code += [(_EQUALS, 0, 1, NUMBERS["io_uring_setup"]), _MISSING]  # it would act unseen; programs do without it
    for name in (name for name in calls if name in NUMBERS):
        test = _test(name)
        code += [(_EQUALS, 0, len(test), NUMBERS[name]), *test]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in (*code, _ALLOW))


def install(code: bytes) -> int:
    """Filter this process and all that it starts. Returns the descriptor to listen on."""
    if not ARCHITECTURE:
        raise OSError(errno.ENOSYS, "no system call numbers are known for this processor")
    buffer = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    set_filter, keep_speculation, new_listener, wait_killable = 1, 4, 8, 32
    flags = keep_speculation | new_listener
    try:
        return kernel.call("syscall", NUMBERS["seccomp"], set_filter, flags | wait_killable, header)
    except OSError:  # before Linux 5.19
        return kernel.call("syscall", NUMBERS["seccomp"], set_filter, flags, header)


def probe() -> None:
    """Say on standard output if a filter can be installed here. The process is good for nothing else afterwards."""
    kernel.forgo_privileges()
    install(program(()))
    os.write(1, b"filter ")
