"""Which command, if any, a line names."""

import difflib
import os
import re
from collections.abc import Collection

from unstep.core.errors import UsageError
from unstep.core.text import one_line


def split_command(text: str, known: Collection[str]) -> tuple[str, str]:
    """The command's name with its slash, and the rest. It is empty for a prompt, even one that starts with a path."""
    match = re.fullmatch(r"\s*(/\S+)\s*(.*)", text, re.DOTALL)
    if match and (match[1] in known or (re.fullmatch(r"/[\w:-]+", match[1]) and not os.path.lexists(match[1]))):
        return match[1], match[2]
    return "", text


def unknown_command(name: str, known: Collection[str], hint: str) -> UsageError:
    near = [other for other in known if other.startswith(name)] or difflib.get_close_matches(name, known, n=1)
    hint = f"Did you mean {' or '.join(near[:3])}?" if near else hint
    return UsageError(f"There is no command {one_line(name, 40)}.", hint=hint)
