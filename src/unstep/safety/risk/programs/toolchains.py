"""What the rules for Go and Cargo cannot say."""

from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.judging import apply_level, judge


def go(call: Call) -> str | None:
    """`go install` writes wherever GOBIN says."""
    folder = call.state.variables.get("GOBIN")
    if call.arguments.operands[:1] == ["install"] and folder and call.path_rules.is_free(call.folder(folder)):
        apply_level(call, call.arguments, "online", 1)
        return None
    return judge(call)


def cargo(call: Call) -> str | None:
    """A `+toolchain` comes before the subcommand."""
    if not "".join(call.words[1:2]).startswith("+"):
        return judge(call)
    return judge(Call(call.interpreter, call.state, (call.words[0], *call.words[2:]), call.stdin, call.literal))
