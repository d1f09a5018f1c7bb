"""npm, pnpm, yarn and bun: the scripts of package.json, with their hooks and workspaces."""

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from unstep.core.approval import Score
from unstep.safety.risk.programs.arguments import ProgramArguments
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.documents import as_table, json_table
from unstep.safety.risk.programs.guessing import guess_unknown, plainly_irreversible
from unstep.safety.risk.programs.judging import judge
from unstep.safety.risk.programs.rules import rule_for
from unstep.safety.risk.programs.scripts import interpreter

_RUN = ("run", "run-script", "rum", "task")
_SHORTCUTS = {"test": "test", "t": "test", "tst": "test", "start": "start", "stop": "stop", "restart": "restart"}
_BUN_COMMANDS = ("test", "build", "repl", "upgrade")
_SOURCE_FILE = re.compile(r"\.[cm]?[jt]sx?$")
_INSTALLS = ("install", "i", "ci")
_EVERYWHERE = ("--workspaces", "-ws", "-r", "--recursive")
_SELECTING = ("-w", "--workspace", "--filter", "-F", "--scope")


def manager(call: Call) -> str | None:
    arguments = call.arguments
    inside = call.within(arguments.value(*call.rule.words("folder")) or ".")
    operands = list(arguments.operands)
    selected = ["*"] if arguments.has(*_EVERYWHERE) else arguments.values(*_SELECTING)
    if call.name == "yarn" and operands[:1] == ["workspace"] and len(operands) > 2:
        rest = call.words[call.words.index(operands[1]) + 1 :]
        return "".join(inside.within(each).run(["yarn", *rest]) for each in _packages(inside, operands[1:2]) or ["."])
    if call.name == "yarn" and operands[:2] in (["workspaces", "foreach"], ["workspaces", "run"]):
        operands, selected = operands[2:], ["*"]
        if operands[:1] in (["npm"], ["exec"]):
            return inside.run(["yarn", *operands])
    if call.name == "bun" and _is_bun_itself(inside, operands):
        return _bun(inside)
    if call.name == "pnpm" and len(operands) == 2 and operands[0] == "deploy" and "deploy" not in _scripts(inside, "."):
        call.downloads("pnpm deploy copies a package to a folder", "pnpm deploy")
        call.opaque()
        inside.write(operands[1], capturable=False)
        return None
    script = _script_named(inside, operands)
    if script is None:
        for hook in ("install", "prepare", "version") if not arguments.has("--ignore-scripts") else ():
            if "".join(operands[:1] or ["install"]) in (("version",) if hook == "version" else _INSTALLS):
                _run_script(inside, ".", hook, ())
        return judge(call)
    passed: Sequence[str] = arguments.passed
    if call.name != "npm":
        passed = call.words[call.words.index(script, 1) + 1 :] if script in call.words[1:] else ()
    script = _SHORTCUTS.get(script, script)
    found = [
        _run_script(inside, folder, script, passed) for folder in (_packages(inside, selected) if selected else ["."])
    ]
    if not any(found) and script:
        _missing(inside, script, passed)
    return None


def npx(call: Call) -> str | None:
    arguments = call.parse(stop=True)
    call.note(Score.OPAQUE, f"{call.name} may download the program", call.name, network=True)
    call.connects()
    if script := arguments.value("-c", "--call"):
        return call.shell(script)
    if not arguments.operands:
        return None
    package, *rest = arguments.operands
    package = re.sub(r"(?<=.)@[^/]*$", "", package)
    scope, _, name = package.lstrip("@").rpartition("/")
    names = (package.replace("/", ":"), name, name.removesuffix("-cli"), scope if name == "cli" else "")
    return call.run([next((each for each in names if each and rule_for(each)), name or package), *rest])


def orchestrator(call: Call) -> str | None:
    """turbo, nx, lerna and npm-run-all, which run scripts by name."""
    arguments = call.arguments
    if call.rule.level(arguments)[1] is not None:
        return judge(call)
    call.opaque()
    folders = ["."] if call.rule.table.get("local") else _packages(call, ["*"])
    for name in (*arguments.operands, *arguments.values("-t", "--target", "--targets")):
        for task in name.rpartition("#")[2].split(","):
            scripts = [
                (folder, each) for folder in folders for each in _scripts(call, folder) if fnmatchcase(each, task)
            ]
            for folder, script in scripts:
                _run_script(call, folder, script, ())
            if not scripts and plainly_irreversible(task):
                guess_unknown(call, [task, *call.words[1:]])
    return None


