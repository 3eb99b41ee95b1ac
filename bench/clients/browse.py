"""Serves a page, and times one browser on it: `jern`, `raw CHROMIUM`, or a peer's name, CHROMIUM and PROGRAM."""

import json
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from devtools import Raw
from stdio_mcp import Client

ROWS = "".join(f"<li><a href='/item/{n}'>Item {n}</a> costs {n * 3} and is in stock</li>" for n in range(20))
PAGE = f"""<!doctype html><title>Orders</title><link rel=icon href="data:,"><h1>Orders at {{path}}</h1>
<label>Name <input id=who oninput="echo.textContent = 'Hello ' + this.value"></label> <p id=echo></p>
<button id=add onclick="said.textContent = 'Added ' + who.value">Add</button> <p id=said></p> <ul>{ROWS}</ul>"""
ROUNDS = 15


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        page = PAGE.format(path=self.path)
        head = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: {len(page)}\r\n\r\n"
        self.wfile.write((head + page).encode())


class Jern(Client):
    def __init__(self) -> None:
        super().__init__(["jern-runner", "mcp"])

    def open(self, url: str) -> str:
        return self.call("browser_open", url=url)

    def type(self, selector: str, text: str) -> str:
        return self.call("browser_type", selector=selector, text=text)

    def click(self, selector: str) -> str:
        return self.call("browser_click", selector=selector)


class Playwright(Client):
    """Its replies do not hold the page, so each action is followed by a snapshot."""

    def __init__(self, chromium: str, program: str) -> None:
        flags = ["--headless", "--isolated", "--no-sandbox", "--timeout-settle", "0"]
        super().__init__([program, *flags, "--executable-path", chromium, "--output-dir", tempfile.mkdtemp()])

    def act(self, tool: str, **arguments: object) -> str:
        self.call(tool, **arguments)
        return self.call("browser_snapshot")

    def open(self, url: str) -> str:
        return self.act("browser_navigate", url=url)

    def type(self, selector: str, text: str) -> str:
        return self.act("browser_type", target=selector, text=text)

    def click(self, selector: str) -> str:
        return self.act("browser_click", target=selector)


class AgentBrowser(Client):
    """Its replies do not hold the page either."""

    def __init__(self, chromium: str, program: str) -> None:
        settings = [f"AGENT_BROWSER_EXECUTABLE_PATH={chromium}", "AGENT_BROWSER_ARGS=--no-sandbox"]
        super().__init__(["env", *settings, "AGENT_BROWSER_IDLE_TIMEOUT_MS=60000", program, "mcp"])

    def act(self, tool: str, **arguments: object) -> str:
        self.call(tool, **arguments)
        return self.call("agent_browser_snapshot", interactive=False)

    def open(self, url: str) -> str:
        return self.act("agent_browser_open", url=url)

    def type(self, selector: str, text: str) -> str:
        return self.act("agent_browser_fill", selector=selector, text=text)

    def click(self, selector: str) -> str:
        return self.act("agent_browser_click", selector=selector)

    def close(self) -> None:
        # Its daemon would outlive the server.
        self.call("agent_browser_close")
        super().close()


def main() -> None:
    own_start = time.monotonic() - time.process_time()
    site = ThreadingHTTPServer(("127.0.0.1", 0), Site)
    threading.Thread(target=site.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{site.server_port}"
    kinds: dict[str, type[Jern | Playwright | AgentBrowser | Raw]] = {
        "jern": Jern,
        "playwright": Playwright,
        "agent-browser": AgentBrowser,
        "raw": Raw,
    }
    launched = time.monotonic()
    browser, times = kinds[sys.argv[1]](*sys.argv[2:]), defaultdict(list)

    def step(name: str, action: Callable[[], str], expected: str) -> None:
        began = time.monotonic()
        page = action()
        times[name].append(round(1000 * (time.monotonic() - began), 2))
        if expected not in page:
            sys.exit(f"{expected!r} is not in:\n{page}")

    step("cold", partial(browser.open, f"{url}/first"), "Orders at /first")
    times["launch"].append(1000 * (time.monotonic() - launched))
    for number in range(ROUNDS):
        step("open", partial(browser.open, f"{url}/{number}"), f"Orders at /{number}")
        step("type", partial(browser.type, "#who", f"Ada {number}"), f"Hello Ada {number}")
        step("click", partial(browser.click, "#add"), f"Added Ada {number}")
    browser.close()
    print("result", json.dumps({"own_start": own_start, **times}))


main()
