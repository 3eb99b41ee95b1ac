"""An MCP client for a server on standard input and output."""

import json
import subprocess
from typing import Any


class Client:
    def __init__(self, command: list[str]) -> None:
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.requests = 0
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "b", "version": "1"}}
        self.ask("initialize", hello)
        self.send({"method": "notifications/initialized"})

    def send(self, message: dict[str, Any]) -> None:
        print(json.dumps({"jsonrpc": "2.0"} | message), file=self.server.stdin, flush=True)

    def ask(self, method: str, params: dict[str, Any]) -> Any:
        self.requests += 1
        self.send({"id": self.requests, "method": method, "params": params})
        messages = map(json.loads, self.server.stdout or [])
        return next(message for message in messages if message.get("id") == self.requests)["result"]

    def call(self, tool: str, **arguments: object) -> str:
        result = self.ask("tools/call", {"name": tool, "arguments": arguments})
        text = "".join(part.get("text", "") for part in result["content"])
        if result.get("isError"):
            raise RuntimeError(text)
        return text

    def close(self) -> None:
        self.server.communicate(timeout=30)
