"""Signs that a call which usually asks is aimed at something of the command's own.

They are no proof, so each counts only where the sandbox would stop the call if it were aimed elsewhere.
"""

import re

from unstep.safety.risk.disk import is_absolute
from unstep.safety.risk.programs.call import Call

_DATABASE_URL = re.compile(r"""^(?:export )?DATABASE_URL *= *["']?(.*)""", re.M)
_PORT = re.compile(r"(?:.*:|-p|--port=)?\d{4,5}(?:/.*)?")


def has_own_service(call: Call) -> bool:
    """The rule's `own_service` says which sign to look for."""
    match call.rule.choice("own_service", call.arguments):
        case "named":
            return True
        case "started":
            return bool(call.interpreter.jobs) and any(map(_PORT.fullmatch, call.words))
        case "sqlite":
            return not call.path_rules.at_risk and _uses_sqlite(call)
    return False


def has_scratch_home(call: Call) -> bool:
    """Whether the first that is set of the rule's `homes` now names a folder that is free to change."""
    scope, variables = call.path_rules.scope, call.state.variables
    name = next((name for name in call.rule.words("homes") if variables.get(name)), None)
    if name is None or variables[name] == scope.env.get(name) or not is_absolute(variables[name]):
        return False
    return call.path_rules.is_free(call.folder(variables[name])) and scope.is_confined()


def _uses_sqlite(call: Call) -> bool:
    url = call.state.variables.get("DATABASE_URL") or "".join(_DATABASE_URL.findall(call.input_from(".env"))[-1:])
    if url:
        return url.startswith(("sqlite", "file:"))
    django, rails = call.disk.exists(call.state.path("db.sqlite3")), call.input_from("config/database.yml")
    return "sqlite3" in call.words or django or "adapter: sqlite3" in rails
