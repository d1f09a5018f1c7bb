"""What the rule for git cannot say: aliases, other repositories, paths, and the kinds of push."""

import re
import shlex
from itertools import pairwise

from unstep.core.approval import Score
from unstep.safety.risk.disk import is_absolute
from unstep.safety.risk.findings import is_unknown
from unstep.safety.risk.programs.arguments import ProgramArguments
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.judging import judge

GLOBAL_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
_INERT_SETTING = re.compile(r"(color|user|advice|log|column|i18n|safe)\.|core\.(quotepath|pager=(cat)?$)", re.I)
_ALIASES = re.compile(r"^\s*\[alias\](.*?)(?=^\s*\[|\Z)", re.M | re.S | re.I)
_VALUED = {
    "clone": """-b -c -j -o -u --branch --config --depth --filter --jobs --origin --reference --separate-git-dir
        --shallow-exclude --shallow-since --template --upload-pack""",
    "init": "-b --initial-branch --object-format --separate-git-dir --template",
    "config": "-f --file",
    "worktree": "-b -B --reason",
}
_LOCAL_PUSH_OPTIONS = ("-q", "--quiet", "-u", "--set-upstream", "-f", "--force", "--all", "--tags")
_PUSH_KINDS = {
    "--force": ("-f", "--force"),
    "--force-with-lease": ("--force-with-lease",),
    "--delete": ("-d", "--delete", "--prune"),
    "--mirror": ("--mirror",),
}


def git(call: Call) -> str | None:
    leading = ProgramArguments(call.words[1:], GLOBAL_VALUED, stop_after=0)
    for folder in (*leading.values("-C"), *_other_repository(call, leading)):
        call = call.within(folder)
    settings = leading.values("-c", "--config-env")
    if not all(_INERT_SETTING.match(setting) for setting in settings) or leading.has("--exec-path"):
        call.note(Score.OPAQUE, "git -c can make git run other programs", call.exactly)
    if not leading.operands:
        return None
    name, *rest = leading.operands
    call = Call(call.interpreter, call.state, ("git", name, *rest), call.stdin, call.literal)
    if call.rule.level(call.arguments)[1] is None and (alias := _alias(call, name, settings)):
        return call.shell(f"{alias[1:] if alias[0] == '!' else f'git {alias}'} {shlex.join(rest)}")
    if name == "push" and not call.arguments.has("-n", "--dry-run", "--help", "-h"):
        _push(call)
        return None
    if name == "config":
        _note_alias(call)
    if (name == "config" and _configures_scratch(call)) or _writes_elsewhere(call, name):
        return None
    _nested_commands(call, name, rest)
    return judge(call)


def _other_repository(call: Call, leading: ProgramArguments) -> list[str]:
    variables = call.state.variables
    tree = leading.value("--work-tree") or variables.get("GIT_WORK_TREE", "")
    store = leading.value("--git-dir") or variables.get("GIT_DIR", "")
    return [folder for folder in (tree, store) if folder and not call.path_rules.is_free(call.folder(folder))][:1]


def _push(call: Call) -> None:
    arguments = call.arguments
    remote = "".join(arguments.operands[1:2])
    plain = all(name in _LOCAL_PUSH_OPTIONS for name, _ in arguments.options)
    places = (call.folder(remote + ending) for ending in ("", ".git"))  # git tries both
    if plain and remote.startswith(("/", "./", "../")) and all(map(call.path_rules.is_free, places)):
        call.opaque("git push writes to a scratch repository, and runs its hooks")
        return
    graver = {kind for kind, options in _PUSH_KINDS.items() if arguments.has(*options)}
    graver |= {{"+": "--force", ":": "--delete"}[ref[0]] for ref in arguments.operands[1:] if ref[:1] in ("+", ":")}
    why = "sends commits to a remote"
    if graver:
        why = "deletes refs on a remote" if graver == {"--delete"} else "can overwrite history on a remote"
    kind = " ".join(["git push", *sorted(graver)])
    unsure = any(is_unknown(word[:1]) for word in arguments.operands)  # it could turn out to be an option
    call.note(Score.IRREVERSIBLE, f"{kind} {why}", "" if unsure else kind, network=True)


