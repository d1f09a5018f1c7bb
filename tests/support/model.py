"""A chat-completions server on loopback that plays a script."""

import itertools
import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SUMMARY = "A short summary."


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments); arguments that are a string are sent as they are
    reasoning: str = ""
    status: int = 200
    code: str | None = None  # of an error
    finish: str | None = None
    usage: dict = field(default_factory=lambda: {"prompt_tokens": 10, "completion_tokens": 5})
    hold: threading.Event | None = None  # the stream stops after the text until this is set
    before: Callable | None = None  # runs when the request arrives


def say(text, **options):
    return Reply(text, **options)


def call(tool, **arguments):
    return Reply(calls=[(tool, arguments)])


def bash(command, **arguments):
    return call("bash", command=command, **arguments)


def together(*replies):
    return Reply(calls=[one for reply in replies for one in reply.calls])


def _results_follow_their_calls(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return False
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return False
        else:
            waiting = [one["id"] for one in message.get("tool_calls") or []]
    return not waiting


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _start(self, status, kind):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Retry-After", "0")
        self.end_headers()

    def _json(self, status, body):
        self._start(status, "application/json")
        self.wfile.write(json.dumps(body).encode())

    def _chunk(self, delta, finish=None):
        self._event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    def _event(self, data):
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

    def do_GET(self):
        self._json(200, {"data": self.server.listing})

    def do_POST(self):
        reply = self.server.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if reply.status != 200:
            self._json(reply.status, {"error": {"message": reply.text, "code": reply.code}})
            return
        self._start(200, "text/event-stream")
        if reply.reasoning:
            self._chunk({"reasoning_content": reply.reasoning})
        self._chunk({"role": "assistant", "content": reply.text})
        if reply.hold:
            reply.hold.wait(60)
        for index, (name, arguments) in enumerate(reply.calls):
            function = {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
            self._chunk({"tool_calls": [{"index": index, "id": f"call_{next(self.server.ids)}", "function": function}]})
        self._chunk({}, reply.finish or ("tool_calls" if reply.calls else "stop"))
        self._event({"choices": [], "usage": reply.usage})
        self.wfile.write(b"data: [DONE]\n\n")


class ScriptedModel(ThreadingHTTPServer):
    """Plays `script`, then says "Done.". A conversation whose first prompt is a key of `scripts` gets that script."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = []
        self.scripts = {}
        self.summary = Reply(SUMMARY)
        self.requests = []
        self.listing = [{"id": "scripted"}]
        self.longest_request = None  # in characters of messages, the system prompt aside
        self.ids = itertools.count(1)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """An interrupted client hangs up, which is no error."""

    def close(self):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        self.requests.append(request)
        messages = request["messages"]
        if not _results_follow_their_calls(messages):
            return Reply("every tool call needs exactly one result, right after it", status=400)
        if self.longest_request and len(json.dumps(messages[1:])) > self.longest_request:
            return Reply("This model's maximum context length is exceeded.", status=400)
        if not request.get("tools"):
            return self.summary
        script = self.scripts.get(str(messages[1]["content"]), self.script)
        reply = script.pop(0) if script else Reply("Done.")
        if reply.before:
            reply.before()
        return reply

    def results(self):
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]

    def last_result(self):
        return self.results()[-1]

    def heard(self):
        """All of the last request but its system prompt."""
        return "\n".join(str(message["content"]) for message in self.requests[-1]["messages"][1:])
