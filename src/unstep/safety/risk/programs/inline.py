"""Finds the plainly destructive calls in a few lines of Python, JavaScript, Ruby, Perl or PHP.

This is a search, not a parser: whatever it misses is left to the sandbox.
"""

import re
import shlex

from unstep.core.approval import Score
from unstep.safety.risk.addresses import address_of
from unstep.safety.risk.disk import MAX_FILE_BYTES
from unstep.safety.risk.findings import NAME, UNKNOWN, Unreadable
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.http import is_own, note_download
from unstep.safety.risk.programs.judging import judge
from unstep.safety.risk.programs.sql import changes_data

_STRING = re.compile(
    r'"""(.*?)"""|\'\'\'(.*?)\'\'\'|"((?:\\.|[^"\\\n])*)"|\'((?:\\.|[^\'\\\n])*)\'|`((?:\\.|[^`\\])*)`|(?<!\S)#[^\n]*',
    re.S,
)
# In the patterns below, §3 stands for the fourth string of the code.
_HOME = r"(?:\w+\.)*(?:Path\.home\(\)|homedir\(\)|Dir\.home|env\.HOME)|require\(§\d+\)\.homedir\(\)"
_PATH_CALL = r"(?:\w+\.)*(?:expanduser|expandvars|expand_path|Path|join|resolve|str|glob)\s*\(?\s*"
_PATH = rf"(?:{_PATH_CALL}){{0,4}}(?P<path>(?:{_HOME}|[rf]?§\d+|\w+)(?:\s*[/+]\s*§\d+)*)"
_ASSIGNING = re.compile(rf"\b(\w+)\s*=\s*{_PATH}")
_REMOVING = re.compile(
    r"\b(?:rmtree|os\.remove|removedirs|unlink(?:Sync)?|rmdir(?:Sync)?|rmSync|fs\.rm|promises\.rm|rimraf(?:\.sync)?"
    rf"|removeSync|Deno\.remove|rm_rf|rm_r|rm_f|FileUtils\.rm|File\.delete|remove_tree)\b\s*\(?\s*{_PATH}"
)
_WRITING = re.compile(
    rf"\b(?:(?:write|append)(?:Text)?File(?:Sync)?|File\.write|Bun\.write|file_put_contents|makedirs|mkdirSync)\s*\(\s*{_PATH}"
)
_OPENING = re.compile(rf"\bopen\s*\(\s*{_PATH}\)*\s*(?:,\s*(?:mode\s*=\s*)?§(?P<mode>\d+))?")
_READING = re.compile(rf"\b(?:readFile(?:Sync)?|File\.read|file_get_contents)\s*\(\s*{_PATH}")
_PATH_METHOD = re.compile(
    rf"(?<![\w.]){_PATH}\)*(?:\.expanduser\(\))?\.(?P<method>unlink|rmdir|write_text|write_bytes|touch|mkdir|read_text)\("
)
_COPYING = re.compile(
    rf"\b(?:shutil\.(?:copy\w*|move)|os\.(?:rename|replace)|(?:copyFile|rename|cp)Sync)\([^,]+,\s*{_PATH}"
)
_RUNNING = re.compile(
    r"\b(?:system|popen|Popen|subprocess\.\w+|check_call|check_output|exec(?:File)?Sync|(?<![/)]\.)exec|spawn(?:Sync)?|shell_exec"
    r"|passthru)\s*\(?\s*\[?\s*((?:[rf]?§\d+[\s,\[]*)+)(\+)?"
)
_SENDING = re.compile(
    r"\b(?:requests|httpx|axios|got|session|client|Net::HTTP|HTTParty|Faraday)\.(?:post(?:_form)?|put|patch|delete)\b"
    r"|\bSMTP(?:_SSL)?\(|\bnodemailer\b|\bsend_?[mM]ail\(|\b(?:urlopen|request\.Request)\(.*\bdata\s*="
    r"|\.(?:delete_(?:object|bucket|table|stack)s?|put_(?:object|item)|upload_(?:file|folder)|terminate_instances"
    r"|push_to_hub|flushall|flushdb|drop_database|dropDatabase|delete_many|deleteMany|drop_all)\("
)
_KILLING = re.compile(r"\b(?:os|process|Process)\.kill(?:pg)?\(\s*-?\d")
_METHOD = re.compile(r"(?:\bmethod\s*[:=]|§\d+\s*:|\.(?:request|open)\()\s*§(\d+)")
_VERB_CALL = re.compile(r"\b(?:post|put|patch|delete)\(\s*(?:url\s*=\s*)?[rf]?§(\d+)")
_REQUESTING = re.compile(
    r"(?<![\w.])(?:fetch|axios)\(|(?:\b(?:https?|requests|httpx)|\))\.request\(|HTTPS?Connection|\burlopen\("
)
_HTTP_CLIENT = re.compile(r"\b(?:requests|httpx|aiohttp)\.\w*(?:Session|Client|session)\(|\baxios\.create\(")
_HTTP_PACKAGES = ("axios", "got", "ky", "superagent")
_CHANGING = re.compile(r"\.(?:post|put|patch|delete)\(")
_IN_PROCESS = re.compile(
    r"\b(?:TestClient|test_client|ASGITransport|WSGITransport|MockTransport|app\.(?:fetch|request|handle))\b"
)
_MOCKING = re.compile(r"\b(?:moto|mock|mongomock|fakeredis|responses|requests_mock|respx|nock)\b")
_SHELL_TEMPLATE = re.compile(r"\$§(\d+)")  # Bun's and zx's $`…`
_FETCHING = re.compile(r"\b(?:requests|httpx|axios|https?)\.(?:get|head)\(|\burlopen\(|\burlretrieve\(|\bfetch\(")
_SERVER_DATABASE = re.compile(r"\b(?:psycopg2?|asyncpg|pymysql|MySQLdb|mysql\.connector|pyodbc)\b")
_RECORDS = re.compile(
    r"\.(?:delete|destroy|update|create|save|bulk_create|truncate|insert)(?:_all|!)?(?![\w])|::(?:truncate|create|destroy)\("
    r"|->(?:delete|update|save|truncate|insert)\(|\b(?:delete_all|insert_all|update_all)\b"
)


