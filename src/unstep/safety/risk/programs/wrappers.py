"""Programs that run another, here or somewhere else."""

import shlex
from collections.abc import Sequence

from unstep.core.approval import Score
from unstep.safety.risk.findings import UNKNOWN, Finding
from unstep.safety.risk.programs.arguments import ProgramArguments
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.guessing import guess_unknown
from unstep.safety.risk.programs.judging import judge
from unstep.safety.risk.programs.rules import program_name, rule_for, vocabulary

_EXEC_VALUED = "-e --env -u --user -w --workdir -c --container --env-file --index"
_RUN_VALUED = """
-e --env --env-file -v --volume --mount -w --workdir -u --user -p --publish --name --network --net --entrypoint
--platform -m --memory --cpus --gpus -l --label --add-host --shm-size --pull --tmpfs -h --hostname --cap-drop --ulimit
"""
_UNCONTAINED = ("-d", "--detach", "--privileged", "--pid", "--device", "--volumes-from", "--cap-add")


def env(call: Call) -> str | None:
    arguments = call.parse(stop=True)
    call = call.within(arguments.value("-C", "--chdir") or ".")
    words = [word for word in arguments.operands if word != "-"]
    while words and "=" in words[0]:
        call.interpreter.assign(words.pop(0), call.state)
    if split := arguments.value("-S", "--split-string"):
        return call.shell(f"{split} {shlex.join(words)}")
    return call.run(words) if words else None


def sudo(call: Call) -> str:
    arguments = call.parse(stop=True)
    if not arguments.operands and arguments.has("-l", "-V", "-k"):
        return UNKNOWN
    call.irreversible("runs as another user, outside the sandbox")
    if arguments.has("-s", "-i") and not arguments.operands:
        return call.run(["sh"])
    return call.run(["env", *arguments.operands])


def ssh(call: Call) -> None:
    arguments = ProgramArguments(call.words[1:], call.rule.valued, stop_after=1)
    host, *command = arguments.operands or [""]
    greeting = host.startswith("git@") and not command
    if arguments.has("-V", "-G", "-Q") or greeting:
        call.downloads()
        return
    script = " ".join(command) or call.stdin or ""
    call.literal &= bool(script) or arguments.has("-N")  # a rule for a bare login would allow any script
    findings = call.elsewhere(lambda: call.shell(script))
    tunnel = arguments.has("-L", "-R", "-D", "-N") or any("Command" in each for each in arguments.values("-o"))
    _remote(call, findings, f"runs commands on {host.rpartition('@')[2]}", unseen=tunnel or not script)


def containers(call: Call) -> str | None:
    """docker, kubectl and their kin: `exec` and `run` go by the command inside."""
    words, operands = call.words, call.arguments.operands
    action = next((word for word in operands[:2] if word not in ("container", "compose")), "")
    if action not in ("exec", "run") or call.words[-1] == "--help":
        return judge(call)
    rest = words[words.index(action) + 1 :]
    if action == "exec":
        arguments = ProgramArguments(rest, call.rule.valued - {"-t", "-f"} | set(_EXEC_VALUED.split()), stop_after=0)
        command = rest[rest.index("--") + 1 :] if "--" in rest else arguments.operands[1:]
        _remote(
            call, call.elsewhere(lambda: call.run(command)), "exec runs a command in a container", unseen=not command
        )
        return None
    arguments = ProgramArguments(rest, _RUN_VALUED.split(), stop_after=0)
    throwaway = call.name in ("docker", "podman", "nerdctl") and "compose" not in operands[:1] and arguments.has("--rm")
    if not throwaway or arguments.has(*_UNCONTAINED) or not arguments.operands:
        return judge(call)
    _throwaway_container(call, arguments)
    return None


def _throwaway_container(call: Call, arguments: ProgramArguments) -> None:
    call.opaque(f"{call.name} run starts a container that is then removed", network=True)
    call.connects()
    mounts = [(volume.partition(":")[0], volume.endswith(":ro")) for volume in arguments.values("-v", "--volume")]
    for mount in arguments.values("--mount"):
        fields = dict(field.partition("=")[::2] for field in mount.split(","))
        mounts.append((fields.get("source") or fields.get("src", "."), "readonly" in fields or "ro" in fields))
    for source, read_only in mounts:
        if read_only and not source.endswith(".sock"):
            call.read(source, deep=True)
        elif source[:1].isalnum():
            call.irreversible(f"run can change the volume {source}")
        else:
            call.changes_folder(source)
    image, *command = arguments.operands
    tool = image.rpartition("/")[2].partition(":")[0].removesuffix("-cli")
    if not command or not rule_for(command[0].rpartition("/")[2]):
        command = [tool, *command]
    findings = call.elsewhere(lambda: call.run(command) if rule_for(command[0]) else guess_unknown(call, command))
    # What it writes to the container's own files goes with the container.
    for finding in findings:
        if finding.score == Score.IRREVERSIBLE and finding.network and not finding.machine_only:
            call.irreversible(finding.reason, bare=True)


def _remote(call: Call, findings: Sequence[Finding], why: str, *, unseen: bool) -> None:
    """No snapshot and no sandbox reaches there, so only reading runs."""
    if unseen or any(each.score > Score.READS and not _reads_service(each) for each in findings):
        call.irreversible(why)
    else:
        call.downloads(f"{call.name} only reads there", call.exactly)


def _reads_service(finding: Finding) -> bool:
    if finding.score != Score.UNDOABLE or not finding.network:
        return False
    program = program_name(finding.commands[-1].words[0])
    rule = rule_for(program)
    return program in vocabulary("probing") or (rule is not None and rule.table.get("handler", "").startswith("sql."))
