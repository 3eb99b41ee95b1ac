"""Containers of the image that JERN_IMAGE names. None has a network."""

import os
import subprocess
from pathlib import Path

IMAGE = os.environ["JERN_IMAGE"]
ROOT = Path(__file__).resolve().parent.parent.parent
PATIENCE_S = 300


def engine(*arguments, status=0):
    command = [ROOT / "scripts/container", *arguments]
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, text=True, capture_output=True, timeout=PATIENCE_S, check=False
    )
    assert result.returncode == status, f"{arguments} exited {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def run(flags, *arguments, status=0):
    """What the image's entry point prints."""
    return engine("run", "--rm", *flags.split(), IMAGE, *arguments, status=status).stdout
