"""The first page read, and warm actions with their read-backs."""

import shutil
import statistics
import sys
from collections.abc import Iterator
from typing import Any

from lab import Lab
from table import OURS, in_turns, race

WORK = {
    "launch": "First page read, browser cold, from the program's start",
    "cold": "The same, from the first tool call",
    "open": "Warm open, with its read-back",
    "type": "Warm type, with its read-back",
    "click": "Warm click, with its read-back",
}


def measure(lab: Lab) -> Iterator[str]:
    chromium = shutil.which("chromium-headless-shell", path=lab.env["PATH"])
    if not chromium:
        sys.exit("chromium-headless-shell is not installed.")
    playwright = lab.client("browse", "playwright", chromium, lab.peers / "playwright-mcp")
    agent_browser = lab.client("browse", "agent-browser", chromium, lab.peers / "agent-browser")

    def ours() -> Any:
        ran = lab.run(lab.attempt(lab.small, lab.client("browse", "jern")))
        times = ran.result()
        # All that the runner did before it started the client counts too.
        times["launch"][0] += 1000 * (times["own_start"] - ran.began)
        return times

    contenders = {
        OURS: ours,
        "Playwright MCP": lambda: lab.run(playwright).result(),
        "agent-browser": lambda: lab.run(agent_browser).result(),
        "raw DevTools": lambda: lab.run(lab.client("browse", "raw", chromium)).result(),
    }
    sessions = in_turns(7, contenders)
    for step, work in WORK.items():
        samples = {name: [statistics.median(session[step]) for session in taken] for name, taken in sessions.items()}
        yield race(work, "ms", samples, "Playwright MCP", 3)