def examine_code(call: Call, source: str) -> None:
    if len(source) > MAX_FILE_BYTES:
        raise Unreadable("its code is too long to check")
    code = _Code(call, source)
    for match in _REMOVING.finditer(code.outline):
        if path := code.path(match):
            call.remove(path)
    for match in (*_WRITING.finditer(code.outline), *_COPYING.finditer(code.outline)):
        call.write(code.path(match))
    for match in _READING.finditer(code.outline):
        call.read(code.path(match))
    for match in _OPENING.finditer(code.outline):
        writing = match["mode"] and re.search("[wax+]", code.strings[int(match["mode"])])
        (call.write if writing else call.read)(code.path(match))
    for match in _PATH_METHOD.finditer(code.outline) if "Path" in code.outline else ():
        (call.read if match["method"] == "read_text" else call.write)(code.path(match))
    if _KILLING.search(code.outline):
        call.irreversible("ends a process that this command did not start")
    _commands(call, code)
    _requests(call, code)


def changes_records(source: str) -> bool:
    """For a framework's console, where the application's database is one call away."""
    return _RECORDS.search(source) is not None or source.strip() == UNKNOWN


class _Code:
    def __init__(self, call: Call, source: str) -> None:
        self.home = call.path_rules.home
        self.strings: list[str] = []
        self.backquoted: list[str] = []
        self.outline = _STRING.sub(self._set_aside, source.replace("§", ""))
        self._assigned = {match[1]: match["path"] for match in _ASSIGNING.finditer(self.outline)}

    def _set_aside(self, match: re.Match[str]) -> str:
        if match.lastindex is None:
            return ""
        self.strings.append(match[match.lastindex])
        self.backquoted += [match[5]] if match[5] else []
        return f"§{len(self.strings) - 1}"

    def path(self, match: re.Match[str]) -> str:
        """Empty if the code computes it."""
        expression = match["path"]
        if re.fullmatch(r"\w+", expression):
            expression = self._assigned.get(expression, "")
        home = re.match(_HOME, expression)
        if not home and not re.match(r"[rf]?§", expression):
            return ""
        pieces = [self.strings[int(index)] for index in re.findall(r"§(\d+)", expression[home.end() if home else 0 :])]
        path = "/".join([self.home, *pieces] if home else pieces)
        if not expression.startswith("r"):  # or Windows would take an escape for a folder
            path = re.sub(r"\\(?:u([0-9a-fA-F]{4})|\\)", lambda m: chr(int(m[1], 16)) if m[1] else "\\", path)
        return re.sub(r"\$?\{[^}]*\}", NAME, re.sub(r"^(~|\$HOME|\$ENV\{HOME\})(?=/|$)", lambda _: self.home, path))


