"""A scripted model on port 9100, for Anthropic Messages, OpenAI Responses and Chat Completions.

Each call takes the next turn of ./turns.json: [tool, input], or a last text. Every reply costs 20 fresh
input tokens, 500 cached, and 33 of output; Anthropic's also write 80 to the cache. A request's
`X-Act` header makes it misbehave, and its `X-Usage` replaces the usage. Requests are logged to ./model.jsonl.
"""

import gzip
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TURNS = json.loads(Path("turns.json").read_text())
LOCK = threading.Lock()
PAIR = threading.Barrier(2)


def offered(tools, namespace=None):
    for tool in tools:
        if "tools" in tool:
            yield from offered(tool["tools"], tool.get("name"))
        else:
            yield tool.get("name", ""), namespace


def next_turn(tools):
    """A call with none of our tools takes no turn. It is a chore of an agent's interface, or came before they did."""
    if isinstance(TURNS[0], list) and not any(name.endswith("read_file") for name, _ in tools):
        return ["WaitForMcpServers", {}] if ("WaitForMcpServers", None) in tools else "A title"
    return TURNS.pop(0) if len(TURNS) > 1 else TURNS[0]


def messages(turn, name, _namespace, number):
    usage = {"input_tokens": 20, "cache_read_input_tokens": 500, "cache_creation_input_tokens": 80}
    if name:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(turn[1])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": turn}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "m", "content": []}
    stop = {"stop_reason": "tool_use" if name else "end_turn", "stop_sequence": None}
    return {**message, "usage": {**usage, "output_tokens": 33}}, [
        {"type": "message_start", "message": {**message, "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {**usage, "output_tokens": 33}},
        {"type": "message_stop"},
    ]


def responses(turn, name, namespace, number):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": turn}]}
    if name:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": name}
        item |= {"arguments": json.dumps(turn[1])} | ({"namespace": namespace} if namespace else {})
    usage = {"input_tokens": 520, "input_tokens_details": {"cached_tokens": 500}, "output_tokens": 33}
    response = {"id": f"resp_{number}", "usage": {**usage, "total_tokens": 553}}
    return response, [
        {"type": "response.created", "response": {"id": response["id"], "usage": None}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def chat(turn, *_):
    usage = {"prompt_tokens": 520, "prompt_tokens_details": {"cached_tokens": 500}, "completion_tokens": 33}
    return {"usage": usage}, [{"choices": [{"delta": {"content": turn}}], "usage": None}, {"usage": usage}]


class Model(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        act = self.headers["X-Act"]
        declared = [part for part in request.get("input", []) if isinstance(part, dict) and "tools" in part]
        tools = list(offered(request.get("tools", []) + declared))
        with LOCK, open("model.jsonl", "a") as log:
            heard = {"path": self.path, "headers": dict(self.headers), "port": self.client_address[1]}
            print(json.dumps({**heard, "body": request}), file=log)
            turn = next_turn(tools)
        wanted = (tool for tool in tools if isinstance(turn, list) and tool[0].endswith(turn[0]))
        route = self.path.split("?")[0].rsplit("/", 1)[1]
        api = {"messages": messages, "responses": responses, "completions": chat}[route]
        whole, events = api(turn, *next(wanted, (None, None)), len(TURNS))
        if usage := self.headers["X-Usage"]:
            holders = [whole, *events, *(event.get("message", {}) for event in events)]
            for holder in (holder for holder in holders if holder.get("usage")):
                holder["usage"] = json.loads(usage)
        if act == "hang-up":
            return
        if act == "pair":
            PAIR.wait(60)
        if act == "no-usage" or api is chat and not request.get("stream_options", {}).get("include_usage"):
            events = events[:1]
        if request.get("stream"):
            lines = [f"event: {event.get('type')}\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events]
            body = "".join(lines + ["data: [DONE]\n\n"] * (api is chat))
        else:
            body = json.dumps({"error": self.headers["X-Api-Key"]} if act == "echo-key" else whole)
        self.protocol_version = "HTTP/1.1" if act in ("keep", "keep-then-close") else "HTTP/1.0"
        self.send_response(401 if act == "echo-key" else 200)
        if self.protocol_version == "HTTP/1.1":
            self.send_header("Content-Length", str(len(body)))
            self.close_connection = act != "keep"
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        if act == "gzip":
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.send(act, gzip.compress(body.encode()) if act == "gzip" else body.encode())

    def send(self, act, body):
        piece = 7 if act == "pieces" else len(body)
        if act == "stall":
            body = body[: body.index(b"\r\n\r\n") + 4]
        if act == "break":
            body = body[: body.index(b"event: content_block_stop")]
        for at in range(0, len(body), piece):
            self.wfile.write(body[at : at + piece])
            time.sleep(0.001)
        if act == "keep-then-close":
            self.connection.shutdown(socket.SHUT_WR)
            # Until the gateway has closed its end too.
            self.connection.recv(1)
            Path("bin/closed").touch()
        if act in ("stall", "linger"):
            time.sleep(300)


ThreadingHTTPServer(("127.0.0.1", 9100), Model).serve_forever()
