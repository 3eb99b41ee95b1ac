"""`run -- true` on a ten-file repository, from start to exit."""

from collections.abc import Iterator

from lab import Command, Lab
from table import OURS, in_turns, race


def measure(lab: Lab) -> Iterator[str]:
    bubblewrap: Command = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    bubblewrap += ["--bind", lab.small, lab.small, "true"]
    contenders = {
        OURS: lambda: 1000 * lab.run(lab.attempt(lab.small, ["true"])).seconds,
        "sandbox-runtime": lambda: 1000 * lab.run(lab.sandbox_runtime(["true"])).seconds,
        "bubblewrap": lambda: 1000 * lab.run(bubblewrap).seconds,
    }
    yield race("`run -- true` on ten files, start to exit", "ms", in_turns(31, contenders), "sandbox-runtime", 6)
