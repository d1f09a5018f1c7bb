"""Windows CPython under Wine, with this checkout on its path."""

import os
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
MACHINE = dict(os.environ)  # read on import, for the downloads
# Wine 8 lacks this library, from which Rust extensions take one function.
FORWARDER = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"


def on_drive_z(path):
    return f"Z:{path}"


def install(folder):
    """Once for each lock file. Python is 3.11, since later ones ask WMI for the system's name and crash Wine 8."""
    lock, python = REPOSITORY / "requirements.lock", folder / "python"
    if (done := folder / "installed").exists() and done.read_bytes() == lock.read_bytes():
        return
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "forwarder.def").write_text(FORWARDER)
    wheels = "--python-platform x86_64-pc-windows-msvc --python-version 3.11 --only-binary :all:"
    for command in (
        f"micromamba create -qy -r mamba -p {python} --platform win-64 -c conda-forge python=3.11 m2-bash",
        f"uv pip install -q {wheels} --target {python}/Lib/site-packages -r {REPOSITORY}/pyproject.toml -c {lock}",
        "as -o empty.o /dev/null",
        "objcopy -O pe-x86-64 empty.o empty.obj",
        f"ld -m i386pep --shared -e 0 -o {python}/bcryptprimitives.dll empty.obj forwarder.def",
    ):
        subprocess.run(command.split(), cwd=folder, env=MACHINE, check=True)
    done.write_bytes(lock.read_bytes())


def variables(folder, home):
    return {
        "WINEPREFIX": str(folder / "prefix"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=",
        "WINEPATH": on_drive_z(folder / "python"),
        "PYTHONPATH": on_drive_z(REPOSITORY / "src"),
        "PYTHONPYCACHEPREFIX": on_drive_z(folder / "bytecode"),
        "UNSTEP_BASH": on_drive_z(folder / "python/Library/usr/bin/bash.exe"),
        "XDG_STATE_HOME": on_drive_z(home / "state"),
        "XDG_CONFIG_HOME": on_drive_z(home / "config"),
    }
