"""Runs a command, and prints the peak memory of that one process, in KiB, as last seen."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

process, peak = subprocess.Popen(sys.argv[1:]), "0"
while process.poll() is None:
    with contextlib.suppress(OSError, IndexError):
        peak = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    time.sleep(0.005)
print("peak", peak)
sys.exit(process.returncode)
