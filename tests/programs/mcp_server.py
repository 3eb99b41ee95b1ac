"""An MCP server on standard input and output, whose tools misbehave on request."""

import json
import os
import sys
import urllib.request
from typing import Any

TOOLS = ["greet", "fetch", "read", "crash", "hang", "flood", "huge", "long"]


def send(message: dict[str, Any]) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(tool: str, arguments: dict[str, str]) -> str:
    if tool == "crash":
        sys.exit("out of ink")
    if tool == "flood":
        for _ in range(200_000):
            send({"method": "notifications/message", "params": {"data": "x" * 200}})
    try:
        if tool == "fetch":
            return str(urllib.request.urlopen(arguments["url"]).read().decode())
        if tool == "read":
            with open(arguments["file"]) as file:
                return file.read()
    except OSError as error:
        return str(error)
    return {"huge": "x" * 9_000_000, "long": "line\n" * 100_000}.get(tool, os.environ.get("GREETING", ""))


for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    if request["method"] == "initialize":
        send({"id": request["id"], "result": {"protocolVersion": params["protocolVersion"], "capabilities": {}}})
    elif request["method"] == "tools/list":
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]
        send({"id": request["id"], "result": {"tools": tools}})
    elif request["method"] == "tools/call" and params["name"] != "hang":
        text = call(params["name"], params["arguments"])
        send({"id": request["id"], "result": {"content": [{"type": "text", "text": text}]}})
