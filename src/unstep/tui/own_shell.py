"""`!command`, run by the user's own shell, with the aliases and functions that its start-up files define."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from unstep.tools.base import Output, StepContext
from unstep.tools.shell.bash import Bash
from unstep.tools.shell.exports import as_script, difference
from unstep.tools.shell.launch import LONGEST_SECONDS, find_bash

# Each gets the folder to work in, one for its reports, the command, and a bash to list variables with. It is mute until
# it takes up descriptors 3 and 4, so nothing shows of what start-up files print, or of its having no terminal.
_LIST = "--norc -c 'export -p'"
_POSIX = f"""__unstep=("$@"); builtin cd -- "$1" || exit; . "$2/exports"; "$4" {_LIST} >| "$2/before"
__unstep_command=$3; set --; {{ eval "$__unstep_command"; }} >&3 2>&4 3>&- 4>&-; __status=$?
set -- "${{__unstep[@]}}"; builtin pwd -P >| "$2/cwd"; "$4" {_LIST} >| "$2/after"; exit $__status"""
_FISH = f"""builtin cd $argv[1]; or exit; $argv[4] {_LIST} > $argv[2]/before
eval $argv[3] >&3 2>&4; set -l code $status
builtin pwd -P > $argv[2]/cwd; $argv[4] {_LIST} > $argv[2]/after; exit $code"""
_ARGUMENTS = {"bash": ("+m", "-ic", _POSIX, "bash"), "zsh": ("+m", "-ic", _POSIX, "zsh"), "fish": ("-ic", _FISH, "--")}


def _shell(env: Mapping[str, str]) -> str | None:
    name = env.get("SHELL", "")
    if not name and sys.platform != "win32":
        import pwd

        with suppress(KeyError):
            name = pwd.getpwuid(os.getuid()).pw_shell
    usable = sys.platform != "win32" and os.path.isabs(name) and Path(name).name in _ARGUMENTS
    return shutil.which(name) if usable else None


class OwnShell(Bash):
    """With a shell that is not bash, zsh or fish, it is a plain `bash` step."""

    async def run(self, step: StepContext) -> Output:
        workspace = step.workspace
        if (shell := _shell(workspace.env)) is None or "\0" in self.command:
            return await super().run(step)
        with tempfile.TemporaryDirectory() as folder:
            # They are set again after the start-up files, so that an activated environment stays first on PATH.
            Path(folder, "exports").write_bytes(os.fsencode(as_script(workspace.exports)))
            start = shlex.join((shell, *_ARGUMENTS[Path(shell).name]))
            reports, command, bash = map(shlex.quote, (folder, self.command, find_bash(workspace.env)))
            script = (
                f'{start} "$PWD" {reports} {command} {bash} 3>&1 4>&2 >/dev/null 2>&1; __status=$?; '
                # A start-up file may have replaced the shell, as `exec tmux` does, before it got to the command.
                f"[ -e {reports}/before ] || {{ eval {command}; exit; }}; "
                f'[ -s {reports}/cwd ] && cd -- "$(<{reports}/cwd)"; exit $__status'
            )
            output = await Bash.run(self.model_copy(update={"command": script}), step)
            with suppress(OSError):  # the command may have ended the shell
                listings = (Path(folder, name).read_bytes() for name in ("before", "after"))
                workspace.exports.update(difference(*listings)[0])
            return output


def own_command(command: str) -> OwnShell:
    return OwnShell.model_validate({"command": command, "timeout": LONGEST_SECONDS})
