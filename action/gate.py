"""The mode `gate`: passes only if a signed receipt covers exactly the commit. None of the commit's code is run."""

import base64
import os
import re
import subprocess
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import job
from job import Refusal, given

MAX_ARTIFACTS = 20
MAX_EVIDENCE_BYTES = 2 << 30
MAX_EVIDENCE_FILES = 2000
FETCH_SECONDS = 600
LOOK_EVERY_SECONDS = 10


def fetch_commit(commit: str) -> Path:
    """A repository with the commit and its history, and no files checked out."""
    repository = job.new_folder()
    login = base64.b64encode(f"x-access-token:{given('token')}".encode()).decode()
    env = os.environ | {
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"http.{job.repository_url()}.extraHeader",
        "GIT_CONFIG_VALUE_0": f"Authorization: Basic {login}",
    }
    try:
        for command in (["init", "--quiet"], ["fetch", "--quiet", "--no-tags", "--", job.repository_url(), commit]):
            subprocess.run(["git", *command], cwd=repository, env=env, check=True, timeout=FETCH_SECONDS)
    except subprocess.SubprocessError as why:
        raise Refusal(f"{commit} cannot be fetched: {why}") from why
    return repository


def find_artifacts(commit: str) -> list[int]:
    """The attempt opens its pull request before it keeps its evidence, so this may have to wait."""
    if not re.fullmatch("[0-9]{1,4}", given("wait")):
        raise Refusal("wait: write a number of seconds")
    deadline = time.monotonic() + int(given("wait"))
    while True:
        listing = job.get(f"actions/artifacts?name={job.artifact_name(commit)}&per_page={MAX_ARTIFACTS}")
        if found := [int(artifact["id"]) for artifact in listing["artifacts"] if not artifact["expired"]]:
            return found
        if time.monotonic() >= deadline:
            raise Refusal(f"there is no evidence for {commit}: no attempt published it, or its artifact has expired")
        time.sleep(LOOK_EVERY_SECONDS)


def download(artifact: int) -> Path:
    folder = job.new_folder()
    with job.request(f"actions/artifacts/{artifact}/zip") as answer, open(folder / "evidence.zip", "wb") as file:
        while chunk := answer.read(1 << 20):
            if file.tell() > MAX_EVIDENCE_BYTES:
                raise Refusal("it is too large")
            file.write(chunk)
    with zipfile.ZipFile(folder / "evidence.zip") as archive:
        members = archive.infolist()
        if len(members) > MAX_EVIDENCE_FILES or sum(member.file_size for member in members) > MAX_EVIDENCE_BYTES:
            raise Refusal("it is too large")
        archive.extractall(folder / "evidence")
    return folder / "evidence"


def candidates(commit: str) -> Iterator[Path]:
    """Any workflow can keep an artifact of any name, so each is tried, and only the signature counts."""
    if given("evidence"):
        yield Path(given("evidence")).absolute()
        return
    for artifact in find_artifacts(commit):
        try:
            yield download(artifact)
        except (Refusal, zipfile.BadZipFile) as why:
            print(f"Artifact {artifact} is passed over: {why!r}")


def run() -> int:
    commit = given("commit")
    if not re.fullmatch("[0-9a-f]{40}", commit):
        raise Refusal("commit: write all 40 digits")
    if not given("public-key"):
        raise Refusal("public-key: the gate needs it, since anybody can write a receipt that has no signature")
    key = job.new_folder() / "public.pem"
    key.write_text(given("public-key") + "\n")
    options = [f"--key={key}", f"--repo={fetch_commit(commit)}", f"--commit={commit}"]
    if given("require"):
        options.append(f"--require={given('require')}")
    for evidence in candidates(commit):
        if job.run_runner(["evidence", "verify", str(evidence), *options]) == 0:
            # Not the artifact's receipt.md, which no signature covers.
            receipt = job.report_receipt(evidence)
            job.set_output("evidence", evidence)
            verdict = (receipt.get("proof") or {}).get("verdict", "unchecked")
            job.summarize(
                f"The signed receipt of `{receipt['run_id']}` covers `{commit}`. "
                f"Its outcome is **{receipt['outcome']}**, and its verdict is **{verdict}**."
            )
            if receipt["outcome"] not in ("success", "unchanged"):
                raise Refusal(f"the attempt's outcome is {receipt['outcome']}")
            return 0
    job.summarize(f"No receipt passes for `{commit}`. The step's log says why.")
    raise Refusal(f"no receipt passes for {commit}")
