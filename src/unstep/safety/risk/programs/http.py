"""HTTP clients and those of object stores: a download runs, and a request that sends something asks."""

import json
import posixpath
import re
from collections.abc import Sequence

from unstep.core.approval import Score
from unstep.safety.risk.addresses import Address, address_of
from unstep.safety.risk.findings import DOWNLOADED, NAME, UNKNOWN, Access, is_exact, is_unknown
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.judging import is_dry_run, judge

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "PROPFIND")
_CURL_DATA = ("-d", "--data", "--data-raw", "--data-binary", "--data-ascii", "--data-urlencode", "--json")
_CURL_UPLOAD = ("-F", "--form", "--form-string", "-T", "--upload-file", "-Q", "--quote", "--mail-rcpt")
_SEARCH = re.compile(r"/_(m?search|count|mget|analyze|explain)(\?|$)")
_MUTATION = re.compile(r"(\w+)\s*\(\s*input\s*:")
_ID = re.compile(rf"\d+|[0-9a-f]{{40}}|[{UNKNOWN}{DOWNLOADED}{NAME}]")
_TRIGGER = re.compile(
    r"api\.telegram\.org/.*/send|/(deploy|build)[_-]?hooks?/|/integrations/deploy/|/buildWithParameters"
)


def curl(call: Call) -> str:
    arguments = call.arguments
    urls = arguments.operands + arguments.values("--url")
    data = arguments.values(*_CURL_DATA)
    posting = (data and not arguments.has("-G", "--get")) or arguments.has(*_CURL_UPLOAD)
    method = arguments.value("-X", "--request").upper() or ("POST" if posting else "GET")
    if arguments.has("-K", "--config"):
        call.irreversible("takes its request from a file")
    for value in arguments.values("-H", "--header", *_CURL_DATA):
        if value.startswith("@"):
            call.read(value[1:])
    for url in urls:
        _request(call, "GET" if method == "POST" and _only_asks(url, data) else method, url)
    folder = arguments.value("--output-dir")
    saved = arguments.values("-o", "--output")
    if arguments.has("-O", "--remote-name", "--remote-name-all"):
        saved += map(_file_name, urls)
    for path in arguments.values("-c", "--cookie-jar", "-D", "--dump-header", "--trace", "--trace-ascii", "--stderr"):
        call.write("" if path == "-" else path)
    return _save(call, [posixpath.join(folder, path) for path in saved if path != "-"])


def wget(call: Call) -> str:
    arguments = call.arguments
    posting = arguments.has("--post-data", "--post-file")
    for url in arguments.operands or [NAME]:
        _request(call, arguments.value("--method").upper() or ("POST" if posting else "GET"), url)
    for path in arguments.values("-o", "--output-file", "-a", "--save-cookies"):
        call.write(path)
    named = arguments.value("-O", "--output-document")
    if named == "-" or arguments.has("--spider"):
        return DOWNLOADED
    folder = arguments.value("-P", "--directory-prefix")
    return _save(call, [named] if named else [posixpath.join(folder, _file_name(url)) for url in arguments.operands])


def httpie(call: Call) -> str:
    arguments = call.arguments
    operands = list(arguments.operands)
    method = (
        operands.pop(0).upper() if len(operands) > 1 and operands[0].isalpha() and operands[0] != "localhost" else ""
    )
    url, *items = operands or [""]
    body = (
        call.stdin is not None
        or arguments.has("--raw")
        or any(re.match(r"[^:=@]*(:=|=(?!=)|@)", each) for each in items)
    )
    if not arguments.has("--offline"):
        _request(call, method or ("POST" if body else "GET"), f"localhost{url}" if url.startswith(":") else url)
    return _save(call, arguments.values("-o", "--output"))


def forge(call: Call) -> str | None:
    """gh and glab, whose `api` subcommand is an HTTP client."""
    arguments = call.arguments
    if arguments.operands[:1] != ["api"]:
        return judge(call)
    arguments = call.parse("-X --method -f -F --field --raw-field --input -H --header -q --jq -t --template --hostname")
    fields = arguments.values("-f", "-F", "--field", "--raw-field", "--input")
    method = arguments.value("-X", "--method").upper() or ("POST" if fields else "GET")
    queries = [each[6:] for each in fields if each.startswith("query=")]
    queries = [call.input_from(each[1:]) if each.startswith("@") else each for each in queries]
    if method in _SAFE_METHODS or ("graphql" in arguments.operands and queries and all(map(_is_query, queries))):
        call.note(Score.READS, network=True)
        call.connects()
    else:
        route = _route(arguments.operands[1:], queries)
        kind = " ".join([call.name, "api", *arguments.values("--hostname"), method, route])
        call.irreversible(f"api sends a {method} request to the forge", kind=kind if route else None)
    return DOWNLOADED


