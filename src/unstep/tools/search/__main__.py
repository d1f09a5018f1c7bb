"""The search process: a query on stdin, and the answer or the refusal on stdout."""

import faulthandler
import json
import sys

from unstep.core.errors import ToolError
from unstep.tools.search.contents import find_lines
from unstep.tools.search.names import find_names
from unstep.tools.search.walk import TIME_LIMIT, Query


def main() -> None:
    # Ends a runaway expression even if the agent is no longer there to do it.
    faulthandler.dump_traceback_later(TIME_LIMIT + 5, exit=True)
    query = Query(*json.load(sys.stdin))
    try:
        answer = (find_names(query) if query.regex is None else find_lines(query))._asdict()
    except ToolError as error:
        answer = {"error": str(error)}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
