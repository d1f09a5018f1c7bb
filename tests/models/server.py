"""A loopback server that plays scripted answers and records what it was asked."""

import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    chunks: Sequence[bytes] = ()
    status: int = 200
    headers: dict = field(default_factory=dict)
    ending: str = "close"  # or "short": fewer bytes than promised; or "hang": stay open until the client leaves


def stream(events, **options):
    lines = [event if isinstance(event, str) else json.dumps(event, ensure_ascii=False) for event in events]
    headers = {"content-type": "text/event-stream"}
    return Answer([f"data: {line}\n\n".encode() for line in lines], headers=headers, **options)


def document(value, status=200, **headers):
    named = {name.replace("_", "-"): text for name, text in headers.items()}
    return Answer([json.dumps(value, indent=1).encode()], status, {"content-type": "application/json", **named})


def error(status, message, **fields):
    return document({"error": {"message": message, **fields}}, status)


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: dict | None
    raw: bytes


def _parsed(raw):
    return json.loads(raw.decode()) if raw.startswith(b"{") else None


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def serve(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, _parsed(raw), raw)
        answer = self.server.answer(seen)
        self.send_response(answer.status)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        if answer.ending == "short":
            self.send_header("content-length", str(sum(map(len, answer.chunks)) + 10))
        self.end_headers()
        hangs = answer.ending == "hang" and self.command != "HEAD"
        with suppress(ConnectionError):  # a client that leaves with chunks unread resets the connection
            for chunk in answer.chunks if self.command != "HEAD" else ():
                self.wfile.write(chunk)
            if hangs:
                self.rfile.read(1)
        if hangs:
            self.server.left.set()

    do_GET = do_POST = do_HEAD = serve


class Server(ThreadingHTTPServer):
    """`script` answers posts in turn, and its last entry repeats. An entry may be a function of the request's body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = []
        self.routes = {}
        self.seen = []
        self.left = threading.Event()
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients leave early on purpose."""

    def answer(self, seen):
        self.seen.append(seen)
        if route := self.routes.get(seen.path) or self.routes.get(seen.path.partition("?")[0]):
            return route(seen) if callable(route) else route
        if seen.method != "POST":
            return error(404, "no such route")
        entry = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        return entry(seen.body) if callable(entry) else entry

    def lists(self, *entries):
        self.routes["/v1/models"] = document({"data": [{"id": e} if isinstance(e, str) else e for e in entries]})

    @property
    def bodies(self):
        return [seen.body for seen in self.seen if seen.method == "POST"]
