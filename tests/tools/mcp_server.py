"""A small MCP server that speaks the wire format itself, so that it can also misbehave."""

import json
import os
import sys

TEXT = {
    "type": "object",
    "properties": {"text": {"type": "string"}, "times": {"type": "integer"}},
    "required": ["text"],
}
TOOLS = [
    {"name": "echo", "inputSchema": TEXT, "annotations": {"readOnlyHint": True}},
    *({"name": name, "inputSchema": {"type": "object"}} for name in "ask pid raw env die hang grow a.b a_b".split()),  # noqa: SIM905
]
FORM = {
    "type": "object",
    "properties": {
        "guests": {"type": "integer", "title": "Guests", "minimum": 1},
        "room": {"type": "string", "oneOf": [{"const": "a", "title": "Attic"}, {"const": "c", "title": "Cellar"}]},
        "note": {"type": "string"},
    },
    "required": ["guests", "room"],
}
REVIEW = {"name": "review", "arguments": [{"name": "file", "required": True}, {"name": "focus"}]}
CAPABILITIES = {"tools": {}, "prompts": {}, "resources": {}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments):
    if name == "die":
        sys.exit("Error: out of luck")
    if name == "ask":
        send(id="form", method="elicitation/create", params={"message": "Who is coming?", "requestedSchema": FORM})
        name = json.dumps(json.loads(sys.stdin.readline()).get("result"), separators=(",", ":"))
    if name == "pid":
        name = str(os.getpid())
    if name == "grow":
        TOOLS.append({"name": "grown", "inputSchema": {"type": "object"}})
        send(method="notifications/tools/list_changed")
    text = os.environ[arguments["name"]] if name == "env" else arguments.get("text", name) * arguments.get("times", 1)
    return arguments if name == "raw" else {"content": [{"type": "text", "text": text}]}


def answer(method, params):
    if "ONLY_NEWEST" in os.environ:
        if method == "server/discover":
            return {"result": {"supportedVersions": ["2026-07-28"], "capabilities": CAPABILITIES}}
    elif method == "initialize":
        about = {"serverInfo": {"name": "small", "version": "1"}, "instructions": "Echo before all else."}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": CAPABILITIES, **about}}
    if method == "prompts/list":
        return {"result": {"prompts": [REVIEW]}}
    if method == "prompts/get":
        text = "Review {file} for {focus}".format(**{"focus": "bugs", **params["arguments"]})
        return {"result": {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}}
    if method == "resources/list":
        return {"result": {"resources": [{"uri": "note://today", "name": "today"}]}}
    if method == "resources/read" and params["uri"] == "note://today":
        return {"result": {"contents": [{"uri": params["uri"], "text": "Buy milk."}]}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS[2:]} if params.get("cursor") else {"tools": TOOLS[:2], "nextCursor": "2"}}
    if method == "tools/call":
        return {"result": call(params["name"], params.get("arguments", {}))}
    return {"error": {"code": -32601, "message": "no such method"}}


if __name__ == "__main__":
    print("a banner that is not JSON", flush=True)
    print("noise\n" * 50_000, file=sys.stderr)
    for request in map(json.loads, sys.stdin):
        parameters = request.get("params") or {}
        if os.environ.pop("FIRST", request["method"]) != request["method"]:
            sys.exit("Error: expect initialized request")
        if "id" in request and parameters.get("name") != "hang":
            reply = answer(request["method"], parameters)
            if "ONLY_NEWEST" in os.environ and "result" in reply:
                reply["result"] |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
            send(id=request["id"], **reply)
