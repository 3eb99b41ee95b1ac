"""The usual size beside ten times that, and the demo within 2 GB."""

import os
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import cache
import gateway
import tunnels
from lab import Command, Lab, Ran
from table import figure

HEADING = "| Work | Time, at 1× → 10× | Runner's peak memory, at 1× → 10× |\n|---|---|---|"
DEMO_BYTES = 2 << 30
ROUNDS = 3


def watched(lab: Lab) -> Command:
    """Goes before a command, to have its first process's peak memory printed."""
    return lab.client("peak")


def peak_mib(ran: Ran) -> float:
    return int(ran.output.rsplit("peak ", 1)[1]) / 1024


def compare(work: str, prepare: Callable[[int], Callable[[], Ran]]) -> str:
    """`prepare` takes the scale, and returns what runs the work once."""
    seconds, memory = [], []
    for scale in (1, 10):
        once = prepare(scale)
        runs = [once() for _ in range(ROUNDS)]
        seconds.append(statistics.median(ran.seconds for ran in runs))
        memory.append(statistics.median(map(peak_mib, runs)))
    times = f"{seconds[0]:.2f} → {seconds[1]:.2f} s ({seconds[1] / seconds[0]:.1f}×)"
    return f"| {work} | {times} | {figure(memory[0])} → {figure(memory[1])} MiB |"


def demo_within_bound(lab: Lab) -> str:
    """In a memory cgroup beneath our own, which holds the runner, the agent and the browser."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = {controllers: path for _, controllers, path in lines}
    if "memory" in own:
        parent, limit, peak = f"memory{own['memory']}", "memory.limit_in_bytes", "memory.max_usage_in_bytes"
    else:
        parent, limit, peak = f".{own['']}", "memory.max", "memory.peak"
    group = Path("/sys/fs/cgroup", parent, f"jern-bench-{os.getpid()}")
    try:
        group.mkdir()
        (group / limit).write_text(str(DEMO_BYTES))
        join: Command = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"]
        ran = lab.run([*join, lab.runner, "demo", "--out", lab.new("demo")])
        used = int((group / peak).read_text()) >> 20
    except OSError as error:
        sys.exit(f"The demo cannot be held to 2 GB here, for want of a memory cgroup: {error}")
    finally:
        if group.exists():
            group.rmdir()
    return f"| The demo, all of it held to 2 GB | {ran.seconds:.2f} s | {used} MiB for all, with the page cache |"


def measure(lab: Lab) -> Iterator[str]:
    def timed(attempt: Callable[[], Command]) -> Callable[[], Ran]:
        def once() -> Ran:
            os.sync()
            return lab.run([*watched(lab), *attempt()])

        return once

    def files(scale: int) -> Callable[[], Ran]:
        repo = lab.repository(20_000 * scale)
        return timed(lambda: lab.attempt(repo, lab.client("calls", 30)))

    def entry(scale: int) -> Callable[[], Ran]:
        dependencies = cache.Dependencies(lab, cache.FILES * scale, cache.MIB * scale)
        return lambda: dependencies.hit(watched(lab))[1]

    def calls(scale: int) -> Callable[[], Ran]:
        return timed(lambda: lab.attempt(lab.small, lab.client("calls", 1000 * scale)))

    def model_calls(scale: int) -> Callable[[], Ran]:
        return timed(lambda: gateway.attempt(lab, "growing", 100 * scale))

    def download(scale: int) -> Callable[[], Ran]:
        return timed(lambda: lab.attempt(lab.small, tunnels.load(lab, "download", "tls", tunnels.GIB * scale)))

    yield compare("20,000 → 200,000 tracked files", files)
    yield compare("A cache entry of 400 → 4,000 MiB, 22,000 → 220,000 files", entry)
    yield compare("1,000 → 10,000 tool calls", calls)
    with gateway.model(lab):
        yield compare("100 → 1,000 model calls of 1 MB", model_calls)
    with tunnels.origins(lab):
        yield compare("1 → 10 GiB through a tunnel", download)
    yield demo_within_bound(lab)