def concurrently(call: Call) -> None:
    for command in call.arguments.operands:
        call.shell(re.sub(r"^(npm|yarn|pnpm|bun):", r"\1 run ", command))


def _script_named(call: Call, operands: Sequence[str]) -> str | None:
    first = "".join(operands[:1])
    if first in _RUN:
        return "".join(operands[1:2])
    if first in _SHORTCUTS:
        return first
    builtin = call.rule.level(ProgramArguments(operands))[1] is not None
    return first if first and not builtin and call.name != "npm" else None


def _is_bun_itself(call: Call, operands: list[str]) -> bool:
    """Bun is a runtime too. Its own commands win over scripts of the same name, unless `run` comes first."""
    if call.parse(stop=True).has(*call.rule.words("code")) or "".join(operands[:1]) in _BUN_COMMANDS:
        return True
    target = "".join(operands[operands[:1] == ["run"] :][:1])
    return target == "-" or (_SOURCE_FILE.search(target) is not None and target not in _scripts(call, "."))


def _bun(call: Call) -> str | None:
    if call.arguments.operands[:1] == ["upgrade"]:
        call.irreversible("upgrade replaces bun on this machine", kind="bun upgrade", machine_only=True)
        return None
    if "".join(call.arguments.operands[:1]) not in _BUN_COMMANDS:
        return interpreter(call)
    call.note(Score.OPAQUE, "bun runs code that is not checked", f"bun {call.arguments.operands[0]}")
    call.writes_by_convention()
    return None


def _missing(call: Call, name: str, passed: Sequence[str]) -> None:
    """All but npm then run the program or the file of that name."""
    if call.name != "npm" and rule_for(name):
        call.run([name, *passed])
    else:
        guess_unknown(call, [name, *passed])


def _run_script(call: Call, folder: str, name: str, passed: Sequence[str]) -> bool:
    manifest = call.disk.find_upward(call.folder(folder), "package.json")
    scripts = _scripts(call, folder)
    for each in (f"pre{name}", name, f"post{name}"):
        if manifest and isinstance(scripts.get(each), str):
            state = call.task(each, manifest.rpartition("/")[0])
            call.shell(f"{scripts[each]} {shlex.join(passed) if each == name else ''}", state=state)
            call.note(Score.UNDOABLE)  # node_modules/.bin comes first on its PATH, so even `ls` may be anything
    return name in scripts


def _scripts(call: Call, folder: str) -> dict[str, Any]:
    return as_table(json_table(call, call.disk.find_upward(call.folder(folder), "package.json")).get("scripts"))


def _packages(call: Call, selectors: Sequence[str]) -> list[str]:
    """The folders of the workspaces that the selectors name; all of them if none is recognised."""
    root = call.path_rules.root
    top = call.state.cwd if "workspaces" in json_table(call, "package.json") else root
    listed = json_table(call, f"{top}/package.json").get("workspaces") or []
    patterns = list(listed.get("packages", []) if isinstance(listed, dict) else listed)
    patterns += re.findall(r"^\s*-\s*['\"]?([^'\"\s#]+)", call.text_of(f"{top}/pnpm-workspace.yaml") or "", re.M)
    globs = (f"{top}/{pattern.replace('**', '*')}/package.json" for pattern in patterns if isinstance(pattern, str))
    manifests = [path for pattern in globs for path in call.disk.matches(pattern) if call.disk.exists(path)]
    names = {path.rpartition("/")[0]: str(json_table(call, path).get("name")) for path in manifests}
    wanted = [selector.strip(".^{}/") for selector in selectors]
    chosen = [
        folder
        for folder, name in names.items()
        if any(fnmatchcase(name, each) or fnmatchcase(folder, f"*/{each}") for each in wanted)
    ]
    return chosen or list(names)