def _configures_scratch(call: Call) -> bool:
    """Notes the files that `git config --global` would write, if they need no question, as under a temporary HOME."""
    variables = call.state.variables
    if (
        not call.arguments.has("--global")
        or call.arguments.has("--system")
        or call.rule.level(call.arguments)[0] != "ask"
    ):
        return False
    files = _global_settings(call)
    # Exporting is not followed. Were this variable not exported, only the sandbox would save the user's own file.
    if variables.get("GIT_CONFIG_GLOBAL") and not call.path_rules.scope.is_confined():
        return False
    if not all(is_absolute(path) and call.path_rules.is_free(call.folder(path)) for path in files):
        return False
    call.write(files[0])
    return True


def _global_settings(call: Call) -> list[str]:
    variables = call.state.variables
    if named := variables.get("GIT_CONFIG_GLOBAL"):
        return [call.state.path(named)]
    home = variables.get("HOME") or call.path_rules.home
    shared = f"{variables.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git/config"
    return [f"{home}/.gitconfig", *([shared] if is_unknown(shared) or call.disk.exists(shared) else [])]


def _writes_elsewhere(call: Call, name: str) -> bool:
    """Notes the paths that a subcommand names. True if those are all that it changes."""
    arguments = call.parse(_VALUED.get(name, ""))
    operands = arguments.operands[1:]
    if name in ("clone", "init") and operands:
        default = operands[0].rstrip("/").rpartition("/")[2].removesuffix(".git") if name == "clone" else operands[0]
        call.note(Score.UNDOABLE, f"git {name} makes a repository", f"git {name}", network=name == "clone")
        if name == "clone":
            call.connects()
        call.write(operands[1] if len(operands) > 1 else default)
        call.write(arguments.value("--separate-git-dir"))
        return True
    if name == "worktree" and operands[:1] in (["add"], ["move"], ["remove"]):
        for path in operands[1 : 3 if operands[0] == "move" else 2]:
            call.write(path, tree=operands[0] == "remove")
    elif name == "bundle" and operands[:1] == ["create"]:
        call.write("".join(operands[1:2]))
    elif name == "config" and len(operands) > 1 and not arguments.has("--get", "--get-all", "--get-regexp"):
        call.write(arguments.value("-f", "--file"))
    elif name == "clean" and not arguments.has("-n", "--dry-run"):
        for path in operands or ["."] if call.path_rules.at_risk else ():
            call.write(path, tree=True, verb="may delete")
    elif name == "stash" and arguments.has("-a", "--all") and call.path_rules.at_risk:
        call.write(".", tree=True, verb="may delete")
    return False


def _nested_commands(call: Call, name: str, rest: list[str]) -> None:
    if name == "bisect" and rest[:1] == ["run"]:
        call.run(rest[1:])
    elif name == "submodule" and "foreach" in rest:
        call.shell(" ".join(ProgramArguments(rest[rest.index("foreach") + 1 :], stop_after=0).operands))
    elif name == "rebase":
        for script in call.parse("-x --exec").values("-x", "--exec"):
            call.shell(script)
    elif name == "commit" and call.disk.find_upward(call.state.cwd, ".pre-commit-config.yaml"):
        call.note(Score.UNDOABLE, kind="git commit", network=True)  # the hooks install themselves on first use
        Call(call.interpreter, call.state, ("pre-commit",), None).connects()


def _note_alias(call: Call) -> None:
    for key, value in pairwise(call.words):
        if key.startswith("alias."):
            call.state.variables[f"git {key}"] = value


def _alias(call: Call, name: str, settings: list[str]) -> str:
    for setting in settings:
        if setting.startswith(f"alias.{name}="):
            return setting.partition("=")[2]
    if defined := call.state.variables.get(f"git alias.{name}"):
        return defined
    repository = call.disk.find_upward(call.state.cwd, ".git")
    for path in (f"{repository}/config", *_global_settings(call)):
        for section in _ALIASES.findall(call.input_from(path).replace("\\\n", "")):
            if line := re.search(rf"^\s*{re.escape(name)}\s*=\s*(.+)", section, re.M | re.I):
                return re.sub(r'\\(.)|"', lambda match: match[1] or "", line[1].strip())
    return ""
