"""Runs a command, and prints the most memory that the version 2 cgroup around it has held."""

import subprocess
import sys
from pathlib import Path

subprocess.run(sys.argv[1:], check=True)
own = Path("/proc/self/cgroup").read_text().strip().removeprefix("0::")
print("result", int(Path(f"/sys/fs/cgroup{own}/memory.peak").read_text()))
