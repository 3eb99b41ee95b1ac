"""Eight attempts of the shipped job on a real Nomad agent, with one cache and one evidence store on real S3."""

import hashlib
import json
import os
from datetime import datetime

from world import DEPLOY, HERE, World

RUNNER = os.environ["JERN_RUNNER"]
STORE = "s3://fleet/evidence"
ATTEMPTS = range(1, 9)
STOPPED = 3
# Nomad's own kill_timeout is 5 s, and a client's own max_kill_timeout 30 s. This push outlasts both.
SLOW_PUSH_S = 32

# Each run of this makes a different file, so an attempt that has the first one's did not run it.
SETUP = "mkdir ~/dependencies && cat /proc/sys/kernel/random/uuid > ~/dependencies/build"
AGENT = r"""
cp ~/dependencies/build build.txt
echo "$JERN_TASK" > work.txt
printf 'a "quote", a \\, a \033[1m, a bad byte \377\n'
echo "store: ${AWS_ENDPOINT_URL:-none} ${AWS_SHARED_CREDENTIALS_FILE:-none}" >&2
echo working
"""


def aws_credentials(secret: str) -> str:
    return f"[default]\naws_access_key_id = test-key\naws_secret_access_key = {secret}\n"


ITEMS = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
    "aws-credentials": aws_credentials("test-secret"),
    "model-key": "first-canary-key",
    "odd": "a \"quote\", it's \\n and \\\\\n\n  ${NOMAD_TASK_DIR} {{ 1 }} <é> # a third line",
}
CALL_THE_MODEL = """while sleep 0.3; do
  curl -fsS -o /dev/null "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"model": "m"}'
done"""


def file(item: str) -> dict[str, str]:
    return {"file": f"../secrets/{item}"}


def run_id(number):
    return f"run_{number:032x}"


