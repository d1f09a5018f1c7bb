"""Python's installers, which change whichever environment they belong to."""

from unstep.core.approval import Score
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.judging import is_dry_run, judge

_TARGETS = ("-t", "--target", "--prefix", "--root")


def pip(call: Call) -> str | None:
    arguments = call.arguments
    if arguments.operands[:1] not in (["install"], ["uninstall"]) or arguments.has("--help", "-h"):
        return judge(call)
    action = f"pip {arguments.operands[0]}"
    call.note(Score.OPAQUE, f"{action} runs the packages' build code", action, network=True)
    call.connects()
    program = call.which(arguments.value("--python") or call.words[0])
    if target := arguments.value(*_TARGETS):
        call.write(target)
    elif is_dry_run(call, arguments):
        return None
    elif arguments.has("--user", "--break-system-packages") or (program and not call.path_rules.is_free(program)):
        call.irreversible(
            f"{action} changes a Python environment of this machine, outside the project", bare=True, machine_only=True
        )
    return None


def project_tool(call: Call) -> str | None:
    """uv, poetry and the like: what they run finds the project's own environment first."""
    if call.arguments.operands[:1] == ["run"]:
        call = call.within(".")
        call.state.variables["VIRTUAL_ENV"] = environment = _environment(call)
        call.state.variables["PATH"] = f"{environment}/bin"
    elif call.arguments.operands[:1] == ["pip"] and call.rule.level(call.arguments)[0] == "build":
        named = call.arguments.value("-p", "--python")
        environment = named if "/" in named else call.state.variables.get("VIRTUAL_ENV", ".")
        call.changes_folder(call.which(environment) if environment == named else environment)
    return judge(call)


def _environment(call: Call) -> str:
    """The rule's `environments` gives where each tool keeps one, in the home folder, for a project that has none."""
    kept = call.rule.table.get("environments", {}).get(call.name)
    if not kept:
        return call.folder(".venv")
    own = call.disk.find_upward(call.state.cwd, ".venv") if call.name != "hatch" else None
    return call.state.variables.get("VIRTUAL_ENV") or own or f"{call.path_rules.home}/{kept}"
