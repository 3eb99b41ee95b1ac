"""The costliest messages that the runner accepts, from an agent, a provider and a page.

`serve PORT` plays the provider and the site. `send CASE [MIB]` is the agent, and fails unless the runner answers as
it should. Each message is as long as its bound allows, or MIB if that is less.
"""

import gzip
import json
import os
import sys
import urllib.error
import urllib.request
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SITE = "http://origin.test:8080"
USAGE = '"usage":{"prompt_tokens":1,"completion_tokens":1}'
MOST_LINES = 399_000
TOOL_MIB, REQUEST_MIB, REPLY_MIB, PAGE_MIB = 8, 32, 64, 2


def room(mib: int) -> int:
    """Bytes for a message's bulk, with some left for what is around it."""
    return (mib << 20) - 4096


def values(length: int) -> str:
    return "[" + '{"a":1},' * (length // 8) + "0]"


def text(length: int) -> str:
    return '"' + "word \\n" * (length // 7) + '"'


def lines(line: str, length: int) -> str:
    """Nearly the most lines that a tool call may have, each widened to fill `length`."""
    count = MOST_LINES // (line.count("\n") + 1)
    return (line.ljust(length // count - 4, line[-1]) + "\n") * count


def tags(start: str, repeated: str) -> Callable[[int], str]:
    return lambda length: start + repeated * ((length - len(start)) // len(repeated))


REPLIES: dict[str, Callable[[int], str]] = {
    "reply-values": lambda length: f'{{"choices":[{{"logprobs":{values(length)}}}],{USAGE}}}',
    "reply-text": lambda length: f'{{"choices":[{{"message":{{"content":{text(length)}}}}}],{USAGE}}}',
    "reply-packed": lambda length: f'{{"choices":[{{"logprobs":{values(length)}}}],{USAGE}}}',
    "reply-stream": lambda length: f'data: {{"choices":[{{"delta":{values(length)}}}],{USAGE}}}\n\n',
}
PAGES: dict[str, Callable[[int], str]] = {
    # A parser that builds a tree opens each of these again in every paragraph.
    "page-styles": lambda _: "<p>" + "".join(f"<b id={number}>" for number in range(1000)) + "<p>word" * 1000,
    "page-quotes": tags("<blockquote>" * 1000, "word "),
    "page-table": tags("<table>", "<tr><td colspan=1000>word<td>word"),
}
SCRIPTS = {
    "browser-values": "console.log(...Array.from({length: 50000}, () => ({a: 1, b: 2, c: 3}))); 1",
    "browser-text": "console.log('word '.repeat(9e6)); 1",
}


class Server(BaseHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass

    def answer(self, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(200)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        page = PAGES.get(self.path.removeprefix("/"), lambda _: "word")
        self.answer(page(room(PAGE_MIB)).encode(), {"Content-Type": "text/html"})

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        case, length = (self.headers["X-Reply"] or "reply-text 0").split()
        body = REPLIES[case](int(length)).encode()
        if case == "reply-packed":
            self.answer(gzip.compress(body, 1), {"Content-Encoding": "gzip"})
        else:
            self.answer(body, {"Content-Type": "text/event-stream" if case == "reply-stream" else "application/json"})


def post(url: str, body: bytes, headers: dict[str, str]) -> str:
    """The answer's status, and then its body."""
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"} | headers)
    try:
        response = urllib.request.urlopen(request)
    except urllib.error.HTTPError as refusal:
        return f"{refusal.code} {refusal.read().decode()}"
    return f"{response.status} {response.read().decode()}"


def call_tool(name: str, arguments: str) -> str:
    body = f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"{name}","arguments":{arguments}}}}}'
    return post(os.environ["JERN_MCP_URL"], body.encode(), {"Accept": "application/json, text/event-stream"})


def call_model(messages: str, headers: dict[str, str]) -> str:
    body = f'{{"model":"m","stream":true,"messages":{messages}}}'.encode()
    body = gzip.compress(body, 1) if "Content-Encoding" in headers else body
    login = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    return post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, login | headers)


def send(case: str, most_mib: int) -> tuple[str, str]:
    """The answer, and something that it has to hold."""
    tool, request, reply = (room(min(most_mib, bound)) for bound in (TOOL_MIB, REQUEST_MIB, REPLY_MIB))
    if case in REPLIES:
        return call_model("[]", {"X-Reply": f"{case} {reply}"}), USAGE
    if case in PAGES:
        return call_tool("fetch_page", json.dumps({"url": f"{SITE}/{case}"})), "word"
    if case in SCRIPTS:
        call_tool("browser_open", json.dumps({"url": SITE}))
        return call_tool("browser_evaluate", json.dumps({"expression": SCRIPTS[case]})), '"isError":false'
    # Each request has nearly the most values that one may have.
    most_values = values(8 * 120_000)
    match case:
        case "tool-values":
            return call_tool("grep", f'{{"pattern":{values(tool)}}}'), "JSON values"
        case "tool-pattern":
            return call_tool("grep", f'{{"pattern":{text(tool)}}}'), "is longer than"
        case "tool-short-lines":
            patch = "@@\n+\n" * (tool // 7)
            return call_tool("apply_patch", json.dumps({"path": "src/large", "patch": patch})), "lines;"
        case "tool-lines":
            for letter in "ab":
                answer = call_tool("write_file", json.dumps({"path": "src/large", "content": lines(letter, tool)}))
            return answer, "Changed"
        case "tool-patch":
            patch = "@@\n" + lines("+", tool)
            return call_tool("apply_patch", json.dumps({"path": "src/large", "patch": patch})), "Changed"
        case "tool-hunks":
            patch = lines("@@\n+", tool)
            return call_tool("apply_patch", json.dumps({"path": "src/large", "patch": patch})), '"result"'
        case "tool-regex":
            return call_tool("grep", json.dumps({"pattern": "(?i)" + "\\pL" * 2700})), '"result"'
        case "request-values":
            return call_model(values(request), {}), "more than"
        case "request-text" | "request-packed":
            headers = {"Content-Encoding": "gzip"} if case == "request-packed" else {}
            return call_model(f"[{most_values},{text(request - len(most_values))}]", headers), USAGE
    sys.exit(f"There is no case called {case}.")


def main() -> None:
    if sys.argv[1] == "serve":
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Server).serve_forever()
    answer, expected = send(sys.argv[2], int(sys.argv[3]) if len(sys.argv) > 3 else REPLY_MIB)
    if expected not in answer:
        sys.exit(f"The answer lacks {expected!r}: {answer[:500]}")


main()
