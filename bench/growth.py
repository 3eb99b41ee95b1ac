"""The usual size beside ten times that, and the demo within 2 GB."""

import functools
import os
import statistics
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
    peaks = "" if work.startswith("…") else f"{figure(memory[0])} → {figure(memory[1])} MiB"
    return f"| {work} | {times} | {peaks} |"


def demo_within_bound(lab: Lab) -> str:
    """One memory cgroup holds the runner, the agent and the browser."""
    demo: Command = [lab.runner, "demo", "--out", lab.new("demo")]
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    if own := next((path for _, controllers, path in lines if controllers == "memory"), None):
        group = Path(f"/sys/fs/cgroup/memory{own}/jern-bench-{os.getpid()}")
        group.mkdir()
        try:
            (group / "memory.limit_in_bytes").write_text(str(DEMO_BYTES))
            ran = lab.run(["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs", *demo])
            used = int((group / "memory.max_usage_in_bytes").read_text())
        finally:
            group.rmdir()
    else:
        # Under version 2, our own cgroup can have no child with a bound.
        user = ["--user"] if os.getuid() else []
        scope = ["env", f"XDG_RUNTIME_DIR=/run/user/{os.getuid()}", "systemd-run", "--quiet", "--scope", *user]
        ran = lab.run([*scope, f"--property=MemoryMax={DEMO_BYTES}", *lab.client("cgroup_peak"), *demo])
        used = ran.result()
    return f"| The demo, all of it held to 2 GB | {ran.seconds:.2f} s | {used >> 20} MiB for all, with the page cache |"


def timed(lab: Lab, command: Callable[[], Command]) -> Callable[[], Ran]:
    def once() -> Ran:
        whole = [*watched(lab), *command()]
        os.sync()
        return lab.run(whole)

    return once


def many_files(lab: Lab, where: str) -> Iterator[str]:
    """Each beside the plainest programs that make and remove the same files, which shows the file system's share."""
    repository = functools.cache(lambda scale: lab.repository(20_000 * scale))
    dependencies = functools.cache(lambda scale: cache.Dependencies(lab, cache.FILES * scale, cache.MIB * scale))

    def plainly(script: str, source: Path) -> Callable[[], Ran]:
        return timed(lab, lambda: ["sh", "-c", f'{script} && rm -r "$1"', source, lab.new("plain")])

    def files(scale: int) -> Callable[[], Ran]:
        return timed(lab, lambda: lab.attempt(repository(scale), lab.client("calls", 30)))

    def entry(scale: int) -> Callable[[], Ran]:
        return lambda: dependencies(scale).hit(watched(lab))[1]

    yield compare(f"20,000 → 200,000 tracked files, {where}", files)
    yield compare("… by `cp -a` and `rm -r`", lambda scale: plainly('cp -a "$0" "$1"', repository(scale)))
    yield compare(f"A cache entry of 400 → 4,000 MiB, 22,000 → 220,000 files, {where}", entry)
    unpack = 'tar --zstd -xf "$0" -C "$1" --touch'
    yield compare("… by `tar` and `rm -r`", lambda scale: plainly(unpack, dependencies(scale).entry()))


def measure(lab: Lab) -> Iterator[str]:
    def calls(scale: int) -> Callable[[], Ran]:
        return timed(lab, lambda: lab.attempt(lab.small, lab.client("calls", 1000 * scale)))

    def model_calls(scale: int) -> Callable[[], Ran]:
        return timed(lab, lambda: gateway.attempt(lab, "growing", 100 * scale))

    def download(scale: int) -> Callable[[], Ran]:
        return timed(lab, lambda: lab.attempt(lab.small, tunnels.load(lab, "download", "tls", tunnels.GIB * scale)))

    yield demo_within_bound(lab)
    yield compare("1,000 → 10,000 tool calls", calls)
    with gateway.model(lab):
        yield compare("100 → 1,000 model calls of 1 MB", model_calls)
    with tunnels.origins(lab):
        yield compare("1 → 10 GiB through a tunnel", download)
    with lab.in_memory() as other:
        yield from many_files(other, "on tmpfs")
    yield from many_files(lab, "on disk")
