"""`run -- true` on a ten-file repository, from start to exit."""

import statistics
from collections.abc import Iterator

from lab import Command, Lab
from table import OURS, in_turns, race, row, verdict


def measure(lab: Lab) -> Iterator[str]:
    bubblewrap: Command = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    bubblewrap += ["--bind", lab.small, lab.small, "true"]
    contenders = {
        OURS: lambda: 1000 * lab.run(lab.attempt(lab.small, ["true"])).seconds,
        "sandbox-runtime": lambda: 1000 * lab.run(lab.sandbox_runtime(["true"])).seconds,
        "bubblewrap": lambda: 1000 * lab.run(bubblewrap).seconds,
    }
    samples = in_turns(31, contenders)
    floor = samples.pop("bubblewrap")
    yield race("`run -- true` on ten files, start to exit", "ms", samples, "sandbox-runtime", 6)
    times = statistics.median(samples[OURS]) / statistics.median(floor)
    must = verdict("at most 4× bubblewrap", times <= 4)
    yield row("The same", "ms", {OURS: samples[OURS], "bubblewrap": floor}, f"{times:.1f}× the time", must)
