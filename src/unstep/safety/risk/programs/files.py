"""Programs that copy, move, delete, link and unpack."""

import posixpath
import re

from unstep.core.approval import Score
from unstep.safety.risk.findings import DOWNLOADED, NAME, is_exact, is_unknown
from unstep.safety.risk.programs.arguments import ProgramArguments
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.judging import is_dry_run, judge

_REMOTE = re.compile(r"[^/]+:")


def remove(call: Call) -> str:
    for path in call.arguments.operands:
        call.remove(path)
    return ""


def copy(call: Call) -> str:
    """cp, mv, ln and install."""
    arguments = call.arguments
    if call.name == "install" and arguments.has("-d", "--directory"):
        for path in arguments.operands:
            call.write(path)
        return ""
    for source, destination in _pairs(call, arguments):
        if call.name == "ln" or (call.name == "cp" and arguments.has("-s", "-l")):
            _link(call, source, destination, symbolic=arguments.has("-s", "--symbolic"))
            continue
        call.read(source, deep=True)
        call.write(destination, follow=call.name != "mv")
        _carry(call, source, destination)
        if call.name == "mv":
            call.remove(source, verb="moves")
    return ""


def _pairs(call: Call, arguments: ProgramArguments) -> list[tuple[str, str]]:
    sources = list(arguments.operands)
    folder = arguments.value("-t", "--target-directory")
    if not folder and len(sources) > 1:
        target = sources.pop()
        into = len(sources) > 1 or target.endswith("/") or call.disk.is_folder(call.state.path(target))
        if not into or arguments.has("-T", "--no-target-directory") or (call.name == "ln" and arguments.has("-n")):
            return [(sources[0], target)]
        folder = target
    return [(source, posixpath.join(folder or ".", _last_name(source))) for source in sources]


def _last_name(path: str) -> str:
    name = posixpath.basename(path.rstrip("/"))
    return NAME if is_unknown(name) else "." if name == ".." else name


def _link(call: Call, source: str, destination: str, *, symbolic: bool) -> None:
    call.write(destination, follow=False)
    if is_exact(destination):
        # Writing through a hard link changes the source just as well.
        path = call.disk.resolve(call.state.path(destination), follow=False)
        call.disk.links[path] = source if symbolic else call.folder(source)


def _carry(call: Call, source: str, destination: str) -> None:
    """A script or a link stays what it is under its new name."""
    if not is_exact(source + destination):
        return
    old = call.disk.resolve(call.state.path(source), follow=False)
    new = call.disk.resolve(call.state.path(destination), follow=False)
    if call.name == "mv" and call.folder(source) != old:
        call.disk.links[new] = call.folder(source)
    elif old in call.disk.written or (call.disk.head(old, 2) == b"#!" or old.endswith(".sh")):
        call.disk.remember(new, call.input_from(source))


def tee(call: Call) -> str | None:
    for path in call.arguments.operands:
        call.write(path)
        call.disk.remember(call.state.path(path), call.stdin or "", append=call.arguments.has("-a", "--append"))
    return call.stdin


def permissions(call: Call) -> str:
    """chmod and its kin, whose first operand may look like an option: `chmod -x file`."""
    paths = [word for word in call.words[1:] if not word.startswith("-") or re.fullmatch(r"-[rwxXst]+", word)]
    recursive = "--recursive" in call.words or any(re.fullmatch(r"-[a-zA-Z]*R[a-zA-Z]*", each) for each in call.words)
    for path in paths if call.arguments.has("--reference") else paths[1:]:
        call.write(path, tree=recursive, verb="changes the permissions of", capturable=call.name == "chmod")
    return ""


def dd(call: Call) -> None:
    for key, _, path in (word.partition("=") for word in call.words[1:]):
        if key == "if":
            call.read(path)
        elif key == "of":
            call.write(path)


def tar(call: Call) -> None:
    first, *rest = call.words[1:] or [""]
    arguments = ProgramArguments([first if first.startswith("-") else f"-{first}", *rest], call.rule.valued)
    archive, folder = arguments.value("-f", "--file"), arguments.value("-C", "--directory") or "."
    if arguments.has("--to-command", "--use-compress-program", "-I", "--checkpoint-action"):
        call.opaque()
    if arguments.has("-x", "--extract", "--get"):
        if not arguments.has("-O", "--to-stdout"):
            call.note(Score.UNDOABLE)
            call.changes_folder("/" if arguments.has("-P", "--absolute-names") else folder)
    elif not arguments.has("-t", "--list", "-d", "--diff"):
        if archive not in ("", "-"):
            call.write(archive)
        inside = call.within(folder)
        for path in arguments.operands:
            inside.read(path, deep=True)
            if arguments.has("--remove-files"):
                inside.remove(path)


def zip_up(call: Call) -> str | None:
    for path in call.arguments.operands[1:] if call.arguments.has("-m", "--move") else ():
        call.remove(path)
    return judge(call)


def sync(call: Call) -> None:
    """rsync and scp."""
    arguments = call.arguments
    *sources, target = arguments.operands or [""]
    network = any(_REMOTE.match(path) for path in arguments.operands)
    moving = arguments.has("--remove-source-files")
    copying = sources and not is_dry_run(call, arguments)
    if copying and (_REMOTE.match(target) or (moving and network)):
        call.irreversible("changes files on another machine")
        return
    call.note(Score.UNDOABLE, network=network)
    if network:
        call.connects()
    if copying:
        deleting = any(name.startswith("--del") for name, _ in arguments.options)
        call.write(target, tree=deleting)
        for source in sources:
            if _REMOTE.match(source):
                call.disk.remember(call.state.path(target), DOWNLOADED)
                continue
            call.read(source, deep=True)
            if moving:
                call.remove(source)


def format_disk(call: Call) -> None:
    """A device is catastrophic to format; an image in the project is one more file."""
    call.opaque()
    for path in call.words[1:]:
        if not path.startswith("-"):
            call.write(path, verb="formats")
