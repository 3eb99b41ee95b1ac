"""The time to a model's first event, through the gateway and without it."""

import statistics
from collections.abc import Iterator
from contextlib import AbstractContextManager

from lab import Command, Lab
from table import OURS, in_turns, row, verdict

PORT = 9100
URL = f"http://127.0.0.1:{PORT}"
MOST_ADDED_MS = 10
WORK = {
    "growing": "A 1 MB model call that adds a turn, to the first event",
    "fresh": "A 1 MB model call that is all new, to the first event",
}


def model(lab: Lab) -> AbstractContextManager[int]:
    return lab.server(PORT, lab.client("model", "serve", PORT))


def attempt(lab: Lab, kind: str, calls: int) -> Command:
    spec = {"gateway": {"url": URL, "key": {"env": "GATEWAY_KEY"}}}
    return lab.attempt(lab.small, lab.client("model", kind, calls), spec)


def compare(lab: Lab, kind: str) -> dict[str, list[float]]:
    direct = ["env", f"ANTHROPIC_BASE_URL={URL}", "ANTHROPIC_API_KEY=none", *lab.client("model", kind, 30)]
    contenders = {
        OURS: lambda: statistics.median(lab.run(attempt(lab, kind, 30)).result()),
        "direct": lambda: statistics.median(lab.run(direct).result()),
    }
    return in_turns(7, contenders)


def measure(lab: Lab) -> Iterator[str]:
    with model(lab):
        for kind, work in WORK.items():
            samples = compare(lab, kind)
            added = statistics.median(samples[OURS]) - statistics.median(samples["direct"])
            must = verdict(f"{MOST_ADDED_MS} ms added", added <= MOST_ADDED_MS)
            yield row(work, "ms", samples, f"{added:.1f} ms slower", must)
