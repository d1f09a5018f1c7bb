"""Application consoles, where a line of code or SQL can change the application's database."""

from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.inline import changes_records, examine_code
from unstep.safety.risk.programs.judging import judge
from unstep.safety.risk.programs.sql import changes_data


def console(call: Call) -> str | None:
    """The rule's `consoles` gives the subcommands that take code, and `statements` those that take SQL."""
    arguments = call.parse("-c --command --execute -e")
    sql = call.rule.fitting("statements", arguments)
    pattern = sql or call.rule.fitting("consoles", arguments)
    if pattern is None:
        return judge(call)
    given = arguments.values("-c", "--command", "--execute") + arguments.operands[len(pattern.words) :]
    code = "\n".join(call.input_from(each) if each.endswith((".rb", ".py", ".php")) else each for each in given)
    code = code.removeprefix("-c\n") or call.stdin or ""
    if not code or (changes_data(code) if sql else changes_records(code)):
        call.irreversible(f"{arguments.operands[0]} may change the application's database")
    else:
        call.opaque(network=True)
        examine_code(call, code)
    return None
