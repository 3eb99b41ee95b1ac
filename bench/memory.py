"""The runner's peak memory for one message of the costliest shapes, each as long as its bound allows."""

from collections.abc import Iterator

from lab import Lab
from table import verdict

HEADING = "| One message | Runner's peak memory | Must stay under |\n|---|---|---|"
PORT = 8080
MOST_MIB = 200
CASES = {
    "tool-values": "A tool call: 8 MiB of small objects",
    "tool-pattern": "A tool call: a pattern of 8 MiB",
    "tool-short-lines": "A tool call: a patch of 2.4 million lines",
    "tool-lines": "Two tool calls: a file of 8 MiB in 399,000 lines, and then another in its place",
    "tool-patch": "A tool call: a patch of 8 MiB in 399,000 lines",
    "tool-hunks": "A tool call: a patch of 8 MiB in 199,500 hunks",
    "tool-regex": "A tool call: a pattern of 2,700 Unicode classes",
    "request-values": "A model request: 32 MiB of small objects",
    "request-text": "A model request: 32 MiB, with 240,000 values",
    "request-packed": "The same, compressed",
    "reply-values": "A model's reply: 64 MiB of small objects",
    "reply-packed": "The same, compressed",
    "reply-stream": "The same, as one event of a stream",
    "reply-text": "A model's reply: 64 MiB of text",
    "page-styles": "A fetched page: 1,000 styles left open over 1,000 paragraphs",
    "page-quotes": "A fetched page: 2 MiB within 1,000 quotations",
    "page-table": "A fetched page: a table of 2 MiB",
    "browser-values": "A page logs 50,000 objects at once",
    "browser-text": "A page logs 43 MiB of text at once",
}


def measure(lab: Lab) -> Iterator[str]:
    spec = {"gateway": {"url": f"http://127.0.0.1:{PORT}", "key": {"env": "GATEWAY_KEY"}}}
    with lab.server(PORT, lab.client("large", "serve", PORT)):
        for case, message in CASES.items():
            attempt = lab.attempt(lab.small, lab.client("large", "send", case), spec)
            peak = int(lab.run(lab.client("peak", *attempt)).output.rsplit("peak ", 1)[1]) / 1024
            yield f"| {message} | {peak:.0f} MiB | {verdict(f'{MOST_MIB} MiB', peak < MOST_MIB)} |"
