"""The job around the step: its inputs, outputs, log and summary, and its repository's API."""

import json
import os
import secrets
import signal
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from http.client import HTTPResponse
from pathlib import Path
from typing import Any

REQUEST_SECONDS = 30
PAUSES = [1, 2, 4]
MAX_ANSWER_BYTES = 16 << 20


class Refusal(Exception):
    """Why the step fails."""


def variable_of(name: str) -> str:
    return "INPUT_" + name.upper().replace("-", "_")


def given(name: str) -> str:
    """An input, or nothing."""
    return os.environ.get(variable_of(name), "").strip()


def repository_url() -> str:
    return f"{os.environ['GITHUB_SERVER_URL']}/{os.environ['GITHUB_REPOSITORY']}.git"


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="jern-action-", dir=os.environ["RUNNER_TEMP"]))


def artifact_name(subject: str) -> str:
    """`subject` is the published commit, or else the run's id."""
    return f"jern-evidence-{subject}"


def request(path: str) -> HTTPResponse:
    """A GET beneath the repository. A redirect is followed without the token."""
    url = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}"
    asked = urllib.request.Request(url, headers={"Accept": "application/vnd.github+json", "User-Agent": "jern-runner"})
    asked.add_unredirected_header("Authorization", f"Bearer {given('token')}")
    pauses = iter(PAUSES)
    while True:
        try:
            answer: HTTPResponse = urllib.request.urlopen(asked, timeout=REQUEST_SECONDS)
            return answer
        except OSError as why:
            pause = next(pauses, None)
            if pause is None or isinstance(why, urllib.error.HTTPError) and why.code < 500:
                raise Refusal(f"GitHub did not give {path}: {why}") from why
            time.sleep(pause)


def get(path: str) -> Any:
    with request(path) as answer:
        return json.loads(answer.read(MAX_ANSWER_BYTES))


def run_runner(arguments: list[str], spec: str = "", folder: Path | None = None) -> int:
    """Runs the runner, with `spec` as its input. It gets the job's signals, and cannot command the job."""
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)
    try:
        command = [os.environ["JERN_RUNNER"], *arguments]
        # One stream, so that no line overtakes the one above. In a session of its own, it gets each signal once.
        runner = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
        )
        for ending in (signal.SIGINT, signal.SIGTERM):
            signal.signal(ending, lambda number, _: runner.send_signal(number))
        runner.communicate(spec.encode())
        return runner.returncode
    finally:
        print(f"\n::{resume}::", flush=True)


def set_output(name: str, value: object) -> None:
    if value is not None:
        with open(os.environ["GITHUB_OUTPUT"], "a") as outputs:
            print(f"{name}={' '.join(str(value).splitlines())}", file=outputs)


def summarize(markdown: str) -> None:
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as summary:
        print(markdown, end="\n\n", file=summary)


def report_error(words: str) -> None:
    print("::error::" + words.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def report_receipt(evidence: Path) -> dict[str, Any]:
    """Gives the outputs that a receipt has, and returns it."""
    receipt: dict[str, Any] = json.loads((evidence / "receipt.json").read_bytes())
    set_output("outcome", receipt["outcome"])
    set_output("verdict", (receipt.get("proof") or {}).get("verdict", "unchecked"))
    return receipt