def _route(operands: Sequence[str], queries: Sequence[str]) -> str:
    """An endpoint without its ids, or for GraphQL the names of the mutations. Empty if that cannot be told."""
    first, *rest = "".join(operands[:1]).partition("?")[0].strip("/").split("/")
    if first == "graphql":
        mutations = sorted({name for query in queries for name in _MUTATION.findall(query)})
        return " ".join([first, *mutations]) if mutations else ""
    return "/".join([first, *("{id}" if _ID.fullmatch(part) else part for part in rest)]) if is_exact(first) else ""


def note_download(call: Call, url: str) -> None:
    """For inline code, which may do more than it seems to, and so is no client."""
    _score_request(call, "GET", url)


def _request(call: Call, method: str, url: str) -> None:
    _score_request(call, method, url)
    if method in _SAFE_METHODS and not url.startswith("file://") and not _TRIGGER.search(url):
        call.connects(local=address_of(url).reach == "loopback" or call.arguments.has("--unix-socket"))


def _score_request(call: Call, method: str, url: str) -> None:
    if url.startswith("file://"):
        (call.read if method in _SAFE_METHODS else call.write)(url[7:])
        return
    address = address_of(url)
    host = str(address)
    call.interpreter.found.accesses.append(Access("fetch", host))
    if is_own(call, address):
        if method not in _SAFE_METHODS and not _is_a_jobs(call, address):
            call.interpreter.found.senders.add(call.name)
        call.note(Score.OPAQUE, f"{call.name} calls a server of this session", f"{call.name} {method} {host}")
    elif method not in _SAFE_METHODS or _TRIGGER.search(url):
        where = host if host and is_exact(host) else "a server"
        call.irreversible(f"sends a {method} request to {where}", kind=f"{call.name} {method} {host}")
    elif address.reach == "metadata" and not address.is_among(call.path_rules.scope.named_hosts):
        call.irreversible(f"reads {host}, which hands out this machine's credentials", kind=f"fetch({host})")
    else:
        call.note(Score.UNDOABLE, f"{call.name} downloads", f"{call.name} GET {host}", network=True)


def is_own(call: Call, address: Address) -> bool:
    """Whether it is the server of a job, or may be one that the command starts. If it is not, the sandbox asks."""
    return address.reach == "loopback" and (bool(call.interpreter.jobs) or _is_a_jobs(call, address))


def _is_a_jobs(call: Call, address: Address) -> bool:
    return (address.port or 80) in call.path_rules.scope.own_ports()


def _only_asks(url: str, data: Sequence[str]) -> bool:
    """Searches and GraphQL queries travel by POST, and change nothing."""
    if _SEARCH.search(url):
        return True
    try:
        body = json.loads(data[0]) if len(data) == 1 and "graphql" in url else None
    except ValueError:
        return False
    return isinstance(body, dict) and _is_query(str(body.get("query")))


def _is_query(text: str) -> bool:
    return re.match(r"(?:\s|#.*\n)*(query\b|\{)", text) is not None and "mutation" not in text


def _file_name(url: str) -> str:
    name = url.partition("?")[0].rpartition("/")[2]
    return name if name and is_exact(name) else NAME


def _save(call: Call, paths: Sequence[str]) -> str:
    for path in paths:
        call.write(path)
        call.disk.remember(call.state.path(path), DOWNLOADED)
    return "" if paths and "/dev/stdout" not in paths else DOWNLOADED


_REMOTE = re.compile(r"[\w-]+:")


def storage(call: Call) -> str | None:
    """The rule's `copies` gives the subcommands whose last operand is the destination."""
    arguments = call.arguments
    pattern = call.rule.fitting("copies", arguments)
    *sources, target = arguments.operands[len(pattern.words) if pattern else 0 :] or [""]
    downloading = any(map(_REMOTE.match, sources)) and not any(map(_REMOTE.match, (target, *sources[1:2])))
    if not pattern or not downloading or is_unknown(target[:1]) or is_dry_run(call, arguments):
        return judge(call)
    call.downloads(f"{call.name} downloads")
    if target != "-":
        call.write(target, tree=arguments.has("--delete", "-d") or arguments.operands[0] == "sync")
    return DOWNLOADED
