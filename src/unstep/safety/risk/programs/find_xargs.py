"""Programs that run another once for each path or line: find, fd, xargs and parallel."""

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import pairwise, takewhile

from unstep.safety.risk.findings import NAME, UNKNOWN
from unstep.safety.risk.programs.arguments import ProgramArguments
from unstep.safety.risk.programs.call import Call

_RUNNING = ("-exec", "-execdir", "-ok", "-okdir")
_FD_RUNNING = ("-x", "--exec", "-X", "--exec-batch")
_PLACEHOLDER = re.compile(r"\{[/.]*\}")


def find(call: Call) -> str:
    words = [word for word in call.words[1:] if word not in ("-H", "-L", "-P", "-E")]
    starts = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words))
    expression = words[len(starts) :]
    tests = list(takewhile(lambda word: word not in _RUNNING, expression))
    names = [value for test, value in pairwise(tests) if test in ("-name", "-iname")]
    if not names or not {"!", "-not"}.isdisjoint(tests) or tests.count("-o") >= len(names):
        selective = any(test.startswith(("-empty", "-m", "-size", "-newer", "-path", "-regex")) for test in tests)
        names = [f"{NAME}*" if selective and not call.path_rules.at_risk else "*"]
    shallow = ("-maxdepth", "1") in pairwise(tests) and "-iname" not in tests
    found = [_matches(start.rstrip("/"), name, shallow=shallow) for start in starts or ["."] for name in names]
    if "-L" in call.words or "-follow" in expression:
        found += (f"{start}/*/{name}" for start in starts or ["."] for name in names)
    rest = iter(expression)
    for word in rest:
        if word == "-delete":
            for path in found:
                call.remove(path)
        elif word in _RUNNING:
            _for_each(call, list(takewhile(lambda each: each not in (";", "+"), rest)), found, "{}")
        elif word in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            call.write(next(rest, ""))
    return UNKNOWN if "-printf" in expression else "".join(f"{path}\n" for path in found)


def _matches(start: str, name: str, *, shallow: bool) -> str:
    """Unlike a glob, find also matches hidden names, and the start itself."""
    like_a_glob = shallow and name[:1].isalnum() and not fnmatchcase(start.rpartition("/")[2], name)
    return f"{start}/{name}" if like_a_glob else f"{start}/**/{name}"


def fd(call: Call) -> str:
    own = list(takewhile(lambda word: word not in _FD_RUNNING, call.words[1:]))
    arguments = ProgramArguments(own, call.rule.valued)
    starts = arguments.operands[1:] + arguments.values("--search-path", "--base-directory")
    found = [f"{start.rstrip('/')}/**/{NAME}" for start in starts or ["."]]
    command = [_PLACEHOLDER.sub("{}", word) for word in call.words[len(own) + 2 :]]
    if command:
        _for_each(call, command if any("{}" in word for word in command) else [*command, "{}"], found, "{}")
    return "".join(f"{path}\n" for path in found)


def xargs(call: Call) -> str:
    arguments = call.parse(stop=True)
    source = arguments.value("-a", "--arg-file")
    text = call.input_from(source) if source else call.stdin
    marker = arguments.value("-I", "-J", "--replace") or ("{}" if arguments.has("-i", "--replace") else "")
    items = _items(UNKNOWN if text is None else text, whole_lines=bool(marker) or arguments.has("-0", "-d", "--null"))
    call.stdin, call.literal = None, False
    if marker:
        return _for_each(call, arguments.operands, items, marker)
    return call.run([*(arguments.operands or ["echo"]), *items])


def parallel(call: Call) -> None:
    arguments = call.parse(stop=True)
    operands = arguments.operands
    logins = ",".join(arguments.values("-S", "--sshlogin", "--slf", "--sshloginfile")).split(",")
    hosts = [login for login in logins if login and not re.fullmatch(r"(\d+/)?:", login)]  # a colon is this machine
    if hosts and arguments.has("--transfer", "--trc", "--basefile", "--cleanup"):
        call.irreversible("changes files on another machine")
    for path in arguments.values("--joblog", "--results"):
        call.write(path)
    command = list(takewhile(lambda word: not word.startswith(":::"), operands))
    items = [word for word in operands[len(command) :] if not word.startswith(":::")]
    template = _PLACEHOLDER.sub("{}", " ".join(command))
    for item in items or _items(call.stdin or UNKNOWN, whole_lines=True):
        quoted = shlex.quote(item) if command else item
        source = template.replace("{}", quoted) if "{}" in template else f"{template} {quoted}"
        if hosts:
            call.run(["ssh", hosts[0], source])
        else:
            call.shell(source)


def _items(text: str, *, whole_lines: bool) -> list[str]:
    pieces = re.split(r"[\n\0]" if whole_lines else r"[\s\0]", text)
    return list(dict.fromkeys(piece for piece in pieces if piece))


def _for_each(call: Call, command: Sequence[str], items: Sequence[str], marker: str) -> str:
    call.literal = False
    return "".join(call.run([word.replace(marker, item) for word in command]) for item in items)
