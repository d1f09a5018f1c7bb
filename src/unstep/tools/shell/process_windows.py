"""A command in a Windows job object, which ends all its processes on request, or when the agent dies."""

import asyncio
import ctypes
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO

from unstep.core.launch import Launch

assert sys.platform == "win32"

CHUNK = 65536
CREATE_SUSPENDED = 0x4
BASIC_ACCOUNTING, EXTENDED_LIMITS = 1, 9
KILL_ON_JOB_CLOSE = 0x2000
PROCESS_ALL_ACCESS = 0x1FFFFF
KILLED = 137

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = ctypes.c_void_p


def _job_for(pid: int) -> ctypes.c_void_p:
    """Put a suspended process in a new job, then let it run."""
    job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
    process = ctypes.c_void_p(_kernel.OpenProcess(PROCESS_ALL_ACCESS, False, pid))
    limits = struct.pack("@qqINNINII6Q4N", 0, 0, KILL_ON_JOB_CLOSE, *[0] * 16)
    try:
        limited = _kernel.SetInformationJobObject(job, EXTENDED_LIMITS, limits, len(limits))
        if not (limited and _kernel.AssignProcessToJobObject(job, process)):
            raise ctypes.WinError(ctypes.get_last_error())
        ctypes.WinDLL("ntdll").NtResumeProcess(process)
    finally:
        _kernel.CloseHandle(process)
    return job


class ProcessTree:
    """A command and every process that it starts."""

    def __init__(self, launch: Launch, stdin: IO[bytes], receive: Callable[[bytes], None]) -> None:
        self.ended = asyncio.Event()
        self.waits = launch.waits
        self.exit_status = KILLED
        self.stragglers = False
        self.error = ""
        self._receive = receive
        self._loop = asyncio.get_running_loop()
        self._stopped = threading.Event()
        self._process = subprocess.Popen(
            launch.argv,
            cwd=launch.cwd,
            env=launch.env,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            creationflags=CREATE_SUSPENDED | subprocess.CREATE_NO_WINDOW,
        )
        try:
            self._job = _job_for(self._process.pid)
        except OSError:
            self._process.kill()
            raise
        threading.Thread(target=self._see_out, args=(launch.background,), daemon=True).start()

    def stop(self, grace: float) -> None:
        """Windows has no gentle way to end a process without a console, so there is no grace."""
        if not self.ended.is_set():
            self._stopped.set()
            _kernel.TerminateJobObject(self._job, KILLED)

    def _see_out(self, background: bool) -> None:
        reader = threading.Thread(target=self._read_output, daemon=True)
        reader.start()
        self.exit_status = self._process.wait()
        while background and self._running() and not self._stopped.wait(0.5):
            pass
        reader.join(0.2)
        self.stragglers = reader.is_alive() and not self._stopped.is_set()
        _kernel.TerminateJobObject(self._job, KILLED)
        reader.join(1)
        self._loop.call_soon_threadsafe(self._finish)

    def _running(self) -> bool:
        accounts = ctypes.create_string_buffer(48)
        _kernel.QueryInformationJobObject(self._job, BASIC_ACCOUNTING, accounts, len(accounts), None)
        return bool(struct.unpack("4q4I", accounts.raw)[6])

    def _read_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while chunk := output.read(CHUNK):
                # Waiting for each chunk to be taken keeps a flood of output from piling up in memory.
                asyncio.run_coroutine_threadsafe(self._deliver(chunk), self._loop).result()

    async def _deliver(self, chunk: bytes) -> None:
        self._receive(chunk)

    def _finish(self) -> None:
        _kernel.CloseHandle(self._job)
        self.ended.set()
