"""`shell("true")` with its radius check, beside `git status`."""

import statistics
from collections.abc import Iterator

from lab import Lab
from table import OURS, in_turns, race

FILES = 20_000


def measure(lab: Lab) -> Iterator[str]:
    repo = lab.repository(FILES)
    # At its best: with a fresh index and the untracked cache.
    lab.run(["git", "-C", repo, "config", "core.untrackedCache", "true"])
    contenders = {
        OURS: lambda: statistics.median(lab.run(lab.attempt(repo, lab.client("calls", 30))).result()),
        "git status": lambda: statistics.median(
            1000 * lab.run(["git", "-C", repo, "status", "--short"]).seconds for _ in range(9)
        ),
    }
    yield race(f'`shell("true")`, {FILES:,} tracked files', "ms", in_turns(5, contenders), "git status", 1)
