"""How a command line is handed to bash, and how its last folder and variables come back."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from unstep.core.effects import Exports
from unstep.core.errors import ToolError
from unstep.core.launch import Launch
from unstep.core.text import size
from unstep.system.files import nameless_file
from unstep.tools.shell.exports import as_script, difference

LONGEST_COMMAND = 4 << 20
LONGEST_REPORT = 16 << 20
LONGEST_SECONDS = 3600

_END = "builtin printf '\\0'"
_VARIABLES = f"builtin export -p && {_END}"
_FOLDER = f"builtin pwd {'-W' if sys.platform == 'win32' else '-P'}; {_END}"
_REPORT = f"{{ {_FOLDER}; {_VARIABLES}; }} >&119"
# What earlier commands exported, and then the command, arrive on standard input. So there is no length limit, and
# `pkill -f` cannot match its own shell. All is on one line, so that bash's line numbers are the command's.
_READ = "IFS= read -r -d '' __unstep_exports; IFS= read -r -d '' __unstep_command"
_JOB_WRAPPER = f'{_READ}; eval "$__unstep_exports"; eval "$__unstep_command"'
# The variables at the start, then the folder and the variables at the end, are appended to that same file: by the trap
# after an `exit`, else by the last lines, since the command may have set a trap of its own.
# Standard error is closed meanwhile, since opening /dev/null would wait for the sandbox's listener.
_WRAPPER = "; ".join(
    (
        _READ,
        "exec 119<&0 </dev/null",
        f"{{ {_VARIABLES}; }} >&119 2>&-",
        'eval "$__unstep_exports"',
        f'trap "{{ set +ex; {_REPORT}; }} 2>&-" EXIT',
        'eval "$__unstep_command"',
        f"{{ __unstep_status=$?; set +ex; {_REPORT}; }} 2>&-",
        'builtin exit "$__unstep_status"',
    )
)

_UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "SYSTEMD_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    "AWS_PAGER": "",
    "TERM": "dumb",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "SSH_ASKPASS_REQUIRE": "never",
    "PIP_NO_INPUT": "1",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
}
# These lead back to the user's terminal, or to a password dialog.
_DROPPED = ("SSH_ASKPASS", "GPG_TTY", "OLDPWD")


def shell_launch(cwd: Path, env: Mapping[str, str], *, background: bool = False) -> Launch:
    """A bash that runs the `command_input` on its standard input."""
    # Without --norc, bash reads ~/.bashrc when the environment looks like that of an ssh session.
    argv = (find_bash(env), "--norc", "-c", _JOB_WRAPPER if background else _WRAPPER, "bash")
    return Launch(argv, cwd, {**unattended(env), "PWD": str(cwd)}, background=background)


def command_input(command: str, exports: Exports) -> bytes:
    if "\0" in command:
        raise ToolError("The command holds a NUL byte, which bash cannot take.", hint="Write it as printf '\\0'.")
    try:
        script = command.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise ToolError("The command holds half of a surrogate pair.", hint="Send it as valid Unicode.") from error
    if len(script) > LONGEST_COMMAND:
        raise ToolError(f"The command is over {size(LONGEST_COMMAND)}.", hint="Put the data in a file.")
    return os.fsencode(as_script(exports)) + b"\0" + script + b"\0"


def command_file(command: str, exports: Exports) -> IO[bytes]:
    return nameless_file(command_input(command, exports))


class FinalState(NamedTuple):
    """What a shell was like when it ended."""

    folder: Path | None
    exports: dict[str, str | None]
    too_long: list[str]  # exported variables that cannot be kept


def final_state(file: IO[bytes]) -> FinalState | None:
    """None if the shell was killed or replaced itself."""
    length = min(os.lseek(file.fileno(), 0, os.SEEK_END), LONGEST_COMMAND + LONGEST_REPORT)
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    _exports, _command, *reports = os.read(file.fileno(), length).split(b"\0")
    if len(reports) < 4:
        return None
    before, printed, after = reports[:3]
    folder = Path(os.fsdecode(printed.removesuffix(b"\n")))
    return FinalState(folder if folder.is_absolute() else None, *difference(before, after))


def seconds_in(given: float | None) -> float:
    """Many models give milliseconds, and no wait may be that many seconds. 0 if it is no time at all."""
    if not (given and given > 0):
        return 0
    return min(given / 1000 if given > LONGEST_SECONDS else given, LONGEST_SECONDS)


def unattended(env: Mapping[str, str]) -> dict[str, str]:
    """The environment, changed so that no program waits for a person."""
    result = {name: value for name, value in env.items() if name not in _DROPPED} | _UNATTENDED
    # Left to itself, git detaches its clean-up, which would then be ended half done.
    count = env.get("GIT_CONFIG_COUNT", "")
    index = int(count) if count.isdecimal() else 0
    result[f"GIT_CONFIG_KEY_{index}"], result[f"GIT_CONFIG_VALUE_{index}"] = "gc.autoDetach", "false"
    result["GIT_CONFIG_COUNT"] = str(index + 1)
    return result


def find_bash(env: Mapping[str, str]) -> str:
    if named := env.get("UNSTEP_BASH"):
        if found := shutil.which(named, path=env.get("PATH")):
            return os.path.abspath(found)
        raise ToolError(f"UNSTEP_BASH names {named}, which is not a program.", hint="Correct it or unset it.")
    for candidate in _git_bashes(env) if sys.platform == "win32" else _posix_bashes(env):
        if os.access(candidate, os.X_OK) and os.path.isfile(candidate):
            return candidate
    package = "Git for Windows" if sys.platform == "win32" else "bash"
    raise ToolError(
        "Commands need bash, and none was found.", hint=f"Install {package}, or set UNSTEP_BASH to its path."
    )


def _posix_bashes(env: Mapping[str, str]) -> Iterator[str]:
    """PATH comes first, since macOS's own bash dates from 2007. A relative entry would let a project supply one."""
    for folder in (*env.get("PATH", "").split(os.pathsep), "/opt/homebrew/bin", "/usr/local/bin", "/bin", "/usr/bin"):
        if os.path.isabs(folder):
            yield os.path.join(folder, "bash")


def _git_bashes(env: Mapping[str, str]) -> Iterator[str]:
    """The bash.exe on PATH is usually the launcher of WSL, which sees other files, so Git's is looked for."""
    git = shutil.which("git", path=env.get("PATH"))
    homes = list(Path(git).parents[1:3]) if git else []
    places = (("PROGRAMFILES", "Git"), ("PROGRAMFILES(X86)", "Git"), ("LOCALAPPDATA", "Programs/Git"))
    homes += [Path(env[variable], folder) for variable, folder in places if variable in env]
    return (str(home / "bin" / "bash.exe") for home in homes)