class Fleet(World):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.make_repository()
        cls.make_keys()
        cls.start_nomad()
        cls.start_s3()
        cls.items = {}
        cls.register_job()

        cls.jobs = {}
        cls.dispatch(1)
        cls.wait_for_end(1)
        for number in ATTEMPTS[1:]:
            cls.dispatch(number)
        cls.wait_until("the agent is at work", lambda: '"working"' in cls.log(STOPPED, "stderr"))
        cls.sh(f"nomad job stop -detach {cls.jobs[STOPPED]}")
        cls.endings = {number: cls.wait_for_end(number) for number in ATTEMPTS}
        cls.receipts = {number: cls.fetch(number) for number in ATTEMPTS}

    @classmethod
    def make_repository(cls):
        cls.sh("""git init -q -b main repo; echo start > repo/README; git -C repo add .
                  git -C repo -c user.name=t -c user.email=t@t.test commit -qm start
                  git clone -q --bare repo remote.git""")
        hook = f"#!/bin/sh\nif grep -q refs/heads/attempt-{STOPPED}; then sleep {SLOW_PUSH_S}; fi\n"
        cls.sh("cat > hook; install hook remote.git/hooks/pre-receive", hook)

    @classmethod
    def make_keys(cls):
        cls.recipient = cls.sh("age-keygen -o identity; age-keygen -y identity").strip()
        cls.sh(
            "openssl genpkey -algorithm ed25519 -out signing.pem; openssl pkey -in signing.pem -pubout -out public.pem"
        )

    @classmethod
    def start_nomad(cls):
        # Before the store's keys are in `env`: a raw_exec task inherits the agent's variables.
        cls.serve(
            f"nomad agent -config {HERE}/agent.hcl -data-dir {cls.folder}/nomad",
            ready="nomad acl bootstrap -json > token.json",
        )
        cls.env["NOMAD_TOKEN"] = json.loads(cls.sh("cat token.json"))["SecretID"]

    @classmethod
    def start_s3(cls):
        keys = {"accessKey": "test-key", "secretKey": "test-secret"}
        identity = {"name": "t", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        cls.sh("mkdir s3; cat > s3/keys.json", json.dumps({"identities": [identity]}))
        put = (
            "curl -fsS -X PUT --aws-sigv4 aws:amz:us-east-1:s3 -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD'"
            " -u test-key:test-secret http://127.0.0.1:8333/fleet"
        )
        cls.serve(
            "weed server -dir=s3 -ip=127.0.0.1 -s3 -s3.config=s3/keys.json -master.volumeSizeLimitMB=64"
            " -volume.max=50 -master.telemetry=false",
            ready=put,
        )
        cls.wait_until("the bucket takes data", lambda: cls.attempt(f"{put}/probe -d probe").returncode == 0)
        cls.env |= {
            "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
            "AWS_ACCESS_KEY_ID": keys["accessKey"],
            "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        }

    @classmethod
    def register_job(cls):
        cls.put_items(ITEMS | {"signing-key": cls.sh("cat signing.pem")})
        files = json.dumps(["signing-key", "aws-credentials", "model-key", "odd"])
        cls.sh(f"nomad job run -var 'runner={RUNNER}' -var 'files={files}' '{DEPLOY}/attempt.nomad.hcl'")

    @classmethod
    def put_items(cls, changed: dict[str, str]) -> None:
        cls.items |= changed
        cls.sh("nomad var put -force -in json nomad/jobs/jern-attempt -", json.dumps({"Items": cls.items}))

    @classmethod
    def dispatch(cls, number, **changed):
        spec = {
            "run_id": run_id(number),
            "task": f"attempt {number}",
            "repo": {"source": f"file://{cls.folder}/remote.git"},
            "agent": {"command": ["sh", "-ec", AGENT + ("sleep 600" if number == STOPPED else "")]},
            "environment": {"name": "python", "setup": SETUP, "setup_hosts": []},
            "cache": {"url": "s3://fleet/cache"},
            "publish": {"branch": f"attempt-{number}"},
            "evidence": {"url": STORE, "recipients": [cls.recipient], "signing_key": file("signing-key")},
        } | changed
        answer = cls.sh("cat > spec.json; nomad job dispatch -detach jern-attempt spec.json", json.dumps(spec))
        cls.jobs[number] = answer.split("Dispatched Job ID = ")[1].split()[0]

    @classmethod
    def allocations(cls, number):
        return json.loads(cls.sh(f"nomad job allocs -json {cls.jobs[number]}"))

    @classmethod
    def wait_for_end(cls, number):
        """The task's events, by type."""

        def ended():
            tasks = [(each["TaskStates"] or {}).get("runner") for each in cls.allocations(number)]
            return [task for task in tasks if task and task["State"] == "dead"]

        (task,) = cls.wait_until(f"attempt {number} ends", ended)
        return {event["Type"]: event for event in task["Events"]}

    @classmethod
    def log(cls, number, stream):
        """Empty until the task has started."""
        logs = (cls.attempt(f"nomad alloc logs -{stream} {each['ID']}").stdout for each in cls.allocations(number))
        return "".join(logs)

    @classmethod
    def fetch(cls, number):
        result = cls.attempt(f"'{RUNNER}' evidence fetch {STORE} {run_id(number)} --identity identity --out {number}")
        assert result.returncode == 0, f"{result.stderr}\n{cls.log(number, 'stderr')}\n{cls.endings[number]}"
        return json.loads(cls.sh(f"cat {number}/receipt.json"))

    def test_seven_succeed_and_the_stopped_one_is_interrupted_and_none_runs_twice(self):
        for number, receipt in self.receipts.items():
            self.assertEqual(
                (receipt["outcome"], receipt["reason"], self.endings[number]["Terminated"]["ExitCode"]),
                ("interrupted", "the runner received SIGTERM", 130) if number == STOPPED else ("success", None, 0),
            )
            self.assertEqual(len(self.allocations(number)), 1)

    def test_every_attempts_work_is_pushed_however_slow_the_stopped_ones_push(self):
        for number in ATTEMPTS:
            self.assertEqual(self.sh(f"git -C remote.git show attempt-{number}:work.txt"), f"attempt {number}\n")
        events = self.endings[STOPPED]
        self.assertGreater(events["Terminated"]["Time"] - events["Killing"]["Time"], SLOW_PUSH_S * 10**9)

    def test_every_receipt_in_the_store_verifies_and_an_altered_one_does_not(self):
        verify = f"'{RUNNER}' evidence verify --key public.pem"
        for number in ATTEMPTS:
            self.sh(f"{verify} {number}")
        self.sh(f"cp -r {STOPPED} altered; sed -i s/interrupted/success/ altered/receipt.json")
        self.assertEqual(self.attempt(f"{verify} altered").returncode, 1)

    def test_the_audit_log_has_one_upload_for_each(self):
        records = map(json.loads, self.sh(f"'{RUNNER}' evidence audit {STORE}").splitlines())
        uploads = sorted(record["run_id"] for record in records if record["action"] == "upload")
        self.assertEqual(uploads, [run_id(number) for number in ATTEMPTS])

    def test_the_later_ones_get_what_the_first_ones_setup_made(self):
        self.assertEqual([receipt["setup"]["cache"] for receipt in self.receipts.values()], ["miss"] + ["hit"] * 7)
        self.assertEqual(len({self.sh(f"git -C remote.git show attempt-{each}:build.txt") for each in ATTEMPTS}), 1)

    def test_every_line_of_the_logs_is_json(self):
        for number in ATTEMPTS:
            (receipt,) = self.log(number, "stdout").splitlines()
            self.assertEqual(json.loads(receipt), self.receipts[number])
            lines = [json.loads(line) for line in self.log(number, "stderr").splitlines()]
            for line in lines:
                datetime.fromisoformat(line["time"])
                self.assertLessEqual({"level", "source", "message"}, line.keys())
            self.assertEqual({line["source"] for line in lines}, {"runner", "agent"})
            self.assertEqual({line.get("run_id") for line in lines} - {None}, {run_id(number)})

    def test_the_stores_key_reaches_neither_the_agent_nor_the_logs(self):
        for number in ATTEMPTS:
            self.assertIn("store: none none", self.log(number, "stderr"))
            self.assertNotIn("test-secret", self.log(number, "stderr"))

    def test_a_value_with_quotes_and_lines_arrives_whole(self) -> None:
        agent = {"command": ["sh", "-c", 'printf %s "$ODD" | sha256sum']}
        self.dispatch(9, agent=agent, secrets={"ODD": file("odd")}, evidence=None)
        self.wait_for_end(9)
        self.assertIn(hashlib.sha256(ITEMS["odd"].encode()).hexdigest(), self.log(9, "stderr"))

    def test_credentials_that_are_renewed_during_an_attempt_are_read_again(self) -> None:
        self.sh("""echo '["hello"]' > turns.json; touch model.jsonl""")
        self.serve(f"python3 {HERE}/../programs/model.py", ready=": </dev/tcp/127.0.0.1/9100")
        self.addCleanup(self.put_items, ITEMS)
        self.put_items({"aws-credentials": aws_credentials("expired-secret")})
        self.dispatch(
            10,
            agent={"command": ["sh", "-ec", CALL_THE_MODEL]},
            gateway={"url": "http://127.0.0.1:9100", "key": file("model-key")},
            evidence={"url": f"{STORE}-renewed", "recipients": [self.recipient]},
        )
        self.wait_until("the model gets the first key", lambda: "first-canary-key" in self.sh("cat model.jsonl"))
        self.put_items({"aws-credentials": ITEMS["aws-credentials"], "model-key": "second-canary-key"})
        self.wait_until("the model gets the second key", lambda: "second-canary-key" in self.sh("cat model.jsonl"))
        (allocation,) = self.allocations(10)
        stores_keys = self.folder / f"nomad/alloc/{allocation['ID']}/runner/secrets/aws-credentials"
        self.wait_until("the store's keys are renewed", lambda: "test-secret" in stores_keys.read_text())
        self.sh(f"nomad job stop -detach {self.jobs[10]}")
        self.assertNotIn("Restarting", self.wait_for_end(10))

        self.sh(f"'{RUNNER}' evidence fetch {STORE}-renewed {run_id(10)} --identity identity --out 10")
        # The expired keys were in force at its start.
        self.assertIn("the cache cannot be read", self.sh("cat 10/receipt.json"))
