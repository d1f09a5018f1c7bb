"""The process that searches a job's output. It reads the pattern and then pieces of text, each a line of JSON."""

import faulthandler
import json
import re
import sys

MATCHED, UNMATCHED = 0, 2  # exit statuses; any other means that it gave up
MATCHED_WIDTH = 1000  # of a line
TIME_LIMIT = 10  # for one piece


def _pattern(text: str) -> re.Pattern[str]:
    """It matches as plain text too, since words such as `Ready (dev)` are often not meant as an expression."""
    try:
        return re.compile(f"{text}|{re.escape(text)}")
    except (re.error, OverflowError, RecursionError):
        return re.compile(re.escape(text))


def main() -> int:
    pieces = map(json.loads, sys.stdin)
    pattern, unfinished = _pattern(next(pieces)), ""
    for text in pieces:
        faulthandler.dump_traceback_later(TIME_LIMIT, exit=True)  # even if the agent is no longer there
        lines = [line[:MATCHED_WIDTH] for line in re.split(r"\r\n?|\n", unfinished + text)]
        if any(map(pattern.search, lines)):
            return MATCHED
        unfinished = lines[-1]
        faulthandler.cancel_dump_traceback_later()
    return UNMATCHED


if __name__ == "__main__":
    sys.exit(main())
