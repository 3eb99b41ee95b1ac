"""A `shell` call with its radius check, beside `git status`."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

from lab import Lab
from table import OURS, in_turns, race

FILES = 20_000
CALLS = 19
# Each with its command, and how many times as fast as `git status` it must be. Each write is to another file.
WORK = {
    '`shell("true")`': ("true", 1),
    "A `shell` call that writes one file": ("echo more >> src/part0/module{number}/file$((20 * {number} + 1)).txt", 4),
}


def measure(lab: Lab) -> Iterator[str]:
    repo = lab.repository(FILES)
    # At its best: with a fresh index and the untracked cache.
    lab.run(["git", "-C", repo, "config", "core.untrackedCache", "true"])

    def ours(command: str) -> float:
        times: list[float] = lab.run(lab.attempt(repo, lab.client("calls", CALLS, command))).result()
        return statistics.median(times)

    def git_status() -> float:
        return statistics.median(1000 * lab.run(["git", "-C", repo, "status", "--short"]).seconds for _ in range(9))

    for work, (command, must) in WORK.items():
        contenders: dict[str, Callable[[], float]] = {OURS: partial(ours, command), "git status": git_status}
        samples = in_turns(5, contenders)
        yield race(f"{work}, {FILES:,} tracked files", "ms", samples, "git status", must)
