"""A whole attempt on a mid-sized project, with a cache hit and one check, beside the release that made copies."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import Command, Json, Lab
from table import OURS, in_turns, race, row, verdict

TRACKED, INSTALLED, MIB = 8_000, 10_000, 50
RELEASE = "c073fba"
ORDINARY_USER = 54_321
FURTHER_CHECKS = 10
ROUNDS = 5
S3 = "http://127.0.0.1:8333"
AWS = [f"AWS_ENDPOINT_URL={S3}", "AWS_ACCESS_KEY_ID=key", "AWS_SECRET_ACCESS_KEY=secret"]
AWS += ["AWS_EC2_METADATA_DISABLED=true", "AWS_METADATA_ENDPOINT=http://127.0.0.1:9"]


def project(lab: Lab, scale: int) -> tuple[Path, Json]:
    """Returns the repository, and the spec's environment."""
    repo = lab.repository(TRACKED * scale)
    (repo / ".gitignore").write_text("node_modules\n")
    shutil.copy(lab.clients / "dependencies.py", repo)
    git: Command = ["git", "-C", repo, "-c", "user.name=b", "-c", "user.email=b@b.test", "-c", "gc.auto=0"]
    lab.run([*git, "add", ".gitignore", "dependencies.py"])
    lab.run([*git, "commit", "-qm", "dependencies"])
    setup = f"/usr/bin/python3 dependencies.py {INSTALLED * scale} {MIB * scale}"
    return repo, {"name": "python", "setup": setup, "setup_hosts": []}


class Operator:
    """One user of one build of the runner, with a cache that has the project's entry."""

    def __init__(
        self, lab: Lab, runner: Path, work: tuple[Path, Json], user: int | None = None, remote: bool = False
    ) -> None:
        self.lab, self.user, self.repo = lab, user, work[0]
        self.runner = shutil.copy(runner, lab.new("program"))
        self.home = self.folder("home")
        baseline = {"edits_within": ["src"], "test_command": "true"}
        self.spec: Json = {
            "agent": {"command": ["sh", "-c", "echo more >> src/part0/module0/file0.txt"]},
            "policy": {"baseline": str(lab.write("baseline.json", json.dumps(baseline)))},
            "environment": work[1],
        }
        if runner != lab.released:
            # Proof would run the check a second time, which the release does not.
            self.spec["proof"] = {"enabled": False}
        if remote:
            self.spec["cache"] = {"url": f"s3://bucket/{self.home.name}"}
        self.attempt(expected="miss")

    def folder(self, kind: str) -> Path:
        folder = self.lab.new(kind)
        if self.user:
            os.chown(folder, self.user, self.user)
        return folder

    def attempt(self, more: Json | None = None, home: Path | None = None, expected: str = "hit") -> float:
        """Returns the milliseconds from start to exit."""
        spec, out = self.lab.write("spec.json", json.dumps(self.spec | (more or {}))), self.folder("out")
        become = ["setpriv", f"--reuid={self.user}", f"--regid={self.user}", "--clear-groups"] if self.user else []
        variables = [f"HOME={home or self.home}", f"TMPDIR={self.folder('tmp')}", *AWS]
        command: Command = [*become, "env", *variables, self.runner, "run", self.repo, "--spec", spec, "--out", out]
        os.sync()
        seconds = self.lab.run(command).seconds
        receipt = json.loads((out / "receipt.json").read_text())
        facts = (receipt["setup"]["cache"], receipt["verification"]["status"], len(receipt["files"]["changed"]))
        if facts != (expected, "passed", 1):
            sys.exit(f"This is not the attempt that was meant:\n{receipt}")
        return 1000 * seconds

    def on_a_new_machine(self) -> float:
        return self.attempt(home=self.folder("home"))


@contextmanager
def bucket(lab: Lab) -> Iterator[None]:
    """SeaweedFS, on loopback."""
    identity = {"name": "b", "credentials": [{"accessKey": "key", "secretKey": "secret"}], "actions": ["Admin"]}
    keys = lab.write("keys.json", json.dumps({"identities": [identity]}))
    weed = Path(os.environ["JERN_TEST_TOOLS"]) / "conda/bin/weed"
    flags = f"-dir={lab.new('s3')} -ip=127.0.0.1 -s3 -s3.config={keys} -master.volumeSizeLimitMB=256 -volume.max=50"
    put = ["curl", "-sf", "-X", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", "key:secret"]
    put += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    quiet = ["sh", "-c", 'exec "$@" >/dev/null 2>&1', "sh"]
    with lab.server(8333, [*quiet, weed, "server", *flags.split(), "-master.telemetry=false"]):
        for _ in range(600):
            subprocess.run([*put, f"{S3}/bucket"], check=False, capture_output=True, env=lab.env)
            probe = subprocess.run([*put, f"{S3}/bucket/probe", "-d", "probe"], check=False, env=lab.env)
            if probe.returncode == 0:
                break
            time.sleep(0.1)
        yield


def against_release(lab: Lab, work: tuple[Path, Json], where: str) -> Iterator[str]:
    users = [("as root", None, 8), ("rootless", ORDINARY_USER, 2)] if os.getuid() == 0 else [("rootless", None, 2)]
    builds = {OURS: lab.runner, RELEASE: lab.released}
    for who, user, must in users:
        warm = {name: Operator(lab, runner, work, user).attempt for name, runner in builds.items()}
        yield race(f"A warm attempt, {who}, {where}", "ms", in_turns(ROUNDS, warm), RELEASE, must)
    with bucket(lab):
        new = {name: Operator(lab, runner, work, remote=True).on_a_new_machine for name, runner in builds.items()}
        yield race(f"That attempt on a new machine, {where}", "ms", in_turns(ROUNDS, new), RELEASE, 2)


def against_itself(lab: Lab, work: tuple[Path, Json], where: str) -> Iterator[str]:
    usual, large = Operator(lab, lab.runner, work), Operator(lab, lab.runner, project(lab, 10))
    step = {"tool": "read_file", "input": {"path": "src/part0/module0/file0.txt"}, "expect": "more"}
    criteria = {"acceptance": [{"name": f"check {number}", "steps": [step]} for number in range(FURTHER_CHECKS)]}
    contenders = {"usual": usual.attempt, "large": large.attempt, "checks": lambda: usual.attempt(criteria)}
    samples = in_turns(ROUNDS, contenders)

    growth = statistics.median(samples["large"]) / statistics.median(samples["usual"])
    both = {OURS: samples["large"], "the usual size": samples["usual"]}
    must = verdict("at most 4×", growth <= 4)
    yield row(f"Ten times the files, warm, {where}", "ms", both, f"{growth:.1f}× the time", must)
    each = [(more - one) / FURTHER_CHECKS for more, one in zip(samples["checks"], samples["usual"], strict=True)]
    must = verdict("100 ms", statistics.median(each) <= 100)
    yield row(f"The sandbox and tree for each further check, {where}", "ms", {OURS: each}, "", must)


def rows(lab: Lab, where: str) -> Iterator[str]:
    work = project(lab, 1)
    yield from against_release(lab, work, where)
    yield from against_itself(lab, work, where)


def measure(lab: Lab) -> Iterator[str]:
    with lab.in_memory() as other:
        yield from rows(other, "on tmpfs")
    yield from rows(lab, "on disk")
