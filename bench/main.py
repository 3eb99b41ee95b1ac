"""Measures the runner beside its peers, and prints Markdown tables. Run it as `make bench`."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import browser
import cache
import gateway
import growth
import layers
import memory
import opened
import shell
import start
import tunnels
from lab import Lab
from table import HEADING

GROUPS = {
    "start": start.measure,
    "tunnels": tunnels.measure,
    "opened": opened.measure,
    "browser": browser.measure,
    "cache": cache.measure,
    "layers": layers.measure,
    "shell": shell.measure,
    "gateway": gateway.measure,
}
# Each of these has a table of its own.
APART = {
    "memory": (memory.HEADING, memory.measure),
    "growth": (growth.HEADING, growth.measure),
}


def hardware() -> str:
    facts = dict(line.split(":", 1) for line in Path("/proc/cpuinfo").read_text().splitlines() if ":" in line)
    model = next((value.strip() for key, value in facts.items() if key.startswith("model name")), "")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    user = "root" if os.geteuid() == 0 else "rootless"
    return f"{os.cpu_count()} cores ({model}), {memory:.0f} GiB, Linux {platform.release()}, {user}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("peers", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join([*GROUPS, *APART])} (default: all)")
    arguments = parser.parse_args()
    chosen = arguments.groups or [*GROUPS, *APART]
    if unknown := set(chosen) - {*GROUPS, *APART}:
        parser.error(f"there is no group called {unknown.pop()}")
    if len(subprocess.check_output(["ip", "-oneline", "link", "show", "up"])) > 0:
        sys.exit("This needs a new network namespace; run it as `make bench`.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

    print(hardware(), end="\n\n")
    with tempfile.TemporaryDirectory(prefix="jern-bench-", dir="/var/tmp") as folder:
        lab = Lab(Path(folder), arguments.build.resolve(), arguments.peers)
        print(HEADING)
        for name in (name for name in GROUPS if name in chosen):
            for row in GROUPS[name](lab):
                print(row, flush=True)
        for heading, measure in (APART[name] for name in APART if name in chosen):
            print(f"\n{heading}")
            for row in measure(lab):
                print(row, flush=True)


if __name__ == "__main__":
    main()
