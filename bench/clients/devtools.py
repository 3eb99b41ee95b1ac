"""Chromium driven over its DevTools pipe, with no check, no waiting for a render, and plain text read back."""

import json
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any

FLAGS = ["--headless", "--no-sandbox", "--remote-debugging-pipe", "--disable-gpu", "--disable-site-isolation-trials"]


class Raw:
    def __init__(self, chromium: str) -> None:
        self.chromium, self.commands = chromium, 0
        self.pipe, self.its_pipe = socket.socketpair()
        self.messages = self.read_messages()
        self.session: dict[str, str] = {}

    def read_messages(self) -> Iterator[Any]:
        rest = b""
        while chunk := self.pipe.recv(1 << 16):
            *whole, rest = (rest + chunk).split(b"\0")
            yield from map(json.loads, whole)

    def send(self, method: str, **params: object) -> None:
        self.commands += 1
        message = {"id": self.commands, "method": method, "params": params, **self.session}
        self.pipe.sendall(json.dumps(message).encode() + b"\0")

    def ask(self, method: str, **params: object) -> Any:
        self.send(method, **params)
        return next(message for message in self.messages if message.get("id") == self.commands)["result"]

    def launch(self) -> None:
        command = [self.chromium, *FLAGS, f"--user-data-dir={tempfile.mkdtemp()}"]
        shell = ["sh", "-c", 'exec "$@" 3<&0 4<&0 2>/dev/null', "sh", *command]
        self.process = subprocess.Popen(shell, stdin=self.its_pipe.fileno(), stdout=subprocess.DEVNULL)
        self.its_pipe.close()
        target = self.ask("Target.createTarget", url="about:blank")
        self.session = self.ask("Target.attachToTarget", targetId=target["targetId"], flatten=True)
        self.ask("Page.enable")

    def evaluate(self, expression: str) -> Any:
        return self.ask("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def read(self) -> str:
        return str(self.evaluate("document.body.innerText"))

    def open(self, url: str) -> str:
        if not self.session:
            self.launch()
        self.send("Page.navigate", url=url)
        for event in ("Page.frameNavigated", "Page.loadEventFired"):
            next(message for message in self.messages if message.get("method") == event)
        return self.read()

    def type(self, selector: str, text: str) -> str:
        self.evaluate(f"document.querySelector('{selector}').select()")
        self.ask("Input.insertText", text=text)
        return self.read()

    def click(self, selector: str) -> str:
        box = self.evaluate(f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")
        for kind in ("mousePressed", "mouseReleased"):
            self.ask("Input.dispatchMouseEvent", type=kind, x=box["x"] + 4, y=box["y"] + 4, button="left", clickCount=1)
        return self.read()

    def close(self) -> None:
        self.session = {}
        self.send("Browser.close")
        self.process.wait(timeout=30)
