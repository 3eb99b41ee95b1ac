"""The mode `attempt`: makes a spec of the inputs, runs it, and reports what came of it."""

import json
import os
import re
from pathlib import Path
from typing import Any

import job
from job import Refusal, given

USUALLY_TRUSTED = ["OWNER", "MEMBER", "COLLABORATOR"]
PROVIDERS = {"claude": "https://api.anthropic.com", "codex": "https://api.openai.com"}
# The agent gets its task in a variable, which holds 128 KiB.
LONGEST_ISSUE_BYTES = 60_000

Spec = dict[str, Any]


def section(spec: Spec, path: list[str]) -> Spec:
    for key in path:
        if spec.get(key) is None:
            spec[key] = {}
        if not isinstance(spec[key], dict):
            raise Refusal(f"spec: {key} is not an object")
        spec = spec[key]
    return spec


def put(spec: Spec, field: str, value: object) -> None:
    """Sets a field such as `agent.model`, unless the input for it was empty."""
    *path, key = field.split(".")
    if value not in ("", [], None):
        section(spec, path)[key] = value


def credential(name: str) -> Spec | None:
    return {"env": job.variable_of(name)} if given(name) else None


def listed(name: str, separators: str) -> list[str]:
    return [item.strip() for item in re.split(separators, given(name)) if item.strip()]


def read_spec() -> Spec:
    if not given("spec"):
        return {}
    try:
        spec = json.loads(Path(given("spec")).read_bytes())
    except ValueError as why:
        raise Refusal(f"spec: it is not JSON: {why}") from why
    if not isinstance(spec, dict):
        raise Refusal("spec: it is not an object")
    return spec


def add_inputs(spec: Spec) -> None:
    profile = given("profile")
    put(spec, "task", given("task"))
    put(spec, "agent.preset", given("agent"))
    put(spec, "agent.model", given("model"))
    put(spec, "gateway.key", credential("gateway-key"))
    put(spec, "gateway.url", given("gateway-url"))
    if given("gateway-key") and "url" not in spec["gateway"]:
        put(spec, "gateway.url", PROVIDERS.get(section(spec, ["agent"]).get("preset", "")))
    put(spec, "policy.profile", profile if profile in ("", "open") else os.path.abspath(profile))
    put(spec, "proof.require", given("require"))
    put(spec, "publish.author.name", given("author-name"))
    put(spec, "publish.author.email", given("author-email"))
    put(spec, "publish.signing_key", credential("commit-signing-key"))
    put(spec, "publish.github.draft", {"true": True, "false": False}.get(given("draft"), given("draft")))
    put(spec, "publish.github.labels", listed("labels", "\n"))
    put(spec, "publish.github.trusted_authors", listed("trusted-authors", r"[,\s]"))
    put(spec, "evidence.signing_key", credential("receipt-signing-key"))


def add_defaults(spec: Spec) -> None:
    """The job's repository and branch, where the spec names no other."""
    env = os.environ
    repo = section(spec, ["repo"])
    publish = section(spec, ["publish"])
    if "source" not in repo:
        repo["source"] = job.repository_url()
        repo.setdefault("token", credential("token"))
        if "ref" not in repo and env.get("GITHUB_REF", "").startswith("refs/heads/"):
            repo["ref"] = env["GITHUB_REF"].removeprefix("refs/heads/")
            publish.setdefault("base", repo["ref"])
    else:
        publish.setdefault("remote", job.repository_url())
    publish.setdefault("token", credential("token"))
    github = section(publish, ["github"])
    github.setdefault("api", env["GITHUB_API_URL"])
    github.setdefault("repository", env["GITHUB_REPOSITORY"])
    github.setdefault("trusted_authors", USUALLY_TRUSTED)
    run_url = f"{env['GITHUB_SERVER_URL']}/{env['GITHUB_REPOSITORY']}/actions/runs/{env['GITHUB_RUN_ID']}"
    github.setdefault("details_url", run_url)


def issue_as_task(number: str, trusted: list[str] | None) -> str:
    if not re.fullmatch("[0-9]{1,10}", number):
        raise Refusal("issue: write its number")
    issue = job.get(f"issues/{number}")
    association = issue.get("author_association")
    if trusted is not None and association not in trusted:
        raise Refusal(
            f"issue {number} is by an author who is {association}, and so not among trusted-authors; "
            "give the task in words of your own"
        )
    text = f"{issue['title']}\n\nThis is issue {number}.\n\n{issue.get('body') or ''}".replace("\0", "")
    return text.encode(errors="replace")[:LONGEST_ISSUE_BYTES].decode(errors="ignore")


def report(evidence: Path) -> None:
    if not (evidence / "receipt.json").exists():
        job.summarize("The attempt ended without a receipt. The step's log says why.")
        return
    receipt = job.report_receipt(evidence)
    job.set_output("evidence", evidence)
    job.set_output("artifact", job.artifact_name((receipt["published"] or {}).get("commit", receipt["run_id"])))
    job.summarize((evidence / "receipt.md").read_text(encoding="utf-8"))
    pull = json.loads((evidence / "delivery.json").read_bytes())["pull_request"] or {}
    job.set_output("pull-request", pull.get("number"))
    job.set_output("pull-request-url", pull.get("url"))
    if pull.get("url"):
        job.summarize(f"Pull request: <{pull['url']}>")


def run() -> int:
    spec = read_spec()
    add_inputs(spec)
    add_defaults(spec)
    if given("issue"):
        issue = issue_as_task(given("issue").removeprefix("#"), spec["publish"]["github"]["trusted_authors"])
        spec["task"] = "\n\n".join(filter(None, [spec.get("task"), issue]))
    if not spec.get("task"):
        raise Refusal("give a task or an issue")
    if section(spec, ["agent"]).get("preset") and "url" not in section(spec, ["gateway"]):
        raise Refusal("give gateway-key, and for an agent other than claude or codex also gateway-url")
    evidence = job.new_folder() / "evidence"
    # From the spec's own folder, where its relative paths start.
    folder = Path(given("spec")).parent
    status = job.run_runner(["run", "--spec", "-", "--out", str(evidence)], json.dumps(spec), folder)
    report(evidence)
    return status