def _commands(call: Call, code: _Code) -> None:
    sources = list(code.backquoted) if call.name in ("perl", "ruby", "php") else []
    templates = (code.strings[int(index)] for index in _SHELL_TEMPLATE.findall(code.outline))
    sources += (re.sub(r"\$\{[^}]*\}", UNKNOWN, template) for template in templates)
    for listed, continued in _RUNNING.findall(code.outline):
        words = [code.strings[int(index)] for index in re.findall(r"§(\d+)", listed)]
        sources.append(shlex.join(words) if len(words) > 1 else words[0] + (UNKNOWN if continued else ""))
    for source in sources:
        try:
            call.shell(source, state=call.task(call.name))
        except Unreadable:  # `exec` and `system` also take things other than shell commands
            call.opaque()


def _sends(call: Call, code: _Code, urls: list[str]) -> bool:
    calls = [match[0] for match in _SENDING.finditer(code.outline)]
    if any(not re.search(r"\.(post(_form)?|put|patch|delete)$|data\s*=$", each) for each in calls):
        return True  # mail, or a service's SDK
    if urls and all(is_own(call, address_of(url)) for url in urls):
        return False
    # A `client` or a `session` may be a test client or an ORM's, so it counts only beside an address.
    if any(not each.startswith(("session", "client")) for each in calls):
        return True
    if _IN_PROCESS.search(code.outline):
        return False
    has_client = _HTTP_CLIENT.search(code.outline) or any(name in code.strings for name in _HTTP_PACKAGES)
    if has_client and _CHANGING.search(code.outline):
        return True
    methods = {code.strings[int(index)].upper() for index in _METHOD.findall(code.outline)}
    if methods & {"POST", "PUT", "PATCH", "DELETE"} and (urls or _REQUESTING.search(code.outline)):
        return True
    return bool(urls and calls) or any(code.strings[int(index)] in urls for index in _VERB_CALL.findall(code.outline))


def _requests(call: Call, code: _Code) -> None:
    urls = [text for text in code.strings if text.startswith(("http://", "https://"))]
    if _sends(call, code, urls):
        pretends = _MOCKING.search(code.outline) or any(text.startswith("sqlite:") for text in code.strings)
        call.irreversible("sends a request that changes something", stoppable="connection" if pretends else "")
    elif _SERVER_DATABASE.search(code.outline):
        statements = (text for text in code.strings if re.match(r"\s*[A-Za-z]+\s+\w", text))
        if any(map(changes_data, statements)):
            call.irreversible("changes a database")
        call.note(Score.UNDOABLE, network=True)
    elif _FETCHING.search(code.outline):
        for url in urls:
            note_download(call, url)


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
    call.literal &= bool(code)  # a rule for a bare console would allow any script
    if not code or (changes_data(code) if sql else changes_records(code)):
        call.irreversible(f"{arguments.operands[0]} may change the application's database")
    else:
        call.opaque(network=True)
        examine_code(call, code)
    return None
