"""A stand-in for a model (`serve PORT`), and a client that times its first event (`growing|fresh COUNT`)."""

import json
import os
import sys
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

EVENTS = [
    {"type": "message_start", "message": {"model": "m", "usage": {"input_tokens": 20, "output_tokens": 1}}},
    {"type": "message_delta", "usage": {"output_tokens": 5}},
    {"type": "message_stop"},
]
TURNS = 250


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in EVENTS)
        head = f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: {len(body)}\r\n\r\n"
        self.wfile.write((head + body).encode())


def turn(mark: str) -> dict[str, object]:
    """About 4 KB of a tool's output, with the quotes and line ends that JSON has to escape."""
    text = "".join(f'{number:4}  let value = compute("{mark:>12}", {number:2}) + offset;\n' for number in range(68))
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": mark, "content": text}]}


def call(kind: str, count: int) -> None:
    connection, times = HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://")), []
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
    earlier = [turn(str(number)) for number in range(TURNS)]
    for number in range(count):
        turns = earlier if kind == "growing" else [turn(f"{number}-{other}") for other in range(TURNS)]
        request = {"model": "m", "stream": True, "max_tokens": 100, "messages": [*turns, turn(f"last {number}")]}
        body = json.dumps(request).encode()
        began = time.monotonic()
        connection.request("POST", "/v1/messages", body, headers)
        response = connection.getresponse()
        if b"message_start" not in response.readline():
            sys.exit(f"The model answered {response.status}.")
        times.append(round(1000 * (time.monotonic() - began), 2))
        response.read()
    print("result", times)


if sys.argv[1] == "serve":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Model).serve_forever()
else:
    call(sys.argv[1], int(sys.argv[2]))
