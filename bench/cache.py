"""A cache hit, from the runner's start to the agent's, beside unpacking the same files with tar."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from lab import Command, Lab, Ran
from table import OURS, in_turns, race

FILES, MIB = 22_000, 400


class Dependencies:
    """A setup that makes so many files, and a cache of its own that holds them."""

    def __init__(self, lab: Lab, files: int, mib: int) -> None:
        self.lab, self.repo, self.store = lab, lab.repository(10), lab.new("cache")
        (self.repo / ".gitignore").write_text("node_modules\n")
        shutil.copy(lab.clients / "dependencies.py", self.repo)
        self.install = ["/usr/bin/python3", "dependencies.py", str(files), str(mib)]
        self.spec = {
            "environment": {"name": "python", "setup": shlex.join(self.install), "setup_hosts": []},
            "cache": {"url": self.store.as_uri()},
        }
        lab.run(self.attempt(["true"]))

    def attempt(self, agent: Command) -> Command:
        return self.lab.attempt(self.repo, agent, self.spec)

    def entry(self) -> Path:
        return next(self.store.rglob("*.tar.zst"))

    def hit(self, wrapper: Command) -> tuple[float, Ran]:
        """Returns the seconds until the agent started."""
        os.sync()
        ran = self.lab.run([*wrapper, *self.attempt(self.lab.client("now"))])
        if "cache hit" not in ran.output:
            sys.exit(f"This was no hit:\n{ran.output}")
        return ran.result() - ran.began, ran


def beside_tar(lab: Lab, where: str) -> Iterator[str]:
    dependencies, source = Dependencies(lab, FILES, MIB), lab.new("source")
    shutil.copy(lab.clients / "dependencies.py", source)
    lab.run(["env", "-C", source, *dependencies.install])
    lab.run(["tar", "--zstd", "-C", source, "-cf", source / "all.tar.zst", "node_modules"])

    # Nothing is removed between turns: a disk that is still freeing files would slow whoever comes next.
    def tar() -> float:
        folder = lab.new("unpacked")
        os.sync()
        return 1000 * lab.run(["tar", "--zstd", "-C", folder, "-xf", source / "all.tar.zst"]).seconds

    contenders = {
        "warm": lambda: 1000 * dependencies.hit([])[0],
        "cold": lambda: 1000 * dependencies.hit(["env", f"XDG_CACHE_HOME={lab.new('cache')}"])[0],
        "tar": tar,
    }
    samples = in_turns(5, contenders)
    for name, work, must in (("warm", f"Cache hit, {FILES:,} files and {MIB} MiB", 10), ("cold", "The same", 1.2)):
        yield race(f"{work}, {name}, {where}", "ms", {OURS: samples[name], "tar": samples["tar"]}, "tar", must)


def measure(lab: Lab) -> Iterator[str]:
    with lab.in_memory() as other:
        yield from beside_tar(other, "on tmpfs")
    yield from beside_tar(lab, "on disk")
